//! The last look, and releases that would open a node in front of a `continuous` gate.

use std::time::Duration;

use super::world::*;
use crate::model::{Action, NodePatch, Outcome};

fn attempts_of(world: &World, check: &str) -> usize {
    let attempts = world.agents[0].attempts.iter();
    attempts.filter(|attempt| attempt.2 == check).count()
}

fn always_tainted(world: &World) -> bool {
    let mut versions = world.calls.iter().filter_map(|call| call.after.as_ref());
    versions.all(|node| !node.spec.taints.is_empty())
}

#[test]
fn a_pass_that_was_seen_before_another_check_passed_is_not_believed() {
    let mut world = World::holding("");
    world
        .declare("a", "checks: [{file: /slow, interval: 1h}, {file: /flag}]")
        .slow("slow", Duration::ZERO, 3 * SECOND)
        .pass("slow")
        .run(SECOND / 2);
    world
        .fail("slow")
        .pass("flag")
        .run(MINUTE)
        .expect("a", "Waiting", "/slow")
        .expect_taints(&[&startup("a")]);
}

#[test]
fn a_slow_check_that_started_after_the_others_passed_is_not_attempted_again() {
    let mut world = World::holding("");
    world
        .declare(
            "a",
            "checks: [{file: /slow, interval: 1m}, {file: /x, interval: 1h}]",
        )
        .slow("slow", SECOND, SECOND)
        .pass("x")
        .run(30 * SECOND);
    world.pass("slow").run(MINUTE).expect_taints(&[]);
    assert_eq!(
        [attempts_of(&world, "slow"), attempts_of(&world, "x")],
        [2, 2]
    );
}

#[test]
fn a_pass_that_started_before_an_obstacle_ended_is_not_believed() {
    let unregistered = "karpenter.sh/unregistered:NoExecute";
    let mut world = World::holding("");
    world
        .add_taint(unregistered)
        .slow("a", Duration::ZERO, 5 * SECOND)
        .pass("a")
        .run(SECOND);
    world
        .fail("a")
        .remove_taint(unregistered)
        .run(MINUTE)
        .expect_taints(&[&startup("a")]);
}

#[test]
fn a_pass_that_is_repeated_from_an_old_scan_is_no_last_look() {
    let mut world = World::holding("");
    world.resting.push("data".into());
    world
        .declare("a", "checks: [file: /data, file: /gpu]")
        .pass("data")
        .run(MINUTE)
        .fail("data")
        .pass("gpu");
    // Both attempts end while the agent is busy, before it can ask for anything.
    world.attempt(0, 0, 1);
    world.attempt(0, 0, 0);
    world.run(MINUTE).expect_taints(&[&startup("a")]);
}

fn with_health_gate() -> World {
    let mut world = World::holding("");
    world
        .declare(
            "b",
            "{mode: continuous, checks: [{file: /b, failureThreshold: 1000}]}",
        )
        .pass("a");
    world
}

#[test]
fn a_failing_continuous_gate_holds_in_the_write_that_would_open_the_node() {
    let mut world = with_health_gate();
    world
        .run(SECOND)
        .expect("a", "Released", "")
        .expect("b", "Waiting", "/b")
        .expect_taints(&[&status_taint("b")]);
    assert!(always_tainted(&world));
    world.pass("b").run(MINUTE).expect_taints(&[]);
}

#[test]
fn a_pending_continuous_gate_keeps_the_release_waiting_and_an_unusable_one_does_not() {
    for outcome in [Outcome::Pass, Outcome::Unusable] {
        with_health_gate()
            .set("b", Outcome::Pending)
            .run(MINUTE)
            .expect("a", "Blocked", "gate b")
            .expect_taints(&[&startup("a")])
            .set("b", outcome)
            .run(MINUTE)
            .expect_taints(&[]);
    }
}

#[test]
fn the_release_waits_while_the_continuous_gates_hold_is_refused() {
    let mut world = with_health_gate();
    world.refuse(|action, _| match action {
        Action::PatchNode(NodePatch {
            taints: Some(taints),
            ..
        }) if taints.contains(&taint(&status_taint("b"))) => Some(status(403, "no")),
        _ => None,
    });
    world
        .run(5 * MINUTE)
        .expect("b", "Refused", "")
        .expect_taints(&[&startup("a")]);
    world
        .refuse(|_, _| None)
        .run(MINUTE)
        .expect_taints(&[&status_taint("b")]);
    assert!(always_tainted(&world));
}

#[test]
fn renaming_a_continuous_gate_that_holds_the_node_never_opens_it() {
    let mut world = World::new();
    world
        .gate("a", "mode: continuous")
        .run(MINUTE)
        .calls
        .clear();
    world
        .remove_gate("a")
        .gate("b", "mode: continuous")
        .run(SECOND)
        .expect_taints(&[&status_taint("b")]);
    assert!(always_tainted(&world));
}
