//! Every decision, with no I/O and no clock of its own.
//!
//! Each plan is made from scratch, in steps that fill in one [`Draft`]:
//!
//! | step | decides |
//! |---|---|
//! | `hold` | which holds have begun or were ended by hand, and which gates hold the node again |
//! | `timeout` | which holds have lasted too long |
//! | `release` | which taints come off |
//! | `patch` | scale-down protection, and the patch that says all of the above |
//! | `deletion` | whether a stuck node goes |
//! | `explain`, `agent`, `conditions` | what people are told, and when |

mod agent;
mod clock;
mod conditions;
mod deletion;
mod draft;
mod explain;
mod history;
mod hold;
mod patch;
mod rate;
pub mod readiness;
mod release;
mod timeout;
mod tracked;

#[cfg(test)]
mod tests;

use std::time::Instant;

use jiff::Timestamp;

pub use history::{Done, History};

use crate::gate::{Allow, Gates};
use crate::model::state::State;
use crate::model::{Facts, Interest, Node, Plan, Verdicts};
use draft::Draft;
use tracked::Tracked;

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub gates: &'a Gates,
    pub facts: &'a Facts,
    pub verdicts: &'a Verdicts,
    pub allow: &'a Allow,
}

/// One moment by both clocks. The wall clock can step, so it is used only for what is written down.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub wall: Timestamp,
}

/// What every step reads and none changes.
struct Scene<'a> {
    gates: &'a Gates,
    facts: &'a Facts,
    allow: &'a Allow,
    node: &'a Node,
    stored: State,
    /// Why no taint may come off and no gate may count as removed.
    doubt: Option<String>,
    now: Now,
}

pub fn plan(inputs: Inputs<'_>, history: &mut History, now: Now) -> Plan {
    let Inputs {
        gates,
        facts,
        verdicts,
        allow,
    } = inputs;
    let Some(node) = facts.node.as_deref() else {
        return Plan::default();
    };
    let scene = Scene {
        gates,
        facts,
        allow,
        node,
        stored: State::of(node),
        doubt: gates.doubt(),
        now,
    };
    history.begin(node, now.instant);
    let mut draft = Draft::new(node, now.instant);

    let mut tracked = Tracked::all(&scene);
    for gate in &mut tracked {
        hold::observe(gate, &scene, history, &mut draft);
        gate.attach(verdicts, &scene, history);
        hold::on_failure(gate, &scene, history, &mut draft);
        timeout::judge(gate, &scene, history, &mut draft);
    }
    history.keep_gates(|name| tracked.iter().any(|gate| gate.name == name));
    release::decide(&mut tracked, &scene, history, &mut draft);
    let node_patch = patch::build(&tracked, &scene, history, &mut draft);
    let deletion = deletion::decide(&mut tracked, &scene, history, &mut draft);
    let report = explain::report(&tracked, deletion.as_ref(), &scene, history, &mut draft);
    let conditions_patch = conditions::patch(&report, &tracked, &scene, history, &mut draft);

    let mut interest = Interest::of(
        tracked
            .iter()
            .filter_map(Tracked::running)
            .flat_map(|gate| gate.kinds()),
    );
    interest.pods |= deletion
        .as_ref()
        .is_some_and(|deletion| deletion.watches_pods);
    // Taints first, conditions after, and a Node says why before it goes.
    let action = node_patch
        .or(conditions_patch)
        .or(deletion.and_then(|deletion| deletion.action));
    Plan {
        action: action.filter(|_| draft.has_come(history.next_call())),
        events: agent::overrides(gates, history),
        runs: tracked
            .iter()
            .filter_map(|gate| gate.to_run(&draft.rechecks))
            .collect(),
        interest,
        wake: draft.wake,
        report,
    }
}
