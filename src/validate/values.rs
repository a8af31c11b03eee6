//! The gates in the Helm chart's values, judged against what the same values allow.

use std::str::FromStr;

use super::{Findings, Install, Setting};
use crate::gate::Allow;
use crate::gate::fields::Field;
use crate::gate::file::GatesFile;
use crate::gate::problem::nearest;
use crate::gate::table::Table;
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
/// A gates file has these too, or might by a slip, so they count only in a file that is named for values.
const DOUBTFUL: [&str; 4] = ["gates", "nodeSelector", "port", "resources"];

pub fn are_these(tree: &Node, file_name: &str) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| tree.get(key).is_some());
    has(&TELLING) || (file_name.contains("values") && has(&DOUBTFUL))
}

pub fn judge(tree: &Node, findings: &mut Findings) {
    // The rest is for Helm to judge, by the chart's schema.
    let ours = tree
        .entries()
        .iter()
        .filter(|entry| nearest(&entry.key, GatesFile::NAMES).is_some());
    let gates_file = Node {
        value: Value::Map(ours.cloned().collect()),
        ..tree.clone()
    };
    let mut paths: Vec<_> = list(tree, &["hostPaths"], findings);
    let mounts = tree.get("extraVolumeMounts").map_or(&[][..], Node::items);
    paths.extend(
        mounts
            .iter()
            .filter_map(|mount| Some(mount.get("mountPath")?.as_text()?.into())),
    );
    let install = Install {
        allow: Allow {
            paths,
            hosts: list(tree, &["allow", "hosts"], findings),
            taints: list(tree, &["allow", "taints"], findings),
            add_taints: list(tree, &["allow", "addTaints"], findings),
            exec: list(tree, &["allow", "exec"], findings),
            delete_node: is_on(tree, &["allow", "deleteNode"]),
        },
        host_pid: is_on(tree, &["hostPID"]),
        sees_pods: tree.find(&["allow", "pods"]).is_none()
            || is_on(tree, &["allow", "pods"])
            || is_on(tree, &["allow", "deleteNode"]),
    };
    let setting = Setting {
        install: Some(install),
        ..Setting::default()
    };
    let mut read = GatesFile::from_tree(&gates_file);
    if let Ok(file) = &mut read {
        // That is how one values file takes out a gate of another.
        file.gates.retain(|gate| !gate.tree.is_null());
    }
    findings.gates_file(read, &setting);
}

/// An entry that cannot be read becomes a flag that no agent starts with.
fn list<T: FromStr<Err: ToString>>(tree: &Node, path: &[&str], findings: &mut Findings) -> Vec<T> {
    let name = &path.join(".");
    let items = tree.find(path).map_or(&[][..], Node::items).iter();
    let read = |node| {
        Field::new(name, node).parse(|text| text.parse().map_err(|error: T::Err| error.to_string()))
    };
    items
        .filter_map(|node| read(node).map_err(|problem| findings.error(problem)).ok())
        .collect()
}

fn is_on(tree: &Node, path: &[&str]) -> bool {
    tree.find(path)
        .is_some_and(|node| Field::new("", node).flag() == Ok(true))
}
