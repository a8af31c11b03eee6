//! What is known of where a gate will run.

use crate::gate::file::SELECTOR;
use crate::gate::yaml::Node;
use crate::gate::{Allow, Taint};

/// The label by which a selector picks the nodes of a Karpenter NodePool.
const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// What is not known is left at its default, and no warning rests on it.
#[derive(Clone, Default)]
pub struct Setting {
    /// Karpenter starts the gate's nodes.
    pub karpenter: bool,
    pub node_pool: Option<NodePool>,
    pub install: Option<Install>,
}

/// A Karpenter NodePool.
#[derive(Clone)]
pub struct NodePool {
    pub startup_taints: Vec<Taint>,
    pub taints: Vec<Taint>,
}

/// What an install lets its agents do.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub allow: Allow,
    pub host_pid: bool,
    pub sees_pods: bool,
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
    /// Adds what the gate's own `nodeSelector` gives away.
    pub fn for_gate(&self, gate: &Node) -> Self {
        let selects_pool = gate.find(&[SELECTOR, NODE_POOL_LABEL]).is_some();
        Self {
            karpenter: self.karpenter || self.node_pool.is_some() || selects_pool,
            ..self.clone()
        }
    }
}
