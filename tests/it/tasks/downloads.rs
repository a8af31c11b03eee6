//! The real `nodegate download`, from a real S3 server.

use std::fs;
use std::path::{Path, PathBuf};

use super::scene::*;
use crate::support::*;

/// A bucket with two files.
fn source() -> String {
    let bucket = minio().bucket();
    minio().put(&bucket, "v1/a.bin", b"first file");
    minio().put(&bucket, "v1/sub/b.bin", b"second file");
    format!("s3://{bucket}/v1/")
}

fn download(to: &Path) -> Value {
    json!({"download": {"from": source(), "to": to}})
}

fn fetch(pod: &TaskPod) {
    pod.execute(pod.command().envs(minio().environment()));
}

fn fetch_by_hand(task: &Value) {
    let fields = &task["download"];
    let mut command = nodegate();
    command.args(["download", text(&fields["from"]), text(&fields["to"])]);
    command.envs(minio().environment()).run().succeeds();
}

fn damage(data: &Path) {
    fs::write(data.join("a.bin"), "FIRST FILE").unwrap();
}

/// A temporary download, a run that uses it up, and then `rest`.
fn with_temporary_download(rest: Value) -> (Scene, PathBuf) {
    let setup = Setup::held();
    let raw = setup.path("raw");
    let (mut temporary, mut unpack) = (download(&raw), run("unpack"));
    temporary["download"]["temporary"] = json!(true);
    unpack["run"]["writes"] = json!([setup.disk.path()]);
    let gate = json!({"readyLabel": true, "checks": [temporary, unpack, rest]});
    (setup.start(gate), raw)
}

#[test]
fn a_damaged_download_is_mended_and_the_run_below_it_runs_again() {
    let setup = Setup::held();
    let data = setup.path("data");
    let mut checks = [download(&data), run("bake")];
    checks[0]["interval"] = json!("200ms");
    let scene = setup.start(json!({"mode": "continuous", "checks": checks}));
    fetch(&scene.pod(0, "data"));
    scene.pod(1, "bake").succeed();
    scene.await_release();
    scene
        .node
        .await_message(GATE, "Released", "2 files by checksum");

    damage(&data);
    let repair = scene.pod(2, "data");
    assert_eq!(scene.node.get().taints().len(), 1);
    scene.await_event("TaskRepairing", "a.bin");
    fetch(&repair);
    scene.pod(3, "bake").succeed();
    scene.await_release();
    assert_eq!(fs::read(data.join("a.bin")).unwrap(), b"first file");
    scene.await_metric("task_repairs", "data\"} 1");

    // After a reboot, whole files need no pod.
    scene.node.reboot();
    scene.pod(4, "bake").succeed();
    scene.await_release();
    scene.stays_at(5);
}

#[test]
fn after_three_repairs_in_an_hour_it_says_which_file_keeps_changing() {
    let (setup, never) = (Setup::held(), Switch::failing());
    let data = setup.path("data");
    let mut scene = setup.start(json!({"checks": [download(&data), never.check()]}));
    for index in 0..4 {
        fetch(&scene.pod(index, "data"));
        scene.await_metric("task_state", "state=\"done\"} 1");
        damage(&data);
    }
    let words = "something keeps changing a.bin";
    scene.await_event("TaskFailed", words);
    scene.agent.restart();
    scene.await_status(words);
    scene.node.await_message(GATE, "Waiting", words);
    scene.stays_at(4);
}

#[test]
fn a_download_that_is_already_whole_needs_no_pod_and_one_of_another_source_does() {
    let setup = Setup::held();
    let data = setup.path("data");
    let task = download(&data);
    fetch_by_hand(&task);
    let mut scene = setup.start(json!({"readyLabel": true, "checks": [task]}));
    scene.await_release();
    scene
        .history
        .always("no task's label", |node| task_labels(node).is_empty());

    scene.edit_gate(|gate| gate["checks"][0]["download"]["exclude"] = json!(["sub/*"]));
    fetch(&scene.pod(0, "data"));
    scene.await_release();
    assert!(data.join("a.bin").exists() && !data.join("sub/b.bin").exists());
}

