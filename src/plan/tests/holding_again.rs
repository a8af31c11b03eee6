//! `mode: boot` and `mode: continuous`.

use super::world::*;
use crate::model::state::ANNOTATION;
use crate::model::{Action, NodePatch, Outcome};

fn released(fields: &str) -> World {
    let mut world = World::holding(fields);
    world.pass("a").run(SECOND).expect_taints(&[]);
    world
}

#[test]
fn a_new_boot_holds_before_any_verdict_and_with_a_status_taint() {
    let mut world = released("mode: boot");
    world.reboot().deliver(0);
    world.think(0);
    world.send(0, None);
    assert!(world.agents[0].attempts.is_empty());
    world
        .expect_taints(&[&status_taint("a")])
        .fail("a")
        .run(MINUTE)
        .expect("a", "Waiting", "after a reboot");
    world
        .pass("a")
        .run(MINUTE)
        .expect("a", "Released", "")
        .expect_taints(&[]);
}

#[test]
fn a_key_of_ones_own_holds_again_as_itself() {
    let mut world = World::new();
    world
        .gate("a", "mode: boot, taint: 'example.com/x=new:NoExecute'")
        .add_taint("example.com/x=new:NoExecute")
        .pass("a")
        .run(SECOND);
    world
        .fail("a")
        .reboot()
        .run(MINUTE)
        .expect_taints(&["example.com/x=nodegate:NoSchedule"])
        .pass("a")
        .run(MINUTE)
        .expect_taints(&[]);
}

#[test]
fn a_reboot_holds_after_any_kind_of_release_but_not_where_there_was_none() {
    let mut by_hand = World::holding("mode: boot");
    by_hand
        .run(MINUTE)
        .remove_taint(&startup("a"))
        .run(MINUTE)
        .reboot()
        .run(SECOND)
        .expect_taints(&[&status_taint("a")]);

    let mut on_timeout = World::holding("mode: boot, timeout: 5m, onTimeout: release");
    on_timeout
        .run(HOUR)
        .expect_taints(&[])
        .reboot()
        .run(4 * MINUTE)
        .expect_taints(&[&status_taint("a")]);
    on_timeout
        .run(2 * MINUTE)
        .expect("a", "ReleasedOnTimeout", "")
        .expect_taints(&[]);

    World::new()
        .gate("a", "mode: boot")
        .run(MINUTE)
        .reboot()
        .run(MINUTE)
        .expect("a", "NotEnforced", "")
        .expect_taints(&[]);
}

#[test]
fn a_reboot_holds_even_while_the_gate_or_its_file_cannot_be_read() {
    released("mode: boot")
        .declare("a", "checks: [")
        .reboot()
        .run(SECOND)
        .expect_taints(&[&status_taint("a")]);

    let mut world = released("mode: boot");
    world.file_problem = Some("gone".into());
    world
        .remove_gate("a")
        .reboot()
        .run(SECOND)
        .expect("a", "Invalid", "gone")
        .expect_taints(&[&status_taint("a")]);
}

#[test]
fn making_a_gate_boot_does_not_taint_for_an_old_reboot() {
    let mut world = released("");
    world
        .fail("a")
        .reboot()
        .run(MINUTE)
        .gate("a", "mode: boot")
        .run(MINUTE)
        .restart()
        .run(MINUTE)
        .expect_taints(&[]);
    world
        .reboot()
        .run(SECOND)
        .expect_taints(&[&status_taint("a")]);
}

#[test]
fn a_boot_id_that_is_first_reported_is_no_reboot() {
    let mut world = World::holding("mode: boot");
    world.node.status.node_info.boot_id.clear();
    world
        .pass("a")
        .run(SECOND)
        .fail("a")
        .reboot()
        .run(MINUTE)
        .expect_taints(&[]);
}

#[test]
fn a_refused_hold_is_shown_and_not_forgotten() {
    let mut world = released("mode: boot");
    world.refuse(|action, _| {
        matches!(
            action,
            Action::PatchNode(NodePatch {
                taints: Some(_),
                ..
            })
        )
        .then(|| status(403, "no"))
    });
    world
        .fail("a")
        .reboot()
        .run(MINUTE)
        .expect("a", "Refused", "held again");
    world
        .refuse(|_, _| None)
        .restart()
        .run(SECOND)
        .expect_taints(&[&status_taint("a")]);
}

