//! `devices`: a DRA driver offers enough devices on this node.

use std::collections::BTreeMap;

use super::ProbeResult;
use super::tools::cluster;
use crate::gate::kind::cluster::Devices;
use crate::model::{Facts, ResourceSlice, Verdict};

pub fn attempt(spec: &Devices, facts: &Facts) -> ProbeResult {
    let remedy = "set the chart value allow.devices";
    let slices = cluster::synced(&facts.resource_slices, "resourceslices", remedy)?;
    let node = cluster::node(facts)?;
    let mut pools: BTreeMap<&str, Vec<&ResourceSlice>> = BTreeMap::new();
    for slice in slices {
        if slice.spec.driver == spec.driver && !slice.metadata.is_of_another_node_than(node) {
            pools.entry(&slice.spec.pool.name).or_default().push(slice);
        }
    }
    if pools.is_empty() {
        return Err(Verdict::fail(
            "the driver has no ResourceSlice for this node",
        ));
    }
    let (mut devices, mut incomplete) = (0, None);
    for (name, mut slices) in pools {
        // While a driver replaces a pool, slices of the old generation are still there.
        let newest = slices.iter().map(|slice| slice.spec.pool.generation).max();
        slices.retain(|slice| Some(slice.spec.pool.generation) == newest);
        let (found, expected) = (slices.len(), slices[0].spec.pool.resource_slice_count);
        if found == expected {
            devices += slices
                .iter()
                .map(|slice| slice.spec.devices.len())
                .sum::<usize>();
        } else {
            incomplete = Some(format!(
                "; the pool {name} has {found} of its {expected} ResourceSlices"
            ));
        }
    }
    Ok(if devices >= spec.min {
        Verdict::pass(format!("{devices} offered"))
    } else {
        Verdict::fail(format!(
            "{devices} of {} devices{}",
            spec.min,
            incomplete.unwrap_or_default()
        ))
    })
}
