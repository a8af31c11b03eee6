//! Reads a range of a file from end to end, and keeps the disk ahead of the reader.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use super::file::{Finding, is_unchanged};
use crate::fs::resolve::Fault;
use crate::fs::resources;
use crate::fs::stat::Stat;

/// Large enough that system calls cost little, small enough to stay in the processor's cache.
const BUFFER: usize = 128 * 1024;
/// Of a run of small files, one in so many is asked whether it [`is_cached`].
pub const PROBE_EVERY: u64 = 16;
/// How much is read between checks that the file has not changed, so little is read in vain.
const RECHECK_EVERY: u64 = 2 << 20;

/// How far ahead of each reader the disk is asked to read. The kernel's own window is often
/// 128 KiB, which leaves a network disk mostly idle. What is read ahead counts against the
/// container's memory limit, and would be evicted unread if there were too much of it.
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
    let mut position = range.start;
    // The first read asks for its own bytes.
    let mut requested = position + BUFFER as u64;
    while position < range.end {
        while requested < range.end && requested < position + *READ_AHEAD {
            // In small steps, as the kernel cuts a request down to the device's own limit.
            let length = (range.end - requested).min(BUFFER as u64);
            let _ = fadvise(file, requested, NonZeroU64::new(length), Advice::WillNeed);
            requested += length;
        }
        let bytes = read_piece(file, position..range.end, buffer)?;
        position += bytes.len() as u64;
        if !take(bytes) {
            return Err(Finding::Interrupted);
        }
    }
    Ok(())
}

/// Reads from the start of `range`: at least a byte, and at most [`BUFFER`].
fn read_piece<'a>(
    file: &File,
    range: Range<u64>,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8], Finding> {
    let length = (range.end - range.start).min(BUFFER as u64) as usize;
    if buffer.len() < length {
        buffer.resize(length, 0);
    }
    loop {
        match file.read_at(&mut buffer[..length], range.start) {
            Ok(0) => return Err(Finding::Interrupted),
            Ok(read) => return Ok(&buffer[..read]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(Fault::from(error).into()),
        }
    }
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
