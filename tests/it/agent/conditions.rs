//! What people see on the Node: conditions and Events.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::*;

#[test]
fn kubectl_shows_the_wait_and_can_wait_for_the_release() {
    let (slow, quick) = (Switch::failing(), Switch::passing());
    let node =
        gated(json!({"checks": [{"name": "model server", "http": slow.url()}, quick.check()]}));
    let _agent = Agent::on(&node).start();

    let waiting = node.await_state("only the failing check to be named", |node| {
        node.gate("data").is_some_and(|gate| {
            gate.message.contains("503") && !gate.message.contains(&quick.url())
        })
    });
    let waiting = waiting.gate("data").unwrap();
    assert_eq!((&*waiting.reason, &*waiting.status), ("Waiting", "False"));
    assert_says(&waiting.message, "model server");
    node.await_event("Waiting");
    let described = cluster()
        .kubectl()
        .args(["describe", "node", &node.name])
        .run();
    described
        .succeeds()
        .says(&waiting.message)
        .says("gate data: waiting for");

    slow.pass();
    let wait = [
        "wait",
        "--for=condition=nodegate.dev/data",
        "--timeout=60s",
        "node",
        &node.name,
    ];
    cluster().kubectl().args(wait).run().succeeds();
    assert_eq!(await_released(&node).gate("data").unwrap().status, "True");
    node.await_event("Released");
    let events = node.events();
    let reasons: Vec<_> = events.iter().map(|event| &event.reason).collect();
    assert_eq!(reasons, ["Waiting", "Released"]);
}

#[test]
fn a_condition_is_never_true_before_the_taint_is_off() {
    let check = Switch::passing();
    let node = gated(check.gate());
    let history = node.record();
    let _agent = Agent::on(&node).start();

    await_released(&node);
    history.always("not Released while tainted", |node| {
        !(node.has_taint(TAINT) && node.reason("data") == "Released")
    });
}

#[test]
fn a_message_that_keeps_changing_is_written_three_times_and_then_once_a_minute() {
    let attempts = AtomicUsize::new(0);
    let server =
        HttpServer::with(move |_| (400 + attempts.fetch_add(1, SeqCst) as u16 % 100).into());
    let node = gated(json!({"checks": [{"http": server.url("/"), "interval": "50ms"}]}));
    let began = Instant::now();
    let (proxy, _agent) = watched(&node);

    let writes = || proxy.matching(Request::is_status_patch).len() as u64;
    eventually("a second message", || writes() >= 2);
    let hits = server.hits();
    eventually("many messages", || server.hits() >= hits + 40);
    let writes = writes();
    assert!(writes <= 4 + began.elapsed().as_secs() / 60, "{writes}");

    server.answer(200);
    await_released(&node);
}

#[test]
fn a_gate_whose_taint_the_node_lacks_is_not_enforced() {
    let check = Switch::failing();
    let node = Node::builder().gate("data", check.gate()).create();
    let history = node.record();
    let _agent = Agent::on(&node).start();

    assert_says(
        &node.await_message("data", "NotEnforced", "503").message,
        TAINT,
    );
    assert_eq!(node.await_event("NotEnforced").object["type"], "Warning");
    check.pass();
    await_released(&node);
    history.always("no taint", |node| node.taints().is_empty());
}

#[test]
fn an_allowed_taint_that_no_gate_names_is_reported_after_a_minute() {
    let node = Node::builder().taint(TAINT).taint(DEDICATED).create();
    let (proxy, mut agent) = watched(&node);
    eventually("the agent to watch", || {
        !proxy.matching(Request::is_watch).is_empty()
    });
    consistently("no write", Duration::from_secs(45), || {
        proxy.writes().is_empty()
    });

    let condition = node.await_message("agent", "NoGate", TAINT);
    assert_eq!(condition.status, "False");
    assert!(!condition.message.contains("scalardlpool"));
    node.await_event("NoGate");

    let history = node.record();
    let watches = proxy.matching(Request::is_watch).len();
    agent.restart();
    eventually("the new agent to watch", || {
        proxy.matching(Request::is_watch).len() > watches
    });
    consistently("no change", Duration::from_secs(1), || {
        history.versions().len() == 1
    });

    let check = Switch::failing();
    node.set_gate("data", check.gate());
    node.await_state("the agent's condition to go", |node| {
        node.gate("agent").is_none()
    });
}

