//! `protectFromScaleDown` and `addTaints`, a release by hand, and the state annotation.

use super::*;

fn protected(timeout: &str, check: &Switch) -> Value {
    check.gate_with(json!({"timeout": timeout, "protectFromScaleDown": true}))
}

fn dedicated(check: &Switch) -> Value {
    check.gate_with(json!({"addTaints": [DEDICATED]}))
}

fn is_protected(node: &NodeState) -> bool {
    node.annotation(SCALE_DOWN_DISABLED) == Some("true")
}

#[test]
fn a_node_is_protected_from_scale_down_until_the_last_gate_that_asks_is_released() {
    let (first, second) = (Switch::failing(), Switch::failing());
    let node = Node::builder()
        .gated("data", protected("2h", &first))
        .gated("model", protected("2h", &second))
        .create();
    let mut agent = Agent::on(&node).start();
    node.await_state("protection", is_protected);
    let history = node.record();

    first.pass();
    await_released(&node);
    agent.restart();
    second.pass();
    node.await_reason("model", "Released");
    history.always("protected exactly while held", |node| {
        is_protected(node) != node.taints().is_empty()
    });
}

#[test]
fn protection_ends_with_the_timeout() {
    let check = Switch::failing();
    let node = gated(protected("1h", &check));
    let _agent = Agent::on(&node).start();
    node.await_state("protection", is_protected);

    node.set_gate("data", protected("500ms", &check));
    node.await_reason("data", "TimedOut");
    let state = node.get();
    assert!(state.has_taint(TAINT) && !is_protected(&state));
}

#[test]
fn protection_that_someone_else_set_is_left_alone() {
    for value in ["true", "false"] {
        let check = Switch::failing();
        let node = Node::builder()
            .gated("data", protected("1h", &check))
            .annotation(SCALE_DOWN_DISABLED, value)
            .create();
        let history = node.record();
        let _agent = Agent::on(&node).start();
        await_waiting(&node);

        check.pass();
        await_released(&node);
        history.always("it is theirs", |node| {
            node.annotation(SCALE_DOWN_DISABLED) == Some(value)
        });
    }
}

#[test]
fn the_startup_taint_is_swapped_for_the_dedicated_one_in_a_single_write_and_once() {
    let (check, edited) = (Switch::failing(), Switch::failing());
    let node = gated(dedicated(&check));
    let history = node.record();
    let _agent = Agent::on(&node).values(opted_in()).start();
    await_waiting(&node);

    check.pass();
    assert_eq!(await_released(&node).taints(), [DEDICATED]);
    history.always("one taint or the other", |node| node.taints().len() == 1);

    node.remove_taint("kubernetes.io/app");
    node.set_gate("data", dedicated(&edited));
    node.await_reason("data", "NotEnforced");
    edited.pass();
    assert!(await_released(&node).taints().is_empty());
}

#[test]
fn the_dedicated_taint_goes_on_where_there_was_no_startup_taint_and_one_that_is_there_is_kept() {
    let theirs = "kubernetes.io/app=other:NoSchedule";
    for (node, expected) in [
        (Node::builder(), DEDICATED),
        (Node::builder().taint(TAINT).taint(theirs), theirs),
    ] {
        let check = Switch::passing();
        let node = node.gate("data", dedicated(&check)).create();
        let _agent = Agent::on(&node).values(opted_in()).start();
        assert_eq!(await_released(&node).taints(), [expected]);
    }
}

#[test]
fn a_refused_dedicated_taint_keeps_the_startup_taint_on() {
    let check = Switch::passing();
    let node = gated(dedicated(&check));
    let history = node.record();
    // The flag allows what the admission policy does not.
    let _agent = Agent::on(&node)
        .arg("--allow-add-taint=kubernetes.io/app")
        .start();

    node.await_message("data", "Refused", "allow.addTaints");
    assert_never_released(&history);
}

#[test]
fn the_agent_finishes_a_release_by_hand_and_keeps_checking() {
    let check = Switch::failing();
    let node = gated(check.gate_with(
        json!({"addTaints": [DEDICATED], "timeout": "1h", "protectFromScaleDown": true}),
    ));
    let _agent = Agent::on(&node).values(opted_in()).start();
    await_waiting(&node);

    cluster()
        .kubectl()
        .args(["taint", "node", &node.name, &format!("{TAINT}-")])
        .run()
        .succeeds();
    node.await_message("data", "NotEnforced", "by hand");
    let state = node.get();
    assert_eq!(
        (state.taints(), is_protected(&state)),
        (vec![DEDICATED.to_owned()], false)
    );

    check.pass();
    await_released(&node);
}

#[test]
fn deleting_or_garbling_the_state_makes_the_agent_check_again() {
    for state in [
        None,
        Some("{not json"),
        Some(r#"{"version": 99, "gates": {}}"#),
    ] {
        let check = Switch::passing();
        let node = gated(check.gate());
        let _agent = Agent::on(&node).start();
        await_released(&node);

        check.fail();
        node.annotate(STATE, state);
        node.await_message("data", "NotEnforced", "503");
        check.pass();
        assert_eq!(memory(&await_released(&node))["phase"], "passed");
    }
}

#[test]
fn deleting_the_state_during_a_hold_loses_neither_the_hold_nor_the_protection() {
    let check = Switch::failing();
    let node = gated(protected("1h", &check));
    let history = node.record();
    let _agent = Agent::on(&node).start();
    await_waiting(&node);

    node.annotate(STATE, None);
    assert!(is_protected(&node.await_state("a new state", |node| {
        node.annotation(STATE).is_some()
    })));
    assert_never_released(&history);
    check.pass();
    assert!(!is_protected(&await_released(&node)));
}
