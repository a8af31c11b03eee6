//! How holds begin: by the Node's taints, by a reboot, or by a failing check.

use super::release::Obstacle;
use super::{Draft, History, Scene, Tracked};
use crate::gate::taint::status_key;
use crate::gate::{Mode, Taint};
use crate::model::state::{Phase, Record};
use crate::model::{Change, Outcome};

/// Brings the gate's record up to date with the gate and the Node.
pub fn observe(gate: &mut Tracked<'_>, scene: &Scene<'_>, history: &History, draft: &mut Draft) {
    let Some(taint) = gate.pattern.as_ref().map(ToString::to_string) else {
        return;
    };
    let before = gate.record.clone();
    take_edits(gate, taint);
    let boot = &scene.node.status.node_info.boot_id;
    // A gate that has only now been made `boot` must not taint the node for a reboot of long ago.
    let armed = before.mode != Mode::Startup && gate.record.mode != Mode::Startup;
    let rebooted = armed && !boot.is_empty() && !before.boot.is_empty() && before.boot != *boot;

    follow_taints(gate, &before, rebooted, scene);
    match gate.record.phase {
        _ if !rebooted => {}
        Phase::NeverHeld | Phase::HeldAtStartup | Phase::HeldAfterReboot => {}
        Phase::HeldForFailure => begin(&mut gate.record, Phase::HeldAfterReboot, scene),
        _ => hold_again(gate, Phase::HeldAfterReboot, scene, history, draft),
    }
    // A reboot is no reason for a `startup` gate to write, and one that is not yet held for must not be forgotten.
    let worth_noting = gate.record.mode != Mode::Startup || gate.record != before;
    if worth_noting && gate.unheld.is_none() && !boot.is_empty() {
        gate.record.boot.clone_from(boot);
    }
    gate.phase = gate.record.phase;
}

/// A `continuous` gate holds the node when a check has failed often enough.
pub fn on_failure(gate: &mut Tracked<'_>, scene: &Scene<'_>, history: &History, draft: &mut Draft) {
    // After a release by hand or on a timeout, the checks must pass once first.
    let armed = gate.record.mode == Mode::Continuous
        && matches!(
            gate.phase,
            Phase::Passed | Phase::Rechecking | Phase::NeverHeld
        );
    let failed = gate.checks.iter().any(|(check, standing)| {
        standing.is_some_and(|standing| {
            standing.verdict.outcome == Outcome::Fail && standing.streak >= check.failure_threshold
        })
    });
    if armed && failed && gate.unheld.is_none() {
        hold_again(gate, Phase::HeldForFailure, scene, history, draft);
        gate.phase = gate.record.phase;
    }
}

fn take_edits(gate: &mut Tracked<'_>, taint: String) {
    gate.record.taint = taint;
    let Some(declared) = gate.usable() else {
        return;
    };
    let record = &mut gate.record;
    record.mode = declared.mode;
    if record.digest != declared.digest {
        record.digest.clone_from(&declared.digest);
        (record.clock, record.paused_after_ms, record.timed_out) = (None, None, false);
        if record.phase == Phase::Passed {
            record.phase = Phase::Rechecking;
        }
    }
}

fn follow_taints(gate: &mut Tracked<'_>, before: &Record, rebooted: bool, scene: &Scene<'_>) {
    let named = scene
        .node
        .spec
        .taints
        .iter()
        .filter(|taint| gate.names(taint));
    let (again, at_startup): (Vec<&Taint>, Vec<&Taint>) =
        named.partition(|taint| is_from_holding_again(gate, taint, scene));
    let record = &mut gate.record;
    if !at_startup.is_empty() {
        if record.phase != Phase::HeldAtStartup {
            begin(record, Phase::HeldAtStartup, scene);
            record.round = record.round.wrapping_add(1);
        }
    } else if let Some(taint) = again.first() {
        if !record.phase.is_held() {
            // The memory was lost, or the taint is shared. Where the cause is in doubt, no timeout runs.
            let for_failure = match holder(taint, scene) {
                Some(holder) => holder.phase == Phase::HeldForFailure,
                None => record.mode != Mode::Boot && !rebooted,
            };
            begin(
                record,
                if for_failure {
                    Phase::HeldForFailure
                } else {
                    Phase::HeldAfterReboot
                },
                scene,
            );
            record.round = record.round.wrapping_add(1);
            record.held_with = Some(taint.key.clone());
        }
    } else if record.phase.is_held() {
        let phase = match (before.taint == record.taint, record.opened) {
            (true, _) => Phase::ReleasedByHand,
            // Nobody released anything: the gate now names a taint that the Node does not have.
            (false, true) => Phase::Rechecking,
            (false, false) => Phase::NeverHeld,
        };
        end(record, phase, scene);
    }
}

/// People may give their own startup taint the value that we hold with, so that alone proves nothing.
fn is_from_holding_again(gate: &Tracked<'_>, taint: &Taint, scene: &Scene<'_>) -> bool {
    let could_be_ours = gate.record.mode != Mode::Startup
        && !gate
            .pattern
            .as_ref()
            .is_some_and(|own| own.value.is_some() && own.matches(taint));
    taint.is_hold()
        && (could_be_ours || taint.key == status_key(gate.name) || holder(taint, scene).is_some())
}

fn holder<'a>(taint: &Taint, scene: &'a Scene<'_>) -> Option<&'a Record> {
    scene
        .stored
        .gates
        .values()
        .find(|record| record.held_with.as_ref() == Some(&taint.key))
}

pub fn hold_again(
    gate: &mut Tracked<'_>,
    cause: Phase,
    scene: &Scene<'_>,
    history: &History,
    draft: &mut Draft,
) {
    let Some(pattern) = &gate.pattern else {
        return;
    };
    let taint = Taint::hold(&pattern.hold_key(gate.name));
    let change = Change::Hold(gate.name.to_owned());
    let present = draft
        .taints
        .iter()
        .find(|other| other.collides_with(&taint))
        .cloned();
    gate.unheld = match &present {
        // The pattern may come from the state annotation, which is no more trusted than any other.
        _ if !scene.allow.may_remove(&pattern.key) => Some(Obstacle::Other(format!(
            "the taint {} is not allowed",
            pattern.key
        ))),
        Some(other) if !other.is_hold() => Some(Obstacle::Other(format!(
            "someone else's taint {other} is in the way"
        ))),
        _ if !draft.admit(change.clone(), history) => {
            Some(Obstacle::from_history(&change, history))
        }
        _ => None,
    };
    if gate.unheld.is_none() {
        begin(&mut gate.record, cause, scene);
        gate.record.held_with = Some(taint.key.clone());
        draft.taints.extend(present.is_none().then_some(taint));
    }
}

fn begin(record: &mut Record, phase: Phase, scene: &Scene<'_>) {
    *record = Record {
        phase,
        began: Some(scene.now.wall),
        ended: None,
        clock: None,
        paused_after_ms: None,
        timed_out: false,
        ..record.clone()
    };
}

/// Moves a record to a phase in which it holds nothing.
pub fn end(record: &mut Record, phase: Phase, scene: &Scene<'_>) {
    let ended = if record.phase.is_held() {
        Some(scene.now.wall)
    } else {
        record.ended
    };
    *record = Record {
        phase,
        ended,
        clock: None,
        paused_after_ms: None,
        timed_out: false,
        held_with: None,
        ..record.clone()
    };
}
