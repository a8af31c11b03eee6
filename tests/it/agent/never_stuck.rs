//! Faults that must neither keep a timeout from coming nor leave the Node saying what is no longer so.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_timeout_pauses_while_a_check_is_unusable_and_does_not_start_again() {
    let dir = tempfile::tempdir().unwrap();
    let program = dir.path().join("probe");
    std::fs::write(&program, "#!/bin/sh\nexit 1\n").unwrap();
    let set_mode = |mode| std::fs::set_permissions(&program, PermissionsExt::from_mode(mode));
    set_mode(0o755).unwrap();
    let node = gated(json!({"checks": [{"exec": [program], "interval": "50ms"}], "timeout": "6s"}));
    let agent = Agent::on(&node)
        .arg("--allow-exec")
        .arg(&program)
        .listen()
        .start();
    let reason = || {
        let status: Value = serde_json::from_str(&agent.http_get("/status").1).unwrap_or_default();
        text(&status["gates"][0]["reason"]).to_owned()
    };

    eventually("a timeout between the pauses", || {
        set_mode(0o644).unwrap();
        eventually_eq("the reason", reason, "Invalid");
        set_mode(0o755).unwrap();
        eventually("the check to be usable", || reason() != "Invalid");
        // The downloader's rhythm: each usable spell is much shorter than the timeout.
        std::thread::sleep(std::time::Duration::from_secs(1));
        reason() == "TimedOut"
    });
}

#[test]
fn a_release_that_always_loses_the_race_says_so_on_the_node() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let (proxy, _agent) = watched(&node);
    await_waiting(&node);

    let other = node.clone();
    let writes_node = |request: &Request| request.is_node_patch() || request.is_status_patch();
    let races = proxy.add(
        Rule::on(writes_node).before(move |_| other.annotate("example.org/busy", &*unique("at"))),
    );
    check.pass();
    node.await_message("data", "Blocked", "keeps changing the Node");
    check.fail();
    await_waiting(&node);

    races.remove();
    check.pass();
    await_released(&node);
}

#[test]
fn conditions_that_skip_the_race_never_land_on_the_next_node_of_that_name() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let (proxy, history) = (Proxy::to(cluster()), node.record());
    let first_uid = node.get()["metadata"]["uid"].clone();
    let unversioned = |request: &Request| {
        request.is_status_patch() && request.json()["metadata"]["resourceVersion"].is_null()
    };
    let other = node.clone();
    let replaced = proxy.add(Rule::on(unversioned).times(1).before(move |_| {
        other.delete();
        other.register();
    }));
    let other = node.clone();
    proxy.add(
        Rule::on(|request| request.is_node_patch() || request.is_status_patch())
            .before(move |_| other.annotate("example.org/busy", &*unique("at"))),
    );
    let _agent = Agent::on(&node).through(&proxy).start();

    replaced.await_hits(1);
    let status = eventually_some("its answer", || proxy.matching(unversioned)[0].status);
    assert!(status >= 400, "{status}");
    assert_ne!(node.get()["metadata"]["uid"], first_uid);
    assert_never_released(&history);
}

#[test]
fn wait_times_out_on_any_of_a_failing_dataset_and_a_pod_that_cannot_be_watched() {
    let (node, data) = (Node::builder().create(), tempfile::tempdir().unwrap());
    let proxy = Proxy::to(cluster());
    proxy.add(Rule::on(|request| request.path.ends_with("/pods")).answer(503));
    let prepared = Agent::on(&node).through(&proxy).prepare();
    let gate = json!({"timeout": "5s", "checks": [{"anyOf": [
        {"dataset": {"path": data.path(), "marker": "_SUCCESS"}},
        {"pod": {"namespace": "default", "selector": "app=loader"}},
    ]}]});
    std::fs::write(data.path().join("gate"), gate.to_string()).unwrap();

    nodegate()
        .arg("wait")
        .arg(data.path().join("gate"))
        .envs(environment_of(&prepared.command()))
        .start()
        .wait()
        .exits(1)
        .says("timed out after 5s");
}
