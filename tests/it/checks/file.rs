//! `file`.

use std::fs::{File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::UNIX_EPOCH;

use super::sandbox::{Mounts, nodegate_under};
use super::*;

const MIB: usize = 1 << 20;

fn file(path: impl AsRef<Path>, mut fields: Value) -> Value {
    fields["path"] = json!(path.as_ref());
    json!({"file": fields})
}

#[test]
fn a_path_of_any_type_exists_but_a_link_to_nothing_does_not() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    write(at("empty"), "");
    symlink("empty", at("link")).unwrap();
    symlink("nowhere", at("dangling")).unwrap();
    symlink("loop", at("loop")).unwrap();
    Command::new("mkfifo").arg(at("fifo")).run().succeeds();
    let _socket = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();
    let exists = |name| json!({"file": at(name)});
    let absent = |name| file(at(name), json!({"absent": true}));
    expect(&[
        (exists("."), "Pass", "exists"),
        (exists("empty"), "Pass", "exists"),
        (exists("link"), "Pass", "exists"),
        (exists("fifo"), "Pass", "exists"),
        (exists("socket"), "Pass", "exists"),
        (exists("missing"), "Fail", "does not exist"),
        (exists("dangling"), "Fail", "does not exist"),
        (exists("empty/inside"), "Fail", "does not exist"),
        (exists("loop"), "Fail", "symbolic links"),
        (absent("missing"), "Pass", "does not exist"),
        (absent("*.tmp"), "Pass", "nothing matches"),
        (absent("e*"), "Fail", "empty is still there"),
        (absent("loop"), "Fail", "symbolic links"),
        (
            file(at("fifo"), json!({"contains": "a"})),
            "Fail",
            "not a regular file",
        ),
    ]);
}

#[test]
fn size_text_and_age_must_all_hold() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    write(at("state"), b"\xff state: ready\n");
    write(at("just"), "x".repeat(MIB - 5) + "ready, and more");
    write(at("late"), "x".repeat(MIB - 4) + "ready");
    let with = |name, fields| file(at(name), fields);
    let all = |text| json!({"minSize": 15, "contains": text, "sinceBoot": true});
    expect(&[
        (with("state", all("ready")), "Pass", ""),
        (with("state", all("Ready")), "Fail", "does not contain"),
        (
            with("state", json!({"minSize": 16})),
            "Fail",
            "less than 16 B",
        ),
        (with("late", json!({"minSize": "1Mi"})), "Pass", ""),
        (
            with("late", json!({"minSize": MIB + 2})),
            "Fail",
            "less than 1048578 B",
        ),
        (
            with(".", json!({"minSize": 1})),
            "Fail",
            "not a regular file",
        ),
        (with("just", json!({"contains": "ready"})), "Pass", ""),
        (
            with("late", json!({"contains": "ready"})),
            "Fail",
            "first 1 MiB",
        ),
        // Such files say that they are empty.
        (
            file("/proc/self/status", json!({"contains": "nodegate"})),
            "Pass",
            "",
        ),
    ]);
}

#[test]
fn a_marker_copied_in_this_boot_counts_although_it_keeps_an_old_mtime() {
    let dir = scratch();
    let marker = dir.path().join("copied");
    File::create(&marker)
        .unwrap()
        .set_modified(UNIX_EPOCH)
        .unwrap();
    expect(&[(file(marker, json!({"sinceBoot": true})), "Pass", "")]);
}

#[test]
fn a_marker_from_before_this_boot_does_not_count_even_after_a_chmod() {
    let dir = scratch();
    let [old, rewritten] = ["old", "rewritten"].map(|name| dir.path().join(name));
    write(&old, "");
    write(&rewritten, "");
    let made = uptime();
    eventually("the markers to be older than a boot", || {
        uptime() > made + 3
    });
    // In this time namespace, the machine has only just booted.
    let offset = format!("--boottime=-{}", uptime());
    let mut rebooted =
        super::sandbox::nodegate_under(&["unshare", "--map-root-user", "--time", &offset]);
    fs::set_permissions(&old, fs::metadata(&old).unwrap().permissions()).unwrap();
    write(&rewritten, "again");
    let since_boot = |path| file(path, json!({"sinceBoot": true}));
    expect_with(
        &mut rebooted,
        &[
            (since_boot(old), "Fail", "before this boot"),
            (since_boot(rewritten), "Pass", ""),
        ],
    );
}

#[test]
fn names_that_would_drive_a_terminal_are_escaped_in_json_and_status() {
    let dir = scratch();
    write(dir.path().join("a\u{9b}2J\u{202e}txt.lock"), "");
    let cases = [(
        file(dir.path().join("*.lock"), json!({"absent": true})),
        "Fail",
        "txt.lock",
    )];
    let node = held_by([cases[0].0.clone()]);
    let agent = Agent::on(&node).allow_path(dir.path()).listen().start();
    await_verdicts(&agent, &cases);
    for json in [expect(&cases).stdout, agent.http_get("/status").1] {
        assert!(!json.contains(['\u{9b}', '\u{202e}']), "{json:?}");
        assert!(json.contains("202e"), "{json:?}");
    }
}

