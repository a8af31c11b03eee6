//! An admission rule of someone else's, for one Node.

use serde_json::json;

use super::cluster::unique;
use super::node::Node;
use super::wait::eventually;

/// In force until it is dropped.
#[must_use = "dropping a Veto lifts it"]
pub struct Veto {
    node: Node,
    paths: [String; 2],
}

impl Veto {
    /// Refuses with `message` each update or deletion of `node` that the CEL `when` is true of.
    #[track_caller]
    pub fn new(node: &Node, when: &str, message: &str) -> Self {
        let name = unique("veto");
        let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let rule = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"],
            "operations": ["UPDATE", "DELETE"], "resourceNames": [node.name],
        });
        // The dry run below asks whether it is in force.
        let validation =
            json!({"expression": format!("!request.dryRun && !({when})"), "message": message});
        let policy =
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        let paths = [
            object("ValidatingAdmissionPolicy", policy),
            object("ValidatingAdmissionPolicyBinding", binding),
        ]
        .map(|object| node.cluster.apply(&object));
        eventually("the rule to be in force", || {
            let path = format!("{}?dryRun=All", node.path());
            let reply = node.cluster.send("PATCH", &path, &json!({}));
            reply.message().contains(message)
        });
        Self {
            node: node.clone(),
            paths,
        }
    }

    /// Refuses to let the taint with this key come off.
    #[track_caller]
    pub fn on_removing(node: &Node, key: &str, message: &str) -> Self {
        let has = |object| format!("{object}.spec.?taints.orValue([]).exists(t, t.key == '{key}')");
        let when = format!(
            "object != null && {} && !{}",
            has("oldObject"),
            has("object")
        );
        Self::new(node, &when, message)
    }
}

impl Drop for Veto {
    fn drop(&mut self) {
        for path in &self.paths {
            self.node.cluster.discard(path);
        }
    }
}
