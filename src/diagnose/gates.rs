//! Gates that cannot be used, that are stuck, that select no node, or that `validate` would warn of.

use std::collections::{BTreeMap, BTreeSet};

use super::autoscalers::Pool;
use super::install::{Origin, Release};
use super::node::GatedNode;
use super::{Cluster, Findings};
use crate::gate::file::FileGate;
use crate::gate::problem::nearest;
use crate::gate::{AGENT, Gate, Variables};
use crate::model::Reason;
use crate::validate::warnings;

const MEND: &str = "correct the gate; `nodegate validate` finds its place in your files";

/// A usable gate of a gates file, with what it selects.
pub struct Declared<'a> {
    pub gate: Gate,
    pub source: &'a FileGate,
    pub release: &'a Release,
    pub nodes: Vec<&'a GatedNode<'a>>,
    /// Karpenter's pools: those of its nodes, and those with no node whose labels it selects.
    pub pools: Vec<&'a Pool>,
}

impl Declared<'_> {
    pub fn object(&self) -> String {
        format!("gate/{}", self.gate.name)
    }
}

pub fn declared<'a>(cluster: &'a Cluster, nodes: &'a [GatedNode<'a>]) -> Vec<Declared<'a>> {
    let mut found = Vec::new();
    for release in cluster.releases() {
        for source in release.gates().iter().flat_map(|file| &file.gates) {
            let Ok(gate) = source.gate(&Variables::placeholders()) else {
                continue;
            };
            let has_it = |node: &&GatedNode<'_>| {
                node.release.is_some_and(|own| std::ptr::eq(own, release))
                    && node.gates.by_name.contains_key(&source.name)
                    && node
                        .gates
                        .unselected
                        .iter()
                        .all(|other| other.name != source.name)
            };
            let selected: Vec<_> = nodes.iter().filter(has_it).collect();
            let selects = |pool: &&Pool| {
                let is_in_it =
                    |node: &GatedNode<'_>| node.karpenter_pool() == Some(&pool.spec.name);
                selected.iter().any(|node| is_in_it(node))
                    || (!nodes.iter().any(is_in_it) && source.applies_to(&pool.labels))
            };
            let pools = cluster.autoscalers.pools.iter().filter(selects).collect();
            found.push(Declared {
                gate,
                source,
                release,
                nodes: selected,
                pools,
            });
        }
    }
    found
}

