//! What a dataset costs an agent that has verified it before.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::common::MIB;
use crate::common::table::{self, mib, time};
use crate::common::usage::Usage;
use crate::stage::{GATE, Stage};
use crate::support::*;

/// Verifies 4 GiB, then starts the agent again after each of several reboots.
pub fn after_a_reboot() {
    const FILES: u8 = 64;
    const FILE_SIZE: u64 = 64 * MIB;
    const REBOOTS: usize = 5;
    let (stage, data) = (Stage::new(), tempfile::tempdir().unwrap());
    let mut list = File::create(data.path().join("SHA256SUMS")).unwrap();
    for number in 0..FILES {
        let contents = vec![number; FILE_SIZE as usize];
        fs::write(data.path().join(number.to_string()), &contents).unwrap();
        let digest = hex::encode(Sha256::digest(&contents));
        writeln!(list, "{digest}  {number}").unwrap();
    }
    rustix::fs::syncfs(&list).unwrap();
    // A list that is open for writing holds the node.
    drop(list);
    let dataset = json!({"path": data.path(), "manifest": "SHA256SUMS"});
    let gate = json!({"mode": "boot", "checks": [{"dataset": dataset}]});
    let node = stage.cluster.node().gated(GATE, gate).create();
    let run_until_released = || {
        let prepared = Agent::on(&node).allow_path(data.path()).prepare();
        let began = Instant::now();
        let agent = prepared.start();
        let took = stage.next_release() - began;
        let read = Usage { pid: agent.pid() }.bytes_read();
        await_fingerprint(&node);
        (took, read)
    };
    let (verifying, _) = run_until_released();
    let reboot = |_| {
        node.reboot();
        run_until_released()
    };
    let mut reboots: Vec<_> = (0..REBOOTS).map(reboot).collect();
    let most_read = reboots.iter().map(|(_, read)| *read).max().unwrap();
    reboots.sort();
    table::race(
        "reboot with 4 GiB in 64 files verified: agent's start to the release",
        reboots[REBOOTS / 2].0,
        ("verifying it", verifying),
        30.0,
    );
    let (goal, met) = ("none of the data", most_read < MIB);
    table::row("read in that time", &mib(most_read), "", "", goal, met);
}

fn await_fingerprint(node: &Node) {
    node.await_state("a fingerprint", |state| {
        let stored = state.annotation("nodegate.dev/state");
        stored.is_some_and(|stored| stored.contains("\"fingerprints\":"))
    });
}

/// The CPU that a large tree takes once it passes. Each window has room for a scan or more.
pub fn passing_at_rest() {
    /// The longest rest, and the time for the scan after it.
    const ONE_REST: Duration = Duration::from_secs(310);
    /// One scan's CPU time varies by half on a shared machine, so this many agents each make one.
    const AGENTS: u32 = 5;
    let (stage, data) = (Stage::new(), tempfile::tempdir().unwrap());
    let dataset =
        |files: u64| json!({"dataset": {"path": data.path(), "minFiles": files, "quietFor": "0s"}});
    let measure = |work, gate: Value, await_rest: fn(&Node), window: Duration, goal: f64| {
        // One after the other, so that their later scans do not fall together either.
        let start = |_| {
            let node = stage.cluster.node().gated(GATE, gate.clone()).create();
            let agent = Agent::on(&node).allow_path(data.path()).start();
            await_rest(&node);
            // The first scan is not part of the rest.
            sleep(Duration::from_secs(5));
            (agent, node)
        };
        let agents = Vec::from_iter((0..AGENTS).map(start));
        let cpu_times = || (agents.iter()).map(|(agent, _)| Usage { pid: agent.pid() }.cpu_time());
        let before = Vec::from_iter(cpu_times());
        keep_cached(data.path(), window);
        let mut used = Vec::from_iter(cpu_times().zip(before).map(|(now, before)| now - before));
        used.sort();
        let mean = used.iter().sum::<Duration>() / AGENTS;
        let [least, most] = [used[0], used[used.len() - 1]].map(time);
        let percent = 100.0 * mean.div_duration_f64(window);
        table::row(
            work,
            &format!("{} of CPU in {window:?} ({least} to {most})", time(mean)),
            "",
            &format!("{percent:.2}% of a core"),
            &format!("under {goal}%"),
            percent < goal,
        );
    };
    fill(data.path(), 0..100);
    measure(
        "100,000 files pass, and the gate waits for something else",
        json!({"checks": [dataset(100_000), {"label": "gpu"}]}),
        |node| _ = node.await_reason(GATE, "Waiting"),
        Duration::from_secs(120),
        2.0,
    );
    fill(data.path(), 100..1000);
    measure(
        "a `continuous` gate at rest on 1,000,000 files",
        json!({"mode": "continuous", "checks": [dataset(1_000_000)]}),
        |node| _ = node.await_reason(GATE, "Released"),
        ONE_REST,
        1.0,
    );
    let listed = json!({"dataset": {"path": data.path(), "manifest": "SHA256SUMS"}});
    list_files(data.path(), 0..1000);
    measure(
        "the same, with a checksum list",
        json!({"mode": "continuous", "checks": [listed]}),
        await_fingerprint,
        ONE_REST,
        1.0,
    );
}

/// Lets time pass. Some machines drop inodes that go unused for a minute, and reading them from
/// the disk again is most of a scan's cost there.
fn keep_cached(dir: &Path, period: Duration) {
    const PAUSE: Duration = Duration::from_secs(15);
    let end = Instant::now() + period;
    while Instant::now() < end {
        let mut find = Command::new("find");
        find.arg(dir).args(["-size", "+1G"]).run().succeeds();
        sleep(PAUSE.min(end.saturating_duration_since(Instant::now())));
    }
}

/// Makes these folders, with a thousand empty files in each.
fn fill(dir: &Path, folders: std::ops::Range<u32>) {
    for folder in folders {
        let folder = dir.join(folder.to_string());
        fs::create_dir(&folder).unwrap();
        for file in 0..1000 {
            File::create(folder.join(file.to_string())).unwrap();
        }
    }
}

/// Writes the checksum list of what [`fill`] made.
fn list_files(dir: &Path, folders: std::ops::Range<u32>) {
    let digest = &hex::encode(Sha256::digest([]));
    let lines = |folder| (0..1000).map(move |file| format!("{digest}  {folder}/{file}\n"));
    let list = String::from_iter(folders.flat_map(lines));
    fs::write(dir.join("SHA256SUMS"), list).unwrap();
}
