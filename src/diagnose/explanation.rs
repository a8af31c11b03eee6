//! Why one node takes no pods.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::node::GatedNode;
use super::rows::{self, NO_AGENT, Row, Urgency};
use super::{Cluster, Finding, Findings, agents, awaited, taints};
use crate::gate::sources::DEFAULT_ANNOTATION_PREFIX;
use crate::gate::{AGENT, Effect, Taint};
use crate::model::{Node, Reason, UNREGISTERED, ready_label_key};

/// The owners of well-known taints, by the start of the key, and what each taint means.
const KNOWN_TAINTS: [(&str, &str, &str); 11] = [
    (
        "node.kubernetes.io/not-ready",
        "Kubernetes",
        "removed when the kubelet reports Ready, which needs the CNI",
    ),
    (
        "node.kubernetes.io/unreachable",
        "Kubernetes",
        "removed when the kubelet reports again",
    ),
    (
        "node.kubernetes.io/unschedulable",
        "Kubernetes",
        "the node is cordoned; `kubectl uncordon` removes it",
    ),
    (
        "node.kubernetes.io/out-of-service",
        "an administrator",
        "the node was marked as shut down; remove it by hand",
    ),
    (
        "node.kubernetes.io/",
        "Kubernetes",
        "removed when the Node's condition of that name ends",
    ),
    (
        "node-role.kubernetes.io/",
        "the cluster's installer",
        "it keeps the node for that role",
    ),
    (
        "node.cloudprovider.kubernetes.io/",
        "the cloud controller manager",
        "removed when the machine is set up and running",
    ),
    (
        UNREGISTERED,
        "Karpenter",
        "removed when it has registered the Node",
    ),
    (
        "karpenter.sh/",
        "Karpenter",
        "it is about to remove the node",
    ),
    (
        "ToBeDeletedByClusterAutoscaler",
        "Cluster Autoscaler",
        "it is removing the node",
    ),
    (
        "DeletionCandidateOfClusterAutoscaler",
        "Cluster Autoscaler",
        "it finds the node unneeded, and may remove it",
    ),
];

/// An agent's `/status`. Reasons and verdicts are text, since a newer agent may know more of them.
#[derive(Deserialize)]
pub struct AgentStatus {
    gates: Vec<LiveGate>,
}

#[derive(Deserialize)]
struct LiveGate {
    node: String,
    name: String,
    reason: String,
    since: Option<Timestamp>,
    message: String,
    #[serde(default)]
    checks: Vec<Check>,
}

#[derive(Deserialize, Serialize)]
pub struct Check {
    pub name: String,
    pub verdict: String,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub ready: bool,
    pub node: String,
    pub agent: Agent,
    pub gates: Vec<Gate>,
    pub taints: Vec<OwnedTaint>,
    pub ready_labels: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Agent {
    /// `NAMESPACE/NAME`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The gates are as it gave them just now, and not from the Node's conditions.
    pub answered: bool,
    pub message: String,
}

#[derive(Serialize)]
pub struct Gate {
    #[serde(flatten)]
    pub row: Row,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnedTaint {
    pub taint: String,
    pub keeps_pods_off: bool,
    pub owner: String,
    pub message: String,
}

impl AgentStatus {
    /// A pod's address may have passed to another machine.
    pub fn is_about(&self, node: &Node) -> bool {
        self.gates
            .iter()
            .all(|gate| gate.node == node.metadata.name)
    }
}

impl Cluster {
    /// The namespace and name of the agent's pod on `node`, and the port of its `/status`.
    pub fn agent_to_ask<'a>(&'a self, node: &'a Node) -> Option<(&'a str, &'a str, u16)> {
        let node = GatedNode::new(node, self);
        let pod = node
            .agent_pod()
            .filter(|pod| pod.status.phase == "Running")?;
        Some((
            &pod.metadata.namespace,
            &pod.metadata.name,
            node.release?.installed()?.port?,
        ))
    }

