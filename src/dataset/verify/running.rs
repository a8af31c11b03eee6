//! The hash of as much of a file as has been written.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::fs::SeekFrom;

use super::file::{Finding, Wanted};
use super::hasher::Hashers;
use super::read::Reader;
use crate::dataset::checksum::Scheme;

/// The kernel caches a file in units of up to this size, and calls a unit data once any of it is.
const LARGEST_FOLIO: u64 = 2 << 20;
/// How many of the last bytes hashed are kept, to be compared with the file.
const TAIL: usize = 256;

pub struct Running {
    hashers: Hashers,
    hashed: u64,
    /// The largest that the file has been seen to be.
    size: u64,
    tail: Vec<u8>,
}

impl Running {
    /// `None` if there is no digest, or one that depends on a size that is not known yet.
    pub fn new(wanted: &Wanted) -> Option<Self> {
        let needs_size = |scheme| matches!(scheme, Scheme::GitBlob | Scheme::ETag { parts: 1.. });
        let mut schemes = wanted.digests.iter().map(|digest| digest.scheme);
        if wanted.digests.is_empty() || (wanted.size.is_none() && schemes.any(needs_size)) {
            return None;
        }
        Some(Self {
            hashers: Hashers::new(wanted, wanted.size.unwrap_or(0)).ok()?,
            hashed: 0,
            size: 0,
            tail: Vec::new(),
        })
    }

    pub fn hashed(&self) -> u64 {
        self.hashed
    }

    /// False if the file, now of `size` bytes, has shrunk. The tail gives away a file that was
    /// truncated and has grown back with other bytes since the last call.
    pub fn still_describes(&mut self, file: &File, size: u64) -> bool {
        let shrunk = size < std::mem::replace(&mut self.size, size).max(self.hashed);
        let tail = &mut [0; TAIL][..self.tail.len()];
        let read = file.read_exact_at(tail, self.hashed - tail.len() as u64);
        !shrunk && read.is_ok() && *tail == self.tail
    }

    /// How far the file can be hashed without meeting a part that is yet to be written.
    pub fn written_up_to(&self, file: &File, size: u64) -> u64 {
        match rustix::fs::seek(file, SeekFrom::Hole(self.hashed)) {
            Ok(hole) if hole < size => hole.saturating_sub(LARGEST_FOLIO),
            _ => size,
        }
    }

    /// Hashes up to `end`, while `carry_on` gives true for each piece.
    pub fn advance(
        &mut self,
        file: &File,
        end: u64,
        reader: &mut Reader,
        mut carry_on: impl FnMut(u64) -> bool,
    ) -> Result<(), Finding> {
        reader.read(file, self.hashed..end, |bytes| {
            self.hashers.update(bytes);
            self.hashed += bytes.len() as u64;
            self.tail.clear();
            self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
            carry_on(bytes.len() as u64)
        })
    }

    pub fn matches(self, wanted: &Wanted) -> bool {
        self.hashers.compare(wanted).is_ok()
    }
}
