//! `csiDriver`: the node's CSINode lists a driver, so volumes can be attached and counted.

use super::Judged;
use super::tools::cluster;
use crate::model::{Facts, Verdict};

pub fn judge(name: &str, facts: &Facts) -> Judged {
    let csi_nodes = cluster::synced(
        &facts.csi_nodes,
        "csinodes",
        "grant both, as the chart's ClusterRole does",
    )?;
    Ok(match csi_nodes.first() {
        None => Verdict::fail("this node has no CSINode yet"),
        Some(node) if node.spec.drivers.iter().any(|driver| driver.name == name) => {
            Verdict::pass("registered")
        }
        Some(_) => Verdict::fail("not listed in this node's CSINode"),
    })
}
