//! The gates in manifests: annotations at any depth, and a gates file in a ConfigMap.

use std::collections::HashSet;

use super::{Findings, NodePool, Setting};
use crate::gate::file::{self, GatesFile};
use crate::gate::problem::{nearest, quoted};
use crate::gate::yaml::{self, Entry, Node};
use crate::gate::{Taint, TaintPattern};

/// Kinds whose own annotations stay on them, while those of their template go on to nodes.
const POOLS: [&str; 3] = ["NodePool", "MachineSet", "MachineDeployment"];
const WORKLOADS: [&str; 6] = [
    "Pod",
    "DaemonSet",
    "Deployment",
    "StatefulSet",
    "Job",
    "CronJob",
];

/// An object, a patch for one, or a list of them.
pub fn is_one(tree: &Node) -> bool {
    let keys = ["apiVersion", "kind", "metadata", "spec"];
    keys.iter().any(|key| tree.get(key).is_some()) || tree.items().iter().any(is_one)
}

pub fn has_annotations(tree: &Node) -> bool {
    tree.items().iter().any(has_annotations)
        || tree
            .entries()
            .iter()
            .any(|entry| names_annotations(&entry.key) || has_annotations(&entry.value))
}

/// Also Talos's `nodeAnnotations`.
fn names_annotations(key: &str) -> bool {
    key.to_ascii_lowercase().ends_with("annotations")
}

pub fn judge(tree: &Node, text: &str, prefix: &str, findings: &mut Findings) {
    let mut walk = Walk {
        text,
        prefix,
        findings,
    };
    walk.visit(tree, "", tree);
}

struct Walk<'a> {
    text: &'a str,
    prefix: &'a str,
    findings: &'a mut Findings,
}

impl Walk<'_> {
    /// `node` is the value of `key`, somewhere in `object`.
    fn visit(&mut self, node: &Node, key: &str, object: &Node) {
        let is_object = node.get("apiVersion").and(node.get("kind")).is_some();
        let object = if is_object { node } else { object };
        if key == "data" && kind_of(object) == "ConfigMap" {
            let files = node.entries().iter();
            for entry in files.filter(|entry| holds_gates_file(entry, object)) {
                self.findings
                    .within(&entry.value, self.text, |inner, text| {
                        inner.gates_file(GatesFile::parse(text), &Setting::default());
                    });
            }
        } else if names_annotations(key) {
            self.annotations(node, object);
        }
        for item in node.items() {
            self.visit(item, key, object);
        }
        for entry in node.entries() {
            if !names_annotations(key) && self.gate_name(entry).is_some() {
                self.findings.warn(entry.at.problem(format!(
                    "{} is not among annotations, so no agent reads it; move it there",
                    quoted(&entry.key)
                )));
            }
            self.visit(&entry.value, &entry.key, object);
        }
    }

    fn gate_name<'e>(&self, entry: &'e Entry) -> Option<&'e str> {
        entry
            .key
            .strip_prefix(self.prefix)?
            .strip_prefix('/')
            .filter(|_| !self.prefix.is_empty())
    }

    fn annotations(&mut self, map: &Node, object: &Node) {
        let setting = Setting {
            node_pool: node_pool(object),
            ..Setting::default()
        };
        let mut names = HashSet::new();
        let mut places = Vec::new();
        for entry in map.entries() {
            let Some(name) = self.gate_name(entry) else {
                self.near_miss(entry);
                continue;
            };
            places.push(entry.at);
            self.findings.name(name, entry.at);
            let key = quoted(&entry.key);
            if !names.insert(name) {
                let message = format!("{key} is repeated; keep one");
                self.findings.error(entry.at.problem(message));
            }
            if let Some(advice) = misplaced(map, object) {
                let message = format!("{key} never reaches a Node from here; {advice}");
                self.findings.warn(entry.at.problem(message));
            }
            if entry.value.as_text().is_some() || entry.value.is_null() {
                self.findings
                    .within(&entry.value, self.text, |inner, text| {
                        inner.lone_gate(name, text, &setting);
                    });
            } else {
                self.findings.gates += 1;
                self.findings.error(entry.at.problem(
                    "an annotation's value must be a string; write `|` after the colon, and the gate indented below it",
                ));
            }
        }
        self.findings.count(places.into_iter());
    }

    /// A gate under a mistyped prefix is ignored in silence.
    fn near_miss(&mut self, entry: &Entry) {
        let Some((prefix, name)) = entry.key.split_once('/') else {
            return;
        };
        let value = entry.value.as_text().unwrap_or_default();
        let similar = prefix.contains("nodegate") || nearest(prefix, &[self.prefix]).is_some();
        if similar && name != "state" && !self.prefix.is_empty() && value.contains("checks") {
            self.findings.warn(entry.at.problem(format!(
                "no agent reads {}; did you mean `{}/{name}`? If the prefix is meant, pass --annotation-prefix",
                quoted(&entry.key),
                self.prefix
            )));
        }
    }
}

fn text_at<'a>(node: &'a Node, path: &[&str]) -> &'a str {
    node.find(path).and_then(Node::as_text).unwrap_or_default()
}

fn kind_of(object: &Node) -> &str {
    text_at(object, &["kind"])
}

/// Where the annotations should be instead, if they are where no Node gets them from.
fn misplaced(annotations: &Node, object: &Node) -> Option<&'static str> {
    let its_own = object
        .find(&["metadata", "annotations"])
        .is_some_and(|own| std::ptr::eq(own, annotations));
    match kind_of(object) {
        kind if POOLS.contains(&kind) && its_own => Some("move it under `spec.template`"),
        kind if WORKLOADS.contains(&kind) => Some("put it on the Node, or in the gates file"),
        _ => None,
    }
}

fn node_pool(object: &Node) -> Option<NodePool> {
    let taint = |item: &Node| {
        let field = |name| text_at(item, &[name]);
        let effect = TaintPattern::parse(&format!("key:{}", field("effect")));
        Some(Taint::new(
            field("key"),
            field("value"),
            effect.ok()?.effect?,
        ))
    };
    let taints = |name| {
        let list = object.find(&["spec", "template", "spec", name]);
        let items = list.map_or(&[][..], Node::items);
        items.iter().filter_map(taint).collect()
    };
    let karpenters = text_at(object, &["apiVersion"]).starts_with("karpenter.sh/");
    (karpenters && kind_of(object) == "NodePool").then(|| NodePool {
        startup_taints: taints("startupTaints"),
        taints: taints("taints"),
    })
}

/// Other programs have `gates` in their configuration too, so that word alone is not enough.
fn holds_gates_file(entry: &Entry, config_map: &Node) -> bool {
    let text = entry.value.as_text().unwrap_or_default();
    let named_for_it = entry.key.starts_with("gates.")
        && text_at(config_map, &["metadata", "name"]).contains("nodegate");
    let is_check = |check: &Node| crate::gate::kind::names().any(|kind| check.get(kind).is_some());
    let is_gate = |gate: &Entry| {
        let checks = gate.value.get("checks");
        checks.is_some_and(|checks| checks.items().iter().any(is_check))
    };
    named_for_it
        || match yaml::document(text, file::BOUNDS) {
            Ok(tree) => tree
                .get("gates")
                .is_some_and(|gates| gates.entries().iter().any(is_gate)),
            Err(_) => entry.key.starts_with("gates.") && text.contains("checks"),
        }
}