#[test]
fn continuous_holds_after_the_failure_threshold_even_on_a_node_that_was_never_tainted() {
    let mut world = World::new();
    world
        .gate("a", "mode: continuous")
        .pass("a")
        .run(5 * SECOND)
        .fail("a");
    world
        .run(20 * SECOND)
        .expect("a", "Released", "")
        .expect_taints(&[]);
    world
        .run(10 * SECOND)
        .expect("a", "Waiting", "failing check")
        .expect_taints(&[&status_taint("a")]);
    world
        .pass("a")
        .run(10 * SECOND)
        .expect("a", "Released", "")
        .expect_taints(&[]);
}

#[test]
fn a_hold_for_a_failing_check_never_times_out() {
    let mut world = released("mode: continuous, timeout: 1m, onTimeout: deleteNode");
    world
        .fail("a")
        .run(HOUR)
        .annotate(ANNOTATION, None)
        .restart()
        .run(HOUR)
        .expect("a", "Waiting", "");
    assert!(!world.deleted);
    world.pass("a").run(MINUTE).expect_taints(&[]);
}

#[test]
fn neither_a_restart_nor_a_pending_or_unusable_verdict_taints() {
    let mut world = released("mode: continuous");
    assert_eq!(
        world.calls_during(|world| world
            .restart()
            .run(MINUTE)
            .set("a", Outcome::Pending)
            .restart()
            .run(HOUR)),
        0
    );
    world
        .set("a", Outcome::Unusable)
        .run(HOUR)
        .expect("a", "Invalid", "")
        .expect_taints(&[]);
}

#[test]
fn after_a_release_by_hand_it_must_pass_once_before_it_holds_again() {
    let mut world = released("mode: continuous");
    world
        .fail("a")
        .run(MINUTE)
        .remove_taint(&status_taint("a"))
        .run(HOUR)
        .restart()
        .run(HOUR);
    world
        .expect("a", "NotEnforced", "by hand")
        .expect_taints(&[]);
    world
        .pass("a")
        .run(MINUTE)
        .fail("a")
        .run(MINUTE)
        .expect_taints(&[&status_taint("a")]);
}

#[test]
fn a_flapping_check_causes_no_storm_of_writes() {
    let mut world = World::new();
    world.declare(
        "a",
        "{mode: continuous, checks: [{file: /a, interval: 500ms, failureThreshold: 1}]}",
    );
    for _ in 0..900 {
        world.pass("a").run(SECOND).fail("a").run(SECOND);
    }
    assert!(world.calls.len() < 100, "{}", world.calls.len());
    world.pass("a").run(6 * MINUTE).expect_taints(&[]);
}

#[test]
fn removing_a_gate_takes_its_own_hold_but_not_its_startup_taint() {
    let mut world = released("mode: boot");
    world
        .gate("b", "")
        .add_taint(&startup("b"))
        .fail("a")
        .reboot()
        .run(MINUTE);
    world
        .remove_gate("a")
        .remove_gate("b")
        .run(SECOND)
        .expect_taints(&[&startup("b")]);
    assert!(world.node.status.conditions.is_empty() && world.node.metadata.annotations.is_empty());
}

#[test]
fn gates_that_share_a_key_hold_again_with_one_taint_and_release_it_together() {
    let mut world = World::new();
    world
        .gate("a", "mode: boot, taint: example.com/x")
        .gate("b", "mode: boot, taint: example.com/x");
    world
        .pass("a")
        .pass("b")
        .run(SECOND)
        .fail("b")
        .reboot()
        .run(MINUTE);
    world
        .expect("a", "Blocked", "gate b")
        .expect_taints(&["example.com/x=nodegate:NoSchedule"]);
    world.pass("b").run(MINUTE).expect_taints(&[]);
}

#[test]
fn someone_elses_taint_of_the_same_key_is_never_replaced() {
    let mut world = World::new();
    world
        .gate("a", "mode: continuous, taint: example.com/x=ours")
        .add_taint("example.com/x=theirs:NoSchedule");
    world
        .run(MINUTE)
        .expect("a", "NotEnforced", "in the way")
        .expect_taints(&["example.com/x=theirs:NoSchedule"]);
}
