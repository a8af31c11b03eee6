//! `resource`: the Node has enough of something allocatable.

use super::ProbeResult;
use super::tools::cluster;
use crate::gate::Quantity;
use crate::gate::kind::cluster::Resource;
use crate::model::{Facts, Verdict};

pub fn attempt(spec: &Resource, facts: &Facts) -> ProbeResult {
    Ok(
        match cluster::node(facts)?.status.allocatable.get(&spec.name) {
            None => Verdict::fail("the Node does not list it as allocatable"),
            Some(amount) if Quantity::parse(amount) >= Some(spec.min) => {
                Verdict::pass(format!("{amount} allocatable"))
            }
            Some(amount) => Verdict::fail(format!("{amount} allocatable, less than {}", spec.min)),
        },
    )
}
