//! Pods bound to a Node, with the status that a kubelet would give them.

use serde_json::{Value, json};

use super::api::{merge, text};
use super::cluster::{Cluster, unique};
use super::node::Node;

#[must_use]
pub struct PodBuilder {
    cluster: Cluster,
    object: Value,
}

impl PodBuilder {
    /// Merges any fields into the pod. The API server ignores a new pod's `status`.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.object, fields);
        self
    }

    /// An existing namespace, such as one from [`Cluster::namespace`], in place of `default`.
    pub fn namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Makes it a pod of this DaemonSet, which need not exist.
    pub fn daemon_set(self, name: &str) -> Self {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name, "controller": true});
        self.with(json!({"metadata": {"ownerReferences": [owner]}}))
    }

    /// Creates it, in phase `Pending`.
    #[track_caller]
    pub fn create(self) -> Pod {
        let field = |name: &str| text(&self.object["metadata"][name]).to_owned();
        let (name, namespace) = (field("name"), field("namespace"));
        self.cluster
            .send(
                "POST",
                &format!("/api/v1/namespaces/{namespace}/pods"),
                &self.object,
            )
            .succeeds();
        Pod {
            name,
            namespace,
            cluster: self.cluster,
        }
    }
}

/// A pod with one container, `main`. Dropping it deletes it.
#[must_use = "dropping a Pod deletes it"]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    cluster: Cluster,
}

impl Pod {
    pub fn on(node: &Node) -> PodBuilder {
        Self::unscheduled(&node.cluster).with(json!({"spec": {"nodeName": node.name}}))
    }

    pub fn unscheduled(cluster: &Cluster) -> PodBuilder {
        let object = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": unique("pod"), "namespace": "default"},
            "spec": {"containers": [{"name": "main", "image": "localhost/never-pulled"}]},
        });
        PodBuilder {
            cluster: cluster.clone(),
            object,
        }
    }

    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.namespace, self.name)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.cluster.get(&self.path())
    }

    /// Merges these fields into `status`; conditions merge by type.
    #[track_caller]
    pub fn set_status(&self, status: Value) {
        self.cluster.patch(
            &format!("{}/status", self.path()),
            json!({"status": status}),
        );
    }

    /// Makes it Running, with a Ready condition that changed just now.
    #[track_caller]
    pub fn set_ready(&self, ready: bool) {
        let status = if ready { "True" } else { "False" };
        let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": jiff::Timestamp::now()});
        self.set_status(json!({"phase": "Running", "conditions": [condition]}));
    }

    #[track_caller]
    pub fn set_phase(&self, phase: &str) {
        self.set_status(json!({"phase": phase}));
    }

    /// Begins a graceful deletion, which no kubelet finishes: the pod stays Terminating.
    #[track_caller]
    pub fn terminate(&self) {
        self.cluster
            .send("DELETE", &self.path(), &Value::Null)
            .succeeds();
    }

    #[track_caller]
    pub fn delete(&self) {
        self.cluster.delete(&self.path());
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.cluster.discard(&self.path());
    }
}
