//! `memory`: the node has so much.

use futures_util::future::BoxFuture;
use sysinfo::{MemoryRefreshKind, System};

use super::tools::sizes::at_least;
use super::{Attempt, Judged, Probe, on_thread};
use crate::gate::kind::host;
use crate::human;
use crate::model::Verdict;

pub struct Memory {
    pub spec: host::Memory,
}

impl Probe for Memory {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        let spec = self.spec.clone();
        // On a node that is a container, /proc/meminfo is served by FUSE and can hang.
        Box::pin(on_thread("memory".into(), move || judge(&spec)))
    }
}

fn judge(spec: &host::Memory) -> Judged {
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
