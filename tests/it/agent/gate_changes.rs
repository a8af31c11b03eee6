//! Gates that cannot be used, and gates that are edited or removed.

use super::*;

#[test]
fn a_broken_gate_holds_its_own_taint_and_says_how_to_mend_it() {
    let check = Switch::passing();
    let broken = [
        ("", "empty"),
        ("checks: []", "checks"),
        ("checks:\n  - fille: /data/done", "line 2, column 5"),
        ("checks: [file: /data/done]\ntimeuot: 1h", "`timeout`"),
        ("checks: [file: /not/allowed]", "--allow-path"),
        ("checks: [exec: [/bin/true]]", "--allow-exec"),
        (
            "checks: [label: a]\nprotectFromScaleDown: true",
            "needs `timeout`",
        ),
        (
            "checks: [label: a]\naddTaints: [a=b:NoSchedule]",
            "--allow-add-taint",
        ),
    ];
    let name = |index| format!("broken-{index}");
    let mut node = Node::builder().gated("data", check.gate());
    for (index, (gate, _)) in broken.iter().enumerate() {
        node = node.gated(&name(index), *gate);
    }
    let node = node.create();
    let _agent = Agent::on(&node).start();

    await_released(&node);
    for (index, (_, advice)) in broken.iter().enumerate() {
        node.await_message(&name(index), "Invalid", advice);
    }
    assert_eq!(node.get().taints().len(), broken.len());
    assert_eq!(node.await_event("Invalid").object["type"], "Warning");

    for index in 0..broken.len() {
        node.set_gate(&name(index), check.gate());
    }
    node.await_state("every taint to go", |node| node.taints().is_empty());
}

#[test]
fn a_gate_whose_taint_cannot_be_told_holds_every_taint() {
    for broken in [
        "checks: [",
        "taint: 'not a key'\nchecks: [label: a]",
        "tiant: nodegate.dev/a\nchecks: [label: a]",
    ] {
        let check = Switch::passing();
        let node = Node::builder()
            .gated("data", check.gate())
            .gate("broken", broken)
            .create();
        let history = node.record();
        let _agent = Agent::on(&node).start();

        node.await_message("broken", "Invalid", "every taint is held");
        node.await_message("data", "Blocked", "gate broken");
        assert_never_released(&history);

        node.remove_gate("broken");
        await_released(&node);
        node.await_state("its condition to go", |node| node.gate("broken").is_none());
    }
}

#[test]
fn a_bad_gate_name_is_reported_in_the_agents_condition_and_holds_its_taint() {
    let check = Switch::passing();
    let on_the_taint = check.gate_with(json!({"taint": TAINT}));
    let node = Node::builder()
        .gated("data", check.gate())
        .gate("Not_A_Label", on_the_taint.clone())
        .gate("agent", on_the_taint)
        .create();
    let _agent = Agent::on(&node).start();

    assert_says(
        &node
            .await_message("agent", "Invalid", "Not_A_Label")
            .message,
        "reserved",
    );
    node.await_reason("data", "Blocked");
    assert!(node.get().has_taint(TAINT));

    node.remove_gate("Not_A_Label");
    node.remove_gate("agent");
    await_released(&node);
    node.await_state("the agent's condition to go", |node| {
        node.gate("agent").is_none()
    });
}

#[test]
fn an_unusable_check_is_tried_again() {
    let [allowed, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let marker = allowed.path().join("done");
    std::os::unix::fs::symlink(outside.path(), &marker).unwrap();
    let node = gated(json!({"checks": [{"file": marker}]}));
    let _agent = Agent::on(&node).allow_path(allowed.path()).start();
    node.await_message("data", "Invalid", "--allow-path");
    assert!(node.get().has_taint(TAINT));

    std::fs::remove_file(&marker).unwrap();
    std::fs::write(&marker, "").unwrap();
    await_released(&node);
}

#[test]
fn editing_a_released_gate_runs_its_checks_again_and_taints_nothing() {
    let (first, second) = (Switch::passing(), Switch::failing());
    let node = gated(first.gate());
    let _agent = Agent::on(&node).start();
    await_released(&node);
    let history = node.record();

    node.set_gate("data", second.gate());
    assert_says(
        &node.await_message("data", "NotEnforced", "503").message,
        "edited",
    );
    second.pass();
    await_released(&node);
    history.always("no taint", |node| node.taints().is_empty());
}

#[test]
fn rewriting_a_released_gate_in_other_words_runs_nothing() {
    let (check, other) = (Switch::passing(), Switch::failing());
    let node = Node::builder()
        .gated("data", json!({"checks": [{"http": check.url()}]}))
        .gated("other", other.gate())
        .create();
    let _agent = Agent::on(&node).start();
    await_released(&node);
    let attempts = check.attempts();

    node.set_gate(
        "data",
        format!("# as YAML\nchecks:\n  - http: {}\ntimeout: 2h", check.url()),
    );
    other.await_attempts(10);
    assert_eq!(
        (check.attempts(), &*node.get().reason("data")),
        (attempts, "Released")
    );
}

#[test]
fn a_removed_gate_takes_its_condition_state_and_protection_but_leaves_its_startup_taint() {
    let check = Switch::failing();
    let node = gated(check.gate_with(json!({"timeout": "1h", "protectFromScaleDown": true})));
    let history = node.record();
    let _agent = Agent::on(&node).start();
    await_waiting(&node);

    node.remove_gate("data");
    let state = node.await_state("the condition to go", |node| node.gate("data").is_none());
    assert_eq!(state["metadata"]["annotations"], Value::Null);
    assert_never_released(&history);
}

#[test]
fn a_removed_gate_takes_the_taint_that_it_held_again_with_unless_the_gates_are_in_doubt() {
    let check = Switch::failing();
    let node = Node::builder()
        .gate("data", check.gate_with(json!({"mode": "continuous"})))
        .create();
    let _agent = Agent::on(&node).start();
    node.await_taint(HOLD);

    node.set_gate("broken", "checks: [");
    node.remove_gate("data");
    node.await_message(
        "data",
        "Invalid",
        "not count as removed because the gate broken",
    );
    assert!(node.get().has_taint(HOLD));

    node.remove_gate("broken");
    let state = node.await_state("the condition to go", |node| node.gate("data").is_none());
    assert_eq!((state.taints(), state.annotation(STATE)), (vec![], None));
}
