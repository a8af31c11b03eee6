//! An API server that is down, overloaded or silent. After each fault the agent converges, with no
//! early release and no busy loop.

use std::time::{Duration, Instant};

use super::*;

fn is_list(request: &Request) -> bool {
    !request.is_write() && !request.is_watch()
}

/// Waits for five tries, and asserts that the pauses between them grew.
#[track_caller]
fn assert_backs_off(proxy: &Proxy, call: fn(&Request) -> bool) {
    let began = Instant::now();
    let tries = eventually_some("five tries", || {
        let mut tries = proxy.matching(call);
        tries.retain(|request| request.at >= began);
        (tries.len() >= 5).then_some(tries)
    });
    assert!(tries[4].at - tries[3].at >= Duration::from_secs(1));
}

#[track_caller]
fn assert_few_requests(proxy: &Proxy, most: usize) {
    let count = proxy.requests().len();
    assert!(count <= most, "{count} requests");
}

#[test]
fn it_outlives_an_api_server_that_is_down_at_the_start_and_is_killed_later() {
    let cluster = Cluster::private();
    let check = Switch::failing();
    let node = cluster.node().gated("data", check.gate()).create();
    let prepared = Agent::on(&node).prepare();
    cluster.stop();
    let agent = prepared.start();
    agent.await_log("connection refused");
    cluster.restart();
    assert!(
        node.await_state("the hold", |node| node.reason("data") == "Waiting")
            .has_taint(TAINT)
    );
    agent.await_log("in touch");

    // A pass that could not be written is not acted on once it is over.
    cluster.stop();
    check.pass();
    agent.await_log("could not remove the taint");
    assert!(!agent.logs().contains("close_notify"), "{}", agent.logs());
    check.fail();
    cluster.restart();
    node.set_gate("seen", "checks: [label: seen]");
    node.await_reason("seen", "NotEnforced");
    assert!(node.get().has_taint(TAINT));

    check.pass();
    await_released(&node);

    // Only a server that has been restarted has forgotten its first versions, and says so itself.
    assert_expiry_is_routine(&cluster, |rule| rule.at_resource_version(1));
}

#[test]
fn it_backs_off_while_every_connection_is_cut() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let history = node.record();
    let (proxy, agent) = watched(&node);
    node.await_event("Waiting");

    proxy.go_down();
    assert_backs_off(&proxy, is_list);
    assert!(!agent.logs().contains("EOF"), "{}", agent.logs());
    assert_never_released(&history);
    check.pass();
    assert_backs_off(&proxy, changes_taints);
    proxy.come_up();
    await_released(&node);
    assert_few_requests(&proxy, 45);
}

#[test]
fn it_backs_off_from_a_watch_that_fails_or_ends_at_once() {
    for answer in [
        Answer::from(500),
        Answer::from(200),
        Answer::new(200, "<html>\n"),
    ] {
        let check = Switch::failing();
        let node = gated(check.gate());
        let proxy = Proxy::to(cluster());
        proxy.add(Rule::on(Request::is_watch).answer_with(answer));
        let _agent = Agent::on(&node).through(&proxy).start();

        assert_backs_off(&proxy, Request::is_watch);
        check.pass();
        await_released(&node);
        assert_few_requests(&proxy, 25);
    }
}

#[test]
fn every_kind_of_call_honours_retry_after() {
    let calls: [fn(&Request) -> bool; 5] = [
        is_list,
        Request::is_watch,
        changes_taints,
        Request::is_status_patch,
        |request| request.path.ends_with("/events"),
    ];
    let check = Switch::passing();
    let node = gated(check.gate());
    let proxy = Proxy::to(cluster());
    for call in calls {
        proxy.add(Rule::on(call).times(1).answer_retry_after(429, 2));
    }
    let _agent = Agent::on(&node).through(&proxy).start();

    node.await_event("Released");
    for call in calls {
        let tries = eventually_some("a second try", || {
            Some(proxy.matching(call)).filter(|tries| tries.len() > 1)
        });
        assert!(
            tries[1].at - tries[0].at >= Duration::from_secs(2),
            "{tries:#?}"
        );
    }
    assert_few_requests(&proxy, 18);
}

