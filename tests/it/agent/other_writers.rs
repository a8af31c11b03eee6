//! Others write the Node too: autoscalers, admission rules, other taint removers.

use std::time::Duration;

use super::*;

#[test]
fn a_busy_writers_taints_are_neither_lost_nor_brought_back() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let _agent = Agent::on(&node).start();
    await_waiting(&node);

    // Each write swaps the writer's taint for the next, and first sees that only the last is there.
    let mut round = 0;
    let mut write = || {
        node.edit_taints(|taints| {
            let theirs: Vec<_> = taints
                .extract_if(.., |taint| taint["key"] != TAINT)
                .collect();
            let last = (round > 0).then(|| taint_object(&format!("example.org/busy-{round}")));
            assert_eq!(theirs, Vec::from_iter(last));
            taints.push(taint_object(&format!("example.org/busy-{}", round + 1)));
        });
        round += 1;
    };
    write();
    check.pass();
    eventually("a release among the writes", || {
        (0..10).for_each(|_| write());
        node.get().reason("data") == "Released"
    });
    write();
    assert_eq!(
        node.get().taints(),
        [format!("example.org/busy-{round}:NoSchedule")]
    );
}

#[test]
fn a_release_that_keeps_losing_the_race_is_computed_again_each_time() {
    let check = Switch::passing();
    let node = Node::builder()
        .gated("data", check.gate())
        .taint("example.org/old")
        .create();
    let proxy = Proxy::to(cluster());
    let other = node.clone();
    let races = proxy.add(Rule::on(changes_taints).times(6).before(move |_| {
        other.remove_taint("example.org/old");
        other.add_taint(&unique("example.org/new"));
    }));
    let _agent = Agent::on(&node).through(&proxy).start();

    let taints = await_released(&node).taints();
    assert_eq!((races.hits(), taints.len()), (6, 6), "{taints:?}");
    assert!(
        taints
            .iter()
            .all(|taint| taint.starts_with("example.org/new"))
    );
}

#[test]
fn a_gate_that_is_tightened_as_the_release_is_sent_still_holds() {
    let (check, stricter) = (Switch::passing(), Switch::failing());
    let node = gated(check.gate());
    let (proxy, history) = (Proxy::to(cluster()), node.record());
    let (other, edited) = (node.clone(), stricter.gate());
    proxy.add(
        Rule::on(changes_taints)
            .times(1)
            .before(move |_| other.set_gate("data", edited.clone())),
    );
    let _agent = Agent::on(&node).through(&proxy).start();

    await_waiting(&node);
    stricter.await_attempts(3);
    assert_never_released(&history);
}

#[test]
fn a_conflict_that_is_slow_in_coming_calls_for_another_last_look() {
    let check = std::sync::Arc::new(Switch::passing());
    let node =
        gated(json!({"checks": [{"http": check.url(), "interval": "1h", "attemptTimeout": "1m"}]}));
    let (proxy, history) = (Proxy::to(cluster()), node.record());
    let (other, broken) = (node.clone(), check.clone());
    proxy.add(Rule::on(changes_taints).times(1).before(move |_| {
        broken.fail();
        other.label("changed", "meanwhile");
        // The fault: a slow API server.
        std::thread::sleep(Duration::from_secs(2));
    }));
    let _agent = Agent::on(&node).through(&proxy).start();

    await_waiting(&node);
    assert_never_released(&history);
}

#[test]
fn nothing_is_released_until_karpenter_has_registered_the_node() {
    let check = Switch::passing();
    let node = Node::builder()
        .gated("data", check.gate())
        .taint("karpenter.sh/unregistered:NoExecute")
        .create();
    let history = node.record();
    let _agent = Agent::on(&node).start();
    node.await_message("data", "Blocked", "karpenter.sh/unregistered");
    check.await_attempts(3);
    assert_never_released(&history);

    node.patch(json!({"spec": {"taints": [taint_object(TAINT)]}}));
    assert!(await_released(&node).taints().is_empty());
}

