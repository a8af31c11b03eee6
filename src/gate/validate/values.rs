//! The gates in the Helm chart's values, judged against what the same values allow.

use std::str::FromStr;

use super::Findings;
use super::lint::{Chart, Setting};
use crate::gate::Allow;
use crate::gate::fields::Field;
use crate::gate::file::{self, GatesFile};
use crate::gate::problem::nearest;
use crate::gate::yaml::{Node, Value};

/// Values of the chart that no slip of indentation could bring out of a gate.
const TELLING: [&str; 23] = [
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
    "podAnnotations",
    "podLabels",
    "podMonitor",
    "priorityClassName",
    "prometheusRule",
    "readAnyFile",
    "tolerations",
    "updateStrategy",
];
/// These might be a slip in a gates file, so they count only in a file that is named for values.
const DOUBTFUL: [&str; 3] = ["nodeSelector", "port", "resources"];

pub fn are_these(tree: &Node, file_name: &str) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| tree.get(key).is_some());
    has(&TELLING) || (file_name.contains("values") && has(&DOUBTFUL))
}

pub fn judge(tree: &Node, findings: &mut Findings) {
    // The rest is for Helm to judge, by the chart's schema.
    let ours = tree
        .entries()
        .iter()
        .filter(|entry| nearest(&entry.key, &file::FIELDS).is_some());
    let gates_file = Node {
        value: Value::Map(ours.cloned().collect()),
        ..tree.clone()
    };
    let mut paths: Vec<_> = list(tree, &["hostPaths"]);
    let mounts = tree.get("extraVolumeMounts").map_or(&[][..], Node::items);
    paths.extend(
        mounts
            .iter()
            .filter_map(|mount| Some(mount.get("mountPath")?.as_text()?.into())),
    );
    let chart = Chart {
        allow: Allow {
            paths,
            hosts: Vec::new(),
            taints: list(tree, &["allow", "taints"]),
            add_taints: list(tree, &["allow", "addTaints"]),
            exec: list(tree, &["allow", "exec"]),
            delete_node: is_on(tree, &["allow", "deleteNode"]),
        },
        host_pid: is_on(tree, &["hostPID"]),
    };
    let setting = Setting {
        chart: Some(chart),
        ..Setting::default()
    };
    findings.gates_file(GatesFile::from_tree(&gates_file), &setting);
}

fn list<T: FromStr>(tree: &Node, path: &[&str]) -> Vec<T> {
    let items = tree.find(path).map_or(&[][..], Node::items).iter();
    items
        .filter_map(|item| item.as_text()?.parse().ok())
        .collect()
}

fn is_on(tree: &Node, path: &[&str]) -> bool {
    tree.find(path)
        .is_some_and(|node| Field { name: "", node }.flag() == Ok(true))
}
