//! The gates in manifests: annotations at any depth, a gates file in a ConfigMap, and a release's values.

use std::collections::HashSet;

use super::release::{self, Release};
use super::{Agent, Findings, NodePool, Setting, values};
use crate::gate::file::{self, GatesFile};
use crate::gate::problem::{nearest, quoted};
use crate::gate::sources::DEFAULT_ANNOTATION_PREFIX;
use crate::gate::yaml::{self, Entry, Node};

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

/// Every object in these documents, with the items of a `List` in its place.
pub fn objects(documents: &[Node]) -> Vec<&Node> {
    let mut found = Vec::new();
    for tree in documents {
        found.push(tree);
        found.extend(objects(tree.items()));
        found.extend(objects(tree.items_at(&["items"])));
    }
    found
}

/// Goes through the manifests of one file.
pub struct Walk<'a> {
    /// The whole file.
    text: &'a str,
    prefix: &'a str,
    agents: &'a [Agent],
    /// What the file says of autoscalers.
    setting: &'a Setting,
    findings: &'a mut Findings,
}

impl<'a> Walk<'a> {
    pub fn new(
        text: &'a str,
        prefix: &'a str,
        agents: &'a [Agent],
        setting: &'a Setting,
        findings: &'a mut Findings,
    ) -> Self {
        let prefix = match agents {
            [only] if prefix == DEFAULT_ANNOTATION_PREFIX && !only.annotation_prefix.is_empty() => {
                &only.annotation_prefix
            }
            _ => prefix,
        };
        Self {
            text,
            prefix,
            agents,
            setting,
            findings,
        }
    }

    pub fn document(&mut self, tree: &Node) {
        self.visit(tree, "", tree);
    }

    /// `node` is the value of `key`, somewhere in `object`.
    fn visit(&mut self, node: &Node, key: &str, object: &Node) {
        let is_object = node.get("apiVersion").and(node.get("kind")).is_some();
        let object = if is_object { node } else { object };
        for release in release::in_object(node) {
            self.release(&release);
        }
        if key == "data" && kind_of(object) == "ConfigMap" {
            for entry in node.entries() {
                self.config_file(entry, object);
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

    fn release(&mut self, release: &Release<'_>) {
        let examine = |findings: &mut Findings, tree: &Node| {
            for tree in release::our_values(tree, release.is_ours) {
                values::examine(tree, release.complete, self.setting, findings);
            }
        };
        if release.values.as_text().is_none() {
            return examine(self.findings, release.values);
        }
        self.findings.within(
            release.values,
            self.text,
            |inner, text| match yaml::document(text, super::BOUNDS) {
                Ok(tree) => examine(inner, &tree),
                Err(problem) if release.is_ours => inner.error(problem),
                Err(_) => {}
            },
        );
    }

    fn config_file(&mut self, entry: &Entry, config_map: &Node) {
        let agent = self.agents.iter().find(|agent| agent.mounts(config_map));
        let text = entry.value.as_text().unwrap_or_default();
        let tree = yaml::document(text, file::BOUNDS).ok();
        // Flux reads values from a ConfigMap, and its HelmRelease may add to them.
        let is_values = |tree: &Node| {
            values::is_named_for_values(&entry.key) && !release::our_values(tree, false).is_empty()
        };
        if agent.is_none() && tree.as_ref().is_some_and(is_values) {
            self.release(&Release {
                values: &entry.value,
                complete: false,
                is_ours: false,
            });
        } else if holds_gates_file(entry, tree.as_ref(), config_map) {
            let setting = Setting {
                install: agent.map(|agent| agent.install.clone()),
                ..self.setting.clone()
            };
            self.findings
                .within(&entry.value, self.text, |inner, text| {
                    inner.gates_file(GatesFile::parse(text), &setting);
                });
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
        // With several installs, nothing says which of them runs on this node.
        let agent = self.agents.first().filter(|_| self.agents.len() == 1);
        let setting = Setting {
            node_pool: NodePool::of(object),
            install: agent.map(|agent| agent.install.clone()),
            ..self.setting.clone()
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
            if agent.is_some_and(|agent| agent.annotation_prefix.is_empty()) {
                self.findings.warn(entry.at.problem(format!(
                    "no agent reads {key}, because the DaemonSet has an empty --annotation-prefix; put the gate in the gates file"
                )));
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

fn kind_of(object: &Node) -> &str {
    object.text_at(&["kind"])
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

/// Other programs have `gates` in their configuration too, so that word alone is not enough.
fn holds_gates_file(entry: &Entry, tree: Option<&Node>, config_map: &Node) -> bool {
    let text = entry.value.as_text().unwrap_or_default();
    let named_for_it = entry.key.starts_with("gates.")
        && config_map
            .text_at(&["metadata", "name"])
            .contains("nodegate");
    let is_check = |check: &Node| crate::gate::kind::names().any(|kind| check.get(kind).is_some());
    let is_gate = |gate: &Entry| {
        let checks = gate.value.get("checks");
        checks.is_some_and(|checks| checks.items().iter().any(is_check))
    };
    named_for_it
        || match tree {
            Some(tree) => tree
                .get("gates")
                .is_some_and(|gates| gates.entries().iter().any(is_gate)),
            None => entry.key.starts_with("gates.") && text.contains("checks"),
        }
}