#[test]
fn a_taint_whose_gate_comes_late_is_held_throughout() {
    let check = Switch::failing();
    let node = Node::builder().taint(TAINT).create();
    let history = node.record();
    let (proxy, _agent) = watched(&node);
    eventually("the agent to watch", || {
        !proxy.matching(Request::is_watch).is_empty()
    });
    consistently("no write", Duration::from_secs(5), || {
        proxy.writes().is_empty()
    });

    node.set_gate("data", check.gate());
    await_waiting(&node);
    check.await_attempts(3);
    assert_never_released(&history);
}

#[test]
fn a_taint_that_someone_removes_just_before_our_patch_is_a_success() {
    let check = Switch::failing();
    let node = gated(check.gate());
    let proxy = Proxy::to(cluster());
    let other = node.clone();
    proxy.add(
        Rule::on(changes_taints)
            .times(1)
            .before(move |_| other.remove_taint(TAINT)),
    );
    let agent = Agent::on(&node).through(&proxy).start();

    await_waiting(&node);
    check.pass();
    await_released(&node);
    node.await_event("Released");
    assert_eq!(proxy.matching(changes_taints).len(), 1);
    assert!(
        node.events()
            .iter()
            .all(|event| event.object["type"] == "Normal"),
        "{:?}",
        node.events()
    );
    let logs = agent.logs();
    assert!(!logs.contains("WARN") && !logs.contains("ERROR"), "{logs}");
}

#[test]
fn a_refused_release_is_shown_in_the_servers_words_and_tried_again_with_backoff() {
    let check = Switch::passing();
    let node = gated(check.gate());
    let veto = Veto::on_removing(&node, TAINT, "pool taints are not yours to remove");
    let (proxy, _agent) = watched(&node);

    node.await_message("data", "Refused", "pool taints are not yours to remove");
    assert_eq!(node.await_event("Refused").object["type"], "Warning");
    let tries = eventually_some("four tries", || {
        let mut tries = proxy.matching(changes_taints);
        tries.retain(|patch| patch.status == Some(422));
        (tries.len() >= 4).then_some(tries)
    });
    assert!(tries[3].at - tries[2].at >= Duration::from_secs(2));
    assert!(node.get().has_taint(TAINT));

    drop(veto);
    await_released(&node);
}

#[test]
fn the_refusal_of_one_taint_does_not_hold_another() {
    let check = Switch::passing();
    let node = Node::builder()
        .gated("data", check.gate())
        .gated("kept", check.gate())
        .create();
    let _veto = Veto::on_removing(&node, &startup_taint("kept"), "not this one");
    let _agent = Agent::on(&node).start();

    await_released(&node);
    node.await_message("kept", "Refused", "not this one");
}

#[test]
fn a_taint_that_comes_back_starts_a_new_hold_with_fresh_verdicts() {
    let check = Switch::passing();
    let node =
        gated(json!({"checks": [{"http": check.url(), "interval": "1h", "attemptTimeout": "1m"}]}));
    let _agent = Agent::on(&node).start();
    await_released(&node);

    check.fail();
    node.add_taint(TAINT);
    let history = node.record();
    assert_eq!(await_waiting(&node).status, "False");
    assert_never_released(&history);
}

#[test]
fn a_taint_that_keeps_coming_back_is_released_ever_more_slowly() {
    let check = Switch::passing();
    let node = gated(check.gate());
    let (proxy, _agent) = watched(&node);

    let message = eventually_some("the agent to back off", || {
        let state = node.get();
        if !state.has_taint(TAINT) {
            node.add_taint(TAINT);
        }
        state.gate("data").filter(|gate| gate.reason == "Blocked")
    });
    assert_says(&message.message, "keeps coming back");
    await_released(&node);
    let mut releases = proxy.matching(changes_taints);
    releases.retain(|patch| patch.status == Some(200));
    assert!(releases[3].at - releases[2].at >= Duration::from_secs(4));
}
