//! Every version of a Node, from a watch: for proving that something never happened.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::api::{items, text};
use super::node::{Node, NodeState};
use super::wait::eventually;

/// See [`Node::record`]. It does not outlast a restart of the API server.
pub struct Recorder {
    node: Node,
    seen: Arc<Mutex<Vec<(Instant, NodeState)>>>,
}

impl Recorder {
    pub(super) fn start(node: &Node) -> Self {
        // The list's version, because the Node's own may be too old to watch from.
        let selected = format!("/api/v1/nodes?fieldSelector=metadata.name={}", node.name);
        let list = node.cluster.get(&selected);
        let path = format!(
            "{selected}&watch=true&resourceVersion={}",
            text(&list["metadata"]["resourceVersion"])
        );
        let watch = node
            .cluster
            .bare_request("GET", &path)
            .bearer_auth(&node.cluster.token);
        let watch = watch
            .send()
            .and_then(|response| response.error_for_status())
            .expect("watch the Node");
        let present = items(&list["items"])
            .iter()
            .map(|node| (Instant::now(), NodeState(node.clone())));
        let seen = Arc::new(Mutex::new(present.collect::<Vec<_>>()));
        let weak = Arc::downgrade(&seen);
        std::thread::spawn(move || {
            for line in BufReader::new(watch).lines().map_while(Result::ok) {
                let (Some(seen), Ok(mut event)) =
                    (weak.upgrade(), serde_json::from_str::<Value>(&line))
                else {
                    return;
                };
                if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                    seen.lock()
                        .unwrap()
                        .push((Instant::now(), NodeState(event["object"].take())));
                }
            }
        });
        Self {
            node: node.clone(),
            seen,
        }
    }

    /// Every version, in order, up to at least the one that the API server has now.
    #[track_caller]
    pub fn versions(&self) -> Vec<NodeState> {
        self.timed_versions()
            .into_iter()
            .map(|(_, node)| node)
            .collect()
    }

    /// As `versions`, with the moment at which each arrived.
    #[track_caller]
    pub fn timed_versions(&self) -> Vec<(Instant, NodeState)> {
        let now = self
            .node
            .cluster
            .send("GET", &self.node.path(), &Value::Null);
        if now.is_success() {
            let now = NodeState(now.body);
            eventually("the recorder to catch up", || {
                self.seen
                    .lock()
                    .unwrap()
                    .iter()
                    .any(|(_, node)| node.resource_version() == now.resource_version())
            });
        }
        self.seen.lock().unwrap().clone()
    }

    /// Asserts that `holds` for every version so far.
    #[track_caller]
    pub fn always(&self, what: &str, holds: impl Fn(&NodeState) -> bool) {
        for (index, node) in self.versions().iter().enumerate() {
            assert!(
                holds(node),
                "not true of version {index}: {what}; the Node was {node:?}"
            );
        }
    }

    /// The reasons that the gate's condition has gone through.
    #[track_caller]
    pub fn reasons(&self, gate: &str) -> Vec<String> {
        let mut reasons: Vec<_> = self
            .versions()
            .iter()
            .filter_map(|node| Some(node.gate(gate)?.reason))
            .collect();
        reasons.dedup();
        reasons
    }
}
