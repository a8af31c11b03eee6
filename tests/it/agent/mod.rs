//! `nodegate agent` against the real API server.

mod api_faults;
mod auto_taint;
mod conditions;
mod deletion;
mod flags;
mod for_pods;
mod gate_changes;
mod gates_file;
mod holding_again;
mod labels;
mod last_look;
mod limits;
mod never_stuck;
mod other_writers;
mod pools;
mod process;
mod release;
mod replacement;
mod timeouts;
mod upgrade;

use crate::support::*;

/// The default taint of the gate `data`, which most tests have.
const TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/data";
/// What that gate holds a node again with.
const HOLD: &str = "status-taint.cluster-autoscaler.kubernetes.io/data";
const DEDICATED: &str = "kubernetes.io/app=scalardlpool:NoSchedule";
const STATE: &str = "nodegate.dev/state";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// Chart values with every opt-in that these tests use. One set, so that they share one release.
fn opted_in() -> Value {
    json!({"allow": {"deleteNode": true, "taints": ["example.com/*"], "addTaints": ["kubernetes.io/app"]}})
}

/// A Node that the gate `data` holds.
fn gated(gate: impl Into<Value>) -> Node {
    Node::builder().gated("data", gate).create()
}

/// An agent for `node`, and the proxy that it reaches the API server through.
fn watched(node: &Node) -> (Proxy, Agent) {
    let proxy = Proxy::to(&node.cluster);
    let agent = Agent::on(node).through(&proxy).start();
    (proxy, agent)
}

fn changes_taints(request: &Request) -> bool {
    request.is_node_patch() && request.json()["spec"]["taints"].is_array()
}

/// What the state annotation has on the gate `data`; null if nothing.
fn memory(node: &NodeState) -> Value {
    let state: Value = serde_json::from_str(node.annotation(STATE).unwrap_or("null")).unwrap();
    state["gates"]["data"].clone()
}

#[track_caller]
fn assert_never_released(history: &Recorder) {
    history.always("the taint is on", |node| node.has_taint(TAINT));
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

/// Waits until the gate `data` says that a failing [`Switch`] holds it.
#[track_caller]
fn await_waiting(node: &Node) -> Condition {
    node.await_message("data", "Waiting", "503")
}

/// Waits until the gate `data` is `Released`, and asserts that its taints are off.
#[track_caller]
fn await_released(node: &Node) -> NodeState {
    let state = node.await_state("gate data to be Released", |node| {
        node.reason("data") == "Released"
    });
    assert!(
        !state.has_taint(TAINT) && !state.has_taint(HOLD),
        "{state:?}"
    );
    state
}
