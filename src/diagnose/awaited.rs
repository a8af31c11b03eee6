//! DaemonSets that a gate waits for, and whose pod can never come.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::install::Origin;
use super::node::GatedNode;
use super::{Cluster, Findings, gates, taints};
use crate::gate::kind::cluster::{DaemonSets, Pod, PodMatch};
use crate::gate::problem::nearest;
use crate::gate::taint::status_key;
use crate::gate::{Effect, Gate, Kind, Mode, OnTimeout, Taint};
use crate::model::daemon_set::DaemonSet;

/// For each DaemonSet by its index: the gates that wait for it, and the keys that it must tolerate.
type Lacking = BTreeMap<usize, (BTreeSet<String>, BTreeSet<String>)>;

pub fn find(cluster: &Cluster, nodes: &[GatedNode<'_>], findings: &mut Findings) {
    let served = nodes
        .iter()
        .filter(|node| node.is_selected() || node.release.is_none());
    let on_nodes = served.flat_map(|node| node.usable_gates().map(move |gate| (gate, Some(node))));
    // A pool that is scaled to zero has no node to show the fault.
    let declared = gates::declared(cluster, nodes);
    let unused = declared.iter().filter(|declared| declared.nodes.is_empty());
    find_for(
        on_nodes.chain(unused.map(|declared| (&declared.gate, None))),
        cluster,
        findings,
    );
}

/// For these gates, each on a node or on none.
pub fn find_for<'a>(
    gates: impl Iterator<Item = (&'a Gate, Option<&'a GatedNode<'a>>)>,
    cluster: &Cluster,
    findings: &mut Findings,
) {
    let Some(all) = &cluster.daemon_sets else {
        return;
    };
    let mut lacking = Lacking::new();
    for (gate, node) in gates {
        examine(gate, node, cluster, all, &mut lacking, findings);
    }
    for (index, (gates, keys)) in lacking {
        if !will_be_given_tolerations(&all[index], cluster) {
            lacks_tolerations(&all[index], gates, &keys, findings);
        }
    }
}

fn examine(
    gate: &Gate,
    node: Option<&GatedNode<'_>>,
    cluster: &Cluster,
    all: &[DaemonSet],
    lacking: &mut Lacking,
    findings: &mut Findings,
) {
    let belongs =
        |daemon_set: &DaemonSet| node.is_none_or(|node| exclusion(daemon_set, node).is_none());
    for kind in gate.kinds() {
        let awaited = all
            .iter()
            .enumerate()
            .filter(|(_, daemon_set)| awaits(kind, daemon_set) && belongs(daemon_set));
        for (index, daemon_set) in awaited {
            for taint in held_with(gate, node)
                .into_iter()
                .filter(|taint| !daemon_set.placement().tolerates(taint))
            {
                let (gates, keys) = lacking.entry(index).or_default();
                gates.insert(gate.name.clone());
                keys.insert(taint.key);
            }
        }
    }
    // A member of `anyOf` may name what this cluster does not have.
    for check in &gate.checks {
        let named: Vec<_> = all
            .iter()
            .filter(|daemon_set| awaits(&check.kind, daemon_set))
            .collect();
        match (named.first(), node) {
            (None, _) => match &check.kind {
                Kind::Pod(pod) => absent(gate, pod, cluster, all, findings),
                Kind::DaemonSets(DaemonSets {
                    selector: Some(selector),
                    ..
                }) => {
                    findings.add(
                        "missing-daemonset",
                        format!("gate/{}", gate.name),
                        format!("gate {} waits for DaemonSets with {selector}, and there is none", gate.name),
                        "install them, or correct the check. Its selector is for a DaemonSet's own labels, not its pods'",
                    );
                }
                _ => {}
            },
            (Some(first), Some(node)) if !named.iter().any(|daemon_set| belongs(daemon_set)) => {
                let cause = exclusion(first, node).unwrap_or_default();
                findings.add(
                    "daemonset-elsewhere",
                    node.object(),
                    format!("gate {} waits for the DaemonSet {}, which {cause}", gate.name, first.full_name()),
                    "change that DaemonSet's nodeSelector, affinity or tolerations, or narrow the gate's nodeSelector",
                );
            }
            _ => {}
        }
    }
}

/// Why the DaemonSet would not run on the node even after every gate has released it.
fn exclusion(daemon_set: &DaemonSet, node: &GatedNode<'_>) -> Option<String> {
    if !daemon_set.placement().selects(node.node) {
        return Some("does not select the node".to_owned());
    }
    // A mistyped startup taint is a finding of its own.
    let is_a_gates = |taint: &Taint| {
        !node.gates_of(taint).is_empty()
            || node.added_by(taint).is_some()
            || node.is_removable(taint)
            || taints::ungated(node, taint).is_some()
    };
    let taint = node
        .taints_that_bar(daemon_set.placement())
        .find(|taint| !is_a_gates(taint))?;
    Some(format!("does not tolerate the node's taint {taint}"))
}

fn awaits(kind: &Kind, daemon_set: &DaemonSet) -> bool {
    match kind {
        Kind::Pod(pod) => {
            pod.namespace == daemon_set.metadata.namespace && matches(pod, daemon_set)
        }
        // Without a selector, the check passes over a DaemonSet that cannot come.
        Kind::DaemonSets(DaemonSets {
            namespaces,
            selector: Some(selector),
            except,
        }) => {
            selector.matches(&daemon_set.metadata.labels)
                && (namespaces.is_empty() || namespaces.contains(&daemon_set.metadata.namespace))
                && !except.contains(&daemon_set.full_name())
        }
        _ => false,
    }
}

/// In whatever namespace.
fn matches(pod: &Pod, daemon_set: &DaemonSet) -> bool {
    match &pod.matching {
        PodMatch::DaemonSet(name) => *name == daemon_set.metadata.name,
        PodMatch::Selector(selector) => selector.matches(daemon_set.pod_labels()),
    }
}

/// The taints that are on the node while `gate` waits, now or later.
fn held_with(gate: &Gate, node: Option<&GatedNode<'_>>) -> Vec<Taint> {
    let Some(own) = gate.taint.as_ref() else {
        return Vec::new();
    };
    let present = node.and_then(|node| node.taints().iter().find(|taint| own.matches(taint)));
    let startup = match present {
        Some(taint) => taint.clone(),
        None if gate.auto_taint => Taint::auto(&own.key),
        None => Taint::new(
            &own.key,
            own.value.as_deref().unwrap_or_default(),
            own.effect.clone().unwrap_or(Effect::NoSchedule),
        ),
    };
    let again = (gate.mode != Mode::Startup).then(|| Taint::hold(&own.hold_key(&gate.name)));
    let swapped =
        (gate.on_timeout == OnTimeout::Replace).then(|| Taint::hold(&status_key(&gate.name)));
    [startup].into_iter().chain(again).chain(swapped).collect()
}

fn will_be_given_tolerations(daemon_set: &DaemonSet, cluster: &Cluster) -> bool {
    cluster
        .releases()
        .iter()
        .any(|release| match &release.origin {
            Origin::Planned(planned) => planned
                .tolerate
                .iter()
                .any(|entry| entry.covers(daemon_set)),
            Origin::Installed(_) => false,
        })
}

fn lacks_tolerations(
    daemon_set: &DaemonSet,
    gates: BTreeSet<String>,
    keys: &BTreeSet<String>,
    findings: &mut Findings,
) {
    const PATH: &str = "/spec/template/spec/tolerations";
    let tolerations = keys
        .iter()
        .map(|key| json!({"key": key, "operator": "Exists"}));
    let patch: Value = if daemon_set.placement().tolerations.is_empty() {
        json!([{"op": "add", "path": PATH, "value": Value::from_iter(tolerations)}])
    } else {
        tolerations
            .map(|value| json!({"op": "add", "path": format!("{PATH}/-"), "value": value}))
            .collect()
    };
    let and =
        |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(" and ");
    let finding = findings.add(
        "missing-toleration",
        format!("daemonset/{}", daemon_set.full_name()),
        format!(
            "{} does not tolerate {}, so its pod cannot come while gate {} waits for it",
            daemon_set.full_name(),
            and(keys),
            and(&gates)
        ),
        "list it in the chart's `tolerate`, or patch it, which restarts its pods",
    );
    // Kubernetes allows no quote in a name or a key.
    let (namespace, name) = (&daemon_set.metadata.namespace, &daemon_set.metadata.name);
    finding.command = Some(format!(
        "kubectl -n {namespace} patch daemonset {name} --type=json -p '{patch}'"
    ));
}

/// No DaemonSet makes the pod that `pod` waits for.
fn absent(gate: &Gate, pod: &Pod, cluster: &Cluster, all: &[DaemonSet], findings: &mut Findings) {
    let namespace = &pod.namespace;
    let no_namespace = cluster
        .namespaces
        .as_ref()
        .filter(|known| !known.contains(namespace));
    let cause = match &pod.matching {
        _ if no_namespace.is_some() => format!("there is no namespace {namespace}"),
        PodMatch::DaemonSet(_) => format!("the namespace {namespace} has no such DaemonSet"),
        // The pod may be a Job's, or a static one.
        PodMatch::Selector(_) => return,
    };
    let in_namespace = all
        .iter()
        .filter(|other| other.metadata.namespace == *namespace);
    let names: Vec<&str> = in_namespace
        .map(|other| other.metadata.name.as_str())
        .collect();
    let namespaces: Vec<&str> = no_namespace
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect();
    let elsewhere = all.iter().filter(|other| matches(pod, other));
    let fix = if let Some(other) =
        elsewhere.min_by_key(|other| strsim::levenshtein(&other.metadata.namespace, namespace))
    {
        format!(
            "there is a DaemonSet {}, so write `namespace: {}` in the check",
            other.full_name(),
            other.metadata.namespace
        )
    } else if let Some(near) =
        nearest(&pod.matching.to_string(), &names).or(nearest(namespace, &namespaces))
    {
        format!("correct the check; did you mean {near}?")
    } else {
        "install it, or correct the check".to_owned()
    };
    findings.add(
        "missing-daemonset",
        format!("gate/{}", gate.name),
        format!(
            "gate {} waits for a pod of {namespace}/{}, but {cause}",
            gate.name, pod.matching
        ),
        fix,
    );
}
