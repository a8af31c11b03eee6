//! `memory`: the node has so much.

use sysinfo::{MemoryRefreshKind, System};

use super::tools::sizes::at_least;
use super::{Context, ProbeResult};
use crate::gate::kind::host;
use crate::human;
use crate::model::Verdict;

/// It may hang: on a node that is a container, /proc/meminfo is served by FUSE.
pub fn attempt(spec: &host::Memory, _: &Context) -> ProbeResult {
    let mut system =
        System::new().map_err(|error| Verdict::unusable(format!("cannot read /proc: {error}")))?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    if system.total_memory() == 0 {
        return Err(Verdict::unusable("cannot read /proc/meminfo"));
    }
    at_least(system.total_memory(), spec.min_total, "in all")?;
    at_least(system.available_memory(), spec.min_available, "available")?;
    Ok(Verdict::pass(format!(
        "enough, with {} in all",
        human::size(system.total_memory())
    )))
}
