//! `onTimeout: deleteNode`, and everything that stops it.

use std::time::Duration;

use super::draft::Timed;
use super::history::{DeletionProgress, workloads};
use super::readiness::Recheck;
use super::{GatePlan, History, Snapshot, message};
use crate::gate::OnTimeout;
use crate::human;
use crate::model::state::SCALE_DOWN_DISABLED;
use crate::model::{Action, Change, DELETING_NODE, Event, Feed, Node};

const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// A pod can be bound at any moment without tripping the delete's preconditions, so a listing older
/// than this is made again.
const LISTING_LASTS: Duration = Duration::from_secs(1);
/// While workloads stop the deletion, pods are listed this often in case their watch has missed something.
const LIST_AGAIN: Duration = Duration::from_secs(300);
/// A delete that is tried again within this time needs no second Event.
const ANNOUNCEMENT_LASTS: Duration = Duration::from_secs(600);

pub enum Deletion {
    /// No gate that asks for it has timed out.
    NotDue,
    /// One has, and its failure is being confirmed again. What is known of the pods is still good.
    Unconfirmed,
    /// It is ruled out before any pod is looked at, for this reason.
    Forbidden(String),
    Due {
        /// The place in the plan of the gate that asks for it.
        gate: usize,
        next: Next,
        /// What stops it for now.
        refusal: Option<String>,
    },
}

pub enum Next {
    Call(Action),
    Recheck(Vec<Recheck>),
    Wait,
}

impl Deletion {
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::NotDue | Self::Unconfirmed => None,
            Self::Forbidden(why) => Some(why),
            Self::Due { refusal, .. } => refusal.as_deref(),
        }
    }

    pub fn watches_pods(&self) -> bool {
        matches!(self, Self::Unconfirmed | Self::Due { .. })
    }

    pub fn into_action(self) -> Option<Action> {
        match self {
            Self::Due {
                next: Next::Call(action),
                ..
            } => Some(action),
            _ => None,
        }
    }
}

pub fn decide(
    gates: &[GatePlan<'_>],
    snapshot: &Snapshot<'_>,
    history: &History,
) -> Timed<Deletion> {
    let asks = |gate: &GatePlan<'_>| gate.on_timeout() == Some(OnTimeout::DeleteNode);
    let expired = |gate| asks(gate) && gate.expired.is_some();
    let being_confirmed = |gate| asks(gate) && gate.record.timed_out && gate.unsettled;
    let gate = match (gates.iter().position(expired), forbidden(snapshot, history)) {
        (Some(gate), None) => gate,
        (Some(_), Some(why)) => return Timed::settled(Deletion::Forbidden(why)),
        (None, None) if gates.iter().any(being_confirmed) => {
            return Timed::settled(Deletion::Unconfirmed);
        }
        (None, _) => return Timed::settled(Deletion::NotDue),
    };
    let retries = [Change::PodListing, Change::Deletion].map(|change| history.retry_at(&change));
    let retry_at = snapshot.now.upcoming(retries[0].max(retries[1]));
    let next = if retry_at.is_some() || history.deletion.deleted {
        Timed::until(retry_at, Next::Wait)
    } else {
        next_step(&gates[gate], snapshot, &history.deletion)
    };
    let deletion = Deletion::Due {
        gate,
        next: next.decision,
        refusal: refusal(history),
    };
    Timed::until(next.wake, deletion)
}

/// List the pods, check once more, announce it, list them again, and delete.
fn next_step(
    gate: &GatePlan<'_>,
    snapshot: &Snapshot<'_>,
    progress: &DeletionProgress,
) -> Timed<Next> {
    let call = |action| Timed::settled(Next::Call(action));
    let Some((listed_at, listed)) = &progress.listing else {
        return call(Action::ListPods);
    };
    let watched = match &snapshot.facts.pods {
        Feed::Synced(pods) => Some(workloads(pods.iter().map(|pod| &**pod))),
        _ => None,
    };
    // Only the first listed pod matters, because it is the one that the condition names.
    let watch_differs = watched.is_some_and(|watched| match listed.first() {
        Some(named) => !watched.contains(named),
        None => !watched.is_empty(),
    });
    let Some(empty_since) = progress.empty_since.filter(|_| !watch_differs) else {
        let pause = if watch_differs {
            LISTING_LASTS
        } else {
            LIST_AGAIN
        };
        return match snapshot.now.upcoming(*listed_at + pause) {
            Some(later) => Timed::until(later, Next::Wait),
            None => call(Action::ListPods),
        };
    };

    // Workloads may have delayed this for hours, so the checks get one more chance.
    let rechecks = gate
        .checks
        .rechecks_since(empty_since, snapshot.facts.changed);
    if !rechecks.is_empty() {
        return Timed::settled(Next::Recheck(rechecks));
    }
    let now = snapshot.now.instant;
    if progress
        .announced
        .is_none_or(|at| now > at + ANNOUNCEMENT_LASTS)
    {
        return call(Action::AnnounceDeletion(Event {
            reason: DELETING_NODE,
            warning: true,
            message: human::about(gate.name, &message::timed_out(gate, "deleting the Node")),
        }));
    }
    if now > *listed_at + LISTING_LASTS || progress.announced >= Some(*listed_at) {
        return call(Action::ListPods);
    }
    call(Action::DeleteNode)
}

fn forbidden(snapshot: &Snapshot<'_>, history: &History) -> Option<String> {
    let node = snapshot.node;
    let has_role = |role: &&str| {
        node.metadata.labels.contains_key(*role)
            || node.spec.taints.iter().any(|taint| taint.key == *role)
    };
    Some(if !snapshot.allow.delete_node {
        "the agent runs without --allow-delete-node (chart value allow.deleteNode)".to_owned()
    } else if snapshot.is_being_deleted() {
        "it is already being deleted".to_owned()
    } else if CONTROL_PLANE.iter().any(has_role) {
        "it is a control-plane node".to_owned()
    } else if is_marked(node, DO_NOT_DISRUPT) {
        format!("it is marked {DO_NOT_DISRUPT}")
    } else if is_marked(node, SCALE_DOWN_DISABLED) && !history.protecting {
        format!("someone else marked it {SCALE_DOWN_DISABLED}")
    } else {
        return None;
    })
}

fn is_marked(node: &Node, key: &str) -> bool {
    [&node.metadata.annotations, &node.metadata.labels]
        .iter()
        .any(|marks| marks.get(key).is_some_and(|value| value != "false"))
}

fn refusal(history: &History) -> Option<String> {
    if let Some(failure) = history.failure(&Change::PodListing) {
        return Some(format!("its pods cannot be listed: {}", failure.error));
    }
    let listing = history.deletion.listing.as_ref();
    match listing.map_or(&[][..], |(_, workloads)| workloads) {
        [] => history
            .failure(&Change::Deletion)
            .map(|failure| format!("the delete failed: {}", failure.error)),
        [only] => Some(format!("it runs the workload pod {only}")),
        [first, others @ ..] => Some(format!(
            "it runs the workload pod {first} and {} more",
            others.len()
        )),
    }
}