pub fn find(cluster: &Cluster, nodes: &[GatedNode<'_>], findings: &mut Findings) {
    for release in cluster.releases() {
        if let Some(Err(problem)) = &release.file {
            let message =
                format!("the gates file cannot be read, so every taint is held: {problem}");
            findings.add(
                "invalid-gate",
                release.object(),
                message,
                "restore the file, with `helm upgrade` if the chart made it",
            );
        }
        if let Origin::Planned(planned) = &release.origin {
            for problem in &planned.misreadings {
                add_warning(&problem.to_string(), release.object(), findings);
            }
        }
        for source in release.gates().iter().flat_map(|file| &file.gates) {
            let gate = source
                .gate(&Variables::placeholders())
                .map_err(|broken| broken.problem);
            if let Err(problem) = gate.and_then(|gate| release.install.allow.admit(&gate)) {
                findings.add(
                    "invalid-gate",
                    format!("gate/{}", source.name),
                    problem.message,
                    MEND,
                );
            }
        }
    }
    for node in nodes {
        annotations(node, findings);
        stuck(node, findings);
    }
    for declared in declared(cluster, nodes) {
        if cluster.nodes.is_some() && declared.nodes.is_empty() && declared.pools.is_empty() {
            selects_nothing(&declared, nodes, findings);
        }
        // The finding above has the same words as the warning would.
        if declared.release.install.allow.admit(&declared.gate).is_ok() {
            warn(&declared, cluster, findings);
        }
    }
}

fn annotations(node: &GatedNode<'_>, findings: &mut Findings) {
    let file = node.release.and_then(Release::gates);
    let in_file =
        |name: &str| file.is_some_and(|file| file.gates.iter().any(|gate| gate.name == name));
    // Without the install, its allow-lists are not known.
    for (name, gate) in node.gates.by_name.iter().filter(|_| node.release.is_some()) {
        if let Err(broken) = gate
            && !in_file(name)
        {
            findings.add(
                "invalid-gate",
                node.object(),
                &*broken.problem.message,
                MEND,
            );
        }
    }
    for fault in &node.gates.faults {
        findings.add("invalid-gate", node.object(), &*fault.message, MEND);
    }
}

/// What only an agent can find out, such as data that it may not read, or a webhook that refuses it.
fn stuck(node: &GatedNode<'_>, findings: &mut Findings) {
    if node
        .release
        .is_some_and(|release| release.installed().is_none())
    {
        return;
    }
    for (name, _) in node.node.gate_conditions() {
        let is_told = name == AGENT || node.gates.by_name.get(name).is_some_and(Result::is_err);
        let needs_a_person = |reason: &Reason| {
            matches!(
                reason,
                Reason::Invalid | Reason::Refused | Reason::TimedOut | Reason::Stalled
            )
        };
        if let Some(reason) = node
            .reason(name)
            .filter(needs_a_person)
            .filter(|_| !is_told)
        {
            let message = format!("the agent reports gate {name} as {reason}");
            findings.add(
                "stuck-gate",
                node.object(),
                message,
                "run `nodegate explain` on the node for the cause",
            );
        }
    }
}

fn selects_nothing(declared: &Declared<'_>, nodes: &[GatedNode<'_>], findings: &mut Findings) {
    let Some(wanted) = declared
        .source
        .selector()
        .ok()
        .filter(|selector| !selector.is_empty())
    else {
        return;
    };
    let labels = || nodes.iter().map(|node| &node.node.metadata.labels);
    let keys: BTreeSet<&str> = labels()
        .flat_map(BTreeMap::keys)
        .map(String::as_str)
        .collect();
    let keys = Vec::from_iter(keys);
    // A label that no node has is the likely slip.
    let similar = wanted.required_labels().find_map(|(key, value)| {
        let near_key = nearest(key, &keys)?;
        let values: BTreeSet<&str> = labels()
            .filter_map(|labels| Some(&**labels.get(near_key)?))
            .collect();
        let near_value = match value {
            Some(value) if !values.contains(value) => nearest(value, &Vec::from_iter(values))?,
            _ if near_key == key => return None,
            value => value.or(values.first().copied())?,
        };
        Some(format!("{near_key}={near_value}"))
    });
    let hint = similar.map_or_else(String::new, |label| {
        format!("; there are nodes with {label}")
    });
    findings.add(
        "gate-selects-no-node",
        declared.object(),
        format!(
            "gate {} wants {wanted}, which no node has{hint}",
            declared.gate.name
        ),
        "correct its nodeSelector, unless its pool is scaled to zero",
    );
}

fn warn(declared: &Declared<'_>, cluster: &Cluster, findings: &mut Findings) {
    let none = BTreeMap::new();
    let of_nodes = declared.nodes.iter().map(|node| &node.node.metadata.labels);
    let mut labels: Vec<_> = of_nodes
        .chain(declared.pools.iter().map(|pool| &pool.labels))
        .collect();
    if labels.is_empty() {
        labels.push(&none);
    }
    let mut seen = Vec::new();
    for labels in labels {
        let setting = cluster.autoscalers.setting(declared, labels);
        let pool = setting.node_pool.as_ref().map(|pool| pool.name.clone());
        let place = (setting.platform, setting.karpenter, pool.clone());
        if seen.contains(&place) {
            continue;
        }
        seen.push(place);
        for warning in warnings::of(&declared.gate, &setting) {
            let text = format!("gate {}: {}", declared.gate.name, warning.message);
            let object = match &pool {
                Some(pool) if text.contains("NodePool's") => format!("nodepool/{pool}"),
                _ => declared.object(),
            };
            add_warning(&text, object, findings);
        }
    }
}

/// A warning is the cause, then the fix.
fn add_warning(text: &str, object: String, findings: &mut Findings) {
    let (message, fix) = text
        .rsplit_once("; ")
        .unwrap_or((text, "change the gate or the chart's values"));
    findings.add("gate-warning", object, message, fix);
}
