//! Many small files.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::common::MIB;
use crate::common::table::{self, race, row, time};
use crate::data::{self, BY_MANIFEST};
use crate::run::{self, best_of};

/// The first scans of a stalled download come close together, and are not its lasting cost.
const STALL_SETTLES: Duration = Duration::from_secs(8);
const STALL_MEASURED: Duration = Duration::from_secs(40);

pub fn verified_then_stalled(bench: &Bench, dir: &Path) {
    let nodegate = &bench.nodegate;
    data::tree(dir, bench.scaled(200), 1024);
    let [ours, coreutils] = best_of(
        11,
        [&|| nodegate.check(dir, BY_MANIFEST), &|| {
            run::sha256sum(dir)
        }],
    );
    race(
        "verify 200,000 files of 1 KiB",
        ours,
        ("`sha256sum -c`", coreutils),
        1.8,
    );

    data::list_a_missing_file(dir);
    let waiting = nodegate.wait(dir, BY_MANIFEST);
    waiting.until("Fail");
    let [settles, measured] =
        [STALL_SETTLES, STALL_MEASURED].map(|full| full / bench.divisor as u32);
    std::thread::sleep(settles);
    let before = waiting.usage().cpu_time();
    std::thread::sleep(measured);
    let used = waiting.usage().cpu_time() - before;
    let percent = 100.0 * used.div_duration_f64(measured);
    let (ours, result) = (
        format!("{} of CPU in {measured:?}", time(used)),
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

pub fn a_million(bench: &Bench, dir: &Path) {
    let nodegate = &bench.nodegate;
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
    let thousands = 10 * bench.scaled(100);
    let folders = [("one", 1), ("tenth", thousands / 10), ("all", thousands)];
    let [one, tenth, all] = folders.map(|(name, folders)| {
        data::tree(&dir.join(name), folders, 0);
        dir.join(name)
    });

    let counting = &format!("minFiles: {thousands}000, quietFor: 0s");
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

    let [(_, program), tenth, all] = [one, tenth, all].map(|dir| measure(&dir, BY_MANIFEST));
    let (work, bytes_each) = (
        "a manifest of 1,000,000 entries",
        all.1.saturating_sub(program) / ((thousands - 1) * 1000),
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
    let larger = all.1.saturating_sub(program) as f64 / tenth.1.saturating_sub(program) as f64;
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

/// The files are the format checks' samples, so each has a header or a footer to be read.
pub fn inspected(bench: &Bench, dir: &Path) {
    let samples = [
        "model.safetensors",
        "model.gguf",
        "table.parquet",
        "arrays.npz",
    ];
    let samples = samples.map(|name| (name, fs::read(run::repo().join("fuzz/format").join(name))));
    let files = bench.scaled(10_000);
    for (number, (name, contents)) in (0..files).zip(samples.iter().cycle()) {
        let path = dir.join(format!("{number:05}-{name}"));
        fs::write(path, contents.as_ref().unwrap()).unwrap();
    }
    data::sync(dir);
    let fields = format!("minFiles: {files}, quietFor: 0s, inspect: true");
    let head = [".", "-type", "f", "-exec", "head", "-qc1024", "{}", "+"];
    let [ours, head] = best_of(
        5,
        [&|| bench.nodegate.check(dir, &fields), &|| {
            vec![run::command("find", head, dir)]
        }],
    );
    let baseline = format!("`head` of each: {}", time(head));
    let result = format!("{:.2}x as fast", head.div_duration_f64(ours));
    table::note("`inspect` 10,000 files", &time(ours), &baseline, &result);
}
