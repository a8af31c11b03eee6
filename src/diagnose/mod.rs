//! Works out from the cluster's objects what `status`, `explain` and `doctor` say. No I/O.
//!
//! Each topic is a file with a `find` function. What could not be read is `None`, and no finding rests on it.

mod agents;
pub mod autoscalers;
mod awaited;
pub mod explanation;
mod gates;
pub mod install;
mod node;
pub mod policies;
pub mod rows;
mod taints;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::Node;
use crate::model::daemon_set::DaemonSet;
use autoscalers::Autoscalers;
use install::Release;
use node::GatedNode;
use policies::Policies;

/// What was read of a cluster.
#[derive(Default)]
pub struct Cluster {
    pub nodes: Option<Vec<Node>>,
    pub releases: Option<Vec<Release>>,
    pub daemon_sets: Option<Vec<DaemonSet>>,
    pub namespaces: Option<BTreeSet<String>>,
    pub policies: Policies,
    pub autoscalers: Autoscalers,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    /// Its kind, which scripts may rely on.
    pub id: &'static str,
    /// Such as `node/n1`, `gate/data` and `daemonset/kube-system/cni`.
    pub objects: Vec<String>,
    pub message: String,
    pub fix: String,
    /// A line of shell that makes the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// Joins findings that differ only in their object, so that a fault of 500 nodes is told once.
#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    by_text: BTreeMap<(&'static str, String, String), usize>,
}

impl Findings {
    fn add(
        &mut self,
        id: &'static str,
        object: String,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> &mut Finding {
        let (message, fix) = (message.into(), fix.into());
        let index = *self
            .by_text
            .entry((id, message.clone(), fix.clone()))
            .or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(Finding {
                id,
                objects: Vec::new(),
                message,
                fix,
                command: None,
            });
        }
        let finding = &mut self.all[index];
        if finding.objects.last() != Some(&object) {
            finding.objects.push(object);
        }
        finding
    }
}

impl Cluster {
    fn releases(&self) -> &[Release] {
        self.releases.as_deref().unwrap_or_default()
    }

    /// What will go wrong, with what strands a node first.
    pub fn findings(&self) -> Vec<Finding> {
        let nodes: Vec<GatedNode<'_>> = self
            .nodes
            .iter()
            .flatten()
            .map(|node| GatedNode::new(node, self))
            .collect();
        let mut findings = Findings::default();
        agents::find(self, &nodes, &mut findings);
        gates::find(self, &nodes, &mut findings);
        taints::find(&nodes, &mut findings);
        awaited::find(self, &nodes, &mut findings);
        policies::find(self, &mut findings);
        autoscalers::find(self, &nodes, &mut findings);
        findings.all
    }
}
