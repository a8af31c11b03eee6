//! A manifest in memory: the files that must be there, and what proves each one whole.

mod checksums;
mod lines;
mod shards;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::io::BufRead;
use std::path::PathBuf;

use hashbrown::HashTable;

use super::{Algorithm, Verify};
use crate::fs::resolve::{Fault, as_bytes, as_path};
use crate::fs::resources::Claim;

pub const MAX_ENTRIES: u64 = 20_000_000;
/// Far above `PATH_MAX` with a digest and escapes, and small enough to buffer.
pub const MAX_LINE: usize = 16 * 1024;
/// What an entry costs beside its path and digest: here, in the index, the ledger and the queue.
const ENTRY_OVERHEAD: u64 = 96;

/// What shows that a file is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    Exists,
    Checksum(Algorithm),
    /// The file is as long as its safetensors header says.
    HeaderLength,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Relative to the dataset, with no `.`, `..` or empty part.
    pub path: &'a [u8],
    pub proof: Proof,
    /// Empty unless the proof is a checksum.
    pub digest: &'a [u8],
}

/// Why a manifest cannot be used. None repeats its text: it may be any file that can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Line(u64, String),
    Empty,
    TooManyEntries { limit: u64 },
    OutOfMemory { entries: u64, limit: u64 },
    NotAFile,
    NotThePinnedOne,
    Changing,
    Unreadable(Fault),
}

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

#[derive(Default)]
pub struct Manifest {
    /// Each entry's digest and then its path, end to end: millions of small allocations would
    /// cost more than what they hold.
    bytes: Vec<u8>,
    records: Vec<Record>,
    /// The first record for each path.
    index: HashTable<u32>,
    /// Keyed, as the paths are not ours.
    hasher: RandomState,
    /// How many entries have each kind of proof.
    checksummed: usize,
    unproved: usize,
    claim: Claim,
}

struct Record {
    start: usize,
    /// Kept so that the index can grow without reading every path again.
    path_hash: u32,
    path_len: u16,
    proof: Proof,
}

impl Manifest {
    pub fn read(reader: impl BufRead, context: &Context) -> Result<Self, Problem> {
        let mut builder = Builder {
            manifest: Self::default(),
            context,
            path: Vec::new(),
        };
        if context
            .file_name
            .to_ascii_lowercase()
            .ends_with(".index.json")
        {
            shards::read(reader, &mut builder)?;
        } else {
            checksums::read(reader, &mut builder)?;
        }
        if builder.manifest.records.is_empty() {
            Err(Problem::Empty)
        } else {
            Ok(builder.manifest)
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn entry(&self, index: usize) -> Entry<'_> {
        let record = &self.records[index];
        let digest_len = match record.proof {
            Proof::Checksum(algorithm) => algorithm.digest_len(),
            Proof::Exists | Proof::HeaderLength => 0,
        };
        let (digest, rest) = self.bytes[record.start..].split_at(digest_len);
        Entry {
            path: &rest[..record.path_len.into()],
            proof: record.proof,
            digest,
        }
    }

    pub fn find(&self, path: &[u8]) -> Option<usize> {
        self.find_hashed(path, self.hasher.hash_one(path) as u32)
    }

    fn find_hashed(&self, path: &[u8], hash: u32) -> Option<usize> {
        let found = self.index.find(widen(hash), |&index| {
            self.entry(index as usize).path == path
        });
        found.map(|&index| index as usize)
    }

    /// Whether a directory named like a downloader's staging area has listed files in it.
    pub fn lists_staging_directory(&self, path: &[u8]) -> bool {
        let in_it = |index| {
            self.entry(index)
                .path
                .strip_prefix(path)
                .is_some_and(|rest| rest.starts_with(b"/"))
        };
        // With checksums the answer changes nothing, and those are the lists that grow long.
        !self.has_checksums() && (0..self.len()).any(in_it)
    }

    pub fn has_checksums(&self) -> bool {
        self.checksummed == self.len()
    }

    /// Whether every file has a checksum or a length to go by.
    pub fn proves_lengths(&self) -> bool {
        self.unproved == 0
    }

    fn push(&mut self, entry: Entry, path_hash: u32, first_for_path: bool) {
        let index = self.records.len() as u32;
        let (start, path_len) = (self.bytes.len(), entry.path.len() as u16);
        self.records.push(Record {
            start,
            path_hash,
            path_len,
            proof: entry.proof,
        });
        self.bytes.extend_from_slice(entry.digest);
        self.bytes.extend_from_slice(entry.path);
        self.checksummed += usize::from(matches!(entry.proof, Proof::Checksum(_)));
        self.unproved += usize::from(entry.proof == Proof::Exists);
        if first_for_path {
            let rehash = |&index: &u32| widen(self.records[index as usize].path_hash);
            self.index.insert_unique(widen(path_hash), index, rehash);
        }
    }
}

/// The table uses both ends of a 64-bit hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Takes entries from either format, and applies the rules that they share.
struct Builder<'a> {
    manifest: Manifest,
    context: &'a Context,
    path: Vec<u8>,
}

