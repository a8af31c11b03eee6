//! What belongs to no gate: taints that none names, faults in the gates' sources, and overrides.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Draft, History, Scene, Tracked};
use crate::gate::{AGENT, Gates, Taint};
use crate::model::{CONDITION_PREFIX, Event, Reason};

/// Annotations can come a little after the taint, so a taint may go this long without a gate.
const NO_GATE_AFTER: Duration = Duration::from_secs(60);

/// The taints that the agent may remove, and never will because no gate names them.
pub fn ungated(tracked: &[Tracked<'_>], scene: &Scene<'_>) -> Vec<String> {
    let accounted_for = |taint: &Taint| {
        let added_by = |gate: &Tracked<'_>| {
            gate.usable().is_some_and(|gate| {
                gate.add_taints
                    .iter()
                    .any(|added| added.collides_with(taint))
            })
        };
        scene.doubt.is_some()
            || tracked
                .iter()
                .any(|gate| gate.names(taint) || added_by(gate))
    };
    let taints = scene.node.spec.taints.iter();
    taints
        .filter(|taint| scene.allow.owns(taint) && !accounted_for(taint))
        .map(ToString::to_string)
        .collect()
}

pub fn trouble(
    ungated: &[String],
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) -> Option<(Reason, String)> {
    let since = |taint: &String| {
        (
            taint.clone(),
            history
                .ungated
                .get(taint)
                .copied()
                .unwrap_or(scene.now.instant),
        )
    };
    history.ungated = ungated.iter().map(since).collect::<BTreeMap<_, _>>();
    if !scene.gates.faults.is_empty() {
        let faults: Vec<&str> = scene
            .gates
            .faults
            .iter()
            .map(|fault| fault.message.as_str())
            .collect();
        let lead = if scene.gates.faults.iter().any(|fault| fault.taint.is_none()) {
            "every taint is held: "
        } else {
            ""
        };
        return Some((Reason::Invalid, format!("{lead}{}", faults.join("; "))));
    }
    // A restart must not take the condition away for a minute.
    let current = scene
        .node
        .condition(&format!("{CONDITION_PREFIX}{AGENT}"))
        .filter(|condition| condition.reason == Reason::NoGate.as_str());
    let already_told =
        |taint: &str| current.is_some_and(|condition| condition.message.contains(taint));
    let overdue = history
        .ungated
        .iter()
        .filter(|(taint, since)| already_told(taint) || draft.has_come(**since + NO_GATE_AFTER));
    let taints: Vec<&str> = overdue.map(|(taint, _)| taint.as_str()).collect();
    let on_node = scene.node.spec.taints.iter();
    let mistakes: Vec<String> = on_node
        .filter(|taint| taints.contains(&&*taint.to_string()))
        .filter_map(|taint| Some(scene.gates.mistake_behind(taint)?.to_string()))
        .collect();
    let advice = if mistakes.is_empty() {
        "declare a gate for it, or check the gates' `taint` and `nodeSelector`".to_owned()
    } else {
        mistakes.join("; ")
    };
    let message = format!("no gate names the taint {}; {advice}", taints.join(" or "));
    (!taints.is_empty()).then_some((Reason::NoGate, message))
}

/// Says once of each annotation that the file's gate of the same name wins.
pub fn overrides(gates: &Gates, history: &mut History) -> Vec<Event> {
    history
        .overrides_told
        .retain(|name| gates.overridden.contains(name));
    let untold = gates
        .overridden
        .iter()
        .filter(|name| history.overrides_told.insert((*name).clone()));
    let message = |name| {
        format!("gate {name}: it is in both the gates file and an annotation; the file's is used")
    };
    untold
        .map(|name| Event {
            reason: "Overridden",
            warning: true,
            message: message(name),
        })
        .collect()
}
