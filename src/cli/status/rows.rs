//! What one Node says about its gates, and what it lacks a word about.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::harmless;
use crate::gate::taint::{OLD_STARTUP_PREFIX, STARTUP_PREFIX, status_key};
use crate::gate::{AGENT, Allow, Taint, TaintPattern, Variables, parse, sources};
use crate::model::state::State;
use crate::model::{Condition, DELETING_NODE, Node, Reason};

pub const NO_AGENT: &str = "NoAgent";

/// A gate's report, less its checks. The reason is text, since a newer agent may know more of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Row {
    pub node: String,
    /// Empty for a taint whose gate cannot be told.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub message: String,
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It will not end without a person.
    Stuck,
    Held,
    Deleted,
    /// Not held, although the checks do not pass.
    Open,
    Released,
}

impl Row {
    /// Anyone who can write a Node or an Event chooses these texts.
    pub fn new(
        node: &str,
        name: &str,
        reason: &str,
        since: Option<Timestamp>,
        message: &str,
    ) -> Self {
        Self {
            node: harmless(node),
            name: harmless(name),
            reason: harmless(reason),
            since,
            message: harmless(message),
        }
    }

    pub fn urgency(&self) -> Urgency {
        Urgency::of(&self.reason)
    }
}

impl Urgency {
    pub fn of(reason: &str) -> Self {
        match Reason::parse(reason) {
            Some(Reason::Released) => Self::Released,
            Some(Reason::ReleasedOnTimeout | Reason::NotEnforced) => Self::Open,
            Some(Reason::Waiting | Reason::Blocked) => Self::Held,
            None if reason == DELETING_NODE => Self::Deleted,
            _ => Self::Stuck,
        }
    }
}

/// Most urgent first, then by name.
pub fn of(node: &Node, annotation_prefix: &str) -> Vec<Row> {
    let state = State::of(node);
    let conditions: BTreeMap<&str, &Condition> = node.gate_conditions().collect();
    let gates = gates(node, &state, annotation_prefix);
    let names = |gate: &str, taint: &Taint| {
        gates[gate].matches(taint) || (taint.is_hold() && taint.key == status_key(gate))
    };
    let row = |name: &str, reason: &str, since, message: &str| {
        Row::new(&node.metadata.name, name, reason, since, message)
    };
    // With no word at all, none has come since the Node was made.
    let silent_since = node
        .metadata
        .creation_timestamp
        .filter(|_| conditions.is_empty());
    let no_agent = |name: &str, what: &str| {
        let message =
            format!("no agent has reported on {what}; check the agent's pod on this node");
        row(name, NO_AGENT, silent_since, &message)
    };
    let own_trouble = conditions.get(AGENT).map(|own| own.reason.as_str());

    let mut rows = Vec::new();
    for &name in gates.keys() {
        let held_by = node.spec.taints.iter().find(|taint| names(name, taint));
        match (conditions.get(name), held_by) {
            (Some(told), Some(taint)) if Urgency::of(&told.reason) == Urgency::Released => {
                // The agent writes its taint and its state first, and the condition after.
                rows.push(match state.gates.get(name) {
                    Some(record) if record.phase.is_held() => row(
                        name,
                        Reason::Waiting.as_str(),
                        record.began,
                        &format!("held again by the taint {taint}"),
                    ),
                    _ => no_agent(name, &format!("the return of the taint {taint}")),
                });
            }
            (Some(told), _) => rows.push(row(
                name,
                &told.reason,
                told.last_transition_time,
                &message(told, node),
            )),
            // A gate with a bad name, or one too many, is told of there.
            (None, _) if own_trouble == Some(Reason::Invalid.as_str()) => {}
            (None, Some(taint)) => rows.push(no_agent(name, &format!("the taint {taint}"))),
            (None, None) => rows.push(no_agent(name, "this gate")),
        }
    }
    let explained = own_trouble.is_some()
        || conditions
            .values()
            .any(|told| told.reason == Reason::Invalid.as_str());
    for taint in node.spec.taints.iter().filter(|_| !explained) {
        let for_startup = [STARTUP_PREFIX, OLD_STARTUP_PREFIX]
            .iter()
            .any(|prefix| taint.key.starts_with(prefix));
        // Where there is an agent, any other key may be from `addTaints`, which only it can know.
        let awaits_agent = for_startup || (conditions.is_empty() && Allow::default().owns(taint));
        if awaits_agent && !gates.keys().any(|gate| names(gate, taint)) {
            let name = taint.key.strip_prefix(STARTUP_PREFIX).unwrap_or_default();
            rows.push(no_agent(name, &format!("the taint {taint}")));
        }
    }
    rows.sort_by_key(Row::urgency);
    rows
}

/// Every gate that the Node has a trace of, with its taint as well as that can be told.
fn gates<'a>(node: &'a Node, state: &'a State, prefix: &'a str) -> BTreeMap<&'a str, TaintPattern> {
    let mut gates = BTreeMap::new();
    for (name, record) in &state.gates {
        gates.extend(TaintPattern::parse(&record.taint).map(|taint| (name.as_str(), taint)));
    }
    for (name, text) in sources::in_annotations(&node.metadata.annotations, prefix) {
        gates.entry(name).or_insert_with(|| {
            parse::from_text(name, text, &Variables::placeholders())
                .map_or_else(|broken| broken.taint, |gate| Some(gate.taint))
                .unwrap_or_else(|| TaintPattern::default_for(name))
        });
    }
    for (name, _) in node.gate_conditions() {
        gates
            .entry(name)
            .or_insert_with(|| TaintPattern::default_for(name));
    }
    gates
}

/// Conditions never expire, so those of a dead machine go on saying what it last said.
fn message(told: &Condition, node: &Node) -> String {
    let lost = node
        .condition("Ready")
        .is_some_and(|ready| ready.status == "Unknown");
    if lost && told.status != "True" {
        format!("(the kubelet has stopped reporting) {}", told.message)
    } else {
        told.message.clone()
    }
}
