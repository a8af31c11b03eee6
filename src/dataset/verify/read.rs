//! Reads a range of a file from end to end.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use crate::dataset::flaw::{Finding, Flaw};
use crate::digest::Hasher;
use crate::fs::resources;
use crate::fs::stat::Stat;

/// Large enough that system calls cost little, small enough to stay in the processor's cache.
pub const PIECE: u64 = 128 * 1024;
const PAGE: usize = 4096;
/// How much is read between checks that the file has not changed, so little is read in vain.
const STRETCH: u64 = 4 << 20;

/// The kernel reads ahead by as much as it is asked for at once, if that is more than its default,
/// which leaves a network disk mostly idle. The buffers must fit the memory limit.
static COLD_PIECE: LazyLock<u64> = LazyLock::new(|| {
    let share = resources::memory_limit().unwrap_or(u64::MAX) / 16 / resources::threads() as u64;
    share.clamp(PIECE, 1 << 20)
});

/// A file to be read, as it was when it was opened.
#[derive(Clone, Copy)]
pub struct Opened<'a> {
    pub file: &'a File,
    pub stat: &'a Stat,
    /// Is told the length of each piece that has been hashed, and gives whether to go on.
    pub carry_on: &'a (dyn Fn(u64) -> bool + Sync),
}

/// One thread's buffer, kept from file to file.
#[derive(Default)]
pub struct Reader(Vec<u8>);

impl Reader {
    /// Feeds `range` to `hashers`, and stops soon after the file changes.
    ///
    /// What was not in the page cache is dropped from it again, so that the kernel uses the same
    /// few pages over and over. New ones must be reclaimed under a container's limit, or fetched
    /// from a virtual machine's host, which can take as long as the hashing.
    pub fn feed(
        &mut self,
        opened: Opened,
        range: Range<u64>,
        hashers: &mut [Hasher],
    ) -> Result<(), Finding> {
        let Opened { file, stat, .. } = opened;
        // Its start may be cached only because something has looked at the header.
        let is_cold =
            range.end - range.start > STRETCH && is_cached(file, range.end - 1) == Some(false);
        let piece = if is_cold { *COLD_PIECE } else { PIECE };
        for start in range.clone().step_by(STRETCH as usize) {
            if start > range.start && !stat.still_describes(file) {
                return Err(Finding::Interrupted);
            }
            let end = range.end.min(start + STRETCH);
            self.read(file, start..end, piece, |bytes| {
                hashers.iter_mut().for_each(|hasher| hasher.update(bytes));
                (opened.carry_on)(bytes.len() as u64)
            })?;
            if is_cold {
                // With the stretch before, as the kernel keeps a folio that the range cuts.
                let from = start.saturating_sub(STRETCH).max(range.start);
                let _ = fadvise(file, from, NonZeroU64::new(end - from), Advice::DontNeed);
            }
        }
        Ok(())
    }

    /// Hands `range` to `take` a piece at a time, for as long as it gives true.
    pub fn read(
        &mut self,
        file: &File,
        range: Range<u64>,
        piece: u64,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Finding> {
        for start in range.clone().step_by(piece as usize) {
            let buffer = self.page_aligned(piece.min(range.end - start) as usize);
            match file.read_exact_at(buffer, start) {
                Ok(()) if take(buffer) => {}
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                    return Err(Flaw::from(error).into());
                }
                _ => return Err(Finding::Interrupted),
            }
        }
        Ok(())
    }

    /// A large allocation begins 16 bytes into a page. On AMD's Zen 3, the kernel copies to such an
    /// address five times as slowly.
    fn page_aligned(&mut self, length: usize) -> &mut [u8] {
        if self.0.len() < length + PAGE {
            self.0.resize(length + PAGE, 0);
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % PAGE;
        &mut self.0[start..][..length]
    }
}

/// Whether a byte of a file can be read without waiting for the disk. `None` on a filesystem that
/// will not say, such as NFS.
pub fn is_cached(file: &File, offset: u64) -> Option<bool> {
    let mut byte = [0];
    let buffers = &mut [IoSliceMut::new(&mut byte)];
    match preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT) {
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
        let mut reader = Reader::default();
        for length in [1, PIECE as usize, 1000] {
            let piece = reader.page_aligned(length);
            assert_eq!((piece.as_ptr().addr() % PAGE, piece.len()), (0, length));
        }
    }
}