#[test]
fn a_release_that_was_throttled_is_not_sent_again_on_an_old_verdict() {
    let check = Switch::passing();
    let node =
        gated(json!({"checks": [{"http": check.url(), "interval": "1h", "attemptTimeout": "1m"}]}));
    let (proxy, history) = (Proxy::to(cluster()), node.record());
    let check = std::sync::Arc::new(check);
    let broken = check.clone();
    proxy.add(
        Rule::on(changes_taints)
            .times(1)
            .before(move |_| broken.fail())
            .answer_retry_after(429, 1),
    );
    let _agent = Agent::on(&node).through(&proxy).start();

    await_waiting(&node);
    assert_never_released(&history);
}

#[test]
fn a_release_that_fails_with_500_is_shown_on_the_node_and_tried_again() {
    let check = Switch::passing();
    let node = gated(check.gate());
    let proxy = Proxy::to(cluster());
    let failing = proxy.add(Rule::on(changes_taints).answer(500));
    let _agent = Agent::on(&node).through(&proxy).start();

    assert_backs_off(&proxy, changes_taints);
    node.await_message("data", "Waiting", "injected by the test");
    failing.remove();
    await_released(&node);
    assert_few_requests(&proxy, 20);
}

#[test]
fn a_conflict_that_the_node_does_not_bear_out_is_a_refusal() {
    for code in [404, 409] {
        let check = Switch::passing();
        let node = gated(check.gate());
        let proxy = Proxy::to(cluster());
        let refusing = proxy.add(Rule::on(changes_taints).answer(code));
        let _agent = Agent::on(&node).through(&proxy).start();

        node.await_message("data", "Refused", "injected by the test");
        refusing.remove();
        await_released(&node);
        assert_few_requests(&proxy, 25);
    }
}

#[test]
fn conditions_and_events_that_cannot_be_written_do_not_hold_up_a_release() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let proxy = Proxy::to(cluster());
    proxy.add(Rule::on(|request| request.path.ends_with("/events")).hang());
    let failing = proxy.add(Rule::on(Request::is_status_patch).answer(500));
    let _agent = Agent::on(&node).through(&proxy).start();

    assert_backs_off(&proxy, Request::is_status_patch);
    check.pass();
    node.await_no_taint(TAINT);
    failing.remove();
    await_released(&node);
    assert_few_requests(&proxy, 20);
}

#[test]
fn writes_whose_replies_are_lost_each_happen_once() {
    let check = Switch::failing();
    let node = gated(check.gate_with(
        json!({"addTaints": [DEDICATED], "timeout": "1h", "protectFromScaleDown": true}),
    ));
    let (proxy, history) = (Proxy::to(cluster()), node.record());
    proxy.add(Rule::on(Request::is_write).drop_reply());
    let _agent = Agent::on(&node).values(opted_in()).through(&proxy).start();

    await_waiting(&node);
    assert_never_released(&history);
    check.pass();
    let state = await_released(&node);
    assert_eq!(
        (state.taints(), state.annotation(SCALE_DOWN_DISABLED)),
        (vec![DEDICATED.to_owned()], None)
    );
    node.await_event("Released");
    let events = node.events();
    assert!(
        events
            .iter()
            .map(|event| &event.reason)
            .eq(["Waiting", "Released"].iter()),
        "{events:#?}"
    );
    assert_few_requests(&proxy, 20);
}

#[test]
fn a_call_that_is_never_answered_is_given_up_and_made_again() {
    let check = Switch::passing();
    let node = gated(check.gate());
    let proxy = Proxy::to(cluster());
    proxy.add(Rule::on(changes_taints).times(1).hang());
    let agent = Agent::on(&node).through(&proxy).start();

    agent.await_log("no answer within 15s");
    await_released(&node);
    assert_few_requests(&proxy, 12);
}