#[test]
fn downloads_run_side_by_side_and_each_shows_its_progress_or_its_cause() {
    let setup = Setup::held();
    let (bucket, slow) = (minio().bucket(), setup.path("slow"));
    minio().put(&bucket, "large.bin", &vec![7; 8 << 20]);
    let checks = json!([
        {"download": {"from": format!("s3://{bucket}"), "to": slow, "maxRate": "128Ki"}},
        {"download": {"from": format!("s3://{bucket}/none"), "to": setup.path("missing")}},
    ]);
    let scene = setup.start(json!({"checks": checks}));
    let running = [0, 1].map(|index| {
        let pod = scene.kubelet.await_pod(index);
        let is_slow = pod.container()["args"].to_string().contains("/slow");
        if is_slow {
            pod.start()
        } else {
            fetch(&pod)
        }
        is_slow.then(|| pod.command().envs(minio().environment()).start())
    });
    scene.await_event("TaskFailed", "exited with 1: ");
    scene.await_status("0 of 1 file");
    scene.await_status("B/s, about ");
    scene.await_metric("dataset_bytes", &format!("state=\"total\"}} {}", 8 << 20));
    drop(running);
}

#[test]
fn a_temporary_download_is_fetched_again_only_when_its_run_must_run_again() {
    let (mut scene, raw) = with_temporary_download(run("test"));
    fetch(&scene.pod(0, "raw"));
    let unpack = scene.pod(1, "unpack");
    unpack.start();
    fs::remove_dir_all(&raw).unwrap();
    scene.agent.restart();
    scene.stays_at(2);
    unpack.succeed();
    scene.pod(2, "test").succeed();
    scene.await_release();

    scene.edit_gate(|gate| gate["checks"][2] = run("test2"));
    scene.pod(3, "test2").succeed();
    scene.await_release();

    scene.edit_gate(|gate| gate["checks"][1]["run"]["args"] = json!(["-v"]));
    fetch(&scene.pod(4, "raw"));
    scene.pod(5, "unpack").succeed();
    scene.pod(6, "test2").succeed();
    scene.await_release();
    assert_eq!(scene.events("TaskRepairing"), [""; 0]);
}

#[test]
fn a_run_that_fails_after_using_up_its_temporary_download_gets_it_again() {
    let (scene, raw) = with_temporary_download(json!({"label": "pool"}));
    fetch(&scene.pod(0, "raw"));
    let unpack = scene.pod(1, "unpack");
    fs::remove_file(raw.join("a.bin")).unwrap();
    unpack.fail(1, "", 1);
    fetch(&scene.pod(2, "raw"));
    let again = scene.pod(3, "unpack");
    assert!(raw.join("a.bin").exists() && !unpack.exists());
    again.succeed();
    scene.await_release();
}

#[test]
fn check_judges_a_download_from_the_disk_and_cannot_judge_the_other_tasks() {
    let disk = tempfile::tempdir().unwrap();
    let data = disk.path().join("data");
    let task = download(&data);
    let judge = |command: &str, task: &Value| {
        let gate = json!({"checks": [task]}).to_string();
        nodegate().args([command, "-"]).run_with_input(&gate)
    };
    judge("check", &task).exits(1).says("not downloaded yet");
    fetch_by_hand(&task);
    judge("check", &task).succeeds();
    judge("wait", &task).succeeds();
    damage(&data);
    judge("check", &task).exits(1).says("a.bin");
    for task in [run("bake"), pull("big")] {
        judge("check", &task).exits(2).says("wait --agent");
    }
}

#[test]
fn another_query_is_another_download_and_another_signature_is_not() {
    let server = HttpServer::with(|request| Answer::new(200, &request.query[..3]));
    let setup = Setup::held();
    let to = setup.path("data");
    // The chart and the downloader must both leave out each of these.
    let signed = "AWSAccessKeyId=1&Expires=1&GoogleAccessId=1&Key-Pair-Id=1&Policy=1&Signature=1\
                  &X-Amz-Date=1&X-Goog-Date=1";
    let check =
        |query| json!({"download": {"from": server.url(&format!("{query}&{signed}")), "to": to}});
    let mut scene =
        setup.start(json!({"readyLabel": true, "checks": [check("/f?v=1&id=a%2Fb&sig=a")]}));
    let first = scene.pod(0, "data");
    first.execute(&mut first.command());
    scene.await_release();
    scene.edit_gate(|gate| gate["checks"][0] = check("/f?v=1&id=a%2Fb&sig=b"));
    scene.stays_at(1);

    for (index, query) in [(1, "/f?v=2&sig=b"), (2, "/f?sig=b")] {
        scene.edit_gate(|gate| gate["checks"][0] = check(query));
        let pod = scene.pod(index, "data");
        pod.execute(&mut pod.command());
        scene.await_release();
        assert_eq!(fs::read_to_string(to.join("f")).unwrap(), query[3..6]);
    }
}
