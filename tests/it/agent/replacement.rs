//! `onTimeout: replace` and `maxReplacementsPerHour`.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use super::*;

const SWAPPED: &str = "for the autoscaler to replace";

fn replaceable(check: &Switch, fields: Value) -> Value {
    let mut gate = check.gate_with(
        json!({"timeout": "500ms", "onTimeout": "replace", "maxReplacementsPerHour": "unlimited"}),
    );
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

    let [(mut waiting, node), (rival, _)] = spared;
    // It counts again now and then, and could take the place that comes free.
    rival.kill();
    let event = swapped.await_event("ReplacingNode").object;
    let name = text(&event["metadata"]["name"]);
    cluster().patch(
        &format!("/api/v1/namespaces/default/events/{name}"),
        json!({"lastTimestamp": "2020-01-01T00:00:00Z"}),
    );
    waiting.restart();
    node.await_message(&gate, "TimedOut", SWAPPED);
}

/// The Events with which nodes were given up for `gate`.
fn announcements(gate: &str) -> Vec<Value> {
    let events = "/api/v1/namespaces/default/events";
    cluster().list(&format!("{events}?labelSelector=nodegate.dev/gate={gate}"))
}

#[test]
fn thirty_nodes_that_time_out_together_keep_to_the_limit_also_when_an_old_event_expires() {
    const ROUND_TRIP: Duration = Duration::from_millis(200);
    let gate = unique("gate");
    let fields = json!({"checks": [{"label": "ready"}], "timeout": "1s", "onTimeout": "replace", "maxReplacementsPerHour": 3});
    let nodes = [(); 30].map(|()| Node::builder().gated(&gate, fields.clone()).create());
    let given_up = || {
        let is_swapped = |node: &&Node| !node.get().has_taint(&startup_taint(&gate));
        nodes.iter().filter(is_swapped).count()
    };

    // No agent's first Event reaches the server until all have counted, and found room.
    let proxy = Proxy::to(cluster());
    let is_announcement = |request: &Request| request.json()["reason"] == "ReplacingNode";
    let all_have_counted = Gathering::of(nodes.len());
    proxy.add(Rule::on(is_announcement).before(move |exchange| {
        all_have_counted.join(text(&exchange.request.json()["involvedObject"]["name"]));
        std::thread::sleep(ROUND_TRIP);
    }));
    let prepare = |node| {
        Agent::on(node)
            .values(may_count())
            .through(&proxy)
            .prepare()
    };
    let mut agents = nodes.each_ref().map(prepare).map(PreparedAgent::start);
    let await_rest = |count: usize| {
        eventually_eq("the nodes that are given up", given_up, count);
        for node in &nodes {
            node.await_state("a swap, or the limit", |node| {
                let told = node
                    .gate(&gate)
                    .map(|told| told.message)
                    .unwrap_or_default();
                told.contains(SWAPPED) || told.contains("maxReplacementsPerHour of 3")
            });
        }
        assert_eq!((given_up(), announcements(&gate).len()), (count, count));
    };
    await_rest(3);

    // The waiting agents all learn that an Event is nearly an hour old, and so count again together.
    agents.iter().for_each(|agent| agent.kill());
    let oldest = announcements(&gate).remove(0);
    let nearly_an_hour_ago = jiff::Timestamp::now() - Duration::from_secs(3600 - 5);
    cluster().patch(
        &format!(
            "/api/v1/namespaces/default/events/{}",
            text(&oldest["metadata"]["name"])
        ),
        json!({"lastTimestamp": nearly_an_hour_ago}),
    );
    agents.iter_mut().for_each(Agent::restart);
    await_rest(4);
    consistently("one more is given up", Duration::from_secs(6), || {
        announcements(&gate).len() == 4
    });
    assert_eq!(given_up(), 4);
}

/// Holds each caller until so many different ones have come.
struct Gathering {
    size: usize,
    present: Mutex<BTreeSet<String>>,
}

impl Gathering {
    fn of(size: usize) -> Self {
        let present = Mutex::default();
        Self { size, present }
    }

    fn join(&self, name: &str) {
        self.present.lock().unwrap().insert(name.to_owned());
        eventually("all to have come", || {
            self.present.lock().unwrap().len() == self.size
        });
    }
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
fn a_gate_in_an_annotation_names_the_chart_value_that_it_lacks() {
    for (fields, reason, value) in [
        (
            json!({"checks": [{"label": "a"}], "timeout": "200ms", "onTimeout": "replace"}),
            "TimedOut",
            "allow.pods",
        ),
        (
            json!({"checks": [{"pod": {"namespace": "default", "daemonSet": "a"}}]}),
            "Invalid",
            "allow.pods",
        ),
        (
            json!({"checks": [{"daemonSets": "all"}]}),
            "Invalid",
            "allow.daemonSets",
        ),
        (
            json!({"checks": [{"devices": "gpu.example.com"}]}),
            "Invalid",
            "allow.devices",
        ),
    ] {
        let node = gated(fields);
        let _agent = Agent::on(&node).values(json!({"gates": {}})).start();
        node.await_message("data", reason, &format!("set the chart value {value}"));
    }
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
    for value in ["pods", "events"] {
        let denied = warnings(json!({value: false}), "replace").exits(1);
        denied.says(&format!("allow.{value}"));
    }
    warnings(json!({}), "hold").exits(1).says("has no effect");
}
