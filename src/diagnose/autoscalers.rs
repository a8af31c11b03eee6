//! The cluster's autoscalers, and holds that outlast their patience.
//!
//! `validate`'s warnings cover what a gate's own fields show. Here is what only the Nodes show.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gates::{self, Declared};
use super::install::tree_of;
use super::node::GatedNode;
use super::{Cluster, Findings};
use crate::gate::Kind;
use crate::human;
use crate::model::NODE_POOL_LABEL;
use crate::validate::{ClusterAutoscaler, NodePool, Platform, Setting};

#[derive(Default)]
pub struct Autoscalers {
    /// Where its Deployment is in the cluster.
    pub cluster_autoscaler: Option<ClusterAutoscaler>,
    /// Cluster Autoscaler's status ConfigMap is there, so it runs somewhere.
    pub has_status: bool,
    pub pools: Vec<Pool>,
}

/// A Karpenter NodePool, with the labels that every node of it has.
pub struct Pool {
    pub spec: NodePool,
    pub labels: BTreeMap<String, String>,
}

/// Only the command lines are kept, since a cluster may have thousands.
#[derive(Deserialize, Serialize)]
pub struct Deployment {
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    template: Template,
}

#[derive(Deserialize, Serialize)]
struct Template {
    spec: PodSpec,
}

#[derive(Deserialize, Serialize)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Container {
    image: String,
    command: Vec<String>,
    args: Vec<String>,
}

impl Deployment {
    pub fn cluster_autoscaler(&self) -> Option<ClusterAutoscaler> {
        ClusterAutoscaler::of(&tree_of(self)?)
    }
}

impl Pool {
    pub fn of(object: &Value) -> Option<Self> {
        let spec = NodePool::of(&tree_of(object)?)?;
        let written = &object["spec"]["template"]["metadata"]["labels"];
        let mut labels = BTreeMap::deserialize(written).unwrap_or_default();
        labels.insert(NODE_POOL_LABEL.to_owned(), spec.name.clone());
        Some(Self { spec, labels })
    }
}

impl Autoscalers {
    /// Where the gate runs on a node with these labels.
    pub(super) fn setting(
        &self,
        declared: &Declared<'_>,
        labels: &BTreeMap<String, String>,
    ) -> Setting {
        let general = Setting {
            install: Some(declared.release.install.clone()),
            cluster_autoscaler: self.cluster_autoscaler.clone(),
            node_pools: self.pools.iter().map(|pool| pool.spec.clone()).collect(),
            ..Setting::default()
        };
        let mut setting = general.for_gate(&declared.source.tree).for_labels(labels);
        // The warnings have advice of their own for AKS and GKE, whose flags cannot be set.
        if self.has_status && !matches!(setting.platform, Some(Platform::Aks | Platform::Gke)) {
            setting.cluster_autoscaler.get_or_insert_default();
        }
        setting
    }
}

pub(super) fn find(cluster: &Cluster, nodes: &[GatedNode<'_>], findings: &mut Findings) {
    let Autoscalers {
        cluster_autoscaler,
        has_status,
        ..
    } = &cluster.autoscalers;
    let Some(flags) = cluster_autoscaler
        .clone()
        .or(has_status.then(ClusterAutoscaler::default))
    else {
        return;
    };
    let patience = flags.patience();
    for declared in gates::declared(cluster, nodes) {
        let (gate, name) = (&declared.gate, &declared.gate.name);
        let its_nodes: Vec<_> = declared
            .nodes
            .iter()
            .filter(|node| node.karpenter_pool().is_none())
            .collect();
        let is_karpenters =
            its_nodes.is_empty() && !(declared.nodes.is_empty() && declared.pools.is_empty());
        // A long `timeout` gets a warning of its own, and a short one is the user's answer.
        if gate.taint.is_none() || gate.timeout.is_some() || is_karpenters {
            continue;
        }
        let has_ended = |node: &&&GatedNode<'_>| {
            node.state
                .gates
                .get(name)
                .is_some_and(|record| record.ended.is_some())
        };
        let downloads = gate.kinds().any(|kind| matches!(kind, Kind::Dataset(_)));
        let evidence = match its_nodes.iter().filter_map(|node| node.hold(name)).max() {
            Some(longest) if longest > patience => {
                format!("has held a node for {}", human::rough_duration(longest))
            }
            _ if downloads && !its_nodes.iter().any(has_ended) => {
                "waits for a dataset with no timeout".to_owned()
            }
            _ => continue,
        };
        findings.add(
            "long-hold",
            declared.object(),
            format!("gate {name} {evidence}, but after {} Cluster Autoscaler starts another node for the same pods", human::duration(patience)),
            "raise its --max-node-provision-time and --max-node-startup-time (1.35 or later), and set `timeout` and `protectFromScaleDown`. Where you cannot, set `timeout: 12m` and `onTimeout: release`, and let pods wait in a `nodegate wait --agent` init container",
        );
    }
}
