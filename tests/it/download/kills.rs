//! `kill -9` at any moment, and a power cut.

use std::fs;
use std::process::Command;

use super::fixture::*;
use super::server::{Fault, is_for_data};
use crate::support::*;

fn killed_at(calls: &str, nth: usize, download: &Command) -> Output {
    let strace = tool("strace").get_program().to_str().unwrap().to_owned();
    let trace = format!("--trace={calls}");
    let inject = format!("--inject={calls}:signal=KILL:when={nth}");
    let killer = [&strace, "-f", "-o", "/dev/null", &trace, &inject];
    under(&killer, download).run()
}

/// Replaces one version with another, and kills the run at the first, second and each later use of
/// these system calls by any one thread, until it gets through.
fn killed_at_each(calls: &str) {
    let old = files(1, [("same", 9), ("changed", 9), ("gone/x", 9), ("swap", 9)]);
    let mut new = files(2, [("changed", 9), ("swap/x", 9), ("large", MIB + 9)]);
    new.insert("same".into(), old["same"].clone());
    let (old_source, new_source) = (S3::holding(&old), S3::holding(&new));
    for nth in 1.. {
        let to = To::new();
        summary(&mut old_source.download(&to));
        let output = killed_at(calls, nth, &new_source.download(&to));
        if output.code == Some(0) {
            assert!(nth > 1, "it was never killed");
            return to.is_whole(&new);
        }
        assert_eq!(output.code, None, "{output:?}");
        if to.path(RECEIPT).exists() {
            let is_new = text(&to.header()["request"]["from"]).contains(&new_source.bucket);
            to.has(if is_new { &new } else { &old });
        }
        // Whichever version is wanted next, nothing of the other may be left.
        let (source, files) = [(&new_source, &new), (&old_source, &old)][usize::from(nth % 3 == 0)];
        summary(&mut source.download(&to));
        to.is_whole(files);
    }
}

#[test]
fn killed_at_each_rename() {
    killed_at_each("/^rename");
}

#[test]
fn killed_at_each_deletion() {
    killed_at_each("unlinkat");
}

#[test]
fn killed_at_each_write_of_data() {
    killed_at_each("pwrite64");
}

#[test]
fn killed_at_each_write_of_the_journal_or_the_receipt() {
    killed_at_each("write");
}

#[test]
fn a_commit_that_had_moved_nothing_is_not_finished_on_the_word_of_its_receipt() {
    let (old, new) = (files(7, [("f", 9)]), files(8, [("f", 9)]));
    let (old_source, new_source) = (S3::holding(&old), S3::holding(&new));
    let about_to_move = |nth| {
        let to = To::new();
        summary(&mut old_source.download(&to));
        let output = killed_at("/^rename", nth, &new_source.download(&to));
        assert_eq!(output.code, None, "{output:?}");
        to.path(PARTIAL).join("next").exists().then_some(to)
    };
    let to = (1..).find_map(about_to_move).unwrap();
    assert_eq!(summary(&mut old_source.download(&to))["fetchedFiles"], 0);
    to.is_whole(&old);
}

/// Kills a download of [`sample`] when all has come but the second MiB of its large file.
fn interrupted(data: &Files) -> (S3, To) {
    let (s3, to) = (S3::holding(data), To::new());
    s3.proxy.spoil(|request| {
        let start = request.header("range")?["bytes=".len()..].split('-').next();
        (start?.parse::<usize>().ok()? / MIB == 1).then_some(Fault::Silence)
    });
    let _download = s3.download(&to).start();
    let done = || ["filesDone", "bytesDone"].map(|it| to.progress()[it].clone());
    eventually_eq("the progress", done, [3, 2 * MIB + 17 + 970]);
    to.has(&Files::new());
    (s3, to)
}

#[test]
fn the_next_run_fetches_only_what_was_in_flight() {
    let data = sample(3);
    let (s3, to) = interrupted(&data);
    s3.proxy.mend();
    assert_eq!(summary(&mut s3.download(&to))["fetchedBytes"], MIB);
    to.is_whole(&data);
}

#[test]
fn after_a_power_cut_what_never_reached_the_disk_is_fetched_again() {
    let data = sample(4);
    let (s3, to) = interrupted(&data);
    let path = to.path(PARTIAL).join("journal");
    let mut journal = fs::read_to_string(&path).unwrap();
    for file in fs::read_dir(to.path(PARTIAL).join("files")).unwrap() {
        let path = file.unwrap().path();
        let (mut bytes, before) = (fs::read(&path).unwrap(), metadata(&path));
        if bytes.len() >= 900 {
            bytes[..900].fill(0);
            fs::write(&path, bytes).unwrap();
            journal = journal.replace(&before, &metadata(&path));
        }
    }
    let journal = journal.replace("\nboot ", "\nboot earlier-") + "extent \0\0\0";
    fs::write(path, journal).unwrap();
    s3.proxy.mend();
    let summary = summary(&mut s3.download(&to));
    to.is_whole(&data);
    assert_eq!(summary["fetchedBytes"], 2 * MIB + 900);
}

#[test]
fn what_is_staged_of_a_version_that_has_gone_is_not_used() {
    let (s3, to) = interrupted(&sample(5));
    let new = sample(6);
    s3.put(&new);
    s3.proxy.mend();
    let before = s3.proxy.requests().len();
    let summary = summary(&mut s3.download(&to));
    to.is_whole(&new);
    assert_eq!(summary["fetchedBytes"], summary["bytes"]);
    let requests = s3.proxy.requests().split_off(before);
    let mut for_data = requests.iter().filter(|it| is_for_data(it));
    assert!(for_data.all(|it| it.header("if-match").is_some()));
}
