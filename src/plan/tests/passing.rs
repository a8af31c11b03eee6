//! What a pod that waits for a gate is told.

use super::world::*;
use crate::model::Outcome;

#[track_caller]
fn expect_not_passed<'a>(world: &'a mut World, words: &str) -> &'a mut World {
    let answer = &world.agents[0].plan.passes.as_ref().unwrap().by_gate["a"];
    assert!(
        answer.as_ref().is_err_and(|why| why.contains(words)),
        "wanted {words:?}: {answer:?}"
    );
    world
}

fn has_passed(world: &World) -> bool {
    world.agents[0].says_passed("a")
}

#[test]
fn a_gate_has_passed_although_another_holds_its_taint() {
    let mut world = World::new();
    let shared = "taint: example.com/shared";
    world.gate("a", shared).gate("b", shared);
    world.add_taint("example.com/shared").pass("a").run(SECOND);
    assert!(has_passed(world.expect("a", "Blocked", "")));
    expect_not_passed(world.fail("a").run(MINUTE), "file /a: Fail");
}

#[test]
fn checks_that_passed_one_after_the_other_are_no_pass() {
    let mut world = World::new();
    let checks = "checks: [{file: /x, interval: 1h}, {file: /y, interval: 1s}]";
    world.declare("a", checks).add_taint(&startup("a"));
    // With the release ruled out, only the gate's own last look can find the failure.
    world.add_taint("karpenter.sh/unregistered:NoExecute");
    world.pass("x").run(MINUTE).fail("x").pass("y");
    world.slow("x", 10 * SECOND, SECOND);
    for _ in 0..20 {
        assert!(!has_passed(world.run(SECOND)));
    }
    expect_not_passed(&mut world, "file /x: Fail");
}

#[test]
fn a_pass_from_before_a_reboot_does_not_count_once_the_mode_minds_reboots() {
    let mut world = World::holding("");
    world.pass("a").run(SECOND).fail("a").reboot().run(SECOND);
    assert!(has_passed(&world));

    world.gate("a", "mode: boot").run(MINUTE).expect_taints(&[]);
    expect_not_passed(&mut world, "since the machine booted");
    expect_not_passed(world.restart().run(MINUTE), "since the machine booted");
    assert!(has_passed(world.pass("a").run(MINUTE)));
    assert!(has_passed(world.restart().run(MINUTE)));
    assert!(world.agents[0].attempts.is_empty());
}

#[test]
fn a_pass_belongs_to_the_kernels_boot_where_the_node_still_shows_the_one_before() {
    let mut world = World::holding("mode: boot");
    world.run(SECOND).boot_kernel().pass("a").run(SECOND);
    assert!(has_passed(world.fail("a").restart().run(SECOND)));
    expect_not_passed(world.boot_kernel().run(SECOND), "since the machine booted");
}

#[test]
fn a_continuous_gate_must_pass_in_this_boot_and_then_stays_passed_until_it_holds() {
    let mut world = World::holding("mode: continuous");
    world.pass("a").run(SECOND).set("a", Outcome::Pending);
    assert!(has_passed(world.restart().run(MINUTE)));
    expect_not_passed(world.boot_kernel().run(MINUTE), "since the machine booted");
    assert!(has_passed(world.pass("a").run(MINUTE)));
    assert!(has_passed(world.set("a", Outcome::Pending).run(MINUTE)));

    world.refuse(|_, _| Some(status(403, "no")));
    expect_not_passed(world.fail("a").run(MINUTE), "should be held again");
}

#[test]
fn without_the_kernels_boot_id_each_process_checks_once() {
    let mut world = World::holding("mode: boot");
    world.kernel_boot = None;
    assert!(has_passed(world.pass("a").run(SECOND)));
    assert!(!has_passed(world.fail("a").restart().run(SECOND)));
    assert!(has_passed(world.pass("a").run(HOUR)));
    assert_eq!(world.agents[0].attempts.len(), 2);
}

#[test]
fn a_gate_that_cannot_be_read_has_not_passed() {
    let mut world = World::holding("");
    world.pass("a").run(SECOND);
    expect_not_passed(world.gate("a", "timout: 1s").run(SECOND), "Invalid");
    world.file_problem = Some("no such file".into());
    expect_not_passed(world.remove_gate("a").run(SECOND), "no such file");
    let passes = world.agents[0].plan.passes.as_ref().unwrap();
    assert!(passes.incomplete.is_some());
}
