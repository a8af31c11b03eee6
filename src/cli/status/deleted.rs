//! Nodes that an agent deleted on a timeout. Only its Event is left, for an hour by default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::cli::nodes::Nodes;
use crate::cli::output;
use crate::cluster::list::Selection;
use crate::cluster::{Api, EVENTS_PATH};
use crate::diagnose::rows::Row;
use crate::model::DELETING_NODE;

/// A deletion that was announced. It took place if no Node has this uid.
pub struct Deleted {
    pub uid: String,
    pub row: Row,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: Subject,
    message: String,
    last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    name: String,
    uid: String,
}

/// None under a selector, since their labels went with them. A failure costs only a warning.
pub async fn lately(api: &Api, nodes: &Nodes) -> Vec<Deleted> {
    if nodes.selector.is_some() {
        return Vec::new();
    }
    // Kubernetes' own node controller uses the same reason.
    let ours = Selection {
        fields: format!("reason={DELETING_NODE},source=nodegate,involvedObject.kind=Node"),
        ..Selection::default()
    };
    let mut events = match api.list_at::<Event>(EVENTS_PATH, &ours).await {
        Ok(listing) => listing.items,
        Err(error) => {
            output::warning(&format!("deleted nodes are not shown: {error}"));
            return Vec::new();
        }
    };
    events.retain(|event| nodes.may_be_named(&event.involved_object.name));
    events.sort_by_key(|event| event.last_timestamp);
    let latest: BTreeMap<_, _> = events
        .iter()
        .map(|event| {
            let Subject { name, uid } = &event.involved_object;
            ((name, uid), event)
        })
        .collect();
    let deleted = |((name, uid), event): ((&String, &String), &Event)| {
        let (gate, message) = event
            .message
            .strip_prefix("gate ")
            .and_then(|rest| rest.split_once(": "))
            .unwrap_or(("", &event.message));
        Deleted {
            uid: uid.clone(),
            row: Row::new(name, gate, DELETING_NODE, event.last_timestamp, message),
        }
    };
    latest.into_iter().map(deleted).collect()
}
