//! Real downloaders against a slow server: no gate passes before the last byte, and all do after it.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use super::fixture::*;
use super::servers::*;
use crate::support::*;

/// Longer than a file takes to count as settled, so the unfinished one gets read.
const STALL: Duration = Duration::from_secs(3);

/// `more` gives the downloader's own gates, beside the checksums and shard lengths that suit all.
fn never_early(
    protocol: impl Protocol,
    downloader: impl Fn(SocketAddr) -> Command,
    more: impl Fn(usize) -> Value,
) {
    let (source, data) = (Data::new(), Data::new());
    let contents = [1, 2, 3].map(|seed| shard(&noise(seed, 3 * LARGE)));
    let files: Vec<_> = NAMES
        .into_iter()
        .zip(contents.iter().map(Vec::as_slice))
        .collect();
    files
        .iter()
        .for_each(|(name, contents)| source.write(name, contents));
    let total: usize = contents.iter().map(Vec::len).sum();
    // Too early, as when a tool copies it ahead of the parts.
    data.write("_SUCCESS", "");
    data.write("../names", NAMES.join("\n"));
    source.list(&files);
    index(&source, &NAMES);
    for manifest in ["SUMS", "model.safetensors.index.json"] {
        std::fs::rename(source.path(manifest), data.top().join(manifest)).unwrap();
    }
    let gates = [
        json!({"manifest": data.top().join("SUMS")}),
        json!({"manifest": data.top().join("model.safetensors.index.json")}),
        more(total),
    ];
    let waits = gates.each_ref().map(|fields| data.wait(fields));
    waits
        .iter()
        .for_each(|waiting| drop(waiting.await_log("Fail")));

    let server = Server::start(protocol, source.root(), total - 1);
    let download = downloader(server.address).current_dir(data.root()).start();
    let none_passes = || {
        assert!(download.is_running(), "the download ended early");
        gates
            .iter()
            .for_each(|fields| drop(data.check(fields).exits(1)));
        waits.iter().all(Process::is_running)
    };
    eventually("all but the last byte to be sent", || {
        assert!(
            waits.iter().all(Process::is_running) && download.is_running(),
            "one ended early"
        );
        server.valve.is_spent()
    });
    consistently("no gate passes without the last byte", STALL, none_passes);

    server.valve.open();
    for waiting in waits {
        waiting.wait().succeeds();
        assert!(
            files
                .iter()
                .all(|(name, contents)| std::fs::read(data.path(name)).unwrap() == *contents)
        );
    }
    download.wait().succeeds();
}

#[test]
fn curl_which_grows_each_file_under_its_final_name() {
    let curl = |address| {
        let mut curl = tool("curl");
        curl.args(["--disable", "--fail", "--silent", "--remote-name-all"])
            .args(urls(address));
        curl
    };
    // With no marker declared, `_SUCCESS` is a fourth file, and only the quiet time holds the gate.
    never_early(http, curl, |_| json!({"minFiles": 4}));
}

#[test]
fn aria2_which_sets_the_full_size_first() {
    let aria2 = |address| {
        let mut aria2 = tool("aria2c");
        aria2
            .args([
                "--no-conf",
                "--force-sequential",
                "--file-allocation=prealloc",
                "--no-file-allocation-limit=0",
            ])
            .args(urls(address));
        aria2
    };
    never_early(
        http,
        aria2,
        |total| json!({"marker": "_SUCCESS", "minSize": total}),
    );
}

#[test]
fn rclone_which_renames_a_partial_file() {
    let rclone = |address| {
        let mut rclone = tool("rclone");
        rclone
            .args([
                "--config=",
                "copy",
                "--no-traverse",
                "--files-from=../names",
                ":http:",
                ".",
            ])
            .arg(format!("--http-url=http://{address}"));
        rclone
    };
    never_early(
        http,
        rclone,
        |_| json!({"marker": "_SUCCESS", "minFiles": 3}),
    );
}

#[test]
fn rsync_which_renames_a_hidden_file() {
    let client = |address| {
        let mut rsync = tool("rsync");
        rsync.args([
            "--archive",
            "--preallocate",
            &format!("rsync://{address}/data/"),
            ".",
        ]);
        rsync
    };
    never_early(
        rsync,
        client,
        |_| json!({"marker": "_SUCCESS", "minFiles": 3}),
    );
}
