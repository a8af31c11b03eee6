//! A Node with the gates that its agent has, or would have.

use std::time::Duration;

use jiff::Timestamp;

use super::Cluster;
use super::install::Release;
use crate::gate::file::GatesFile;
use crate::gate::sources::{self, DEFAULT_ANNOTATION_PREFIX, Sources};
use crate::gate::taint::status_key;
use crate::gate::{Allow, Gate, Gates, Taint, TaintPattern, Variables};
use crate::model::daemon_set::{Placement, is_temporary};
use crate::model::state::State;
use crate::model::{CONDITION_PREFIX, NODE_POOL_LABEL, Node, Pod, Reason};

pub struct GatedNode<'a> {
    pub node: &'a Node,
    /// The install that selects the node, or else the first.
    pub release: Option<&'a Release>,
    pub gates: Gates,
    pub state: State,
}

impl<'a> GatedNode<'a> {
    pub fn new(node: &'a Node, cluster: &'a Cluster) -> Self {
        let releases = cluster.releases();
        let release = releases
            .iter()
            .find(|release| release.placement.selects(node))
            .or(releases.first());
        let (no_file, no_allow) = (GatesFile::default(), Allow::default());
        let sources = Sources {
            file: release.and_then(Release::gates).unwrap_or(&no_file),
            file_problem: None,
            annotation_prefix: release.map_or(DEFAULT_ANNOTATION_PREFIX, |release| {
                &release.annotation_prefix
            }),
            annotations: &node.metadata.annotations,
            labels: &node.metadata.labels,
        };
        let allow = release.map_or(&no_allow, |release| &release.install.allow);
        Self {
            node,
            release,
            gates: sources::resolve(&sources, &Variables::placeholders(), allow),
            state: State::of(node),
        }
    }

    /// How a finding names it.
    pub fn object(&self) -> String {
        format!("node/{}", self.node.metadata.name)
    }

    pub fn taints(&self) -> &'a [Taint] {
        &self.node.spec.taints
    }

    /// The taints that keep such a pod off the node, and do not go by themselves.
    pub fn taints_that_bar(&self, pod: &Placement) -> impl Iterator<Item = &'a Taint> {
        let bars = |taint: &&Taint| !is_temporary(taint) && !pod.tolerates(taint);
        self.taints().iter().filter(bars)
    }

    /// False where the gates file could not be read, so that any taint may have a gate.
    pub fn knows_every_gate(&self) -> bool {
        self.release.and_then(Release::gates).is_some() && self.gates.doubt().is_none()
    }

    pub fn is_selected(&self) -> bool {
        self.release
            .is_some_and(|release| release.placement.selects(self.node))
    }

    pub fn agent_pod(&self) -> Option<&'a Pod> {
        self.release?
            .installed()?
            .pods
            .as_ref()?
            .get(&self.node.metadata.name)
    }

    pub fn karpenter_pool(&self) -> Option<&'a str> {
        self.node
            .metadata
            .labels
            .get(NODE_POOL_LABEL)
            .map(String::as_str)
    }

    pub fn usable_gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates
            .by_name
            .values()
            .filter_map(|gate| gate.as_deref().ok())
    }

    /// The gates that remove `taint`, by their declarations or else by the agent's state.
    pub fn gates_of(&self, taint: &Taint) -> Vec<&str> {
        let names = |gate: &str, own: &TaintPattern| {
            own.matches(taint) || (taint.is_hold() && taint.key == status_key(gate))
        };
        let declared = self.gates.taints().filter(|(gate, own)| names(gate, own));
        let mut gates: Vec<&str> = declared.map(|(gate, _)| gate).collect();
        if gates.is_empty() && !self.knows_every_gate() {
            let recorded = self.state.gates.iter().filter(|(gate, record)| {
                TaintPattern::parse(&record.taint).is_ok_and(|own| names(gate, &own))
            });
            gates.extend(recorded.map(|(gate, _)| gate.as_str()));
        }
        gates
    }

    /// The gate whose `addTaints` has `taint`.
    pub fn added_by(&self, taint: &Taint) -> Option<&Gate> {
        self.usable_gates().find(|gate| {
            gate.add_taints
                .iter()
                .any(|added| added.collides_with(taint))
        })
    }

    /// Whether an agent would be allowed to remove it.
    pub fn is_removable(&self, taint: &Taint) -> bool {
        match self.release {
            Some(release) => release.install.allow.owns(taint),
            None => Allow::default().owns(taint),
        }
    }

    pub fn reason(&self, gate: &str) -> Option<Reason> {
        Reason::parse(
            &self
                .node
                .condition(&format!("{CONDITION_PREFIX}{gate}"))?
                .reason,
        )
    }

    /// Whether the gate's taint is on the node, or has been.
    pub fn has_had_taint(&self, gate: &str) -> bool {
        let earlier = match self.state.gates.get(gate) {
            Some(record) => record.began.is_some(),
            None => self
                .reason(gate)
                .is_some_and(|reason| reason != Reason::NotEnforced),
        };
        earlier
            || self
                .taints()
                .iter()
                .any(|taint| self.gates_of(taint).contains(&gate))
    }

    /// How long the gate's last hold lasted, or has lasted so far.
    pub fn hold(&self, gate: &str) -> Option<Duration> {
        let record = self.state.gates.get(gate)?;
        let end = if record.phase.is_held() {
            Timestamp::now()
        } else {
            record.ended?
        };
        end.duration_since(record.began?).try_into().ok()
    }
}
