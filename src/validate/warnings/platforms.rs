//! Limits of managed node pools.

use super::{Setting, Warnings};
use crate::gate::Gate;
use crate::gate::kind::Need;
use crate::validate::Platform;

const LONGEST_EKS_KEY: usize = 63;

pub(super) fn warn(gate: &Gate, setting: &Setting, warnings: &mut Warnings) {
    match setting.platform {
        Some(Platform::Eks) => eks(gate, warnings),
        Some(Platform::Gke) => gke(gate, warnings),
        Some(Platform::Aks) | None => {}
    }
}

fn eks(gate: &Gate, warnings: &mut Warnings) {
    let key = &gate.taint_as_written().key;
    if key.len() > LONGEST_EKS_KEY && !gate.auto_taint {
        warnings.field(
            "taint",
            format!("an EKS node group takes taint keys of up to {LONGEST_EKS_KEY} characters, and {key} has {}; shorten the gate's name or its `taint`", key.len()),
        );
    }
}

fn gke(gate: &Gate, warnings: &mut Warnings) {
    warnings.each_kind(gate, |kind| {
        kind.needs().into_iter().find_map(|need| {
            let Need::Path(path) = need else {
                return None;
            };
            let first = path.strip_prefix("/mnt").ok()?.iter().next()?;
            (first != "disks" && first != "stateful_partition").then(|| {
                format!(
                    "GKE's default image has a read-only /mnt, so nothing can create {}; use a path under /mnt/disks",
                    path.display()
                )
            })
        })
    });
}
