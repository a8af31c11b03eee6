//! What belongs to no gate: taints that none names, faults in the gates' sources, and overrides.

use std::time::Duration;

use super::draft::Timed;
use super::{GatePlan, History, Snapshot};
use crate::gate::{AGENT, Taint};
use crate::model::{CONDITION_PREFIX, Event, Reason};

/// Annotations can come a little after the taint, so a taint may go this long without a gate.
const NO_GATE_AFTER: Duration = Duration::from_secs(60);

/// The taints that the agent may remove, and that no gate names.
pub fn ungated_taints<'a>(gates: &[GatePlan<'_>], snapshot: &Snapshot<'a>) -> Vec<&'a Taint> {
    let has_gate = |taint: &Taint| {
        gates.iter().any(|gate| {
            let mut added = gate.usable().into_iter().flat_map(|gate| &gate.add_taints);
            gate.names(taint) || added.any(|added| added.collides_with(taint))
        })
    };
    let taints = snapshot.node.spec.taints.iter();
    taints
        .filter(|taint| snapshot.doubt.is_none() && snapshot.allow.owns(taint) && !has_gate(taint))
        .collect()
}

/// The reason and message of the agent's own condition, if it should have one.
pub fn problem(snapshot: &Snapshot<'_>, history: &History) -> Timed<Option<(Reason, String)>> {
    let faults = &snapshot.gates.faults;
    if !faults.is_empty() {
        let messages: Vec<&str> = faults.iter().map(|fault| &*fault.message).collect();
        let lead = if faults.iter().any(|fault| fault.taint.is_none()) {
            "every taint is held: "
        } else {
            ""
        };
        let message = format!("{lead}{}", messages.join("; "));
        return Timed::settled(Some((Reason::Invalid, message)));
    }

    // A taint that the condition already names stays in it, or each restart would hide it for a minute.
    let told = (snapshot.node)
        .condition(&format!("{CONDITION_PREFIX}{AGENT}"))
        .filter(|condition| condition.reason == Reason::NoGate.as_str());
    let (mut overdue, mut later) = (Vec::new(), Vec::new());
    for (taint, since) in &history.ungated {
        match snapshot.now.upcoming(*since + NO_GATE_AFTER) {
            Some(due) if !told.is_some_and(|told| told.message.contains(taint)) => later.push(due),
            _ => overdue.push(taint.as_str()),
        }
    }
    let problem = (!overdue.is_empty()).then(|| (Reason::NoGate, no_gate(&overdue, snapshot)));
    Timed::until(later.into_iter().min(), problem)
}

fn no_gate(taints: &[&str], snapshot: &Snapshot<'_>) -> String {
    let on_node = snapshot.node.spec.taints.iter();
    let mistakes: Vec<String> = on_node
        .filter(|taint| taints.contains(&&*taint.to_string()))
        .filter_map(|taint| Some(snapshot.gates.mistake_behind(taint)?.to_string()))
        .collect();
    let advice = if mistakes.is_empty() {
        "declare a gate for it, or check the gates' `taint` and `nodeSelector`".to_owned()
    } else {
        mistakes.join("; ")
    };
    format!("no gate names the taint {}; {advice}", taints.join(" or "))
}

/// An Event for each annotation that the file's gate of the same name has newly overridden.
pub fn new_overrides(snapshot: &Snapshot<'_>, history: &History) -> Vec<Event> {
    let overridden = snapshot.gates.overridden.iter();
    overridden
        .filter(|name| !history.overrides_told.contains(*name))
        .map(|name| Event {
            reason: "Overridden",
            warning: true,
            message: format!(
                "gate {name}: it is in both the gates file and an annotation; the file's is used"
            ),
        })
        .collect()
}
