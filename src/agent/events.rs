//! Logs Events and sends them, on a task of their own so that none can delay a release.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::cluster::Api;
use crate::gate::limits::GATES_PER_NODE;
use crate::human;
use crate::model::{Backoff, Condition, Event, Node};

/// Nothing depends on an Event, so after this many tries it is dropped.
const TRIES: u32 = 3;
/// How long an Event may keep the loop waiting.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub struct Events {
    api: Api,
    queue: mpsc::Sender<(Arc<Node>, Event, Timestamp)>,
    dry_run: bool,
}

impl Events {
    pub fn start(api: Api, dry_run: bool) -> Self {
        let (queue, mut queued) = mpsc::channel::<(Arc<Node>, _, _)>(4 * GATES_PER_NODE);
        let sender = api.clone();
        tokio::spawn(async move {
            while let Some((node, event, at)) = queued.recv().await {
                send(&sender, &node, &event, at).await;
            }
        });
        Self {
            api,
            queue,
            dry_run,
        }
    }

    pub fn announce(&self, node: &Arc<Node>, events: Vec<Event>) {
        for event in events {
            self.log(&event);
            let entry = (node.clone(), event, Timestamp::now());
            if !self.dry_run && self.queue.try_send(entry).is_err() {
                warn!("too many Events are waiting; dropped one");
            }
        }
    }

    /// Returns once the Event is there or has been given up: it is all that a deleted Node leaves.
    pub async fn announce_now(&self, node: &Node, event: &Event) {
        self.log(event);
        let sending = send(&self.api, node, event, Timestamp::now());
        if !self.dry_run && tokio::time::timeout(LONGEST_WAIT, sending).await.is_err() {
            warn!(reason = %event.reason, "could not create an Event in time");
        }
    }

    /// A message that changes under the same reason has no Event, but belongs in the log.
    pub fn log_new_messages(&self, before: &Node, set: &[Condition]) {
        for (name, old) in before.gate_conditions() {
            let same = |new: &&Condition| new.kind == old.kind && new.reason == old.reason;
            if let Some(new) = set.iter().find(same) {
                let message = human::about(name, &new.message);
                info!(reason = %new.reason, "{}{message}", self.lead());
            }
        }
    }

    fn lead(&self) -> &'static str {
        if self.dry_run { "dry run: " } else { "" }
    }

    fn log(&self, event: &Event) {
        let lead = self.lead();
        if event.warning {
            warn!(reason = %event.reason, "{lead}{}", event.message);
        } else {
            info!(reason = %event.reason, "{lead}{}", event.message);
        }
    }
}

async fn send(api: &Api, node: &Node, event: &Event, at: Timestamp) {
    for tries in 1..=TRIES {
        let Err(error) = api.create_event(node, event, at).await else {
            return;
        };
        if error.is_refusal() || tries == TRIES {
            return warn!(reason = %event.reason, "could not create an Event: {error}");
        }
        let wait = Backoff::OUTAGE.after(tries, error.retry_after(), fastrand::f64());
        tokio::time::sleep(wait).await;
    }
}
