//! How many threads and how much memory the container allows.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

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

pub fn memory_limit() -> Option<u64> {
    let membership = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    lowest_limit(&membership, Path::new("/sys/fs/cgroup"))
}

/// Reads cgroup v1 and v2, from the process's own group up: a container may see only the top.
fn lowest_limit(membership: &str, mount: &Path) -> Option<u64> {
    let groups = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let group = Path::new(group.trim_start_matches('/'));
        match controllers {
            "" => Some((mount.to_owned(), group, "memory.max")),
            "memory" => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    groups
        .flat_map(|(top, group, file)| {
            group
                .ancestors()
                .map(move |group| top.join(group).join(file))
        })
        .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_limit_is_the_lowest_on_the_way_up_in_either_cgroup_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/container/memory.max", "max\n"),
            ("pod/memory.max", "1000\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let file = mount.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        assert_eq!(
            lowest_limit("0::/pod/container\n", mount.path()),
            Some(1000)
        );
        assert_eq!(
            lowest_limit("5:cpu:/pod\n4:memory:/not/seen\n", mount.path()),
            Some(2000)
        );
        assert_eq!(lowest_limit("0::/\n", mount.path()), None);
    }
}
