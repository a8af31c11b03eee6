//! When a hold has lasted too long, or has made no progress for too long.

use std::time::{Duration, Instant};

use super::clock::{Motion, Reading};
use super::{Draft, History, Scene, Tracked, readiness};
use crate::model::Outcome;
use crate::model::state::Phase;

#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub stalled: bool,
    /// The setting that ran out.
    pub limit: Duration,
    pub since: Instant,
}

pub fn judge(gate: &mut Tracked<'_>, scene: &Scene<'_>, history: &mut History, draft: &mut Draft) {
    let clock = &mut history.gate(gate.name, gate.run, scene.now.instant).clock;
    let timed = matches!(gate.phase, Phase::HeldAtStartup | Phase::HeldAfterReboot)
        && !scene.gates.pause_timeouts
        && gate.usable().is_some();
    let motion = match () {
        () if !timed => Motion::Stop,
        () if gate.has(Outcome::Unusable) => Motion::Pause,
        () if gate.lacks_a_verdict() => Motion::CarryOn,
        () => Motion::Run,
    };
    let born = scene.node.metadata.creation_timestamp;
    *clock = clock
        .advanced(motion, Reading::of(&gate.record), born, scene.now)
        .with_progress(gate.checks.last_progress());
    clock.reading().write_to(&mut gate.record);
    gate.record.timed_out &= timed;

    let Some((declared, origins)) = gate.usable().zip(clock.origins()) else {
        return;
    };
    let Some(deadline) =
        readiness::deadlines(declared, origins).find(|deadline| draft.has_come(deadline.at))
    else {
        return;
    };
    if !gate.has(Outcome::Fail) || gate.has(Outcome::Pending) {
        return;
    }
    // Out of touch, we could not know that the gate was mended or the fleet's brake pulled.
    let in_touch = scene.facts.in_touch.as_ref().ok();
    let since = in_touch.map(|in_touch| deadline.at.max(*in_touch));
    let rechecks = |since| gate.checks.rechecks_since(since, scene.facts.changed);
    match since.filter(|since| draft.confirmed(rechecks(*since))) {
        Some(since) => {
            gate.expiry = Some(Expiry {
                stalled: deadline.stalled,
                limit: deadline.limit,
                since,
            });
            gate.record.timed_out = true;
        }
        None => gate.settling = true,
    }
}
