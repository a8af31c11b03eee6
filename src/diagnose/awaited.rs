//! DaemonSets that a gate waits for, and whose pod can never come.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::install::{Origin, Release};
use super::node::GatedNode;
use super::{Cluster, Findings, gates, taints};
use crate::gate::kind::cluster::{DaemonSets, Pod, PodMatch};
use crate::gate::problem::nearest;
use crate::gate::taint::status_key;
use crate::gate::{Effect, Gate, Kind, Mode, OnTimeout, Taint, Variables};
use crate::model::daemon_set::DaemonSet;

/// For each DaemonSet by its index: each key that it must tolerate, and the gates that wait for it.
type Lacking = BTreeMap<usize, BTreeMap<String, BTreeSet<String>>>;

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
    for (index, mut keys) in lacking {
        let given = keys_to_be_given(&all[index], cluster);
        keys.retain(|key, _| !given.contains(key));
        if !keys.is_empty() {
            let gates = keys.values().flatten().cloned().collect();
            lacks_tolerations(&all[index], gates, &keys.into_keys().collect(), findings);
        }
    }
}

/// The DaemonSets that the gate waits for on the node, with their indexes.
fn awaited_by<'a>(
    gate: &'a Gate,
    node: Option<&'a GatedNode<'_>>,
    all: &'a [DaemonSet],
) -> impl Iterator<Item = (usize, &'a DaemonSet)> {
    all.iter().enumerate().filter(move |(_, daemon_set)| {
        gate.kinds().any(|kind| awaits(kind, daemon_set)) && belongs(daemon_set, node)
    })
}

fn belongs(daemon_set: &DaemonSet, node: Option<&GatedNode<'_>>) -> bool {
    node.is_none_or(|node| exclusion(daemon_set, node).is_none())
}

/// The gates of the node that cannot pass before `gate` has: its taint, or that of another of them,
/// keeps out a DaemonSet that they wait for. `gate` is the first.
fn stuck_behind<'a>(
    gate: &'a Gate,
    node: Option<&'a GatedNode<'_>>,
    all: &[DaemonSet],
) -> Vec<&'a Gate> {
    let mut stuck = vec![gate];
    let mut free = Vec::from_iter(node.into_iter().flat_map(GatedNode::usable_gates));
    free.retain(|other| other.name != gate.name);
    loop {
        let taints = Vec::from_iter(
            stuck
                .iter()
                .flat_map(|gate| held_with(gate, node).into_iter().take(1)),
        );
        let is_kept_out = |(_, daemon_set): (_, &DaemonSet)| {
            !taints
                .iter()
                .all(|taint| daemon_set.placement().tolerates(taint))
        };
        let is_stuck = |other: &&Gate| awaited_by(other, node, all).any(is_kept_out);
        match free.iter().position(is_stuck) {
            Some(next) => stuck.push(free.remove(next)),
            None => return stuck,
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
    // The taint of any other gate goes by itself, so it only delays the pod.
    let lasting = LazyCell::new(|| {
        let stuck = stuck_behind(gate, node, all).into_iter();
        Vec::from_iter(stuck.flat_map(|gate| held_with(gate, node)))
    });
    for (index, daemon_set) in awaited_by(gate, node, all) {
        for taint in &*lasting {
            if !daemon_set.placement().tolerates(taint) {
                let keys = lacking.entry(index).or_default();
                keys.entry(taint.key.clone())
                    .or_default()
                    .insert(gate.name.clone());
            }
        }
    }
    // A member of `anyOf` may name what this cluster does not have.
    for check in &gate.checks {
        if let Kind::DaemonSets(spec) = &check.kind {
            absent_namespaces(gate, spec, cluster, findings);
        }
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
            (Some(first), Some(node))
                if !named
                    .iter()
                    .any(|daemon_set| belongs(daemon_set, Some(node))) =>
            {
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

/// What a planned install's `tolerate` will cover: the taints of its own gates, and no annotation's.
fn keys_to_be_given(daemon_set: &DaemonSet, cluster: &Cluster) -> BTreeSet<String> {
    let covers = |release: &&Release| match &release.origin {
        Origin::Planned(planned) => (planned.tolerate.iter()).any(|entry| entry.covers(daemon_set)),
        Origin::Installed(_) => false,
    };
    let files = cluster
        .releases()
        .iter()
        .filter(covers)
        .filter_map(Release::gates);
    let gates = files
        .flat_map(|file| &file.gates)
        .filter_map(|gate| gate.gate(&Variables::placeholders()).ok());
    let taints = gates.flat_map(|gate| held_with(&gate, None));
    taints.map(|taint| taint.key).collect()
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
        "patch it; or, for the chart's own gates, list it in `tolerate` and run `kubectl rollout restart` on it. Either restarts its pods",
    );
    // Kubernetes allows no quote in a name or a key.
    let (namespace, name) = (&daemon_set.metadata.namespace, &daemon_set.metadata.name);
    finding.command = Some(format!(
        "kubectl -n {namespace} patch daemonset {name} --type=json -p '{patch}'"
    ));
}

/// With no DaemonSet to wait for in a namespace, the check passes at once.
fn absent_namespaces(gate: &Gate, spec: &DaemonSets, cluster: &Cluster, findings: &mut Findings) {
    let Some(known) = &cluster.namespaces else {
        return;
    };
    for namespace in spec.namespaces.iter().filter(|name| !known.contains(*name)) {
        let known = Vec::from_iter(known.iter().map(String::as_str));
        findings.add(
            "missing-daemonset",
            format!("gate/{}", gate.name),
            format!(
                "gate {} waits for the DaemonSets of {namespace}, but there is no such namespace",
                gate.name
            ),
            mend(nearest(namespace, &known)),
        );
    }
}

fn mend(nearest: Option<&str>) -> String {
    match nearest {
        Some(near) => format!("correct the check; did you mean {near}?"),
        None => "install it, or correct the check".to_owned(),
    }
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
    } else {
        mend(nearest(&pod.matching.to_string(), &names).or(nearest(namespace, &namespaces)))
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
