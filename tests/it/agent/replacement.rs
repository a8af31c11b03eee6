//! `onTimeout: replace` and `maxReplacementsPerHour`.

use super::*;

const SWAPPED: &str = "for the autoscaler to replace";

fn replaceable(check: &Switch, fields: Value) -> Value {
    let mut gate = check.gate_with(json!({"timeout": "500ms", "onTimeout": "replace"}));
    merge(&mut gate, fields);
    gate
}

fn may_count() -> Value {
    json!({"allow": {"events": true, "deleteNode": true}})
}

fn has_event(node: &Node, reason: &str) -> bool {
    node.events().iter().any(|event| event.reason == reason)
}

#[test]
fn the_default_install_swaps_the_taint_in_one_write_and_still_releases_the_node() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({"protectFromScaleDown": true})));
    let history = node.record();
    let mut agent = Agent::on(&node).start();

    node.await_message("data", "TimedOut", SWAPPED);
    let swapped = node.get();
    assert_eq!(swapped.taints(), [format!("{HOLD}=nodegate:NoSchedule")]);
    assert_eq!(swapped.annotation(SCALE_DOWN_DISABLED), None);
    assert_eq!(memory(&swapped)["phase"], "heldAtStartup");
    assert_says(&node.await_event("ReplacingNode").message, "503");
    history.always("it has one taint", |node| node.taints().len() == 1);

    agent.restart();
    check.await_attempts(5);
    assert_eq!(node.get().resource_version(), swapped.resource_version());
    check.pass();
    await_released(&node);
}

#[test]
fn a_workload_stops_the_swap_until_it_goes() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({})));
    let job = Pod::on(&node).create();
    let _agent = Agent::on(&node).start();

    node.await_message("data", "TimedOut", &job.name);
    check.await_attempts(5);
    assert!(node.get().has_taint(TAINT) && !has_event(&node, "ReplacingNode"));
    job.delete();
    node.await_taint(HOLD);
}

#[test]
fn status_shows_a_swapped_node_also_once_it_is_gone_and_cleanup_takes_the_taint_off() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({})));
    let agent = Agent::on(&node).start();
    node.await_message("data", "TimedOut", SWAPPED);
    agent.kill();
    let admin = |words: &[&str]| {
        let mut command = nodegate();
        command.env("KUBECONFIG", cluster().kubeconfig());
        command.args(words).arg(&node.name).run()
    };

    let row = admin(&["status", "-o", "json"]).exits(1).json()["gates"][0].take();
    assert_eq!(row["reason"], "TimedOut");
    assert_says(text(&row["message"]), SWAPPED);
    admin(&["cleanup"]).succeeds();
    assert!(node.get().taints().is_empty());
    node.delete();
    admin(&["status"]).says("ReplacingNode");
}

#[test]
fn the_limit_counts_both_kinds_of_replacement_across_nodes_for_one_gate() {
    let (check, gate) = (Switch::failing(), unique("gate"));
    let stuck = |gate: &str, on_timeout: &str| {
        let fields = json!({"onTimeout": on_timeout, "maxReplacementsPerHour": 2});
        let node = Node::builder().gated(gate, replaceable(&check, fields));
        let node = node.create();
        (Agent::on(&node).values(may_count()).start(), node)
    };
    let (_agent, swapped) = stuck(&gate, "replace");
    swapped.await_message(&gate, "TimedOut", SWAPPED);
    let (_agent, deleted) = stuck(&gate, "deleteNode");
    eventually("the Node to be deleted", || !deleted.exists());

    let spared = [stuck(&gate, "replace"), stuck(&gate, "deleteNode")];
    let other_gate = format!("{gate}-2");
    let (_agent, other) = stuck(&other_gate, "replace");
    other.await_message(&other_gate, "TimedOut", SWAPPED);
    for (_, node) in &spared {
        node.await_message(&gate, "TimedOut", "maxReplacementsPerHour of 2");
        assert!(node.get().has_taint(&startup_taint(&gate)));
        assert!(!has_event(node, "ReplacingNode") && !has_event(node, "DeletingNode"));
    }

    let [(mut waiting, node), _] = spared;
    let event = swapped.await_event("ReplacingNode").object;
    let name = text(&event["metadata"]["name"]);
    cluster().patch(
        &format!("/api/v1/namespaces/default/events/{name}"),
        json!({"lastTimestamp": "2020-01-01T00:00:00Z"}),
    );
    waiting.restart();
    node.await_message(&gate, "TimedOut", SWAPPED);
}

#[test]
fn a_limit_that_cannot_be_counted_names_the_chart_value() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({"maxReplacementsPerHour": 1000})));
    let _agent = Agent::on(&node).start();
    node.await_message("data", "TimedOut", "allow.events");
    check.await_attempts(5);
    assert!(node.get().has_taint(TAINT));
}

#[test]
fn under_a_limit_the_swap_waits_for_its_event() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({"maxReplacementsPerHour": 1000})));
    let proxy = Proxy::to(cluster());
    let is_announcement = |request: &Request| request.json()["reason"] == "ReplacingNode";
    let refusal = proxy.add(Rule::on(is_announcement).answer(403));
    let _agent = Agent::on(&node).values(may_count()).through(&proxy).start();

    node.await_message("data", "TimedOut", "to be recorded");
    refusal.await_hits(2);
    assert!(node.get().has_taint(TAINT));
    refusal.remove();
    node.await_taint(HOLD);
    assert!(has_event(&node, "ReplacingNode"));
}

#[test]
fn a_dry_run_says_that_it_would_swap_and_writes_nothing() {
    let check = Switch::failing();
    let node = gated(replaceable(&check, json!({"maxReplacementsPerHour": 1000})));
    let proxy = Proxy::to(cluster());
    let agent = Agent::on(&node).values(may_count()).through(&proxy);
    let agent = agent.arg("--dry-run").start();
    assert_says(&agent.await_log("dry run: would remove the taint"), HOLD);
    assert!(proxy.writes().is_empty(), "{:?}", proxy.writes());
}

#[test]
fn validate_names_what_a_replacement_needs() {
    let dir = tempfile::tempdir().unwrap();
    let warnings = |allow: Value, on_timeout: &str| {
        let gate = json!({"checks": [{"label": "a"}], "timeout": "10m", "onTimeout": on_timeout, "maxReplacementsPerHour": 3});
        let file = dir.path().join("values.yaml");
        let values = json!({"allow": allow, "gates": {"data": gate}});
        std::fs::write(&file, values.to_string()).unwrap();
        nodegate().args(["validate", "--strict"]).arg(file).run()
    };
    warnings(json!({"events": true}), "replace").succeeds();
    let bare = warnings(json!({"pods": false}), "replace").exits(1);
    bare.says("allow.events").says("allow.pods");
    warnings(json!({}), "hold").exits(1).says("has no effect");
}