#[test]
fn a_silent_watch_is_replaced_and_none_is_asked_to_last_four_minutes() {
    let (first, second) = (Switch::failing(), Switch::passing());
    let node = gated(first.gate());
    let (proxy, agent) = watched(&node);
    await_waiting(&node);
    eventually("a watch", || !proxy.matching(Request::is_watch).is_empty());

    proxy.silence_watches();
    node.set_gate("data", second.gate());
    // Long before the watch is due, so that the waits below have time to spare.
    first.await_attempts(100);
    agent.await_log("went silent");
    node.await_event("Released");

    let before = proxy.matching(Request::is_watch).len();
    proxy.cut_connections();
    eventually("a watch at rest", || {
        proxy.matching(Request::is_watch).len() > before
    });
    for watch in proxy.matching(Request::is_watch) {
        let seconds = watch
            .query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeoutSeconds="));
        assert!(seconds.unwrap().parse::<u32>().unwrap() < 235, "{watch:?}");
    }
    assert_few_requests(&proxy, 16);
}

#[test]
fn a_silent_watch_hides_no_edit_from_a_release() {
    let (first, second) = (Switch::failing(), Switch::failing());
    let node = gated(first.gate());
    let history = node.record();
    let (proxy, agent) = watched(&node);
    await_waiting(&node);
    eventually("a watch", || !proxy.matching(Request::is_watch).is_empty());

    proxy.silence_watches();
    node.set_gate("data", second.gate());
    first.pass();
    node.await_message("data", "Waiting", &second.url());
    assert_never_released(&history);
    // The conflict gave the watch away, with no wait for its time to run out.
    assert!(!agent.logs().contains("went silent"));
    second.pass();
    await_released(&node);
    assert_few_requests(&proxy, 20);
}

/// `expire` makes a watch fail as one from too old a `resourceVersion` does.
#[track_caller]
fn assert_expiry_is_routine(cluster: &Cluster, expire: fn(Rule) -> Rule) {
    let (first, second) = (Switch::failing(), Switch::passing());
    let node = cluster.node().gated("data", first.gate()).create();
    let proxy = Proxy::to(cluster);
    let (other, edited) = (node.clone(), second.gate());
    let missed = move |_: &Exchange| other.set_gate("data", edited.clone());
    proxy.add(expire(Rule::on(Request::is_watch).times(1).before(missed)));
    let agent = Agent::on(&node).through(&proxy).start();

    await_released(&node);
    eventually("a second list", || proxy.matching(is_list).len() > 1);
    assert!(!agent.logs().contains("WARN"), "{}", agent.logs());
    assert_few_requests(&proxy, 16);
}

#[test]
fn an_expired_resource_version_is_routine() {
    assert_expiry_is_routine(cluster(), |rule| rule.answer(410));
}

#[test]
fn it_waits_for_a_node_that_is_not_there_yet_or_is_deleted_and_starts_afresh() {
    let check = Switch::passing();
    let node = Node::builder().gated("data", check.gate()).create();
    let proxy = Proxy::to(cluster());
    let prepared = Agent::on(&node).through(&proxy).prepare();
    node.delete();
    let agent = prepared.start();
    assert_says(&agent.await_log("does not exist"), &node.name);
    node.register();
    await_released(&node);

    node.delete();
    check.fail();
    node.register();
    let history = node.record();
    await_waiting(&node);
    assert_never_released(&history);
    check.pass();
    await_released(&node);
    assert_few_requests(&proxy, 20);
}

#[test]
fn a_write_for_one_node_never_lands_on_the_next_of_that_name() {
    for write in [changes_taints, Request::is_status_patch] {
        let check = std::sync::Arc::new(Switch::passing());
        let node = gated(check.gate());
        let (proxy, history) = (Proxy::to(cluster()), node.record());
        let first_uid = node.get()["metadata"]["uid"].clone();
        let (other, broken) = (node.clone(), check.clone());
        proxy.add(Rule::on(write).times(1).before(move |_| {
            other.delete();
            broken.fail();
            other.register();
        }));
        let _agent = Agent::on(&node).through(&proxy).start();

        eventually("the new Node to be held", || {
            let versions = history.versions();
            versions
                .last()
                .unwrap()
                .gate("data")
                .is_some_and(|gate| gate.message.contains("503"))
        });
        history.always("the new Node is not released", |node| {
            node["metadata"]["uid"] == first_uid
                || (node.has_taint(TAINT) && node.reason("data") != "Released")
        });
    }
}
