//! Nodes: making them, changing them as other writers would, and reading what the agent wrote.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use super::api::{items, merge, text};
use super::cluster::{Cluster, cluster, unique};
use super::recorder::Recorder;
use super::wait::poll;

/// The key of the taint that a gate of this name holds by default.
pub fn startup_taint(gate: &str) -> String {
    format!("startup-taint.cluster-autoscaler.kubernetes.io/{gate}")
}

/// Reads `key[=value][:Effect]`. The effect is `NoSchedule` unless given.
pub fn taint_object(spelled: &str) -> Value {
    let (pair, effect) = spelled.split_once(':').unwrap_or((spelled, "NoSchedule"));
    match pair.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value, "effect": effect}),
        None => json!({"key": pair, "effect": effect}),
    }
}

/// The patch that declares a gate. A string goes in as it is, and null removes the gate.
fn gate_patch(name: &str, gate: Value) -> Value {
    let gate = if gate.is_string() || gate.is_null() {
        gate
    } else {
        gate.to_string().into()
    };
    json!({"metadata": {"annotations": {format!("gate.nodegate.dev/{name}"): gate}}})
}

#[must_use]
pub struct NodeBuilder {
    cluster: Cluster,
    object: Value,
}

impl NodeBuilder {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let object = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": unique("node")},
            "spec": {"taints": []},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
                "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
                "nodeInfo": {"bootID": unique("boot")},
            },
        });
        Self {
            cluster: cluster.clone(),
            object,
        }
    }

    /// Merges any fields into the Node.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.object, fields);
        self
    }

    /// Adds `key[=value][:Effect]`.
    pub fn taint(mut self, spelled: &str) -> Self {
        self.object["spec"]["taints"]
            .as_array_mut()
            .unwrap()
            .push(taint_object(spelled));
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Adds a gate's annotation, from YAML text or a `json!` value, but no taint.
    pub fn gate(self, name: &str, gate: impl Into<Value>) -> Self {
        self.with(gate_patch(name, gate.into()))
    }

    /// Adds a gate and its default startup taint.
    pub fn gated(self, name: &str, gate: impl Into<Value>) -> Self {
        self.gate(name, gate).taint(&startup_taint(name))
    }

    #[track_caller]
    pub fn create(self) -> Node {
        let node = self.unregistered();
        node.register();
        node
    }

    /// A Node that does not exist until [`Node::register`].
    pub fn unregistered(self) -> Node {
        let name = text(&self.object["metadata"]["name"]).to_owned();
        Node {
            name,
            cluster: self.cluster.clone(),
            blueprint: Arc::new(self),
        }
    }
}

/// A handle on a Node, which is deleted when the last clone is dropped.
#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub cluster: Cluster,
    blueprint: Arc<NodeBuilder>,
}

impl Node {
    /// Begins a Node in the shared control plane: Ready, at 127.0.0.1, with no taint.
    pub fn builder() -> NodeBuilder {
        cluster().node()
    }

    pub fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    /// Creates the Node as it was built; again, with a new uid, after a `delete`.
    #[track_caller]
    pub fn register(&self) {
        self.cluster
            .send("POST", "/api/v1/nodes", &self.blueprint.object)
            .succeeds();
    }

    #[track_caller]
    pub fn delete(&self) {
        self.cluster.delete(&self.path());
    }

    pub fn exists(&self) -> bool {
        self.cluster.send("GET", &self.path(), &Value::Null).status != 404
    }

    #[track_caller]
    pub fn get(&self) -> NodeState {
        NodeState(self.cluster.get(&self.path()))
    }

