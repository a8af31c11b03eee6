//! The main job: the taint comes off when every check passes, and no sooner.

use super::*;

#[test]
fn a_pending_pod_is_scheduled_once_the_marker_is_written() {
    let cluster = Cluster::with_scheduler();
    let data = tempfile::tempdir().unwrap();
    let marker = data.path().join("_SUCCESS");
    let gate = format!("checks: [file: {}]", marker.display());
    let node = cluster.node().gated("data", gate).create();
    let _agent = Agent::on(&node).allow_path(data.path()).start();
    let pod = Pod::unscheduled(&cluster).create();

    node.await_message("data", "Waiting", "_SUCCESS");
    eventually("the scheduler to turn the pod away for the taint", || {
        text(&pod.get()["status"]["conditions"][0]["message"]).contains("untolerated taint")
    });

    std::fs::write(&marker, "").unwrap();
    await_released(&node);
    eventually_eq(
        "the pod's node",
        || pod.get()["spec"]["nodeName"].clone(),
        json!(node.name),
    );
}

#[test]
fn all_that_is_not_ours_survives_a_release() {
    let check = Switch::passing();
    let theirs = json!({"key": "example.org/draining", "effect": "NoExecute", "timeAdded": "2026-01-02T03:04:05Z"});
    let node = Node::builder()
        .with(json!({"spec": {"taints": [theirs], "unschedulable": true}}))
        .taint(DEDICATED)
        .gated("data", check.gate())
        .taint("node.cilium.io/agent-not-ready=true")
        .taint(&startup_taint("another-agent"))
        .label("pool", "gpu")
        .annotation("example.org/note", "kept")
        .create();
    let mut expected = node.get().0;
    let _agent = Agent::on(&node).start();

    let mut released = await_released(&node).0;
    expected["spec"]["taints"].as_array_mut().unwrap().remove(2);
    for node in [&mut expected, &mut released] {
        node["metadata"]["annotations"][STATE].take();
        node["metadata"]["resourceVersion"].take();
        node["metadata"]["managedFields"].take();
        let conditions = node["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["type"] != "nodegate.dev/data");
    }
    assert_eq!(released, expected);
}

#[test]
fn a_gate_removes_only_the_value_and_effect_that_it_names() {
    let check = Switch::passing();
    let node = Node::builder()
        .taint("nodegate.dev/exact=a:NoSchedule")
        .taint("nodegate.dev/exact=a:NoExecute")
        .taint("nodegate.dev/any=x:NoSchedule")
        .taint("nodegate.dev/any=y:PreferNoSchedule")
        .gate(
            "exact",
            check.gate_with(json!({"taint": "nodegate.dev/exact=a:NoSchedule"})),
        )
        .gate("any", check.gate_with(json!({"taint": "nodegate.dev/any"})))
        .create();
    let _agent = Agent::on(&node).start();

    node.await_reason("exact", "Released");
    node.await_reason("any", "Released");
    assert_eq!(node.get().taints(), ["nodegate.dev/exact=a:NoExecute"]);
}

#[test]
fn two_gates_on_one_taint_must_both_pass() {
    let (first, second) = (Switch::passing(), Switch::failing());
    let node = Node::builder()
        .gated("data", first.gate())
        .gate("driver", second.gate_with(json!({"taint": TAINT})))
        .create();
    let history = node.record();
    let _agent = Agent::on(&node).start();

    node.await_message("data", "Blocked", "gate driver");
    node.await_message("driver", "Waiting", "503");
    first.fail();
    await_waiting(&node);
    second.pass();
    node.await_message("driver", "Blocked", "gate data");
    assert_never_released(&history);

    first.pass();
    await_released(&node);
    node.await_reason("driver", "Released");
}

#[test]
fn gates_with_taints_of_their_own_are_released_apart() {
    let (first, second) = (Switch::passing(), Switch::failing());
    let node = Node::builder()
        .gated("data", first.gate())
        .gated("driver", second.gate())
        .create();
    let _agent = Agent::on(&node).start();

    assert!(await_released(&node).has_taint(&startup_taint("driver")));
    second.pass();
    node.await_reason("driver", "Released");
    assert!(node.get().taints().is_empty());
}

#[test]
fn checks_that_pass_in_turn_but_never_together_hold_the_taint() {
    for one_gate in [true, false] {
        let (early, late) = (Switch::passing(), Switch::failing());
        // Only the last look can find that this one has stopped passing.
        let seldom = json!({"http": early.url(), "interval": "1h", "attemptTimeout": "1m"});
        let node = if one_gate {
            gated(json!({"checks": [seldom, late.check()]}))
        } else {
            Node::builder()
                .gated("data", json!({"checks": [seldom]}))
                .gate("late", late.gate_with(json!({"taint": TAINT})))
                .create()
        };
        let history = node.record();
        let _agent = Agent::on(&node).start();
        eventually("the early check to pass", || early.attempts() > 0);
        late.await_attempts(3);

        early.fail();
        late.pass();
        eventually("the last look", || early.attempts() > 1);
        late.await_attempts(5);
        node.await_message("data", "Waiting", &early.url());
        assert_never_released(&history);
    }
}

#[test]
fn a_check_must_pass_as_often_in_a_row_as_its_threshold() {
    let attempts = std::sync::atomic::AtomicUsize::new(0);
    let server = HttpServer::with(move |_| {
        let every_third = attempts.fetch_add(1, std::sync::atomic::Ordering::SeqCst) % 3 == 2;
        if every_third { 503 } else { 200 }.into()
    });
    let node = gated(
        json!({"checks": [{"http": server.url("/"), "interval": "50ms", "successThreshold": 3}]}),
    );
    let history = node.record();
    let _agent = Agent::on(&node).start();

    eventually("four rounds", || server.hits() >= 12);
    assert_never_released(&history);
    server.answer(200);
    await_released(&node);
}

#[test]
fn nothing_is_released_on_a_node_that_is_being_deleted() {
    let check = Switch::passing();
    let node = Node::builder()
        .gated("data", check.gate())
        .with(json!({"metadata": {"finalizers": ["example.org/drain"]}}))
        .create();
    node.delete();
    let _agent = Agent::on(&node).start();

    node.await_message("data", "Blocked", "being deleted");
    check.await_attempts(3);
    assert!(node.get().has_taint(TAINT));
    node.patch(json!({"metadata": {"finalizers": null}}));
}

#[test]
fn two_agents_that_overlap_in_a_rollout_release_once_and_do_not_fight() {
    let check = Switch::failing();
    let node = gated(check.gate_with(json!({"timeout": "1h", "protectFromScaleDown": true})));
    let proxy = Proxy::to(cluster());
    let _agents = [(); 2].map(|()| Agent::on(&node).through(&proxy).start());
    eventually("both to watch", || {
        proxy.matching(Request::is_watch).len() >= 2
    });
    await_waiting(&node);
    check.await_attempts(20);

    check.pass();
    assert_eq!(await_released(&node).annotation(SCALE_DOWN_DISABLED), None);
    let mut patches = proxy.matching(Request::is_node_patch);
    patches.retain(|patch| patch.status != Some(409));
    assert!(patches.len() <= 3, "{patches:#?}");
}