    pub fn explain(&self, node: &Node, status: Option<AgentStatus>) -> Explanation {
        let nodes = [GatedNode::new(node, self)];
        let node = &nodes[0];
        let mut findings = Findings::default();
        agents::find(self, &nodes, &mut findings);
        taints::find(&nodes, &mut findings);
        awaited::find_for(
            node.usable_gates().map(|gate| (gate, Some(node))),
            self,
            &mut findings,
        );

        let agent = agent(node, self, status.is_some());
        let gates = gates(node, status);
        let awaits_agent = |taint: &Taint| {
            taint.is_auto()
                || !node.gates_of(taint).is_empty()
                || taints::ungated(node, taint).is_some()
        };
        let labels = node.node.ready_labels();
        Explanation {
            ready: gates
                .iter()
                .all(|gate| gate.row.urgency() == Urgency::Released)
                && !node.taints().iter().any(awaits_agent),
            node: node.node.metadata.name.clone(),
            agent,
            gates,
            taints: node
                .taints()
                .iter()
                .map(|taint| owned(node, taint))
                .collect(),
            ready_labels: labels
                .map(|(gate, value)| (ready_label_key(gate), value.to_owned()))
                .collect(),
            findings: findings.all,
        }
    }
}

fn agent(node: &GatedNode<'_>, cluster: &Cluster, answered: bool) -> Agent {
    let pod = node.agent_pod();
    let name = pod.map(|pod| format!("{}/{}", pod.metadata.namespace, pod.metadata.name));
    let pods_unknown = cluster.releases.is_none()
        || node
            .release
            .and_then(|release| release.installed())
            .is_some_and(|installed| installed.pods.is_none());
    let mut message = match pod.zip(name.as_ref()) {
        Some((pod, name)) => format!(
            "{name} is {}",
            agents::trouble(pod).unwrap_or_else(|| "Ready".to_owned())
        ),
        None if pods_unknown => "not known".to_owned(),
        None => "none on this node".to_owned(),
    };
    if pod.is_some() && node.release.is_some_and(|release| release.dry_run) {
        message += ". It runs with dryRun, so it removes no taint";
    }
    if !answered && node.node.gate_conditions().next().is_some() {
        message += ". The gates below are as an agent last wrote them on the Node";
    }
    Agent {
        pod: name,
        answered,
        message,
    }
}

fn gates(node: &GatedNode<'_>, status: Option<AgentStatus>) -> Vec<Gate> {
    let prefix = node.release.map_or(DEFAULT_ANNOTATION_PREFIX, |release| {
        &release.annotation_prefix
    });
    let mut rows = rows::of(node.node, prefix);
    // Where the gates are known, the taints and the findings tell what these rows guess at.
    let is_guess = |row: &Row| {
        row.name != AGENT
            && !node.gates.by_name.contains_key(&row.name)
            && node.reason(&row.name).is_none()
    };
    rows.retain(|row| !(node.knows_every_gate() && is_guess(row)));
    let mut gates: Vec<Gate> = match status {
        Some(status) => {
            let live = |gate: LiveGate| Gate {
                row: Row {
                    held_seconds: rows
                        .iter()
                        .find(|row| row.name == gate.name)
                        .and_then(|row| row.held_seconds),
                    ready_label: node.node.ready_label(&gate.name).cloned(),
                    ..Row::new(
                        &gate.node,
                        &gate.name,
                        &gate.reason,
                        gate.since,
                        &gate.message,
                    )
                },
                checks: gate.checks,
            };
            status.gates.into_iter().map(live).collect()
        }
        None => rows
            .into_iter()
            .map(|row| Gate {
                row,
                checks: Vec::new(),
            })
            .collect(),
    };
    for name in node.gates.by_name.keys().filter(|_| node.is_selected()) {
        if gates.iter().all(|gate| gate.row.name != *name) {
            let message = "no agent has reported on this gate yet";
            gates.push(Gate {
                row: Row::new(&node.node.metadata.name, name, NO_AGENT, None, message),
                checks: Vec::new(),
            });
        }
    }
    gates.sort_by_key(|gate| gate.row.urgency());
    gates
}

fn owned(node: &GatedNode<'_>, taint: &Taint) -> OwnedTaint {
    let gates = node.gates_of(taint);
    let known = KNOWN_TAINTS
        .iter()
        .find(|(start, ..)| taint.key.starts_with(start));
    let (owner, message) = if !gates.is_empty() {
        let invalid = gates
            .iter()
            .any(|gate| node.reason(gate) == Some(Reason::Invalid));
        let when = if invalid {
            "once the gate is corrected and its checks pass"
        } else {
            "when the checks pass"
        };
        (
            format!("gate {}", gates.join(" and gate ")),
            format!("the agent removes it {when}"),
        )
    } else if let Some(gate) = node.added_by(taint) {
        (
            format!("gate {}", gate.name),
            "it is from `addTaints`, and stays".to_owned(),
        )
    } else if let Some((_, owner, message)) = known {
        ((*owner).to_owned(), (*message).to_owned())
    } else if taint.is_auto() {
        (
            "nodegate".to_owned(),
            "it is from `autoTaint`; the agent removes it when its gate passes or is gone"
                .to_owned(),
        )
    } else if taints::ungated(node, taint).is_some() {
        (
            "nobody".to_owned(),
            "it is meant for a gate, but none names it".to_owned(),
        )
    } else if !node.knows_every_gate() && node.is_removable(taint) {
        (
            "unknown".to_owned(),
            "a gate may remove it, but the gates could not be read".to_owned(),
        )
    } else {
        (
            "the node pool, or another controller".to_owned(),
            "nodegate leaves it alone".to_owned(),
        )
    };
    OwnedTaint {
        taint: taint.to_string(),
        keeps_pods_off: taint.effect != Effect::PreferNoSchedule,
        owner,
        message,
    }
}
