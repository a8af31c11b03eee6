//! The hash of as much of a file as has been written.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};

use super::read::{PIECE, Reader};
use crate::dataset::flaw::Finding;
use crate::digest::{Hasher, Wanted};

/// The kernel caches a file in units of up to this size, and calls a unit data once any of it is.
const LARGEST_FOLIO: u64 = 2 << 20;
/// How many of the last bytes hashed are kept, to be compared with the file.
const TAIL: usize = 256;

pub struct Running {
    pub hashers: Vec<Hasher>,
    pub hashed: u64,
    tail: Vec<u8>,
}

impl Running {
    /// `None` if there is no digest, or one that depends on a size that is not known yet.
    pub fn new(wanted: &Wanted) -> Option<Self> {
        let needs_size = (wanted.digests.iter()).any(|it| it.scheme.needs_size());
        if wanted.digests.is_empty() || (needs_size && wanted.size.is_none()) {
            return None;
        }
        Some(Self {
            hashers: wanted.hashers(wanted.size.unwrap_or(0))?,
            hashed: 0,
            tail: Vec::new(),
        })
    }

    /// False if the file was cut short, even if it has grown back since with other bytes.
    pub fn has_same_tail(&self, file: &File) -> bool {
        let tail = &mut [0; TAIL][..self.tail.len()];
        let read = file.read_exact_at(tail, self.hashed - tail.len() as u64);
        read.is_ok() && *tail == self.tail
    }

    /// No hole is ever hashed, so one in that part shows that the file was begun again.
    pub fn has_new_holes(&self, file: &File) -> bool {
        seek(file, SeekFrom::Hole(0)).is_ok_and(|hole| hole < self.hashed)
    }

    /// How far the file can be hashed without meeting a part that is yet to be written.
    pub fn written_up_to(&self, file: &File, size: u64) -> u64 {
        match seek(file, SeekFrom::Hole(self.hashed)) {
            Ok(hole) if hole < size => hole.saturating_sub(LARGEST_FOLIO),
            _ => size,
        }
    }

    pub fn advance(
        &mut self,
        file: &File,
        end: u64,
        reader: &mut Reader,
        carry_on: impl Fn(u64) -> bool,
    ) -> Result<(), Finding> {
        reader.read(file, self.hashed..end, PIECE, |bytes| {
            self.hashers.iter_mut().for_each(|it| it.update(bytes));
            self.hashed += bytes.len() as u64;
            self.tail.clear();
            self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
            carry_on(bytes.len() as u64)
        })
    }
}
