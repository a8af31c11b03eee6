//! Which conditions to write now. Every watcher of Nodes in the cluster pays for each write.

use std::time::{Duration, Instant};

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::rate::Budget;
use super::{Draft, History, Scene, Tracked};
use crate::gate::AGENT;
use crate::human;
use crate::model::{
    Action, CONDITION_PREFIX, Change, Condition, Event, GateReport, Reason, Report,
};

/// After a restart, what the Node says stands for this long while a first attempt goes on.
const SLOW_FIRST_ATTEMPT: Duration = Duration::from_secs(3);

/// What has been written lately to one condition.
#[derive(Debug, Default)]
pub struct Told {
    messages: Budget<3, 60>,
    /// A flapping check would otherwise swing the reason at every attempt.
    swings: Budget<6, 60>,
    reason_before: Option<String>,
}

impl Told {
    pub fn wrote(&mut self, old: Option<&Condition>, new: &Condition, now: Instant) {
        match old {
            Some(old) if says_the_same(old, new) => return self.messages.spend(now),
            Some(old) if self.is_swing(old, new) => self.swings.spend(now),
            _ => {}
        }
        self.reason_before = old.map(|old| old.reason.clone());
    }

    /// From when `old` may be replaced by `new`.
    fn next(&self, old: &Condition, new: &Condition) -> Option<Instant> {
        if says_the_same(old, new) {
            self.messages.next()
        } else {
            self.swings.next().filter(|_| self.is_swing(old, new))
        }
    }

    /// Back to the reason before, with the status unchanged.
    fn is_swing(&self, old: &Condition, new: &Condition) -> bool {
        old.status == new.status && self.reason_before.as_ref() == Some(&new.reason)
    }
}

pub fn patch(
    report: &Report,
    tracked: &[Tracked<'_>],
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) -> Option<Action> {
    let (mut set, mut events) = (Vec::new(), Vec::new());
    for (row, reason) in report
        .gates
        .iter()
        .filter_map(|row| Some((row, row.reason?)))
    {
        let new = condition(row, reason, scene.now.wall);
        let old = scene.node.condition(&new.kind);
        let unsettled = tracked
            .iter()
            .find(|gate| gate.name == row.name && gate.may_change_soon());
        if unsettled.is_some_and(|gate| {
            old.is_some_and(|old| will_do_for_now(old, reason, gate, draft))
                || !draft.has_come(gate.patience())
        }) {
            continue;
        }
        match old.filter(|old| says_the_same(old, &new)) {
            Some(old) if old.message == new.message => continue,
            _ if !draft.has_come(old.and_then(|old| history.told(&row.name).next(old, &new))) => {
                continue;
            }
            Some(_) => {}
            None => events.push(event(row, reason)),
        }
        set.push(new);
    }
    let is_gone = |name: &str| {
        report.gates.iter().all(|row| row.name != name) && (name == AGENT || scene.doubt.is_none())
    };
    let remove: Vec<String> = scene
        .node
        .gate_conditions()
        .filter(|(name, _)| is_gone(name))
        .map(|(_, old)| old.kind.clone())
        .collect();

    let retry_at = history
        .failure(&Change::Conditions)
        .map(|failure| failure.retry_at);
    ((!set.is_empty() || !remove.is_empty()) && draft.has_come(retry_at)).then_some(
        Action::PatchConditions {
            set,
            remove,
            events,
            any_version: history.is_contended(),
        },
    )
}

fn condition(row: &GateReport, reason: Reason, now: Timestamp) -> Condition {
    let now = now
        .round(
            TimestampRound::new()
                .smallest(Unit::Second)
                .mode(RoundMode::Floor),
        )
        .unwrap_or(now);
    Condition {
        kind: format!("{CONDITION_PREFIX}{}", row.name),
        status: if reason == Reason::Released {
            "True"
        } else {
            "False"
        }
        .to_owned(),
        reason: reason.to_string(),
        message: row.message.clone(),
        last_heartbeat_time: Some(now),
        last_transition_time: row.since.or(Some(now)),
    }
}

fn event(row: &GateReport, reason: Reason) -> Event {
    let expected = matches!(reason, Reason::Released | Reason::Waiting | Reason::Blocked);
    Event {
        reason: reason.as_str(),
        warning: !expected,
        message: human::about(&row.name, &row.message),
    }
}

fn says_the_same(old: &Condition, new: &Condition) -> bool {
    old.reason == new.reason && old.status == new.status
}

/// Whether a condition can stay while verdicts are on their way, which saves writing it twice.
fn will_do_for_now(old: &Condition, reason: Reason, gate: &Tracked<'_>, draft: &mut Draft) -> bool {
    match Reason::parse(&old.reason) {
        _ if old.status == "True" => reason == Reason::Released,
        // A last look is soon over.
        _ if !gate.lacks_a_verdict() => true,
        Some(Reason::TimedOut | Reason::Stalled) => gate.record.timed_out,
        Some(old) if old == reason || matches!(old, Reason::Blocked | Reason::Refused) => {
            !draft.has_come(gate.first_seen + SLOW_FIRST_ATTEMPT)
        }
        _ => false,
    }
}
