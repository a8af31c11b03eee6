//! What is known of where a gate will run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ClusterAutoscaler, NodePool};
use crate::gate::Allow;
use crate::gate::fields::Field;
use crate::gate::file::SELECTOR;
use crate::gate::yaml::Node;

/// What is not known is left at its default, and no warning rests on it.
#[derive(Clone, Default)]
pub struct Setting {
    pub install: Option<Install>,
    pub platform: Option<Platform>,
    /// Karpenter starts the gate's nodes.
    pub karpenter: bool,
    /// The one that the gate's nodes belong to.
    pub node_pool: Option<NodePool>,
    /// Those that a node's label may name.
    pub node_pools: Arc<[NodePool]>,
    /// Where its Deployment can be seen.
    pub cluster_autoscaler: Option<ClusterAutoscaler>,
}

/// A kind of managed node pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Aks,
    Eks,
    Gke,
}

/// What an install lets its agents do.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub allow: Allow,
    pub host_pid: bool,
    pub sees_pods: bool,
    pub sees_daemon_sets: bool,
    pub sees_devices: bool,
    pub sees_events: bool,
    /// The agent has the image's own uid, so it cannot read what only a downloader's uid can.
    pub has_default_user: bool,
    pub spelling: Spelling,
}

/// How the install was written, and so how a warning names the fix.
#[derive(Clone, Copy, Debug, Default)]
pub enum Spelling {
    #[default]
    Values,
    Flags,
}

impl Install {
    /// The name of an option that is `value` in the chart, and `flag` in rendered manifests.
    pub fn option(&self, value: &str, flag: &str) -> String {
        match self.spelling {
            Spelling::Values => value.into(),
            Spelling::Flags => format!("{flag} (chart value {value})"),
        }
    }
}

impl Setting {
    /// Adds what the gate's own `nodeSelector` shows of its nodes.
    pub fn for_gate(&self, gate: &Node) -> Self {
        let selector = gate
            .get(SELECTOR)
            .map(|node| Field::new(SELECTOR, node).selector());
        let selector = selector.and_then(Result::ok).unwrap_or_default();
        self.with_labels(selector.required_labels())
    }

    /// Adds what the labels of one of the gate's nodes show.
    pub fn for_labels(&self, labels: &BTreeMap<String, String>) -> Self {
        self.with_labels(labels.iter().map(|(key, value)| (&**key, Some(&**value))))
    }

    fn with_labels<'a>(&self, labels: impl Iterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let mut setting = self.clone();
        setting.karpenter |= self.node_pool.is_some();
        for (key, value) in labels {
            match key {
                "karpenter.sh/nodepool" => {
                    setting.karpenter = true;
                    let mut pools = self.node_pools.iter();
                    let named = pools.find(|pool| Some(&*pool.name) == value);
                    setting.node_pool = named.cloned().or(setting.node_pool);
                }
                "kubernetes.azure.com/agentpool" | "agentpool" => {
                    setting.platform = Some(Platform::Aks)
                }
                "eks.amazonaws.com/nodegroup" => setting.platform = Some(Platform::Eks),
                "cloud.google.com/gke-nodepool" => setting.platform = Some(Platform::Gke),
                _ => {}
            }
        }
        setting
    }
}
