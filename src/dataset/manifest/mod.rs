//! A manifest in memory: the files that must be there, and what is expected of each.
//!
//! `form` tells the forms apart. Each form has a file, and gives its entries to the `builder`.

mod builder;
mod checksums;
mod digest;
mod expected;
mod form;
mod header;
mod hub;
mod inline;
mod json;
mod lines;
mod misnamed;
mod objects;
mod oci;
mod problem;
mod shards;
mod spellings;
mod table;
#[cfg(test)]
mod tests;
mod unsupported;

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::PathBuf;

use hashbrown::HashTable;

pub use expected::Expected;
pub use misnamed::Tree;
pub use problem::Problem;

use crate::fs::resources::Claim;
use crate::gate::kind::dataset::{Algorithm, File, Verify};
use builder::Builder;
use spellings::Spellings;

pub const MAX_ENTRIES: u64 = 20_000_000;
/// Far above `PATH_MAX` with a digest and escapes, and small enough to buffer.
pub const MAX_LINE: usize = 16 * 1024;

/// What reading a manifest depends on, beside its bytes.
pub struct Context {
    pub file_name: String,
    /// The dataset's absolute path, as given and as resolved.
    pub dataset_paths: Vec<PathBuf>,
    /// The relative paths by which the manifest could list itself.
    pub own_paths: Vec<PathBuf>,
    pub algorithm: Option<Algorithm>,
    pub verify: Verify,
    pub max_entries: u64,
    pub memory_limit: Option<u64>,
}

/// Which entries to take, and under what names.
pub struct Choice<'a> {
    pub include: &'a [String],
    pub exclude: &'a [String],
    pub strip_prefix: Option<&'a str>,
    /// Whether something is at this path in the dataset.
    pub exists: &'a dyn Fn(&[u8]) -> bool,
}

impl Default for Choice<'_> {
    fn default() -> Self {
        Self {
            include: &[],
            exclude: &[],
            strip_prefix: None,
            exists: &|_| true,
        }
    }
}

#[derive(Default)]
pub struct Manifest {
    /// The arena: each entry's path and then what is expected of it, end to end. Millions of small
    /// allocations would cost more than what they hold.
    bytes: Vec<u8>,
    /// One for each path.
    records: Vec<Record>,
    index: HashTable<u32>,
    /// Keyed, as the paths are not ours.
    hasher: RandomState,
    spellings: Spellings,
    /// What was taken off each path: nothing, or a directory and its `/`.
    stripped: Vec<u8>,
    checksummed: usize,
    total_size: Option<u64>,
    is_index: bool,
    claim: Claim,
}

struct Record {
    start: usize,
    /// Kept so that the index can grow without reading every path again.
    path_hash: u32,
    path_len: u16,
    expected_len: u16,
}

impl Manifest {
    pub fn read(reader: impl Read, context: &Context, choice: &Choice) -> Result<Self, Problem> {
        let mut builder = Builder::new(context, choice);
        form::read(reader, &mut builder)?;
        builder.finish()
    }

    /// The gate's `files`.
    pub fn inline(files: &[File], context: &Context, choice: &Choice) -> Result<Self, Problem> {
        let mut builder = Builder::new(context, choice);
        inline::read(files, &mut builder)?;
        builder.finish()
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Relative to the dataset, with no `.`, `..` or empty part.
    pub fn path(&self, index: usize) -> &[u8] {
        let record = &self.records[index];
        &self.bytes[record.start..][..record.path_len.into()]
    }

    /// Has only what `verify` asks for.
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

    /// Whether a directory named like a downloader's staging area has listed files in it.
    pub fn lists_staging_directory(&self, path: &[u8]) -> bool {
        let in_it = |index| {
            self.path(index)
                .strip_prefix(path)
                .is_some_and(|rest| rest.starts_with(b"/"))
        };
        // With checksums the answer changes nothing, and those are the lists that grow long.
        !self.has_checksums() && (0..self.len()).any(in_it)
    }

    /// How many entries have a checksum.
    pub fn checksummed(&self) -> usize {
        self.checksummed
    }

    pub fn has_checksums(&self) -> bool {
        self.checksummed == self.len()
    }

    /// Known if every entry has a size.
    pub fn total_size(&self) -> Option<u64> {
        self.total_size
    }

    /// Whether it is a model's index, whose safetensors headers are checked whatever `verify` says.
    pub fn is_index(&self) -> bool {
        self.is_index
    }

    /// Whether a name with a `\` has come or gone, so that the list would now be read differently.
    pub fn is_outdated(&self, exists: impl FnMut(&[u8]) -> bool) -> bool {
        self.spellings.have_changed(exists)
    }

    fn hash(&self, path: &[u8]) -> u32 {
        self.hasher.hash_one(path) as u32
    }

    fn find_hashed(&self, path: &[u8], hash: u32) -> Option<usize> {
        let is_it = |&index: &u32| self.path(index as usize) == path;
        let found = self.index.find(widen(hash), is_it);
        found.map(|&index| index as usize)
    }

    fn push(&mut self, path: &[u8], path_hash: u32, expected: &[u8]) {
        let record = self.store(path, path_hash, expected);
        self.records.push(record);
        self.add_to_index(self.records.len() - 1);
    }

    fn replace(&mut self, index: usize, path: &[u8], expected: &[u8]) {
        self.records[index] = self.store(path, self.records[index].path_hash, expected);
    }

    fn store(&mut self, path: &[u8], path_hash: u32, expected: &[u8]) -> Record {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(path);
        self.bytes.extend_from_slice(expected);
        Record {
            start,
            path_hash,
            path_len: path.len() as u16,
            expected_len: expected.len() as u16,
        }
    }

    fn add_to_index(&mut self, index: usize) {
        let hash = |&index: &u32| widen(self.records[index as usize].path_hash);
        let index = index as u32;
        self.index.insert_unique(hash(&index), index, hash);
    }

    /// Takes `by` bytes off the front of each path, and drops the entries that `keep` refuses.
    fn shorten_paths(&mut self, by: usize, mut keep: impl FnMut(&[u8]) -> bool) {
        self.records.retain_mut(|record| {
            record.start += by;
            record.path_len -= by as u16;
            let path = &self.bytes[record.start..][..record.path_len.into()];
            record.path_hash = self.hasher.hash_one(path) as u32;
            keep(path)
        });
        self.index.clear();
        (0..self.len()).for_each(|index| self.add_to_index(index));
    }

    fn sum_up(&mut self) {
        let all = || (0..self.len()).map(|index| self.expected(index));
        let checksummed = all().filter(|entry| !entry.digests.is_empty()).count();
        self.total_size =
            all().try_fold(0, |sum: u64, entry| Some(sum.saturating_add(entry.size?)));
        self.checksummed = checksummed;
    }
}

/// The table uses both ends of a 64-bit hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
