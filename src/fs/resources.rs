//! How many threads and descriptors, and how much memory, the container allows.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::lock::lock;

pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const MIB: u64 = 1 << 20;
/// A thread's buffers and stack take an eighth of this, so a pod with little memory and no CPU
/// limit is safe on a node with hundreds of cores.
const MEMORY_PER_THREAD: u64 = 2 * MIB;
/// Kept for the program itself, beside a quarter of the limit for buffers and the page cache.
const PROGRAM_MEMORY: u64 = 16 * MIB;

/// The cores that the CPU limit and affinity allow.
pub fn threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let affordable = memory_limit().map_or(u64::MAX, |limit| limit / MEMORY_PER_THREAD);
    (cores as u64).min(affordable).max(1) as usize
}

/// The container's, if it has one. It is read at most once a minute, because every scan asks.
pub fn memory_limit() -> Option<u64> {
    static LAST: Mutex<Option<(Instant, Option<u64>)>> = Mutex::new(None);
    let recent = lock(&LAST).filter(|(read, _)| read.elapsed() < Duration::from_secs(60));
    let (_, limit) = recent.unwrap_or_else(|| {
        let reading = (Instant::now(), read_memory_limit());
        *lock(&LAST) = Some(reading);
        reading
    });
    limit
}

fn read_memory_limit() -> Option<u64> {
    let mut system = System::new().ok()?;
    let us = sysinfo::get_current_pid().ok()?;
    let only_us = ProcessesToUpdate::Some(&[us]);
    system.refresh_processes_specifics(
        only_us,
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    Some(system.process(us)?.cgroup_limits()?.total_memory)
}

/// Differs after each boot. A container sees the host's.
pub fn boot_id() -> std::io::Result<String> {
    Ok(std::fs::read_to_string(BOOT_ID)?.trim().to_owned())
}

/// How many processes the kernel has killed for lack of memory, in any container on the node.
pub fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    let mut lines = counters.lines();
    lines.find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Raises the soft limit on open files as far as is allowed and of use, and returns it.
pub fn descriptor_limit() -> u64 {
    /// Enough for every check that a node may have. Programs that `exec` runs inherit the limit,
    /// and some are slow to start under a huge one.
    const ENOUGH: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let soft = current.unwrap_or(u64::MAX);
    let wanted = maximum.unwrap_or(u64::MAX).min(ENOUGH).max(soft);
    let current = Some(wanted);
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).map_or(soft, |()| wanted)
}

/// Memory that manifests hold, in the whole process.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

/// One manifest's share of the memory limit, given back when dropped.
#[derive(Default)]
pub struct Claim(u64);

impl Claim {
    /// Whether `bytes` in all fit under `limit`, beside the other manifests.
    pub fn grow_to(&mut self, bytes: u64, limit: u64) -> bool {
        /// Claiming in steps keeps threads off the shared counter.
        const STEP: u64 = 64 * 1024;
        if bytes <= self.0 {
            return true;
        }
        let more = (bytes - self.0).next_multiple_of(STEP);
        self.0 += more;
        CLAIMED.fetch_add(more, Relaxed) + more
            <= (limit - limit / 4).saturating_sub(PROGRAM_MEMORY)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}
