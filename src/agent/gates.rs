//! The node's gates, parsed again only when something that they depend on has changed.

use std::sync::Arc;

use super::gates_file::Loaded;
use crate::check::Context;
use crate::gate::sources::{self, Sources};
use crate::gate::{Allow, Gates};
use crate::model::Node;

pub struct GateCache {
    prefix: String,
    made_from: Option<(Arc<Node>, Arc<Loaded>)>,
    gates: Gates,
    /// Is told the gates' taints.
    checks: Context,
}

impl GateCache {
    pub fn new(prefix: String, checks: Context) -> Self {
        Self {
            prefix,
            checks,
            made_from: None,
            gates: Gates::default(),
        }
    }

    pub fn resolve(&mut self, node: &Arc<Node>, file: &Arc<Loaded>, allow: &Allow) -> &Gates {
        let before = self.made_from.replace((node.clone(), file.clone()));
        if !before.is_some_and(|(old_node, old_file)| {
            Arc::ptr_eq(&old_file, file) && self.declare_alike(&old_node, node)
        }) {
            let sources = Sources {
                file: &file.last_good,
                file_problem: file.problem.as_deref(),
                annotation_prefix: &self.prefix,
                annotations: &node.metadata.annotations,
                labels: &node.metadata.labels,
            };
            self.gates = sources::resolve(&sources, &node.variables(), allow);
            self.checks
                .set_taints(self.gates.by_name.iter().filter_map(|(name, gate)| {
                    let taint = match gate {
                        Ok(gate) => gate.taint.clone()?,
                        Err(broken) => broken.taint.clone()?,
                    };
                    Some((name.clone(), taint))
                }));
        }
        &self.gates
    }

    fn declare_alike(&self, one: &Node, other: &Node) -> bool {
        let [ours, theirs] = [one, other]
            .map(|node| sources::in_annotations(&node.metadata.annotations, &self.prefix));
        ours.eq(theirs)
            && one.metadata.labels == other.metadata.labels
            && one.variables() == other.variables()
    }
}
