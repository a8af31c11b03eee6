//! When a hold has lasted too long, or has made no progress for too long.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Draft, History, Now, Scene, Tracked};
use crate::model::Outcome;
use crate::model::state::Phase;

#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub stalled: bool,
    /// The setting that ran out.
    pub limit: Duration,
    pub since: Instant,
}

/// Ties the time in a record to the monotonic clock, so that a clock step neither hastens nor
/// delays a timeout.
#[derive(Debug, Default)]
pub struct Clock {
    /// Since when this process has seen it run.
    running: Option<Now>,
    /// This process has seen it stopped, even if it could not write that down.
    was_stopped: bool,
    /// This process has seen it in the state, so if it is not there, someone has deleted that.
    was_stored: bool,
    /// A record's time, an instant, and how long the clock had run by then.
    reading: Option<(Timestamp, Instant, Duration)>,
}

pub fn judge(gate: &mut Tracked<'_>, scene: &Scene<'_>, history: &mut History, draft: &mut Draft) {
    let clock = &mut history.gate(gate.name, gate.run, scene.now.instant).clock;
    let runs = matches!(gate.phase, Phase::HeldAtStartup | Phase::HeldAfterReboot)
        && !scene.gates.pause_timeouts
        && !gate.has(Outcome::Unusable);
    let Some(declared) = gate.usable().filter(|_| runs) else {
        (gate.record.clock, gate.record.timed_out) = (None, false);
        return *clock = Clock {
            was_stopped: true,
            ..Clock::default()
        };
    };
    if clock.was_stored && gate.record.clock.is_none() {
        *clock = Clock::default();
    }
    clock.was_stored = gate.record.clock.is_some();
    let running = *clock.running.get_or_insert(scene.now);
    let started = match gate.record.clock {
        Some(stored) if !clock.was_stopped || stored > running.wall => stored,
        _ => running.wall,
    };
    gate.record.clock = Some(started);

    let (read_at, elapsed) = clock.read(started, running, scene);
    let progressed = gate
        .checks
        .iter()
        .filter_map(|(_, standing)| (*standing)?.progressed)
        .fold(running.instant, Instant::max);
    let timeout = declared.timeout.map(|limit| Expiry {
        stalled: false,
        limit,
        since: read_at + limit.saturating_sub(elapsed),
    });
    let stall = declared.stall_timeout.map(|limit| Expiry {
        stalled: true,
        limit,
        since: progressed + limit,
    });
    let Some(expiry) = timeout
        .into_iter()
        .chain(stall)
        .find(|expiry| draft.has_come(expiry.since))
    else {
        return;
    };
    if !gate.has(Outcome::Fail) || gate.has(Outcome::Pending) {
        return;
    }
    // Out of touch, we could not know that the gate was mended or the fleet's brake pulled.
    let since = scene
        .facts
        .in_touch
        .as_ref()
        .ok()
        .map(|in_touch| expiry.since.max(*in_touch));
    match since.filter(|since| gate.confirmed_since(*since, scene)) {
        Some(since) => {
            (gate.expiry, gate.record.timed_out) = (Some(Expiry { since, ..expiry }), true)
        }
        None => gate.settling = true,
    }
}

impl Clock {
    fn read(&mut self, started: Timestamp, running: Now, scene: &Scene<'_>) -> (Instant, Duration) {
        if started == running.wall {
            return (running.instant, Duration::ZERO);
        }
        let (_, read_at, elapsed) = self
            .reading
            .filter(|(of, ..)| *of == started)
            .unwrap_or_else(|| {
                // No hold is older than its Node, whatever a clock said before it was set.
                let from = started.max(scene.node.metadata.creation_timestamp.unwrap_or(started));
                (
                    started,
                    scene.now.instant,
                    scene
                        .now
                        .wall
                        .duration_since(from)
                        .try_into()
                        .unwrap_or_default(),
                )
            });
        self.reading = Some((started, read_at, elapsed));
        (read_at, elapsed)
    }
}
