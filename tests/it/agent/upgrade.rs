//! A new agent carries on from a Node as the first release left it.
//!
//! The files in `upgrade/` were read from the API server after that release's agent had run. Each
//! Node has the gate `data`, which waits for the label `ready`, and none has that label. They must
//! not be edited or made again with a later agent.

use super::*;

/// Each file, the phase in its state, and the gate's reason.
const LEFT: [(&str, Option<&str>, &str); 9] = [
    ("never-held", None, "NotEnforced"),
    ("held-at-startup", Some("heldAtStartup"), "Waiting"),
    ("timed-out", Some("heldAtStartup"), "TimedOut"),
    ("held-after-reboot", Some("heldAfterReboot"), "Waiting"),
    ("held-for-failure", Some("heldForFailure"), "Waiting"),
    ("passed", Some("passed"), "Released"),
    (
        "released-on-timeout",
        Some("releasedOnTimeout"),
        "ReleasedOnTimeout",
    ),
    ("released-by-hand", Some("releasedByHand"), "NotEnforced"),
    ("rechecking", Some("rechecking"), "NotEnforced"),
];

pub fn restore(name: &str) -> Node {
    let file = repo_path(&format!("tests/it/agent/upgrade/{name}.json"));
    let left: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let metadata = json!({"annotations": left["metadata"]["annotations"]});
    Node::builder()
        .with(json!({"metadata": metadata, "spec": left["spec"], "status": left["status"]}))
        .create()
}

#[test]
fn a_new_agent_keeps_each_phase_as_it_finds_it_and_releases_when_the_check_passes() {
    for (name, phase, reason) in LEFT {
        let node = restore(name);
        let (left, history) = (node.get(), node.record());
        assert_eq!(memory(&left)["phase"].as_str(), phase, "{name}");
        let agent = Agent::on(&node).listen().start();

        eventually(&format!("the agent's own verdict on {name}"), || {
            let status = agent.http_get("/status").1;
            status.contains(&format!("\"{reason}\""))
                && status.contains("\"verdict\"")
                && !status.contains("\"Pending\"")
        });
        history.always(&format!("{name} is as it was left"), |node| {
            node.taints() == left.taints() && node.annotation(STATE) == left.annotation(STATE)
        });

        node.label("ready", "yes");
        let released = await_released(&node);
        assert_eq!(released.annotation(SCALE_DOWN_DISABLED), None, "{name}");
    }
}

#[test]
fn a_new_agent_holds_again_after_a_reboot_and_writes_nothing_before() {
    let node = restore("passed");
    let proxy = Proxy::to(cluster());
    let agent = Agent::on(&node).through(&proxy).listen().start();
    eventually("a plan", || {
        agent.http_get("/status").1.contains("Released")
    });
    assert!(proxy.writes().is_empty(), "{:?}", proxy.writes());

    node.reboot();
    node.await_taint(HOLD);
}
