//! The Helm chart's values: how to recognise them, and what they say about an install.

use std::str::FromStr;

use super::{Findings, Install, Setting, Spelling, helm};
use crate::gate::fields::Field;
use crate::gate::file::{GatesFile, SELECTOR};
use crate::gate::problem::nearest;
use crate::gate::table::Table;
use crate::gate::yaml::{Node, Value};
use crate::gate::{Allow, Gate, Problem, kind};

/// Keys that only the chart's values have at their top level.
const CERTAIN: &[&str] = &[
    "admissionPolicy",
    "affinity",
    "allow",
    "annotationPrefix",
    "apiServer",
    "dryRun",
    "extraEnv",
    "extraVolumeMounts",
    "extraVolumes",
    "hostNetwork",
    "hostPID",
    "hostPaths",
    "image",
    "imagePullSecrets",
    "logFormat",
    "mutatingPolicy",
    "podAnnotations",
    "podLabels",
    "podMonitor",
    "priorityClassName",
    "prometheusRule",
    "readAnyFile",
    "runAsUser",
    "tolerate",
    "tolerations",
    "updateStrategy",
];
/// A gates file has these too, or might by mistake. They count only in a file that is named for values.
const POSSIBLE: &[&str] = &["gates", "nodeSelector", "port", "resources"];

/// One set of values, read.
pub struct Values {
    /// As written, without the chart's defaults.
    pub tree: Node,
    pub file: GatesFile,
    pub install: Install,
    /// Each value that Helm would change on its way to the agent.
    pub misreadings: Vec<Problem>,
}

pub fn is_named_for_values(file_name: &str) -> bool {
    file_name.contains("values")
}

pub fn are_these(tree: &Node, file_name: &str) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| tree.get(key).is_some());
    let is_empty = matches!(&tree.value, Value::Map(entries) if entries.is_empty());
    has(CERTAIN) || (is_named_for_values(file_name) && (has(POSSIBLE) || is_empty))
}

/// Whether `tree` has gates of ours, perhaps misspelt. Other programs have `gates` too.
pub fn has_gates(tree: &Node) -> bool {
    let kinds = Vec::from_iter(kind::names());
    let mut checks = similar(tree, &["gates"])
        .flat_map(Node::entries)
        .flat_map(|gate| similar(&gate.value, &["checks"]))
        .flat_map(Node::items);
    checks.any(|check| similar(check, &kinds).next().is_some())
}

/// The values of the keys that are, or nearly are, one of `names`.
fn similar<'a>(map: &'a Node, names: &'a [&str]) -> impl Iterator<Item = &'a Node> {
    let entries = map.entries().iter();
    entries
        .filter(|entry| nearest(&entry.key, names).is_some())
        .map(|entry| &entry.value)
}

/// Our values within an umbrella chart's: under the chart's name, or under an alias that has gates.
pub fn of_subcharts(tree: &Node) -> Vec<&Node> {
    let mut found = Vec::new();
    if tree.get("gates").is_some() && has_gates(tree) {
        return found;
    }
    for entry in tree.entries().iter().filter(|entry| &*entry.key != "gates") {
        let values = &entry.value;
        let by_name = &*entry.key == "nodegate"
            && matches!(values.value, Value::Map(_))
            && values.get("checks").is_none();
        if by_name || has_gates(values) {
            found.push(values);
        } else {
            found.extend(of_subcharts(values));
        }
    }
    found
}

impl Values {
    /// Fails with the first problem that is not one gate's own.
    pub fn read(tree: &Node) -> Result<Self, Problem> {
        let mut findings = Findings::default();
        let install = install(tree, &mut findings);
        if let Some((_, problem)) = findings.problems.into_iter().next() {
            return Err(problem);
        }
        let file = gates_file(tree)?;
        Ok(Self {
            tree: tree.clone(),
            misreadings: helm::misreadings(tree, &file.gates),
            file,
            install,
        })
    }
}

/// `complete` is false where more values come from elsewhere, and may allow what these do not.
pub fn examine(tree: &Node, complete: bool, setting: &Setting, findings: &mut Findings) {
    let install = install(tree, findings);
    let setting = Setting {
        install: complete.then_some(install),
        ..setting.clone()
    };
    let mut file = gates_file(tree);
    if let Ok(file) = &mut file {
        // A gate with no `checks` only changes one that the other values declare.
        let is_whole = |gate: &Node| similar(gate, &["checks"]).next().is_some();
        let known = [Gate::NAMES, &[SELECTOR]].concat();
        for change in (file.gates).extract_if(.., |gate| !complete && !is_whole(&gate.tree)) {
            let name = format!("gate {}", change.name);
            if let Err(problem) = Field::new(&name, &change.tree).fields(&known) {
                findings.error(problem);
            }
        }
        for problem in helm::misreadings(tree, &file.gates) {
            findings.warn(problem);
        }
    }
    findings.gates_file(file, &setting);
}

fn gates_file(tree: &Node) -> Result<GatesFile, Problem> {
    // Helm checks the other keys against the chart's schema.
    let entries = tree.entries().iter();
    let ours = entries.filter(|entry| nearest(&entry.key, GatesFile::NAMES).is_some());
    let mut file = GatesFile::from_tree(&Node {
        value: Value::Map(ours.cloned().collect()),
        ..tree.clone()
    })?;
    // That is how one values file takes out a gate of another.
    file.gates.retain(|gate| !gate.tree.is_null());
    Ok(file)
}

fn install(tree: &Node, findings: &mut Findings) -> Install {
    Install {
        allow: Allow {
            paths: list(tree, &["hostPaths"], findings),
            hosts: list(tree, &["allow", "hosts"], findings),
            taints: list(tree, &["allow", "taints"], findings),
            add_taints: list(tree, &["allow", "addTaints"], findings),
            exec: list(tree, &["allow", "exec"], findings),
            sockets: list(tree, &["allow", "sockets"], findings),
            delete_node: is_on(tree, &["allow", "deleteNode"]),
        },
        host_pid: is_on(tree, &["hostPID"]),
        sees_pods: tree.find(&["allow", "pods"]).is_none()
            || is_on(tree, &["allow", "pods"])
            || is_on(tree, &["allow", "daemonSets"])
            || is_on(tree, &["allow", "deleteNode"]),
        sees_daemon_sets: is_on(tree, &["allow", "daemonSets"]),
        sees_devices: is_on(tree, &["allow", "devices"]),
        sees_events: is_on(tree, &["allow", "events"]),
        has_default_user: !is_on(tree, &["readAnyFile"])
            && tree.get("runAsUser").is_none_or(Node::is_null),
        spelling: Spelling::Values,
    }
}

/// An entry that cannot be read becomes a flag that no agent starts with.
fn list<T: FromStr<Err: ToString>>(tree: &Node, path: &[&str], findings: &mut Findings) -> Vec<T> {
    let name = &path.join(".");
    let read = |node| {
        Field::new(name, node).parse(|text| text.parse().map_err(|error: T::Err| error.to_string()))
    };
    let items = tree.items_at(path).iter();
    items
        .filter_map(|node| read(node).map_err(|problem| findings.error(problem)).ok())
        .collect()
}

pub fn is_on(tree: &Node, path: &[&str]) -> bool {
    tree.find(path)
        .is_some_and(|node| Field::new("", node).flag() == Ok(true))
}
