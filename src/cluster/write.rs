//! The writes. Each that decides something carries the `resourceVersion` that it was computed from.

use http::Method;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Call};
use crate::human;
use crate::model::{ApiError, Condition, Event, Node, NodePatch, Object};

/// Where `kubectl describe node` looks.
pub(super) const EVENTS_PATH: &str = "/api/v1/namespaces/default/events";
/// The API server's limit on an Event's note.
const EVENT_BYTES: usize = 1024;

impl Api {
    pub async fn patch_node(&self, node: &Node, patch: &NodePatch) -> Result<Node, ApiError> {
        let mut body = json!({"metadata": {"resourceVersion": node.metadata.resource_version, "annotations": patch.annotations}});
        if !patch.labels.is_empty() {
            body["metadata"]["labels"] = json!(patch.labels);
        }
        if let Some(taints) = &patch.taints {
            body["spec"] = json!({"taints": taints});
        }
        self.patch(path_of(node), "application/merge-patch+json", body)
            .await
    }

    /// Conditions are merged by type, so those of other writers are left as they are.
    pub async fn patch_conditions(
        &self,
        node: &Node,
        set: &[Condition],
        remove: &[String],
        any_version: bool,
    ) -> Result<Node, ApiError> {
        let removals = remove
            .iter()
            .map(|kind| json!({"type": kind, "$patch": "delete"}));
        let conditions: Vec<Value> = set
            .iter()
            .map(|condition| json!(condition))
            .chain(removals)
            .collect();
        // A uid cannot be changed, so naming it keeps the write off a later Node of the same name.
        let guard = if any_version {
            json!({"uid": node.metadata.uid})
        } else {
            json!({"resourceVersion": node.metadata.resource_version})
        };
        let body = json!({"metadata": guard, "status": {"conditions": conditions}});
        self.patch(
            path_of(node) + "/status",
            "application/strategic-merge-patch+json",
            body,
        )
        .await
    }

    pub async fn delete_node(&self, node: &Node) -> Result<(), ApiError> {
        let preconditions =
            json!({"uid": node.metadata.uid, "resourceVersion": node.metadata.resource_version});
        let body =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
        self.send_json("delete", Method::DELETE, path_of(node), body)
            .await
    }

    /// `at` also names it, so a second try makes no second Event.
    pub async fn create_event(
        &self,
        node: &Node,
        event: &Event,
        at: Timestamp,
    ) -> Result<(), ApiError> {
        let name = &node.metadata.name;
        // An Event's name has the same limit as a Node's, so a long one is cut to make room.
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let body = json!({
            "metadata": {"name": format!("{stem}.{:x}", at.as_nanosecond())},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.metadata.uid},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": human::line(&event.message, EVENT_BYTES),
            "source": {"component": "nodegate", "host": name},
            "reportingComponent": "nodegate",
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        match self
            .send_json("create", Method::POST, EVENTS_PATH.to_owned(), body)
            .await
        {
            Err(error) if error.code() == Some(409) => Ok(()),
            sent => sent,
        }
    }

    async fn patch(
        &self,
        path: String,
        content_type: &'static str,
        body: Value,
    ) -> Result<Node, ApiError> {
        self.call(Call {
            verb: "patch",
            method: Method::PATCH,
            path,
            body: Some((content_type, body)),
        })
        .await
    }

    async fn send_json(
        &self,
        verb: &'static str,
        method: Method,
        path: String,
        body: Value,
    ) -> Result<(), ApiError> {
        self.call::<IgnoredAny>(Call {
            verb,
            method,
            path,
            body: Some(("application/json", body)),
        })
        .await
        .map(drop)
    }
}

fn path_of(node: &Node) -> String {
    format!("{}/{}", Node::PATH, node.metadata.name)
}
