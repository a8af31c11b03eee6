//! Reads a range of a file from end to end, and keeps the disk ahead of the reader.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use super::file::{Finding, is_unchanged};
use crate::fs::resolve::Fault;
use crate::fs::resources;
use crate::fs::stat::Stat;

/// Large enough that system calls cost little, small enough to stay in the processor's cache.
const BUFFER: usize = 128 * 1024;
const PAGE: usize = 4096;
/// Of a run of small files, one in so many is asked whether it [`is_cached`].
pub const PROBE_EVERY: u64 = 16;
/// How much is read between checks that the file has not changed, so little is read in vain.
const RECHECK_EVERY: u64 = 2 << 20;

/// The disk is called slow once this many reads have taken this long: under 250 MB/s. Over a
/// shorter stretch, a fast disk often looks slow.
const SLOW_DISK: (u32, Duration) = (256, Duration::from_millis(128));
/// After this many reads from a slow disk, its speed is measured again.
const SLOW_FOR: u32 = 16 * SLOW_DISK.0;

/// How far ahead of each reader a slow disk is asked to read. What is read ahead counts against
/// the container's memory limit, and would be evicted unread if there were too much of it.
static READ_AHEAD: LazyLock<u64> = LazyLock::new(|| {
    let share = resources::memory_limit().unwrap_or(u64::MAX) / 8 / resources::threads() as u64;
    share.clamp(BUFFER as u64, 8 << 20)
});

/// What one thread keeps from file to file: its buffer, and what it has learnt of the disk.
#[derive(Default)]
pub struct Reader {
    buffer: Vec<u8>,
    disk: Disk,
}

impl Reader {
    /// Like [`Self::read`], and stops soon after the file no longer matches `stat`.
    pub fn read_unchanged(
        &mut self,
        file: &File,
        stat: &Stat,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Finding> {
        if range.end - range.start > BUFFER as u64 {
            // Doubles the kernel's own readahead.
            let _ = fadvise(file, 0, None, Advice::Sequential);
        }
        let mut unchecked = 0;
        self.read(file, range, |bytes| {
            unchecked += bytes.len() as u64;
            let is_due = unchecked >= RECHECK_EVERY;
            unchecked %= RECHECK_EVERY;
            take(bytes) && (!is_due || is_unchanged(file, stat))
        })
    }

    /// Hands `range` to `take` in pieces, for as long as it gives true.
    pub fn read(
        &mut self,
        file: &File,
        range: Range<u64>,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Finding> {
        let (mut position, mut requested) = (range.start, range.start);
        while position < range.end {
            let rest = position..range.end;
            let began = (rest.end - rest.start > BUFFER as u64).then(Instant::now);
            if began.is_some() && matches!(self.disk, Disk::Slow { .. }) {
                requested = read_ahead(file, &rest, requested);
            }
            let bytes = read_piece(file, &rest, &mut self.buffer)?;
            if let Some(began) = began {
                self.disk = self.disk.after_read(began.elapsed());
            }
            position += bytes.len() as u64;
            if !take(bytes) {
                return Err(Finding::Interrupted);
            }
        }
        Ok(())
    }
}

/// The kernel's readahead is often a few hundred KiB, which leaves a network disk mostly idle.
/// Asking for more takes three times the processor time, so only a slow disk is asked.
#[derive(Clone, Copy)]
enum Disk {
    Measuring { reads: u32, waited: Duration },
    Slow { reads: u32 },
}

impl Default for Disk {
    fn default() -> Self {
        Self::Measuring {
            reads: 0,
            waited: Duration::ZERO,
        }
    }
}

impl Disk {
    fn after_read(self, took: Duration) -> Self {
        match self {
            Self::Measuring { reads, waited } if reads < SLOW_DISK.0 => Self::Measuring {
                reads: reads + 1,
                // One long wait says little: the thread may have lost its core.
                waited: waited + took.min(SLOW_DISK.1 / 16),
            },
            Self::Measuring { waited, .. } if waited >= SLOW_DISK.1 => Self::Slow { reads: 0 },
            Self::Slow { reads } if reads < SLOW_FOR => Self::Slow { reads: reads + 1 },
            _ => Self::default(),
        }
    }
}

/// Asks the disk for the start of `rest`. Takes and gives how far it has been asked to read.
fn read_ahead(file: &File, rest: &Range<u64>, requested: u64) -> u64 {
    let mut requested = requested.max(rest.start);
    while requested < rest.end.min(rest.start + *READ_AHEAD) {
        // In small steps, as the kernel cuts a request down to the device's own limit.
        let length = (rest.end - requested).min(BUFFER as u64);
        let _ = fadvise(file, requested, NonZeroU64::new(length), Advice::WillNeed);
        requested += length;
    }
    requested
}

/// Reads from the start of `range`: at least a byte, and at most [`BUFFER`].
fn read_piece<'a>(
    file: &File,
    range: &Range<u64>,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8], Finding> {
    let length = (range.end - range.start).min(BUFFER as u64) as usize;
    let buffer = page_aligned(buffer, length);
    loop {
        match file.read_at(buffer, range.start) {
            Ok(0) => return Err(Finding::Interrupted),
            Ok(read) => return Ok(&buffer[..read]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(Fault::from(error).into()),
        }
    }
}

/// A large allocation begins 16 bytes into a page. On AMD's Zen 3, the kernel copies to such an
/// address five times as slowly.
fn page_aligned(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length + PAGE {
        buffer.resize(length + PAGE, 0);
    }
    let start = buffer.as_ptr().addr().wrapping_neg() % PAGE;
    &mut buffer[start..][..length]
}

/// Whether the start of a file can be read without waiting for the disk. `None` on a filesystem
/// that will not say, such as NFS.
pub fn is_cached(file: &File) -> Option<bool> {
    match preadv2(
        file,
        &mut [IoSliceMut::new(&mut [0])],
        0,
        ReadWriteFlags::NOWAIT,
    ) {
        Ok(_) => Some(true),
        Err(Errno::AGAIN) => Some(false),
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_read_goes_to_the_start_of_a_page() {
        let mut buffer = Vec::new();
        for length in [1, BUFFER, 1000] {
            let piece = page_aligned(&mut buffer, length);
            assert_eq!((piece.as_ptr().addr() % PAGE, piece.len()), (0, length));
        }
    }

    /// The share of many reads that find the disk slow, if each takes so many microseconds.
    fn share_slow(micros: impl Fn(u32) -> u64) -> f64 {
        const READS: u32 = 100_000;
        let mut disk = Disk::default();
        let slow = (0..READS).filter(|&read| {
            disk = disk.after_read(Duration::from_micros(micros(read)));
            matches!(disk, Disk::Slow { .. })
        });
        slow.count() as f64 / f64::from(READS)
    }

    #[test]
    fn a_disk_is_slow_only_while_its_reads_keep_waiting() {
        assert!(share_slow(|_| 1000) > 0.9);
        // A fast disk that stalls now and then.
        assert!(share_slow(|read| if read % 200 < 5 { 50_000 } else { 100 }) == 0.0);
        // One that was slow at first.
        assert!(share_slow(|read| if read < 1000 { 1000 } else { 100 }) < 0.05);
    }

    #[test]
    fn a_slow_disk_is_asked_to_read_ahead_but_not_past_the_range() {
        let file = tempfile::tempfile().unwrap();
        let (end, mut requested) = (100 * BUFFER as u64 + 1, 0);
        for position in (0..end).step_by(BUFFER) {
            requested = read_ahead(&file, &(position..end), requested);
            assert!(position < requested && requested <= end);
        }
    }
}
