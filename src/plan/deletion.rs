//! `onTimeout: deleteNode`, and everything that stops it.

use std::time::{Duration, Instant};

use super::{Draft, History, Scene, Tracked, explain, patch};
use crate::gate::OnTimeout;
use crate::human;
use crate::model::state::SCALE_DOWN_DISABLED;
use crate::model::{Action, Change, DELETING_NODE, Event, Feed, Node, Pod};

const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// A pod can be bound at any moment, and does not trip the delete's preconditions.
const FRESH: Duration = Duration::from_secs(1);
/// In case the watch on pods has missed something.
const LOOK_AGAIN: Duration = Duration::from_secs(300);
/// A delete that is tried again within this time needs no second Event.
const ANNOUNCEMENT_LASTS: Duration = Duration::from_secs(600);

/// How far a deletion has come.
#[derive(Debug, Default)]
pub struct Progress {
    /// When pods were last listed, and the workloads among them.
    listing: Option<(Instant, Vec<String>)>,
    /// Since when every listing has shown no workload.
    empty_since: Option<Instant>,
    pub announced: Option<Instant>,
    pub deleted: bool,
}

impl Progress {
    pub fn listed(&mut self, pods: &[Pod], now: Instant) {
        let workloads = workloads(pods.iter());
        self.empty_since = workloads
            .is_empty()
            .then(|| self.empty_since.unwrap_or(now));
        self.listing = Some((now, workloads));
    }

    pub fn forget_listing(&mut self) {
        (self.listing, self.empty_since) = (None, None);
    }
}

#[derive(Default)]
pub struct Deletion {
    /// What stops it.
    pub refusal: Option<String>,
    pub action: Option<Action>,
    pub watches_pods: bool,
}

/// `None` unless a gate that asks for deletion has timed out.
pub fn decide(
    tracked: &mut [Tracked<'_>],
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) -> Option<Deletion> {
    let asks = |gate: &Tracked<'_>| {
        gate.usable()
            .is_some_and(|declared| declared.on_timeout == OnTimeout::DeleteNode)
    };
    let Some(gate) = tracked
        .iter()
        .position(|gate| asks(gate) && gate.expiry.is_some())
        .map(|index| &mut tracked[index])
    else {
        // While a timeout is only being confirmed again, what is known of the pods still holds, and
        // their watch keeps its backoff.
        if tracked
            .iter()
            .any(|gate| asks(gate) && gate.record.timed_out && gate.settling)
            && forbidden(scene, history).is_none()
        {
            return Some(Deletion {
                watches_pods: true,
                ..Deletion::default()
            });
        }
        history.deletion.forget_listing();
        return None;
    };
    if let Some(refusal) = forbidden(scene, history) {
        history.deletion.forget_listing();
        return Some(Deletion {
            refusal: Some(refusal),
            ..Deletion::default()
        });
    }
    let retries = [Change::PodListing, Change::Deletion]
        .map(|change| history.failure(&change).map(|failure| failure.retry_at));
    let may_act = draft.has_come(retries[0].max(retries[1])) && !history.deletion.deleted;
    let action = if may_act {
        next_step(gate, scene, &history.deletion, draft)
    } else {
        None
    };
    // The condition says what stops the deletion, so it waits until that is known.
    let refusal = refusal(history);
    gate.settling |= refusal.is_none() && history.deletion.listing.is_none();
    Some(Deletion {
        refusal,
        action,
        watches_pods: true,
    })
}

fn next_step(
    gate: &Tracked<'_>,
    scene: &Scene<'_>,
    progress: &Progress,
    draft: &mut Draft,
) -> Option<Action> {
    let Some((listed_at, listed)) = &progress.listing else {
        return Some(Action::ListPods);
    };
    let watched = match &scene.facts.pods {
        Feed::Synced(pods) => Some(workloads(pods.iter().map(|pod| &**pod))),
        Feed::OutOfSync(_) | Feed::Forbidden => None,
    };
    // The first is the one that the condition names.
    let watch_differs = watched.is_some_and(|watched| match listed.first() {
        Some(named) => !watched.contains(named),
        None => !watched.is_empty(),
    });
    let Some(empty_since) = progress.empty_since.filter(|_| !watch_differs) else {
        return draft
            .has_come(*listed_at + if watch_differs { FRESH } else { LOOK_AGAIN })
            .then_some(Action::ListPods);
    };
    // Workloads may have held this up for hours, so the checks get one more chance.
    if !draft.confirmed(gate.checks.rechecks_since(empty_since, scene.facts.changed)) {
        return None;
    }
    let now = scene.now.instant;
    Some(
        if progress
            .announced
            .is_none_or(|announced| now > announced + ANNOUNCEMENT_LASTS)
        {
            let message = human::about(gate.name, &explain::expiry(gate, "deleting the Node"));
            Action::AnnounceDeletion(Event {
                reason: DELETING_NODE,
                warning: true,
                message,
            })
        } else if now > *listed_at + FRESH || progress.announced >= Some(*listed_at) {
            Action::ListPods
        } else {
            Action::DeleteNode
        },
    )
}

/// What rules it out before any pod is looked at.
fn forbidden(scene: &Scene<'_>, history: &History) -> Option<String> {
    let node = scene.node;
    let has_role = |role: &&str| {
        node.metadata.labels.contains_key(*role)
            || node.spec.taints.iter().any(|taint| taint.key == *role)
    };
    Some(if !scene.allow.delete_node {
        "the agent runs without --allow-delete-node (chart value allow.deleteNode)".to_owned()
    } else if node.metadata.deletion_timestamp.is_some() {
        "it is already being deleted".to_owned()
    } else if CONTROL_PLANE.iter().any(has_role) {
        "it is a control-plane node".to_owned()
    } else if is_marked(node, DO_NOT_DISRUPT) {
        format!("it is marked {DO_NOT_DISRUPT}")
    } else if is_marked(node, SCALE_DOWN_DISABLED) && !patch::is_protecting(scene, history) {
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
    match history
        .deletion
        .listing
        .as_ref()
        .map_or(&[][..], |(_, workloads)| workloads)
    {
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

fn workloads<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<String> {
    pods.filter(|pod| pod.is_workload())
        .map(|pod| format!("{}/{}", pod.metadata.namespace, pod.metadata.name))
        .collect()
}
