//! Carries out a plan's action and logs it or, in a dry run, only logs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tracing::{debug, info, warn};

use crate::cluster::list::Selection;
use crate::cluster::{Api, Observer};
use crate::gate::Taint;
use crate::gate::limits::GATES_PER_NODE;
use crate::model::state::SCALE_DOWN_DISABLED;
use crate::model::{Action, Backoff, Event, Node, Reason, Report};
use crate::plan::Done;

/// An Event is a courtesy: after this many tries it is dropped.
const EVENT_TRIES: u32 = 3;

pub struct Actor {
    api: Api,
    /// Sent by a task of their own, so that no Event can delay a release.
    events: mpsc::Sender<(Arc<Node>, Event)>,
    dry_run: Option<DryRun>,
}

/// What a dry run has logged. It plans the same things again and again, since none is ever done.
#[derive(Default)]
struct DryRun {
    action: Option<String>,
    reasons: BTreeMap<String, Option<Reason>>,
}

impl Actor {
    pub fn new(api: Api, dry_run: bool) -> Self {
        let (events, queue) = mpsc::channel(4 * GATES_PER_NODE);
        tokio::spawn(send_events(api.clone(), queue));
        Self {
            api,
            events,
            dry_run: dry_run.then(DryRun::default),
        }
    }

    /// Returns `None` in a dry run.
    pub async fn act(
        &mut self,
        action: &Action,
        node: &Arc<Node>,
        observer: &Observer,
    ) -> Option<Done> {
        let what = describe(action, node);
        if let Some(dry_run) = &mut self.dry_run {
            if is_noteworthy(action) && dry_run.action.as_ref() != Some(&what) {
                info!("dry run: would {what}");
            }
            dry_run.action = Some(what);
            return None;
        }
        let wrote = |written| {
            observer.wrote(written);
            Vec::new()
        };
        let done = match action {
            Action::PatchNode(patch) => self.api.patch_node(node, patch).await.map(wrote),
            Action::PatchConditions { set, remove, .. } => self
                .api
                .patch_conditions(node, set, remove)
                .await
                .map(wrote),
            Action::ListPods => self
                .api
                .list(&Selection::on_node(&node.metadata.name))
                .await
                .map(|pods| pods.items),
            Action::AnnounceDeletion(event) => self
                .api
                .create_event(node, event)
                .await
                .map(|()| Vec::new()),
            Action::DeleteNode => self.api.delete_node(node).await.map(|()| Vec::new()),
        };
        match (&done, action) {
            (Ok(_), Action::PatchConditions { events, .. }) => self.announce(node, events.clone()),
            (Ok(_), _) if is_noteworthy(action) => info!("did {what}"),
            (Ok(_), _) => debug!("did {what}"),
            (Err(error), _) if error.is_stale() => {
                debug!("the Node changed before we could {what}")
            }
            (Err(error), _) => warn!(%error, "could not {what}"),
        }
        Some(done)
    }

    pub fn announce(&self, node: &Arc<Node>, events: Vec<Event>) {
        for event in events {
            info!(reason = %event.reason, "{}", event.message);
            if self.dry_run.is_none() && self.events.try_send((node.clone(), event)).is_err() {
                warn!("too many Events are waiting; dropped one");
            }
        }
    }

    /// A dry run writes no conditions, so their changes of reason are logged from the report.
    pub fn show(&mut self, report: &Report) {
        let Some(dry_run) = &mut self.dry_run else {
            return;
        };
        let attempted = report
            .gates
            .iter()
            .filter(|gate| gate.checks.iter().all(|check| check.took.is_some()));
        for gate in attempted {
            if dry_run.reasons.insert(gate.name.clone(), gate.reason) != Some(gate.reason) {
                info!(reason = %gate.reason.map_or("", Reason::as_str), "dry run: gate {}: {}", gate.name, gate.message);
            }
        }
        dry_run
            .reasons
            .retain(|name, _| report.gates.iter().any(|gate| gate.name == *name));
    }
}

fn is_noteworthy(action: &Action) -> bool {
    match action {
        Action::PatchNode(patch) => {
            patch.taints.is_some() || patch.annotations.contains_key(SCALE_DOWN_DISABLED)
        }
        Action::AnnounceDeletion(_) | Action::DeleteNode => true,
        Action::PatchConditions { .. } | Action::ListPods => false,
    }
}

fn describe(action: &Action, node: &Node) -> String {
    let patch = match action {
        Action::PatchNode(patch) => patch,
        Action::PatchConditions { .. } => return "write the conditions".into(),
        Action::ListPods => return "list the node's pods".into(),
        Action::AnnounceDeletion(event) => return format!("announce that {}", event.message),
        Action::DeleteNode => return "delete the Node".into(),
    };
    let (before, after) = (
        &node.spec.taints,
        patch.taints.as_ref().unwrap_or(&node.spec.taints),
    );
    let only_in = |these: &[Taint], those: &[Taint], verb: &str| -> Vec<String> {
        these
            .iter()
            .filter(|taint| !those.contains(taint))
            .map(|taint| format!("{verb} the taint {taint}"))
            .collect()
    };
    let mut parts = [
        only_in(before, after, "remove"),
        only_in(after, before, "add"),
    ]
    .concat();
    let protection = patch.annotations.get(SCALE_DOWN_DISABLED);
    parts.extend(protection.map(|value| {
        format!(
            "{} scale-down protection",
            if value.is_some() { "set" } else { "lift" }
        )
    }));
    if parts.is_empty() {
        "write the state".into()
    } else {
        parts.join(" and ")
    }
}

async fn send_events(api: Api, mut queue: mpsc::Receiver<(Arc<Node>, Event)>) {
    while let Some((node, event)) = queue.recv().await {
        for tries in 1..=EVENT_TRIES {
            match api.create_event(&node, &event).await {
                Ok(()) => break,
                Err(error) if error.is_refusal() || tries == EVENT_TRIES => {
                    warn!(%error, reason = %event.reason, "could not create an Event");
                    break;
                }
                Err(error) => {
                    tokio::time::sleep(Backoff::OUTAGE.after(
                        tries,
                        error.retry_after(),
                        fastrand::f64(),
                    ))
                    .await
                }
            }
        }
    }
}
