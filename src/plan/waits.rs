//! How long each check took to pass, counted from the beginning of the hold.

use std::time::Duration;

use super::{GatePlan, Now};
use crate::gate::Check;
use crate::model::state::Phase;

/// In the gate's order. `None` is for a check that does not pass, or for a gate with no hold to count from.
pub fn of(gate: &GatePlan<'_>, now: Now) -> Vec<Option<Duration>> {
    if gate.phase == Phase::Passed {
        return recorded(gate).map(|(_, wait)| Some(wait)).collect();
    }
    // An edited gate's last hold was about other checks.
    let began = gate
        .record
        .began
        .filter(|_| gate.phase != Phase::Rechecking);
    let held_for =
        began.map(|began| Duration::try_from(now.wall.duration_since(began)).unwrap_or_default());
    let waits = gate.checks.iter().map(|(_, standing)| {
        let passing_for = now.instant - standing?.passing_since?;
        let wait = held_for?.saturating_sub(passing_for);
        Some(Duration::from_millis(millis(wait)))
    });
    waits.collect()
}

/// What to store for a gate that has just passed.
pub fn to_record(gate: &GatePlan<'_>, now: Now) -> Vec<u64> {
    let waits = of(gate, now).into_iter().map(|wait| wait.map(millis));
    waits.collect::<Option<_>>().unwrap_or_default()
}

/// Of a gate that has passed, where its record says.
pub fn last_to_pass<'a>(gate: &GatePlan<'a>) -> Option<&'a Check> {
    let (check, _) = recorded(gate).max_by_key(|(_, wait)| *wait)?;
    Some(check)
}

fn recorded<'a>(gate: &GatePlan<'a>) -> impl Iterator<Item = (&'a Check, Duration)> {
    let checks = gate.usable().into_iter().flat_map(|gate| &gate.checks);
    checks.zip(
        gate.record
            .waits_ms
            .iter()
            .copied()
            .map(Duration::from_millis),
    )
}

fn millis(wait: Duration) -> u64 {
    wait.as_millis().try_into().unwrap_or(u64::MAX)
}
