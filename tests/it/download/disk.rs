//! Small disks, in a mount namespace.

use std::sync::{Arc, RwLock};

use super::fixture::*;
use super::server::{Fault, Reply, is_for_data};
use crate::checks::sandbox::Mounts;
use crate::support::*;

fn disk(to: &To, options: &str) -> Mounts {
    let mounts = Mounts::new();
    let mount = format!("mkdir to; mount -t tmpfs -o {options} none to");
    mounts.run(to.outside(), &mount);
    mounts
}

#[test]
fn too_little_room_or_too_few_inodes_fail_first_with_both_numbers_in_the_termination_log() {
    let s3 = S3::holding(&sample(1));
    for (options, cause) in [
        ("size=2m", "3.0 MiB more are needed, and 1.9 MiB are free"),
        ("nr_inodes=7", "6 more are needed, and 3 are free"),
    ] {
        let to = To::new();
        let mounts = disk(&to, options);
        let log = "mount -t tmpfs none /dev; touch /dev/termination-log";
        mounts.run(to.outside(), log);
        let output = under(&mounts.launcher(), &s3.download(&to)).run();
        output.exits(1).says(cause);
        let in_log = format!("grep -q '{cause}' /dev/termination-log");
        mounts.run(to.outside(), &in_log);
    }
    assert!(!s3.proxy.requests().iter().any(is_for_data));
}

#[test]
fn a_disk_that_fills_meanwhile_is_named_and_the_next_run_finishes() {
    let (data, to) = (files(2, [("a", MIB), ("b", MIB)]), To::new());
    let (s3, mounts) = (S3::holding(&data), disk(&to, "size=3m"));
    let barrier = Arc::new(RwLock::new(()));
    let (closed, at_proxy) = (barrier.write().unwrap(), barrier.clone());
    s3.proxy.spoil(move |request| {
        drop(is_for_data(request).then(|| at_proxy.read()));
        None
    });
    let mut download = under(&mounts.launcher(), &s3.download(&to));
    let running = download.start();
    eventually("a request", || s3.proxy.requests().iter().any(is_for_data));
    mounts.run(to.outside(), "head -c 2M /dev/zero >to/other");
    drop(closed);
    let output = running.wait().exits(1);
    output.says("no space left on device; make room");
    mounts.run(to.outside(), "test ! -e to/a; test ! -e to/b; rm to/other");
    assert_eq!(summary(&mut download)["byChecksum"], 2);
}

#[test]
fn a_damaged_file_gives_up_its_room_to_its_repair() {
    let (data, to) = (sample(3), To::new());
    let (s3, mounts) = (S3::holding(&data), disk(&to, "size=4m"));
    let mut download = under(&mounts.launcher(), &s3.download(&to));
    summary(&mut download);
    mounts.run(to.outside(), "echo more >>to/large");
    assert_eq!(summary(&mut download)["fetchedFiles"], 1);
    let digest = sha256(&data["large"]);
    mounts.run(to.outside(), &format!("sha256sum to/large | grep {digest}"));
    mounts.run(to.outside(), "mount -o remount,ro to; test ! -w to");
    assert_eq!(summary(&mut download)["fetchedFiles"], 0);
}

#[test]
fn a_damaged_file_stays_if_its_repair_would_not_fit_anyway_or_cannot_be_fetched() {
    let (s3, to) = (S3::holding(&sample(4)), To::new());
    let mounts = disk(&to, "size=4m");
    let mut download = under(&mounts.launcher(), &s3.download(&to));
    summary(&mut download);
    mounts.run(
        to.outside(),
        "truncate -s 2M to/large; head -c 1M /dev/zero >to/other",
    );
    download.run().exits(1).says("not enough room");
    mounts.run(to.outside(), "test -s to/large; rm to/other");
    s3.proxy
        .spoil(|_| Some(Fault::Instead(Reply::new(403, ""))));
    download.run().exits(1).says("no permission");
    mounts.run(to.outside(), "test -s to/large");
}
