//! Gives each gate its reason and its message.

use super::deletion::Deletion;
use super::release::Obstacle;
use super::{Draft, History, Scene, Tracked, agent};
use crate::gate::{AGENT, OnTimeout};
use crate::human;
use crate::model::state::Phase;
use crate::model::{CONDITION_PREFIX, Change, CheckReport, GateReport, Outcome, Reason, Report};

/// Every watcher of Nodes pays for each byte of a condition.
const MESSAGE_BYTES: usize = 2048;
const CHECK_BYTES: usize = 600;
const CHECKS_NAMED: usize = 5;

pub fn report(
    tracked: &[Tracked<'_>],
    deletion: Option<&Deletion>,
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) -> Report {
    let row = |name: &str, (reason, message): (Reason, String)| {
        let current = scene
            .node
            .condition(&format!("{CONDITION_PREFIX}{name}"))
            .filter(|condition| condition.reason == reason.as_str());
        GateReport {
            node: Some(scene.node.metadata.name.clone()),
            name: name.to_owned(),
            reason: Some(reason),
            since: current.and_then(|condition| condition.last_transition_time),
            message: human::line(&message, MESSAGE_BYTES),
            ..GateReport::default()
        }
    };
    // A released gate that has gone missing with the file keeps the condition that it has.
    let shown = tracked
        .iter()
        .filter(|gate| !gate.missing || gate.phase.is_held());
    let mut gates: Vec<GateReport> = shown
        .map(|gate| GateReport {
            checks: checks(gate),
            hold: gate.record.began.map(|began| (began, gate.record.ended)),
            ..row(gate.name, of_gate(gate, deletion, scene, history))
        })
        .collect();
    let ungated = agent::ungated(tracked, scene);
    gates
        .extend(agent::trouble(&ungated, scene, history, draft).map(|trouble| row(AGENT, trouble)));
    let ready = ungated.is_empty()
        && gates
            .iter()
            .all(|gate| gate.reason == Some(Reason::Released));
    Report {
        ready,
        gates,
        ungated_taints: ungated.len(),
    }
}

fn checks(gate: &Tracked<'_>) -> Vec<CheckReport> {
    if let Some(done) = gate.usable().filter(|_| gate.running().is_none()) {
        return done.checks.iter().map(CheckReport::retired).collect();
    }
    gate.checks
        .iter()
        .map(|(check, standing)| CheckReport::new(check, standing))
        .collect()
}

fn of_gate(
    gate: &Tracked<'_>,
    deletion: Option<&Deletion>,
    scene: &Scene<'_>,
    history: &History,
) -> (Reason, String) {
    let declared =
        match &gate.gate {
            Ok(declared) => declared,
            Err(problem)
                if scene.gates.by_name.get(gate.name).is_some_and(|gate| {
                    gate.as_ref().is_err_and(|broken| broken.taint.is_none())
                }) =>
            {
                return (
                    Reason::Invalid,
                    format!("{problem} (its taint cannot be told, so every taint is held)"),
                );
            }
            Err(problem) => return (Reason::Invalid, problem.clone()),
        };
    if gate.has(Outcome::Unusable) {
        return (
            Reason::Invalid,
            name_checks(gate, |check| check.verdict == Outcome::Unusable),
        );
    }
    if let Some(obstacle) = &gate.unheld {
        let (reason, why) = of_obstacle(obstacle, "hold");
        return (
            if reason == Reason::Blocked {
                Reason::NotEnforced
            } else {
                reason
            },
            format!("the node should be held again, but {why}"),
        );
    }
    if let Some(expired) = gate.expiry {
        let outcome = match (declared.on_timeout, &gate.obstacle) {
            (OnTimeout::Hold, _) => "still held".to_owned(),
            (OnTimeout::Release, Some(obstacle)) => match of_obstacle(obstacle, "release") {
                (Reason::Refused, why) => return (Reason::Refused, expiry(gate, &why)),
                (_, why) => format!("it counts as passed, but {why}"),
            },
            (OnTimeout::Release, None) => "releasing".to_owned(),
            (OnTimeout::DeleteNode, _) => {
                match deletion.and_then(|deletion| deletion.refusal.as_ref()) {
                    Some(refusal) => format!("the Node is not deleted because {refusal}"),
                    None => "deleting the Node".to_owned(),
                }
            }
        };
        return (
            if expired.stalled {
                Reason::Stalled
            } else {
                Reason::TimedOut
            },
            expiry(gate, &outcome),
        );
    }
    let has_limit = declared.timeout.or(declared.stall_timeout).is_some();
    let paused = if has_limit && scene.gates.pause_timeouts {
        "timeouts are paused; "
    } else {
        ""
    };
    match (
        gate.phase,
        gate.obstacle
            .as_ref()
            .filter(|_| gate.passing_since().is_some()),
    ) {
        (Phase::Passed, _) => (Reason::Released, "the checks passed".to_owned()),
        // The same reason whether they pass or not, or a flapping check would write at every flap.
        (Phase::HeldForFailure, Some(Obstacle::Returning(count))) => (
            Reason::Waiting,
            format!(
                "the checks pass now, but have held the node {count} times lately; the release is backing off"
            ),
        ),
        (_, Some(obstacle)) => {
            let (reason, why) = of_obstacle(obstacle, "release");
            (reason, format!("the checks pass, but {why}"))
        }
        (Phase::ReleasedOnTimeout, None) => (
            Reason::ReleasedOnTimeout,
            format!("released on a timeout; {}", waiting(gate)),
        ),
        (Phase::ReleasedByHand, None) => match history.failure(&Change::Open(gate.name.to_owned()))
        {
            Some(failure) if failure.error.is_refusal() => (
                Reason::Refused,
                format!(
                    "released by hand, but the API server refused to let that be finished: {}",
                    failure.error
                ),
            ),
            _ => (
                Reason::NotEnforced,
                format!("released by hand; {}", waiting(gate)),
            ),
        },
        (Phase::Rechecking, None) => (
            Reason::NotEnforced,
            format!("edited since its release; {}", waiting(gate)),
        ),
        (Phase::NeverHeld, None) => (
            Reason::NotEnforced,
            format!(
                "the Node does not have the taint {}; {}",
                declared.taint,
                waiting(gate)
            ),
        ),
        (Phase::HeldAfterReboot, None) => (
            Reason::Waiting,
            format!("held again after a reboot; {paused}{}", waiting(gate)),
        ),
        (Phase::HeldForFailure, None) => (
            Reason::Waiting,
            format!("held for a failing check; {}", waiting(gate)),
        ),
        (Phase::HeldAtStartup, None) => (Reason::Waiting, format!("{paused}{}", waiting(gate))),
    }
}

/// `write` is what is being held up.
fn of_obstacle(obstacle: &Obstacle, write: &str) -> (Reason, String) {
    match obstacle {
        Obstacle::Gate(other) => (
            Reason::Blocked,
            format!("the gate {other} holds the same taint"),
        ),
        Obstacle::Unproven(other) => (
            Reason::Blocked,
            format!("the continuous gate {other} has yet to pass or to hold the node"),
        ),
        Obstacle::Failed(error) if error.is_stale() => (
            Reason::Blocked,
            format!(
                "another writer keeps changing the Node before the {write} reaches the API server; it is tried again until it gets through"
            ),
        ),
        Obstacle::Other(why) => (Reason::Blocked, why.clone()),
        Obstacle::Returning(count) => (
            Reason::Blocked,
            format!(
                "the taint keeps coming back ({count} times lately), so its release is backing off; find what puts it on"
            ),
        ),
        Obstacle::Failed(error) if error.is_refusal() => (
            Reason::Refused,
            format!("the API server refused the {write}: {error}"),
        ),
        Obstacle::Failed(error) => (
            Reason::Waiting,
            format!("the {write} failed and will be tried again: {error}"),
        ),
        Obstacle::UnderWay => (Reason::Waiting, format!("the {write} is still under way")),
    }
}

/// The message of a gate that has timed out, around what comes of it.
pub fn expiry(gate: &Tracked<'_>, outcome: &str) -> String {
    let lead = gate.expiry.map_or_else(String::new, |expiry| {
        let what = if expiry.stalled {
            "no progress for"
        } else {
            "timed out after"
        };
        format!("{what} {}; ", human::duration(expiry.limit))
    });
    format!("{lead}{outcome}; {}", waiting(gate))
}

fn waiting(gate: &Tracked<'_>) -> String {
    format!("waiting for {}", name_checks(gate, |check| !check.passing))
}

fn name_checks(gate: &Tracked<'_>, wanted: impl Fn(&CheckReport) -> bool) -> String {
    let checks: Vec<CheckReport> = checks(gate).into_iter().filter(wanted).collect();
    let describe = |check: &CheckReport| {
        human::line(&format!("{}: {}", check.name, check.message), CHECK_BYTES)
    };
    let more = checks
        .len()
        .checked_sub(CHECKS_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    checks
        .iter()
        .take(CHECKS_NAMED)
        .map(describe)
        .chain(more)
        .collect::<Vec<_>>()
        .join("; ")
}
