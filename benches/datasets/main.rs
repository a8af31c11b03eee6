//! The dataset benchmarks: each beside its baseline, printed as a Markdown table.
//!
//! `make bench-datasets` runs it. The data goes under `$TMPDIR`, needs 6 GiB and 1.3 million inodes,
//! and is removed at the end.

#[path = "../common/mod.rs"]
mod common;
mod data;
mod run;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use common::table::{self, race, row, time};
use common::{MIB, cores};
use data::{LARGE_FILE, LARGE_FILES, MANIFEST};
use run::{Nodegate, best_of};

/// About what a fast cloud disk takes in.
const DOWNLOAD_RATE: u64 = 500 * MIB;
const DOWNLOADS: usize = 3;
/// The first sweeps of a stalled download come close together, and are not its lasting cost.
const STALL_SETTLES: Duration = Duration::from_secs(8);
const STALL_MEASURED: Duration = Duration::from_secs(40);

fn main() {
    let nodegate = Nodegate(common::binary());
    let openssl = PathBuf::from(std::env::var_os("OPENSSL").unwrap_or("openssl".into()));
    table::begin("Datasets, with a warm cache");
    in_scratch(|dir| large_files(&nodegate, &openssl, dir));
    in_scratch(|dir| small_files(&nodegate, dir));
    in_scratch(|dir| many_files(&nodegate, dir));
}

fn in_scratch(work: impl FnOnce(&Path)) {
    let dir = tempfile::Builder::new()
        .prefix("nodegate-bench-")
        .tempdir()
        .unwrap();
    work(dir.path());
    data::remove_contents(dir.path());
}

fn by_manifest() -> String {
    format!("manifest: {MANIFEST}")
}

fn sha256sum(dir: &Path) -> Vec<Command> {
    vec![run::command("sha256sum", ["--quiet", "-c", MANIFEST], dir)]
}

fn large_files(nodegate: &Nodegate, openssl: &Path, dir: &Path) {
    let large = data::Large::listed_in(dir);
    let download = |_| {
        large.remove();
        let waiting = nodegate.wait(dir, &by_manifest());
        waiting.until("Fail");
        let last_byte = large.download(DOWNLOAD_RATE);
        (
            waiting.until("Pass") - last_byte,
            waiting.usage().bytes_read(),
        )
    };
    let mut downloads: Vec<_> = (0..DOWNLOADS).map(download).collect();
    downloads.sort();
    data::sync(dir);

    let openssl_on_every_core = || {
        let shares = large.names.chunks(large.names.len().div_ceil(cores()));
        let arguments = |share: &[String]| [&["dgst".into(), "-sha256".into()], share].concat();
        shares
            .map(|share| run::command(openssl, arguments(share), dir))
            .collect()
    };
    let [ours, openssl] = best_of(
        3,
        [
            &|| nodegate.check(dir, &by_manifest()),
            &openssl_on_every_core,
        ],
    );
    let [coreutils] = best_of(1, [&|| sha256sum(dir)]);
    let work = "verify 4 GiB in 64 files";
    race(work, ours, ("`openssl dgst` on every core", openssl), 1.0);
    race(work, ours, ("`sha256sum -c`", coreutils), 1.0);
    race(
        "last byte of that download to the verdict",
        downloads[DOWNLOADS / 2].0,
        ("openssl afterwards", openssl),
        20.0,
    );
    let read = downloads.iter().map(|&(_, read)| read).max().unwrap();
    let ratio = read as f64 / (LARGE_FILES * LARGE_FILE) as f64;
    let (ours, result) = (
        format!("{} MiB", read / MIB),
        format!("{ratio:.3}x the dataset"),
    );
    row(
        "read during that download",
        &ours,
        "the dataset: 4096 MiB",
        &result,
        "at most 1.1x",
        ratio <= 1.1,
    );
}

fn small_files(nodegate: &Nodegate, dir: &Path) {
    data::tree(dir, 200, 1024);
    let [ours, coreutils] = best_of(
        5,
        [&|| nodegate.check(dir, &by_manifest()), &|| sha256sum(dir)],
    );
    race(
        "verify 200,000 files of 1 KiB",
        ours,
        ("`sha256sum -c`", coreutils),
        2.5,
    );

    data::list_a_missing_file(dir);
    let waiting = nodegate.wait(dir, &by_manifest());
    waiting.until("Fail");
    std::thread::sleep(STALL_SETTLES);
    let before = waiting.usage().cpu_time();
    std::thread::sleep(STALL_MEASURED);
    let used = waiting.usage().cpu_time() - before;
    let percent = 100.0 * used.div_duration_f64(STALL_MEASURED);
    let (ours, result) = (
        format!("{} of CPU in {STALL_MEASURED:?}", time(used)),
        format!("{percent:.1}% of a core"),
    );
    row(
        "wait on a stalled download of 200,000 files",
        &ours,
        "",
        &result,
        "under 5%",
        percent < 5.0,
    );
}

fn many_files(nodegate: &Nodegate, dir: &Path) {
    // How long it takes to pass, and the most memory that it had by then.
    let measure = |dir: &Path, fields: &str| {
        let once = |_| {
            let began = Instant::now();
            let waiting = nodegate.wait(dir, fields);
            (
                waiting.until("Pass") - began,
                waiting.usage().peak_resident(),
            )
        };
        (0..3).map(once).min().unwrap()
    };
    let folders = [("one", 1), ("tenth", 100), ("all", 1000)];
    let [one, tenth, all] = folders.map(|(name, folders)| {
        data::tree(&dir.join(name), folders, 0);
        dir.join(name)
    });

    let counting = "minFiles: 1000000, quietFor: 0s";
    let find = || {
        vec![run::command(
            "find",
            [".", "-type", "f", "-printf", "%s"],
            &all,
        )]
    };
    let [ours, find] = best_of(3, [&|| nodegate.check(&all, counting), &find]);
    let work = "count and size 1,000,000 files";
    race(work, ours, ("`find -printf %s`", find), 1.5);
    let (_, memory) = measure(&all, counting);
    let mib = table::mib(memory);
    row(
        work,
        &format!("{mib} resident"),
        "",
        &mib,
        "under 32 MiB",
        memory < 32 * MIB,
    );

    let [(_, program), tenth, all] = [one, tenth, all].map(|dir| measure(&dir, &by_manifest()));
    let (work, bytes_each) = (
        "a manifest of 1,000,000 entries",
        (all.1 - program) / 999_000,
    );
    let (ours, baseline) = (
        format!("{} MiB", all.1 / MIB),
        format!("1,000 entries: {} MiB", program / MIB),
    );
    row(
        work,
        &ours,
        &baseline,
        &format!("{bytes_each} bytes an entry"),
        "under 200",
        bytes_each < 200,
    );
    let slower = all.0.div_duration_f64(tenth.0);
    let larger = (all.1 - program) as f64 / (tenth.1 - program) as f64;
    let (baseline, result) = (
        format!("a tenth of it: {}", time(tenth.0)),
        format!("{slower:.1}x the time, {larger:.1}x the memory"),
    );
    row(
        work,
        &time(all.0),
        &baseline,
        &result,
        "linear: under 13x",
        slower.max(larger) < 13.0,
    );
}
