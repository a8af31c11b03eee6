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

/// The disk is called slow once this many reads have taken this long: under 250 MB/s.
const SLOW_DISK: (u32, Duration) = (16, Duration::from_millis(8));

/// How far ahead of each reader a slow disk is asked to read. What is read ahead counts against
/// the container's memory limit, and would be evicted unread if there were too much of it.
static READ_AHEAD: LazyLock<u64> = LazyLock::new(|| {
    let share = resources::memory_limit().unwrap_or(u64::MAX) / 8 / resources::threads() as u64;
    share.clamp(BUFFER as u64, 8 << 20)
});

/// Like [`read_range`], and stops soon after the file no longer matches `stat`.
pub fn read_unchanged(
    file: &File,
    stat: &Stat,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
    mut take: impl FnMut(&[u8]) -> bool,
) -> Result<(), Finding> {
    if range.end - range.start > BUFFER as u64 {
        // Doubles the kernel's own readahead.
        let _ = fadvise(file, 0, None, Advice::Sequential);
    }
    let mut unchecked = 0;
    read_range(file, range, buffer, |bytes| {
        unchecked += bytes.len() as u64;
        let is_due = unchecked >= RECHECK_EVERY;
        unchecked %= RECHECK_EVERY;
        take(bytes) && (!is_due || is_unchanged(file, stat))
    })
}

/// Hands `range` to `take` in pieces, for as long as it gives true.
pub fn read_range(
    file: &File,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
    mut take: impl FnMut(&[u8]) -> bool,
) -> Result<(), Finding> {
    let (mut position, mut ahead) = (range.start, ReadAhead::default());
    while position < range.end {
        let rest = position..range.end;
        let bytes = ahead.around(file, &rest, || read_piece(file, &rest, buffer))?;
        position += bytes.len() as u64;
        if !take(bytes) {
            return Err(Finding::Interrupted);
        }
    }
    Ok(())
}

/// The kernel's readahead is often a few hundred KiB, which leaves a network disk mostly idle.
/// Asking for more takes three times the processor time, so it waits until the disk proves slow.
#[derive(Default)]
struct ReadAhead {
    reads: u32,
    waited: Duration,
    /// How far the disk has been asked to read, once it is slow.
    requested: Option<u64>,
}

impl ReadAhead {
    /// Runs `read`, which reads from the start of `rest`.
    fn around<T>(&mut self, file: &File, rest: &Range<u64>, read: impl FnOnce() -> T) -> T {
        if rest.end - rest.start <= BUFFER as u64 {
            return read();
        }
        if let Some(requested) = &mut self.requested {
            while *requested < rest.end.min(rest.start + *READ_AHEAD) {
                // In small steps, as the kernel cuts a request down to the device's own limit.
                let length = (rest.end - *requested).min(BUFFER as u64);
                let _ = fadvise(file, *requested, NonZeroU64::new(length), Advice::WillNeed);
                *requested += length;
            }
            return read();
        }
        let began = Instant::now();
        let result = read();
        // One long wait says little: the thread may have lost its core, or the file's start is cold.
        self.waited += began.elapsed().min(SLOW_DISK.1 / 4);
        self.reads += 1;
        if self.reads == SLOW_DISK.0 {
            *self = Self {
                requested: (self.waited >= SLOW_DISK.1).then_some(rest.start),
                ..Self::default()
            };
        }
        result
    }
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

    #[test]
    fn a_slow_disk_is_asked_to_read_ahead_but_not_past_the_range() {
        let (file, mut ahead) = (tempfile::tempfile().unwrap(), ReadAhead::default());
        let (step, end) = (BUFFER as u64, 40 * BUFFER as u64 + 1);
        for position in (0..end).step_by(BUFFER) {
            let wait = || std::thread::sleep(Duration::from_millis(1));
            ahead.around(&file, &(position..end), wait);
            if position < 15 * step {
                assert_eq!(ahead.requested, None);
            } else if position > 15 * step {
                assert!(ahead.requested > Some(position) || position + step >= end);
                assert!(ahead.requested <= Some(end));
            }
        }
    }
}
