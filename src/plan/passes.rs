//! Whether a gate has passed, as a pod that waits for it needs to know: `GET /gates/NAME`.
//!
//! That is not the same as being released. A release by hand or on a timeout is no pass, a gate may
//! pass while another holds its taint, and the kernel shows a reboot before the Node does.

use super::gate_plan::Source;
use super::{Draft, GatePlan, History, Snapshot, message, readiness};
use crate::gate::Mode;
use crate::model::state::Phase;
use crate::model::{Passes, Report};

/// Whether the gate's recorded pass is from an earlier boot, and this process has seen no newer one.
pub fn is_outdated(gate: &GatePlan<'_>, snapshot: &Snapshot<'_>, history: &History) -> bool {
    let stored = snapshot.stored.gates.get(gate.name);
    gate.phase == Phase::Passed
        && gate.record.mode != Mode::Startup
        && stored.is_some_and(|record| Some(record.passed_in()) != snapshot.kernel_boot)
        && history.passed_together(gate.name).is_none()
}

/// Gives checks that all pass a last look of their own, which waits for no other gate.
pub fn confirm(
    gate: &mut GatePlan<'_>,
    snapshot: &Snapshot<'_>,
    history: &mut History,
    draft: &mut Draft,
) {
    let is_on_record = gate.phase == Phase::Passed && !gate.pass_is_outdated;
    let Some(since) = gate.checks.passing_since() else {
        return;
    };
    if is_on_record || history.passed_together(gate.name) == Some(since) {
        return;
    }
    let rechecks = readiness::last_look(&[gate.checks], gate.run_began, snapshot.facts.changed);
    if rechecks.is_empty() {
        history.note_passed_together(gate.name, since);
        gate.pass_is_outdated = false;
    }
    draft.rechecks.extend(rechecks);
}

/// The record's `passed_boot`, once this plan's releases are in it.
pub fn passed_boot(
    gate: &GatePlan<'_>,
    snapshot: &Snapshot<'_>,
    history: &History,
) -> Option<String> {
    let record = &gate.record;
    let seen_in_recorded_boot =
        history.passed_together(gate.name).is_some() && snapshot.kernel_boot == Some(&record.boot);
    let boot = match gate.phase {
        _ if record.phase != Phase::Passed || seen_in_recorded_boot => return None,
        // A newer pass that only this process knows of is not worth a write: when the kubelet
        // reports the reboot, the node is held again anyway.
        Phase::Passed => snapshot.stored.gates.get(gate.name)?.passed_in(),
        _ if record.mode == Mode::Startup => return None,
        _ => snapshot.kernel_boot?,
    };
    (boot != record.boot).then(|| boot.to_owned())
}

pub fn of(
    gates: &[GatePlan<'_>],
    report: &Report,
    snapshot: &Snapshot<'_>,
    history: &History,
) -> Passes {
    let answer = |gate: &GatePlan<'_>| {
        let answer = if has_passed(gate, history) {
            Ok(())
        } else {
            Err(why_not(gate, report))
        };
        (gate.name.to_owned(), answer)
    };
    let mut faults = snapshot.gates.faults.iter();
    Passes {
        by_gate: gates.iter().map(answer).collect(),
        incomplete: faults.find_map(|fault| fault.taint.is_none().then(|| fault.message.clone())),
    }
}

fn has_passed(gate: &GatePlan<'_>, history: &History) -> bool {
    match gate.phase {
        _ if gate.usable().is_none() || gate.hold_obstacle.is_some() => false,
        Phase::Passed => !gate.pass_is_outdated,
        Phase::HeldAfterReboot | Phase::HeldForFailure => false,
        Phase::NeverHeld
        | Phase::HeldAtStartup
        | Phase::ReleasedOnTimeout
        | Phase::ReleasedByHand
        | Phase::Rechecking => {
            gate.passes() && gate.checks.passing_since() == history.passed_together(gate.name)
        }
    }
}

fn why_not(gate: &GatePlan<'_>, report: &Report) -> String {
    match &gate.source {
        Source::Missing(doubt) => format!("the gate cannot be found because {doubt}"),
        Source::Usable(_) if gate.pass_is_outdated && gate.hold_obstacle.is_none() => {
            let lead = "the checks have not passed since the machine booted";
            if gate.passes() {
                format!("{lead}; the last look is under way")
            } else {
                format!("{lead}; {}", message::waiting(gate))
            }
        }
        Source::Usable(_) | Source::Broken { .. } => {
            let row = report.gates.iter().find(|row| row.name == gate.name);
            let told = row.and_then(|row| Some(format!("{}: {}", row.reason?, row.message)));
            told.unwrap_or_default()
        }
    }
}
