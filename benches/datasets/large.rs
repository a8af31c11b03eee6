//! Large files, with a warm cache.

use std::fs;
use std::path::Path;

use crate::Bench;
use crate::common::cores;
use crate::common::table::race;
use crate::data::{self, Content, MANIFEST};
use crate::growing::report_reading;
use crate::run::{self, best_of};

const DOWNLOADS: usize = 3;
const ONE: &[&str] = &["data.bin"];

/// Each file grows under its final name, as with curl, and is read once it is closed.
pub fn sha256(bench: &Bench, dir: &Path) {
    let (content, names) = (Content::new(bench.mib(64)), data::large_names());
    let fields = data::list(dir, MANIFEST, &content.sha256(), &names);
    let download = |_| {
        for name in &names {
            let _ = fs::remove_file(dir.join(name));
        }
        let waiting = bench.nodegate.wait(dir, &fields);
        waiting.until("Fail");
        let last_byte = content.download(dir, &names);
        let delay = waiting.until("Pass") - last_byte;
        (delay, waiting.usage().bytes_read())
    };
    let mut downloads: Vec<_> = (0..DOWNLOADS).map(download).collect();
    downloads.sort();
    data::sync(dir);

    let ours = || bench.nodegate.check(dir, &fields);
    let [ours, openssl] = best_of(3, [&ours, &|| run::openssl_on_every_core(&names, dir)]);
    let [coreutils] = best_of(1, [&|| run::sha256sum(dir)]);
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
    report_reading(read, content.size * names.len() as u64);
}

pub fn etags(bench: &Bench, dir: &Path) {
    let (content, names) = (Content::new(bench.mib(64)), data::large_names());
    content.write(dir, &names);
    let fields = content.list_as_objects(dir, &names);
    let ours = || bench.nodegate.check(dir, &fields);
    let md5sum = || run::on_every_core("md5sum", &[], &names, dir);
    let [ours, md5sum] = best_of(2, [&ours, &md5sum]);
    let work = "verify 4 GiB in 64 files by multipart ETags";
    race(work, ours, ("`md5sum` on every core", md5sum), 0.9);
}

pub fn one_blake3_file(bench: &Bench, dir: &Path) {
    let content = Content::new(bench.mib(4096));
    content.write(dir, ONE);
    let fields = data::list(dir, "B3SUMS", &content.blake3(), ONE);
    let ours = || bench.nodegate.check(dir, &fields);
    let b3sum = || vec![run::command(run::tool("b3sum"), ONE, dir)];
    let [ours, b3sum] = best_of(3, [&ours, &b3sum]);
    let work = "verify one file of 4 GiB by BLAKE3";
    race(work, ours, ("`b3sum` on every core", b3sum), 0.9);
}

pub fn one_multipart_file(bench: &Bench, dir: &Path) {
    let content = Content::new(bench.mib(4096));
    content.write(dir, ONE);
    let fields = content.list_as_objects(dir, ONE);
    let ours = || bench.nodegate.check(dir, &fields);
    let [ours, md5sum] = best_of(2, [&ours, &|| vec![run::command("md5sum", ONE, dir)]]);
    let work = "verify one file of 4 GiB by its multipart ETag";
    race(
        work,
        ours,
        ("`md5sum`", md5sum),
        (9 * cores()) as f64 / 10.0,
    );
}
