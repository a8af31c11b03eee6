//! Gates from `--gates FILE`.

use super::*;

fn file_of(gate: Value) -> Value {
    json!({"gates": {"data": gate}})
}

#[test]
fn selectors_pick_the_gates_of_a_node_and_follow_its_labels() {
    let check = Switch::failing();
    let on = |selector| check.gate_with(json!({"nodeSelector": selector}));
    let gates = json!({"gates": {
        "everywhere": check.gate(),
        "plain": on(json!({"pool": "gpu"})),
        "expression": on(json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu", "tpu"]}]})),
        "data": on(json!({"matchLabels": {"pool": "cpu"}})),
    }});
    let node = Node::builder().label("pool", "gpu").taint(TAINT).create();
    let _agent = Agent::on(&node).gates(gates).start();
    let applying = || {
        let state = node.get();
        let mut names = vec!["everywhere", "plain", "expression", "data"];
        names.retain(|name| state.gate(name).is_some());
        names
    };

    eventually_eq("the gates", applying, ["everywhere", "plain", "expression"]);
    node.label("pool", "cpu");
    eventually_eq("the gates", applying, ["everywhere", "data"]);
    check.pass();
    await_released(&node);
}

#[test]
fn a_config_map_is_read_again_each_time_its_link_is_swapped() {
    let (first, second) = (Switch::failing(), Switch::failing());
    let node = Node::builder().taint(TAINT).create();
    let agent = Agent::on(&node).gates(file_of(first.gate())).start();
    node.await_message("data", "Waiting", &first.url());

    agent.set_gates(file_of(second.gate()));
    node.await_message("data", "Waiting", &second.url());
    agent.set_gates("gates: {}");
    assert!(
        node.await_state("the gate to go", |node| node.gate("data").is_none())
            .has_taint(TAINT)
    );
    first.pass();
    agent.set_gates(file_of(first.gate()));
    await_released(&node);
}

#[test]
fn sighup_reads_the_file_again_even_if_it_looks_unchanged() {
    let check = Switch::failing();
    let node = Node::builder().taint(TAINT).create();
    let agent = Agent::on(&node).gates(file_of(check.gate())).start();
    await_waiting(&node);
    let readings = || agent.logs().matches("read the gates file").count();
    eventually_eq("readings", readings, 1);

    agent.signal(Signal::HUP);
    eventually_eq("readings", readings, 2);
    check.pass();
    await_released(&node);
}

#[test]
fn a_change_that_inotify_cannot_see_is_found_by_polling() {
    let (first, second) = (Switch::failing(), Switch::passing());
    let node = Node::builder().taint(TAINT).create();
    let agent = Agent::on(&node).gates(file_of(first.gate())).start();
    await_waiting(&node);

    // Through the links, so nothing happens in the directory that is watched.
    std::fs::write(agent.gates_file(), file_of(second.gate()).to_string()).unwrap();
    await_released(&node);
}

#[test]
fn an_unreadable_file_holds_every_taint_and_keeps_the_last_gates() {
    let check = Switch::failing();
    let node = Node::builder()
        .taint(TAINT)
        .gated("annotated", check.gate())
        .create();
    let history = node.record();
    let agent = Agent::on(&node).gates(file_of(check.gate())).start();
    await_waiting(&node);

    for (text, advice) in [
        ("gates: {data: [", "line 1"),
        ("", "empty"),
        ("gatse: {}", "`gates`"),
    ] {
        agent.set_gates(text);
        node.await_message("agent", "Invalid", advice);
    }
    check.pass();
    for gate in ["data", "annotated"] {
        node.await_message(gate, "Blocked", "gates file");
    }
    history.always("both taints are on", |node| node.taints().len() == 2);

    agent.set_gates(file_of(check.gate()));
    node.await_state("all to be well", |node| {
        node.taints().is_empty() && node.gate("agent").is_none()
    });
}

#[test]
fn a_file_that_is_missing_at_the_start_holds_every_taint_until_it_comes() {
    let config = tempfile::tempdir().unwrap();
    let path = config.path().join("gates.yaml");
    let check = Switch::passing();
    let node = gated(check.gate());
    let _agent = Agent::on(&node).arg("--gates").arg(&path).start();

    let condition = node.await_message("agent", "Invalid", "no such file");
    assert_says(&condition.message, path.to_str().unwrap());
    node.await_reason("data", "Blocked");
    assert!(node.get().has_taint(TAINT));

    std::fs::write(&path, "gates: {}").unwrap();
    await_released(&node);
}

#[test]
fn a_file_that_could_not_be_opened_is_tried_again_although_it_has_not_changed() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let node = Node::builder().taint(TAINT).create();
    let agent = Agent::on(&node).gates("gates: {}").start();
    agent.await_log("read the gates file");
    let pid = Pid::from_raw(agent.pid().try_into().unwrap());
    let none = Rlimit {
        current: Some(0),
        ..getrlimit(Resource::Nofile)
    };
    let usual = prlimit(pid, Resource::Nofile, none).unwrap();

    let check = Switch::passing();
    agent.set_gates(file_of(check.gate()));
    agent.await_log("gates.yaml: too many open files");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    await_released(&node);
}

#[test]
fn a_restart_with_an_unreadable_file_forgets_no_gate() {
    let check = Switch::passing();
    let node = Node::builder().taint(TAINT).create();
    let gates = file_of(check.gate());
    let mut agent = Agent::on(&node).gates(&gates).start();
    let released = await_released(&node);

    agent.kill();
    agent.set_gates("gates: [");
    agent.restart();
    node.await_reason("agent", "Invalid");
    agent.set_gates(&gates);
    let mended = node.await_state("the agent's condition to go", |node| {
        node.gate("agent").is_none()
    });
    assert_eq!(
        (memory(&mended), mended.gate("data")),
        (memory(&released), released.gate("data"))
    );
}

#[test]
fn one_broken_gate_in_the_file_holds_only_its_own_taint() {
    let check = Switch::passing();
    let node = Node::builder()
        .taint(TAINT)
        .taint(&startup_taint("broken"))
        .create();
    let gates = format!(
        "gates:\n  data: {}\n  broken:\n    checks: [fille: /a]\n",
        check.gate()
    );
    let _agent = Agent::on(&node).gates(gates).start();

    assert!(await_released(&node).has_taint(&startup_taint("broken")));
    node.await_message("broken", "Invalid", "line 4");
}

#[test]
fn the_files_gate_wins_over_an_annotation_and_one_event_says_so() {
    let (annotated, filed) = (Switch::passing(), Switch::failing());
    let node = gated(annotated.gate());
    let history = node.record();
    let agent = Agent::on(&node).gates(file_of(filed.gate())).start();

    node.await_message("data", "Waiting", &filed.url());
    assert_says(&node.await_event("Overridden").message, "data");
    filed.await_attempts(3);
    assert_eq!(annotated.attempts(), 0);
    assert_never_released(&history);

    agent.set_gates("gates: {}");
    node.await_event("Released");
    let events = node.events();
    assert_eq!(
        events
            .iter()
            .filter(|event| event.reason == "Overridden")
            .count(),
        1
    );
}