impl Builder<'_> {
    fn add(&mut self, line: u64, listed: Entry) -> Result<(), Problem> {
        let Self {
            manifest,
            context,
            path,
        } = self;
        let refuse = |cause: &str| Problem::Line(line, cause.into());
        normalise(listed.path, &context.dataset_paths, path).map_err(refuse)?;
        if context.own_paths.iter().any(|own| as_bytes(own) == path) {
            return Ok(());
        }
        let entry = Entry { path, ..listed };
        let hash = manifest.hasher.hash_one(entry.path) as u32;
        let earlier = manifest
            .find_hashed(entry.path, hash)
            .map(|index| manifest.entry(index));
        match earlier {
            Some(earlier) if earlier.proof != entry.proof => {}
            Some(earlier) if earlier.digest == entry.digest => return Ok(()),
            Some(_) => {
                return Err(refuse(
                    "an earlier line gives the same file another checksum",
                ));
            }
            None => {}
        }
        let entries = manifest.len() as u64;
        if entries == context.max_entries {
            return Err(Problem::TooManyEntries {
                limit: context.max_entries,
            });
        }
        manifest.push(entry, hash, earlier.is_none());
        let memory = manifest.bytes.len() as u64 + (entries + 1) * ENTRY_OVERHEAD;
        match context.memory_limit {
            Some(limit) if !manifest.claim.grow_to(memory, limit) => {
                Err(Problem::OutOfMemory { entries, limit })
            }
            _ => Ok(()),
        }
    }
}

/// Writes `listed` to `clean` as the walk would spell it.
fn normalise(
    listed: &[u8],
    dataset_paths: &[PathBuf],
    clean: &mut Vec<u8>,
) -> Result<(), &'static str> {
    const LEAVES: &str = "its path leaves the dataset; list files relative to `path`";
    if listed.len() > MAX_LINE {
        return Err(lines::TOO_LONG);
    }
    if memchr::memchr(0, listed).is_some() {
        return Err("its path has a NUL byte");
    }
    let mut relative = listed;
    if listed.starts_with(b"/") {
        let inside = dataset_paths
            .iter()
            .find_map(|path| as_path(listed).strip_prefix(path).ok());
        relative = as_bytes(inside.ok_or(LEAVES)?);
    }
    clean.clear();
    for part in relative.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if clean.is_empty() => return Err(LEAVES),
            b".." => clean.truncate(memchr::memrchr(b'/', clean).unwrap_or(0)),
            _ => {
                if !clean.is_empty() {
                    clean.push(b'/');
                }
                clean.extend_from_slice(part);
            }
        }
    }
    if clean.is_empty() {
        Err("it names no file")
    } else {
        Ok(())
    }
}