    /// A JSON merge patch: null removes a key, and a list is replaced whole.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> NodeState {
        NodeState(self.cluster.patch(&self.path(), patch))
    }

    /// Merges these fields into `status`; conditions merge by type.
    #[track_caller]
    pub fn patch_status(&self, status: Value) -> NodeState {
        NodeState(self.cluster.patch(
            &format!("{}/status", self.path()),
            json!({"status": status}),
        ))
    }

    /// Sets an annotation, or with `None` removes it.
    #[track_caller]
    pub fn annotate<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Sets a label, or with `None` removes it.
    #[track_caller]
    pub fn label<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"labels": {key: value.into()}}}));
    }

    #[track_caller]
    pub fn set_gate(&self, name: &str, gate: impl Into<Value>) {
        self.patch(gate_patch(name, gate.into()));
    }

    #[track_caller]
    pub fn remove_gate(&self, name: &str) {
        self.set_gate(name, Value::Null);
    }

    /// Reports a new boot ID, as a kubelet does after a reboot.
    #[track_caller]
    pub fn reboot(&self) {
        self.patch_status(json!({"nodeInfo": {"bootID": unique("boot")}}));
    }

    /// Adds `key[=value][:Effect]`.
    #[track_caller]
    pub fn add_taint(&self, spelled: &str) {
        self.edit_taints(|taints| taints.push(taint_object(spelled)));
    }

    #[track_caller]
    pub fn remove_taint(&self, key: &str) {
        self.edit_taints(|taints| taints.retain(|taint| taint["key"] != key));
    }

    /// Changes the taints without undoing anyone else's write.
    #[track_caller]
    pub fn edit_taints(&self, mut edit: impl FnMut(&mut Vec<Value>)) {
        poll("a taint edit that does not conflict", || {
            let node = self.get();
            let mut taints = items(&node["spec"]["taints"]).to_vec();
            edit(&mut taints);
            let patch = json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": taints}});
            match self.cluster.send("PATCH", &self.path(), &patch) {
                reply if reply.status == 409 => Err(String::new()),
                reply => Ok(reply.succeeds()),
            }
        });
    }

    /// The Events about a Node of this name, oldest first.
    pub fn events(&self) -> Vec<Event> {
        let path = format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={}",
            self.name
        );
        let mut events = self.cluster.list(&path);
        events.sort_by_key(|event| {
            text(&event["metadata"]["resourceVersion"])
                .parse::<u64>()
                .unwrap()
        });
        let read = |object: Value| Event {
            reason: text(&object["reason"]).to_owned(),
            message: text(&object["message"]).to_owned(),
            object,
        };
        events.into_iter().map(read).collect()
    }

    /// Starts to keep every version of the Node, from the present one on.
    pub fn record(&self) -> Recorder {
        Recorder::start(self)
    }

    /// Waits for a version of the Node that `holds` for. A failure shows the last one.
    #[track_caller]
    pub fn await_state(&self, what: &str, mut holds: impl FnMut(&NodeState) -> bool) -> NodeState {
        poll(what, || match self.get() {
            node if holds(&node) => Ok(node),
            node => Err(format!("; the Node is {node:?}")),
        })
    }

    /// Waits until the gate's condition has this reason.
    #[track_caller]
    pub fn await_reason(&self, gate: &str, reason: &str) -> Condition {
        self.await_message(gate, reason, "")
    }

    /// Waits until the gate's condition has this reason, and a message that contains `part`.
    #[track_caller]
    pub fn await_message(&self, gate: &str, reason: &str, part: &str) -> Condition {
        let node = self.await_state(
            &format!("gate {gate} to be {reason} with {part:?} in its message"),
            |node| {
                node.gate(gate)
                    .is_some_and(|gate| gate.reason == reason && gate.message.contains(part))
            },
        );
        node.gate(gate).unwrap()
    }

    #[track_caller]
    pub fn await_taint(&self, key: &str) -> NodeState {
        self.await_state(&format!("taint {key} to be there"), |node| {
            node.has_taint(key)
        })
    }

    #[track_caller]
    pub fn await_no_taint(&self, key: &str) -> NodeState {
        self.await_state(&format!("taint {key} to go"), |node| !node.has_taint(key))
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str) -> Event {
        poll(&format!("an Event {reason}"), || {
            let events = self.events();
            let reasons: Vec<_> = events.iter().map(|event| &event.reason).collect();
            events
                .iter()
                .find(|event| event.reason == reason)
                .cloned()
                .ok_or(format!("; there are {reasons:?}"))
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if Arc::strong_count(&self.blueprint) == 1 {
            self.cluster.discard(&self.path());
        }
    }
}

/// One version of a Node. It derefs to the JSON.
#[derive(Clone, PartialEq)]
pub struct NodeState(pub Value);

impl NodeState {
    /// Each taint as kubectl spells it: `key=value:Effect` or `key:Effect`.
    pub fn taints(&self) -> Vec<String> {
        let spell = |taint: &Value| match text(&taint["value"]) {
            "" => format!("{}:{}", text(&taint["key"]), text(&taint["effect"])),
            value => format!("{}={value}:{}", text(&taint["key"]), text(&taint["effect"])),
        };
        items(&self["spec"]["taints"]).iter().map(spell).collect()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        items(&self["spec"]["taints"])
            .iter()
            .any(|taint| taint["key"] == key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn resource_version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    pub fn condition(&self, kind: &str) -> Option<Condition> {
        let object = items(&self["status"]["conditions"])
            .iter()
            .find(|condition| condition["type"] == kind)?;
        let field = |name: &str| text(&object[name]).to_owned();
        Some(Condition {
            status: field("status"),
            reason: field("reason"),
            message: field("message"),
            object: object.clone(),
        })
    }

    /// The condition `nodegate.dev/<name>`.
    pub fn gate(&self, name: &str) -> Option<Condition> {
        self.condition(&format!("nodegate.dev/{name}"))
    }

    /// The reason of the gate's condition, or "" where it has none.
    pub fn reason(&self, gate: &str) -> String {
        self.gate(gate)
            .map(|condition| condition.reason)
            .unwrap_or_default()
    }
}

impl Deref for NodeState {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl std::fmt::Debug for NodeState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (annotations, conditions) = (
            &self["metadata"]["annotations"],
            &self["status"]["conditions"],
        );
        write!(
            formatter,
            "{:#}",
            json!({"taints": self.taints(), "annotations": annotations, "conditions": conditions})
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub status: String,
    pub reason: String,
    pub message: String,
    pub object: Value,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub object: Value,
}
