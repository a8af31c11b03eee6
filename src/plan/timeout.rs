//! When a hold has lasted too long, or has made no progress for too long.
//!
//! What comes of that is for `onTimeout` to say: see `release` and `replacement`.

use super::clock::{Clock, Motion, Reading};
use super::draft::Timed;
use super::readiness::{self, Deadline, Recheck};
use super::{GatePlan, Snapshot};
use crate::model::Outcome;

pub enum Timeout {
    No,
    /// The time is up, but the failure is too old to act on.
    Recheck(Vec<Recheck>),
    Expired(Deadline),
}

/// Whether the gate is in a hold that can time out.
pub fn applies(gate: &GatePlan<'_>, snapshot: &Snapshot<'_>) -> bool {
    gate.phase.is_timed() && gate.usable().is_some() && !snapshot.gates.pause_timeouts
}

/// The gate's clock now, given its clock at the last plan.
pub fn clock(gate: &GatePlan<'_>, earlier: Clock, snapshot: &Snapshot<'_>) -> Clock {
    let motion = if !applies(gate, snapshot) {
        Motion::Stop
    } else if gate.checks.any(Outcome::Unusable) {
        Motion::Pause
    } else if gate.checks.lack_a_verdict() {
        Motion::CarryOn
    } else {
        Motion::Run
    };
    let born = snapshot.node.metadata.creation_timestamp;
    earlier
        .advanced(motion, Reading::of(&gate.record), born, snapshot.now)
        .with_progress(gate.checks.last_progress())
}

pub fn decide(gate: &GatePlan<'_>, clock: Clock, snapshot: &Snapshot<'_>) -> Timed<Timeout> {
    let Some((declared, origins)) = gate.usable().zip(clock.origins()) else {
        return Timed::settled(Timeout::No);
    };
    let deadlines = || readiness::deadlines(declared, origins);
    let upcoming = |deadline: Deadline| snapshot.now.upcoming(deadline.at);
    let past = deadlines().find(|deadline| upcoming(*deadline).is_none());
    let fails = gate.checks.any(Outcome::Fail) && !gate.checks.any(Outcome::Pending);
    let decision = match past.filter(|_| fails) {
        Some(deadline) => confirm(gate, deadline, snapshot),
        None => Timeout::No,
    };
    Timed::until(deadlines().filter_map(upcoming).min(), decision)
}

fn confirm(gate: &GatePlan<'_>, deadline: Deadline, snapshot: &Snapshot<'_>) -> Timeout {
    // Out of touch with the API server, we would not see the gate mended or the timeouts paused.
    let Ok(in_touch) = snapshot.facts.in_touch else {
        return Timeout::Recheck(Vec::new());
    };
    let at = deadline.at.max(in_touch);
    let rechecks = gate.checks.rechecks_since(at, snapshot.facts.changed);
    if rechecks.is_empty() {
        Timeout::Expired(Deadline { at, ..deadline })
    } else {
        Timeout::Recheck(rechecks)
    }
}
