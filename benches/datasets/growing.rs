//! From the last byte of one large download to the verdict.

use std::fs;
use std::mem::MaybeUninit;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::Bench;
use crate::common::MIB;
use crate::common::table::{race, row, time};
use crate::data::{self, Content, MANIFEST};
use crate::run::{self, best_of};
use crate::store::{FILE, REPO, Store};

/// Ends a run whose downloader has failed.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(300);

pub fn under_rclones_name(bench: &Bench, dir: &Path) {
    let measure = |content: Content| {
        let fields = data::list(dir, MANIFEST, &content.sha256(), &[FILE]);
        let _ = fs::remove_file(dir.join(FILE));
        let waiting = bench.nodegate.wait(dir, &fields);
        waiting.until("Fail");
        let temporary = format!("{FILE}.0a1b2c3d.partial");
        let last_byte = content.download(dir, &[&temporary]);
        fs::rename(dir.join(temporary), dir.join(FILE)).unwrap();
        (
            waiting.until("Pass") - last_byte,
            waiting.usage().bytes_read(),
        )
    };
    at_two_sizes("written under rclone's temporary name", bench, dir, measure);
}

pub fn by_curl(bench: &Bench, dir: &Path) {
    let measure = |content: Content| {
        let fields = data::list(dir, MANIFEST, &content.sha256(), &[FILE]) + ", appendOnly: true";
        let _ = fs::remove_file(dir.join(FILE));
        let store = Store::serving(&Arc::new(content), "0".into());
        let url = format!("{}/{FILE}", store.url());
        let curl = downloader("curl", &["--silent", "--fail", "--remote-name", &url], dir);
        download(bench, dir, &fields, curl, dir)
    };
    at_two_sizes("by curl, with `appendOnly`", bench, dir, measure);
}

pub fn by_the_aws_cli(bench: &Bench, dir: &Path) {
    let content = Arc::new(Content::new(bench.mib(4096)));
    let fields = content.list_as_objects(dir, &[FILE]);
    let store = Store::serving(&content, content.etag());
    let (object, endpoint) = (format!("s3://bucket/{FILE}"), store.url());
    let arguments = [
        "s3",
        "cp",
        "--only-show-errors",
        "--endpoint-url",
        &endpoint,
        &object,
        FILE,
    ];
    let mut aws = downloader("aws", &arguments, dir);
    aws.envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let measured = download(bench, dir, &fields, aws, dir);
    report("by the AWS CLI", measured, &dir.join(FILE), 10.0);
}

pub fn by_the_hugging_face_client(bench: &Bench, dir: &Path) {
    let content = Arc::new(Content::new(bench.mib(4096)));
    let sha256 = content.sha256();
    let store = Store::serving(&content, sha256.clone());
    let cache = dir.join("hub");
    let blobs = cache.join(format!("models--{}/blobs", REPO.replace('/', "--")));
    fs::create_dir_all(&blobs).unwrap();
    let mut hf = downloader("hf", &["download", REPO], dir);
    hf.env("HF_HOME", dir)
        .env("HF_ENDPOINT", store.url())
        .envs([
            ("HF_HUB_DISABLE_PROGRESS_BARS", "1"),
            ("HF_HUB_DISABLE_TELEMETRY", "1"),
            ("HF_HUB_DISABLE_UPDATE_CHECK", "1"),
        ]);
    let fields = format!("huggingFace: {{repo: {REPO}}}");
    let measured = download(bench, &cache, &fields, hf, &blobs);
    report(
        "by the Hugging Face client",
        measured,
        &blobs.join(sha256),
        10.0,
    );
}

/// It sees none of the user's settings, keys or proxies.
fn downloader(name: &str, arguments: &[&str], dir: &Path) -> Command {
    let mut command = run::command(run::tool(name), arguments, dir);
    command
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("HOME", "/nonexistent")])
        .stdin(Stdio::null());
    command
}

/// The delay and the bytes read. The last byte has come when a file in `folder` is first closed.
fn download(
    bench: &Bench,
    dir: &Path,
    fields: &str,
    mut downloader: Command,
    folder: &Path,
) -> (Duration, u64) {
    let waiting = bench.nodegate.wait(dir, fields);
    waiting.until("Fail");
    let closes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&closes, folder, WatchFlags::CLOSE_WRITE).unwrap();
    let mut child = downloader.spawn().unwrap();
    let patience = Timespec::try_from(LONGEST_DOWNLOAD).unwrap();
    poll(&mut [PollFd::new(&closes, PollFlags::IN)], Some(&patience)).unwrap();
    let last_byte = Instant::now();
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let closed = inotify::Reader::new(&closes, &mut buffer).next().is_ok();
    assert!(closed, "{downloader:?} wrote no file");
    let delay = waiting.until("Pass") - last_byte;
    assert!(child.wait().unwrap().success(), "{downloader:?} failed");
    (delay, waiting.usage().bytes_read())
}

fn at_two_sizes(
    how: &str,
    bench: &Bench,
    dir: &Path,
    measure: impl Fn(Content) -> (Duration, u64),
) {
    let (tenth, _) = measure(Content::new(bench.mib(410)));
    let measured @ (whole, _) = measure(Content::new(bench.mib(4096)));
    report(how, measured, &dir.join(FILE), 50.0);
    let longer = whole.saturating_sub(tenth);
    row(
        "the same last byte, beside a file a tenth of the size",
        &time(whole),
        &format!("410 MiB: {}", time(tenth)),
        &format!("{} longer", time(longer)),
        "the same, within 20 ms",
        longer <= Duration::from_millis(20),
    );
}

fn report(how: &str, (delay, read): (Duration, u64), file: &Path, goal: f64) {
    let dir = file.parent().unwrap();
    data::sync(dir);
    let [openssl] = best_of(1, [&|| run::openssl_on_every_core(&[file], dir)]);
    let work = format!("last byte of one file of 4 GiB to the verdict, {how}");
    race(&work, delay, ("`openssl dgst` afterwards", openssl), goal);
    report_reading(read, file.metadata().unwrap().len());
}

pub fn report_reading(read: u64, size: u64) {
    let ratio = read as f64 / size as f64;
    row(
        "read during that download",
        &format!("{} MiB", read / MIB),
        &format!("the dataset: {} MiB", size / MIB),
        &format!("{ratio:.3}x the dataset"),
        "at most 1.1x",
        ratio <= 1.1,
    );
}
