//! What a waiting dataset says of its progress, and what counts as progress.

use std::fs::{self, File};
use std::time::Duration;

use super::fixture::*;
use crate::support::*;

const MIB: usize = 1 << 20;

/// Writes a listing with sizes, as `rclone lsjson` would, and gives the fields that use it.
fn listing(data: &Data, entries: Value) -> Value {
    data.write("../listing.json", entries.to_string());
    json!({"manifest": data.top().join("listing.json")})
}

fn entry(path: &str, size: usize, sha256: Option<String>) -> Value {
    let mut entry = json!({"Path": path, "Size": size, "IsDir": false});
    if let Some(digest) = sha256 {
        entry["Hashes"] = json!({"sha256": digest});
    }
    entry
}

#[test]
fn sizes_give_a_true_total_and_temporary_files_count_as_arrived() {
    let data = Data::new();
    let sized = |name| entry(name, 20 * MIB, None);
    let fields = listing(
        &data,
        json!([sized("a.bin"), sized("b.bin"), sized("c.bin")]),
    );
    data.write("a.bin", vec![1; 20 * MIB]);
    data.write("unlisted", vec![1; 5 * MIB]);
    data.fails(&fields, "1 of 3 files verified, 20 of 60 MiB;");
    data.write("b.bin.0a1b2c3d.partial", vec![1; 12 * MIB]);
    data.fails(&fields, "1 of 3 files verified, 32 of 60 MiB arrived;");
}

#[test]
fn a_wrong_size_is_reported_without_reading_the_file() {
    let data = Data::new();
    let fields = listing(&data, json!([entry("a", 5, Some(sha256(b"whole")))]));
    // Reading this would take far longer than the test waits.
    let file = File::create(data.path("a")).unwrap();
    file.set_len(1 << 40).unwrap();
    data.fails(
        &fields,
        "a has 1,099,511,627,776 bytes, but the manifest says 5",
    )
    .says(" of 5 B");
}

#[test]
fn a_pass_says_how_many_files_were_proved_by_checksum_and_how_many_by_less() {
    let data = Data::new();
    let hashed = |name| entry(name, 1, Some(sha256(b"a")));
    let mut fields = listing(
        &data,
        json!([hashed("a"), hashed("b"), entry("c", 1, None)]),
    );
    for name in ["a", "b", "c"] {
        data.write(name, "a");
    }
    fields["quietFor"] = "0s".into();
    data.passes(&fields).says("2 proved by checksum, 1 by size");
    fields["verify"] = "exists".into();
    data.passes(&fields)
        .says("0 proved by checksum, 3 by name only");
}

#[test]
fn a_total_stays_when_there_is_more_data_than_the_minimum() {
    let data = Data::new();
    data.write("a", vec![1; 13 * MIB]);
    data.write("b", vec![1; 13 * MIB]);
    let fields = json!({"marker": "_SUCCESS", "minSize": "20Mi", "minFiles": 1});
    data.fails(&fields, "2 of 1 file, 26 of 20 MiB");
}

#[test]
fn a_tarball_that_is_fetched_unpacked_and_converted_elsewhere_is_no_stall() {
    const STALL: Duration = Duration::from_secs(3);
    let data = Data::new();
    fs::remove_dir(data.root()).unwrap();
    let (staging, status) = (data.top().join("staging"), data.top().join("status"));
    let gate = |fields| {
        let mut gate = data.gate(&fields);
        gate["stallTimeout"] = format!("{}s", STALL.as_secs()).into();
        gate
    };
    let blind = wait_for(&gate(json!({"marker": "_SUCCESS"})));
    let fields = json!({"marker": "_SUCCESS", "progressFrom": [staging, status]});
    let waiting = wait_for(&gate(fields.clone()));
    let work_on = |path: &std::path::Path| {
        let mut contents = Vec::new();
        consistently("it waits", STALL * 3 / 2, || {
            contents.push(1);
            fs::write(path, &contents).unwrap();
            waiting.is_running()
        });
    };
    fs::create_dir(&staging).unwrap();
    work_on(&staging.join("data.tar"));
    blind.wait().exits(1);

    data.write("raw", "unpacked");
    fs::remove_dir_all(&staging).unwrap();
    work_on(&status);
    fs::write(&status, "converted").unwrap();
    data.fails(&fields, "status has 9 B and last changed at 20")
        .says(&format!("nothing is at {}", staging.display()));
    // Once nothing moves there either, it is a stall after all.
    waiting.wait().exits(1);
    data.write("_SUCCESS", "");
    data.passes(&fields);
}

#[test]
fn the_agent_looks_for_progress_only_under_its_allowed_paths() {
    let data = Data::new();
    data.write("../secret", "12345");
    data.link("status", "../secret");
    fs::create_dir(data.path("set")).unwrap();
    let fields = json!({"path": data.path("set"), "marker": "_SUCCESS", "progressFrom": [data.path("status")]});
    let node = Node::builder().gated("data", data.gate(&fields)).create();
    let _agent = Agent::on(&node).allow_path(data.root()).start();
    let refused = node.await_message("data", "Invalid", "--allow-path");
    assert!(refused.message.contains("progressFrom"), "{refused:?}");
    assert!(!refused.message.contains("5 B"), "{refused:?}");
}
