//! A list in memory: the files that must be there, and what is expected of each.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::expected::Expected;
use super::receipt::{Metadata, Proof};

/// What an entry costs beside its bytes: its record, the index, and what a dataset keeps of it.
const ENTRY_OVERHEAD: usize = 96;

#[derive(Default)]
pub struct List {
    /// Each entry's path and then what is expected of it, end to end. Millions of small
    /// allocations would cost more than what they hold.
    bytes: Vec<u8>,
    /// One for each path.
    records: Vec<Record>,
    index: HashTable<u32>,
    /// Seeded at random, as the paths are not ours.
    hasher: RandomState,
    /// How many entries have a checksum.
    pub checksummed: usize,
    /// Known if every entry has a size.
    pub total_size: Option<u64>,
    /// What was taken off each path: nothing, or a directory and its `/`.
    pub stripped: Vec<u8>,
    /// It is a model's index of shards.
    pub is_index: bool,
    /// If it is a receipt: how each file was proved, and its metadata then, if that still holds.
    pub receipt: Option<Vec<(Proof, Option<Metadata>)>>,
}

struct Record {
    start: usize,
    /// Kept so that the index can grow without reading every path again.
    path_hash: u32,
    path_len: u16,
    expected_len: u16,
}

impl Record {
    fn path<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.path_len.into()]
    }
}

impl List {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Relative, with no `.`, `..` or empty part.
    pub fn path(&self, index: usize) -> &[u8] {
        self.records[index].path(&self.bytes)
    }

    pub fn expected(&self, index: usize) -> Expected<'_> {
        let record = &self.records[index];
        let start = record.start + usize::from(record.path_len);
        Expected::unpack(&self.bytes[start..][..record.expected_len.into()])
    }

    pub fn find(&self, path: &[u8]) -> Option<usize> {
        self.find_hashed(path, self.hash(path))
    }

    /// As [`Self::find`], and several times as fast if the entry is the one at `guess`.
    pub fn find_with_guess(&self, path: &[u8], guess: usize) -> Option<usize> {
        let is_right = guess < self.len() && self.path(guess) == path;
        is_right.then_some(guess).or_else(|| self.find(path))
    }

    /// It looks at every entry.
    pub fn has_entries_in(&self, folder: &[u8]) -> bool {
        let mut rests = (0..self.len()).filter_map(|index| self.path(index).strip_prefix(folder));
        rests.any(|rest| rest.starts_with(b"/"))
    }

    pub fn has_checksums(&self) -> bool {
        self.checksummed == self.len()
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.len() + self.len() * ENTRY_OVERHEAD
    }

    pub(super) fn hash(&self, path: &[u8]) -> u32 {
        self.hasher.hash_one(path) as u32
    }

    pub(super) fn find_hashed(&self, path: &[u8], hash: u32) -> Option<usize> {
        let is_it = |&index: &u32| self.path(index as usize) == path;
        let found = self.index.find(widen(hash), is_it);
        found.map(|&index| index as usize)
    }

    /// Adds an entry, or replaces the one at `index`.
    pub(super) fn put(&mut self, index: Option<usize>, path: &[u8], hash: u32, expected: &[u8]) {
        let record = Record {
            start: self.bytes.len(),
            path_hash: hash,
            path_len: path.len() as u16,
            expected_len: expected.len() as u16,
        };
        self.bytes.extend_from_slice(path);
        self.bytes.extend_from_slice(expected);
        if let Some(index) = index {
            self.records[index] = record;
        } else {
            self.records.push(record);
            self.add_to_index(self.len() - 1);
        }
    }

    fn add_to_index(&mut self, index: usize) {
        let hash = |&index: &u32| widen(self.records[index as usize].path_hash);
        let index = index as u32;
        self.index.insert_unique(hash(&index), index, hash);
    }

    /// Takes `by` bytes off the front of each path, and drops the entries that `keep` refuses.
    pub(super) fn shorten_paths(&mut self, by: usize, mut keep: impl FnMut(&[u8]) -> bool) {
        let mut records = std::mem::take(&mut self.records);
        records.retain_mut(|record| {
            record.start += by;
            record.path_len -= by as u16;
            let path = record.path(&self.bytes);
            record.path_hash = self.hash(path);
            keep(path)
        });
        self.records = records;
        self.index.clear();
        (0..self.len()).for_each(|index| self.add_to_index(index));
    }

    pub(super) fn sum_up(&mut self) {
        let all = || (0..self.len()).map(|index| self.expected(index));
        let checksummed = all().filter(|entry| entry.has_digest()).count();
        self.total_size =
            all().try_fold(0, |sum: u64, entry| Some(sum.saturating_add(entry.size?)));
        self.checksummed = checksummed;
    }
}

/// The table uses both ends of a 64-bit hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