#[test]
fn conditions_are_output_only() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let history = node.record();
    let _agent = Agent::on(&node).start();
    await_waiting(&node);

    node.patch_status(json!({"conditions": [{"type": "nodegate.dev/data", "status": "True", "reason": "Released"}]}));
    assert_eq!(await_waiting(&node).status, "False");
    node.patch_status(json!({"conditions": [{"type": "nodegate.dev/data", "$patch": "delete"}]}));
    await_waiting(&node);
    assert_never_released(&history);
}

#[test]
fn the_longest_names_and_messages_fit_in_an_event() {
    let name = format!("{}.{}", unique("node"), vec!["n".repeat(59); 4].join("."));
    let check = Switch::failing();
    let checks: Vec<_> = (0..8)
        .map(|index| json!({"http": format!("{}/{index}{}", check.url(), "é".repeat(200))}))
        .collect();
    let gate = "g".repeat(63);
    let node = Node::builder()
        .with(json!({"metadata": {"name": name}}))
        .gated(&gate, json!({"checks": checks}))
        .create();
    let _agent = Agent::on(&node).start();

    node.await_message(&gate, "Waiting", "503");
    assert!(node.await_event("Waiting").message.len() <= 1024);
}

#[test]
fn a_slow_first_attempt_does_not_leave_an_old_reason_standing() {
    let silent = HttpServer::answering(Answer::Hang);
    let node = gated("checkz: []");
    let _agent = Agent::on(&node).start();
    node.await_reason("data", "Invalid");

    let slow = json!({"http": silent.url("/"), "attemptTimeout": "1h"});
    node.set_gate("data", json!({"checks": [slow, {"label": "absent"}]}));
    node.await_message("data", "Waiting", "label absent");
}

#[test]
fn a_time_at_the_end_of_the_calendar_does_not_hide_the_node() {
    let node = gated("checks: [condition: Theirs]");
    let end = "9999-12-31T23:59:59Z";
    let theirs = json!({"type": "Theirs", "status": "True", "lastTransitionTime": end, "lastHeartbeatTime": end});
    node.patch_status(json!({"conditions": [theirs]}));
    let _agent = Agent::on(&node).start();
    await_released(&node);
}

#[test]
fn the_release_and_the_metrics_say_what_the_hold_waited_for() {
    let (early, late) = (Switch::passing(), Switch::failing());
    let named =
        |switch: &Switch, name| json!({"http": switch.url(), "interval": "100ms", "name": name});
    let node = gated(json!({"checks": [named(&late, "late"), named(&early, "early")]}));
    let mut agent = Agent::on(&node).listen().start();
    let wait_of = |agent: &Agent, check: &str| {
        let series = format!("nodegate_check_wait_seconds{{gate=\"data\",check=\"{check}\"}} ");
        let page = agent.http_get("/metrics").1;
        let value = page.lines().find_map(|line| line.strip_prefix(&series));
        value.map(|value| value.parse::<f64>().unwrap())
    };
    eventually("the early check's wait", || {
        wait_of(&agent, "early").is_some()
    });
    late.await_attempts(3);
    assert_eq!(wait_of(&agent, "late"), None);

    late.pass();
    let condition = node.await_message("data", "Released", "after a hold of");
    assert_says(&condition.message, "the last to pass was late");
    assert_says(&node.await_event("Released").message, &condition.message);
    let waits = ["early", "late"].map(|check| wait_of(&agent, check).unwrap());
    assert!(waits[0] < waits[1], "{waits:?}");
    agent.restart();
    eventually_eq("the wait", || wait_of(&agent, "late"), Some(waits[1]));
}
