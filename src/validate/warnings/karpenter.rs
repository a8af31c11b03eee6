//! Gates that Karpenter handles badly.

use super::{Setting, Warnings};
use crate::gate::{Gate, Taint};
use crate::validate::NodePool;

pub(super) fn warn(gate: &Gate, setting: &Setting, warnings: &mut Warnings) {
    if setting.karpenter && !gate.add_taints.is_empty() {
        warnings.field(
            "addTaints",
            "addTaints: Karpenter plans without knowing these, so it starts nodes for pods that cannot run on them; use the NodePool's own `taints`",
        );
    }
    let Some(pool) = &setting.node_pool else {
        return;
    };
    if let Some(message) = missing_from(pool, gate) {
        warnings.field("taint", message);
    }
}

fn missing_from(pool: &NodePool, gate: &Gate) -> Option<String> {
    let among = |taints: &[Taint]| taints.iter().any(|taint| gate.taint.matches(taint));
    let taint = &gate.taint;
    if among(&pool.startup_taints) {
        None
    } else if among(&pool.taints) {
        Some(format!(
            "the taint {taint} is in the NodePool's `taints`, so Karpenter starts nodes only for pods that tolerate it; move it to `startupTaints`"
        ))
    } else {
        Some(format!(
            "the taint {taint} is missing from the NodePool's `startupTaints`, so new nodes take pods at once; add it there"
        ))
    }
}