#[test]
fn a_glob_counts_the_matches_that_meet_the_rest() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    for name in [
        "gpu0",
        "gpu1",
        "a/gpu2",
        "a/b/gpu3",
        ".hidden/gpu4",
        ".gpu5",
        "[x]",
    ] {
        write(at(name), "full");
    }
    write(at("gpu6"), "");
    symlink("..", at("a/up")).unwrap();
    let count = |glob, count: u32| file(at(glob), json!({"minCount": count}));
    let filled = |count: u32| file(at("gpu?"), json!({"minCount": count, "minSize": 1}));
    expect(&[
        (count("gpu*", 3), "Pass", "3 match"),
        (count("*gpu*", 4), "Fail", "3 of 4"),
        (count("gpu[0-1]", 3), "Fail", "2 of 3"),
        (count("*/gpu*", 2), "Fail", "1 of 2"),
        (count("**/gpu*", 6), "Fail", "5 of 6"),
        (count("**/**/gpu*", 6), "Fail", "5 of 6"),
        (count("a/b/**", 2), "Fail", "1 of 2"),
        (count(".gpu*", 1), "Pass", ""),
        (count("[[]x]", 1), "Pass", ""),
        (count("none/*", 1), "Fail", "nothing matches"),
        (filled(2), "Pass", ""),
        (filled(3), "Fail", "gpu6, less than 1 B"),
    ]);
}

#[test]
fn a_tree_too_deep_to_search_is_not_taken_for_empty() {
    let dir = scratch();
    write(dir.path().join("d/".repeat(200) + "lock"), "");
    let absent = file(dir.path().join("**/lock"), json!({"absent": true}));
    expect(&[(absent, "Unusable", "128 levels")]);
}

#[test]
fn what_may_not_be_read_is_neither_there_nor_absent() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    write(at("private/lock"), "");
    write(at("closed"), "ready");
    let set_modes = |mode| {
        for name in ["private", "closed"] {
            fs::set_permissions(at(name), Permissions::from_mode(mode)).unwrap();
        }
    };
    set_modes(0);
    let absent = |name| file(at(name), json!({"absent": true}));
    // In a user namespace with no mapping, not even root overrides permissions.
    expect_with(
        &mut nodegate_under(&["unshare", "--user"]),
        &[
            (json!({"file": at("closed")}), "Pass", ""),
            (
                file(at("closed"), json!({"contains": "ready"})),
                "Unusable",
                "readAnyFile",
            ),
            (
                json!({"file": at("private/lock")}),
                "Unusable",
                "permission denied for uid",
            ),
            (absent("private/lock"), "Unusable", "readAnyFile"),
            (absent("private/*"), "Unusable", "readAnyFile"),
            (absent("**/lock"), "Unusable", "readAnyFile"),
        ],
    );
    set_modes(0o700);
}

#[test]
fn a_host_path_that_was_deleted_under_the_pod_is_not_taken_for_empty() {
    let (dir, mounts) = (scratch(), Mounts::new());
    mounts.run(
        dir.path(),
        "mkdir host pod; mount --bind host pod; rmdir host",
    );
    let at = |name| dir.path().join(name);
    let absent = |name| file(at(name), json!({"absent": true}));
    let cases = [
        json!({"file": at("pod/ready")}),
        json!({"mount": at("pod")}),
        absent("pod/lock"),
        absent("pod/*.tmp"),
    ];
    let cases = cases.map(|check| (check, "Fail", "deleted under the pod"));
    expect_with(&mut mounts.nodegate(), &cases);
}

#[test]
fn files_that_come_and_go_wake_the_agent_between_attempts() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    write(at("lock"), "");
    write(at("state"), "starting");
    let checks = [
        json!({"file": at("marker")}),
        file(at("*.bin"), json!({"minCount": 2})),
        file(at("lock"), json!({"absent": true})),
        file(at("state"), json!({"contains": "ready"})),
    ];
    let hourly = checks.map(|mut check| {
        check["interval"] = "1h".into();
        (check, "Fail", "")
    });
    let node = Node::builder().gated("gate", gate_for(&hourly)).create();
    let agent = Agent::on(&node).allow_path(dir.path()).listen().start();
    await_verdicts(&agent, &hourly);

    for name in ["marker", "1.bin", "2.bin", "state"] {
        write(at(name), "ready");
    }
    fs::remove_file(at("lock")).unwrap();
    node.await_reason("gate", "Released");
}
