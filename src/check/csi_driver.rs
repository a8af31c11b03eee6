//! `csiDriver`: the node's CSINode lists a driver, so volumes can be attached and counted.

use super::ProbeResult;
use super::tools::cluster;
use crate::gate::kind::cluster::CsiDriver;
use crate::model::{CsiNode, Facts, Verdict};

pub fn attempt(spec: &CsiDriver, facts: &Facts) -> ProbeResult {
    let csi_nodes = cluster::synced(
        &facts.csi_nodes,
        "csinodes",
        "grant both, as the chart's ClusterRole does",
    )?;
    let uid = &cluster::node(facts)?.metadata.uid;
    // Where a new machine takes an old one's name, the old CSINode stays until it is collected.
    let is_left_over = |csi_node: &CsiNode| {
        let mut owners = csi_node.metadata.owner_references.iter();
        owners.any(|owner| owner.kind == "Node" && owner.uid != *uid)
    };
    Ok(match csi_nodes.first() {
        None => Verdict::fail("this node has no CSINode yet"),
        Some(node) if is_left_over(node) => {
            Verdict::fail("the CSINode is that of an earlier Node of this name")
        }
        Some(node)
            if node
                .spec
                .drivers
                .iter()
                .any(|driver| driver.name == spec.name) =>
        {
            Verdict::pass("registered")
        }
        Some(_) => Verdict::fail("not listed in this node's CSINode"),
    })
}
