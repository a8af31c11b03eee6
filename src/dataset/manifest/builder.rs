//! Takes entries from any form, and applies the rules that all forms share.

use std::collections::HashSet;
use std::path::PathBuf;

use glob::Pattern;

use super::expected::{Expected, pack};
use super::{Choice, Context, MAX_LINE, Manifest, Problem, lines};
use crate::dataset::checksum::Digest;
use crate::fs::resolve::{as_bytes, as_path};
use crate::gate::kind::dataset::Verify;

/// What an entry costs beside its bytes in the arena: its record, the index, its result and the queue.
pub const ENTRY_OVERHEAD: u64 = 96;
const LEAVES: &str =
    "its path leaves the dataset; list files relative to `path`, or set `stripPrefix`";
const NO_PREFIX: &str = "its path does not start with `stripPrefix`";
const NO_FILE: &str = "it names no file";

/// One entry, as a form gives it.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub path: &'a [u8],
    pub size: Option<u64>,
    pub digest: Option<Digest<'a>>,
}

pub struct Builder<'a> {
    pub context: &'a Context,
    choice: &'a Choice<'a>,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    manifest: Manifest,
    /// `include` and `exclude` have left an entry out.
    has_passed_over: bool,
    /// Paths are kept whole and unfiltered until the listing has named its prefix.
    awaits_prefix: bool,
    path: Vec<u8>,
    packed: Vec<u8>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Context, choice: &'a Choice) -> Self {
        let stripped = choice.strip_prefix.filter(|prefix| !prefix.is_empty());
        let stripped = stripped.map(|prefix| format!("{}/", prefix.trim_end_matches(['/', '\\'])));
        Self {
            context,
            choice,
            include: patterns(choice.include),
            exclude: patterns(choice.exclude),
            manifest: Manifest {
                stripped: stripped.unwrap_or_default().into(),
                ..Manifest::default()
            },
            has_passed_over: false,
            awaits_prefix: false,
            path: Vec::new(),
            packed: Vec::new(),
        }
    }

    pub fn is_untouched(&self) -> bool {
        self.manifest.len() == 0 && !self.has_passed_over
    }

    pub fn mark_as_index(&mut self) {
        self.manifest.is_index = true;
    }

    /// For a form that Windows may have written: `\` means `/` unless the literal name is there.
    pub fn add_from_text(&mut self, line: u64, listed: Listed) -> Result<(), Problem> {
        if memchr::memchr(b'\\', listed.path).is_none() {
            return self.add(line, listed);
        }
        let slashed = with_slashes(listed.path);
        let is_literal = match self.clean(listed.path) {
            Ok(()) => {
                let is_there = (self.choice.exists)(&self.path);
                self.manifest.spellings.note(&self.path, is_there);
                is_there || self.clean(&slashed).is_err()
            }
            Err(_) => false,
        };
        let path = if is_literal { listed.path } else { &slashed };
        self.add(line, Listed { path, ..listed })
    }

    pub fn add(&mut self, line: u64, listed: Listed) -> Result<(), Problem> {
        let refuse = |cause: &str| Problem::Line(line, cause.into());
        self.clean(listed.path).map_err(refuse)?;
        if !self.awaits_prefix && !self.wants(&self.path) {
            self.has_passed_over |= !self.is_the_list(&self.path);
            return self.claim_memory();
        }
        let verify = self.context.verify;
        let size = listed.size.filter(|_| verify != Verify::Exists);
        let digest = listed.digest.filter(|_| verify == Verify::Checksum);
        let hash = self.manifest.hash(&self.path);
        self.packed.clear();
        if let Some(index) = self.manifest.find_hashed(&self.path, hash) {
            let earlier = self.manifest.expected(index);
            merge(earlier, size, digest, &mut self.packed).map_err(refuse)?;
            if Expected::unpack(&self.packed) != earlier {
                self.manifest.replace(index, &self.path, &self.packed);
            }
        } else if self.manifest.len() as u64 == self.context.max_entries {
            let limit = self.context.max_entries;
            return Err(Problem::TooManyEntries { limit });
        } else {
            pack(size, digest, &mut self.packed);
            self.manifest.push(&self.path, hash, &self.packed);
        }
        self.claim_memory()
    }

    /// The AWS CLI prints a listing's `Prefix` after its entries. `stripPrefix` comes before it.
    pub fn await_prefix(&mut self) {
        self.awaits_prefix = self.choice.strip_prefix.is_none();
    }

    /// Takes `folder` off every path so far, and then chooses among them.
    pub fn apply_prefix(&mut self, line: u64, folder: &[u8]) -> Result<(), Problem> {
        if !std::mem::take(&mut self.awaits_prefix) {
            return Ok(());
        }
        let mut prefix = Vec::new();
        if normalise(folder, &self.context.dataset_paths, &mut prefix).is_ok() {
            prefix.push(b'/');
        }
        let mut paths = (0..self.manifest.len()).map(|index| self.manifest.path(index));
        if !paths.all(|path| path.starts_with(&prefix)) {
            let cause = "a key does not start with the listing's `Prefix`; set `stripPrefix`";
            return Err(Problem::Line(line, cause.into()));
        }
        let mut manifest = std::mem::take(&mut self.manifest);
        let mut has_passed_over = false;
        manifest.shorten_paths(prefix.len(), |path| {
            let is_wanted = self.wants(path);
            has_passed_over |= !is_wanted && !self.is_the_list(path);
            is_wanted
        });
        self.manifest = manifest;
        self.manifest.stripped = prefix;
        self.has_passed_over |= has_passed_over;
        Ok(())
    }

    /// For a form that may list folders without saying so: an entry with another in it is one.
    pub fn drop_folders(&mut self) {
        let manifest = &mut self.manifest;
        let folders = (0..manifest.len()).filter_map(|index| {
            let path = manifest.path(index);
            let parent = &path[..memchr::memrchr(b'/', path)?];
            let expected = manifest.expected(manifest.find(parent)?);
            expected.digests.is_empty().then(|| parent.to_vec())
        });
        let folders = HashSet::<_>::from_iter(folders);
        if !folders.is_empty() {
            manifest.shorten_paths(0, |path| !folders.contains(path));
        }
    }

    pub fn finish(mut self) -> Result<Manifest, Problem> {
        match (self.manifest.len(), self.has_passed_over) {
            (0, false) => Err(Problem::Empty),
            (0, true) => Err(Problem::NothingChosen),
            _ => {
                self.manifest.sum_up();
                Ok(self.manifest)
            }
        }
    }

    /// Writes the path to `self.path`, as the walk would spell it.
    fn clean(&mut self, listed: &[u8]) -> Result<(), &'static str> {
        let rest = match self.choice.strip_prefix {
            Some(prefix) => strip_prefix(listed, prefix.as_bytes()).ok_or(NO_PREFIX)?,
            None => listed,
        };
        normalise(rest, &self.context.dataset_paths, &mut self.path)
    }

    fn is_the_list(&self, path: &[u8]) -> bool {
        let own_paths = &self.context.own_paths;
        own_paths.iter().any(|own| as_bytes(own) == path)
    }

    fn wants(&self, path: &[u8]) -> bool {
        let matches = |globs: &[Pattern]| {
            let is_match = |glob: &Pattern| glob.matches(&String::from_utf8_lossy(path));
            globs.iter().any(is_match)
        };
        (self.include.is_empty() || matches(&self.include))
            && !matches(&self.exclude)
            && !self.is_the_list(path)
    }

    fn claim_memory(&mut self) -> Result<(), Problem> {
        let manifest = &mut self.manifest;
        let entries = manifest.len() as u64;
        let bytes = manifest.bytes.len() + manifest.spellings.memory();
        let memory = bytes as u64 + entries * ENTRY_OVERHEAD;
        match self.context.memory_limit {
            Some(limit) if !manifest.claim.grow_to(memory, limit) => Err(Problem::OutOfMemory {
                entries: entries.saturating_sub(1),
                limit,
            }),
            _ => Ok(()),
        }
    }
}

/// As in the downloaders' own flags, `*` also matches `/`, and `DIR/` is all that is in it.
///
/// Gates are checked for globs that do not parse when they are read.
fn patterns(globs: &[String]) -> Vec<Pattern> {
    let pattern = |glob: &String| {
        let rest = if glob.ends_with('/') { "*" } else { "" };
        Pattern::new(&format!("{}{rest}", glob.trim_start_matches("./"))).ok()
    };
    globs.iter().filter_map(pattern).collect()
}

fn with_slashes(path: &[u8]) -> Vec<u8> {
    let slash = |&byte| if byte == b'\\' { b'/' } else { byte };
    path.iter().map(slash).collect()
}

/// The prefix is a directory, written with either kind of slash.
fn strip_prefix<'a>(path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let is_slash = |byte: &u8| matches!(byte, b'/' | b'\\');
    let is_name = |part: &&[u8]| !matches!(*part, b"" | b".");
    let mut parts = path.split_inclusive(is_slash);
    let mut taken = 0;
    for wanted in prefix.split(is_slash).filter(is_name) {
        let names = parts.by_ref().map(|part| {
            taken += part.len();
            part.split(is_slash).next().unwrap_or_default()
        });
        names
            .into_iter()
            .find(is_name)
            .filter(|name| *name == wanted)?;
    }
    let rest = &path[taken..];
    let slashes = rest.iter().take_while(|byte| **byte == b'/').count();
    Some(&rest[if prefix.is_empty() { 0 } else { slashes }..])
}

/// Packs what two entries for one file say together.
fn merge(
    earlier: Expected,
    size: Option<u64>,
    digest: Option<Digest>,
    packed: &mut Vec<u8>,
) -> Result<(), &'static str> {
    /// More than one digest for each scheme; only ETags of different parts could exceed it.
    const MAX_DIGESTS: usize = 12;
    if earlier
        .size
        .zip(size)
        .is_some_and(|(one, other)| one != other)
    {
        return Err("an earlier line gives the same file another size");
    }
    let same_scheme = |old: &Digest| digest.is_some_and(|new| new.scheme == old.scheme);
    let added = match earlier.digests.iter().find(same_scheme) {
        Some(old) if Some(old) == digest => None,
        None if earlier.digests.iter().count() < MAX_DIGESTS => digest,
        _ => return Err("an earlier line gives the same file another checksum"),
    };
    pack(earlier.size.or(size), earlier.digests.iter(), packed);
    pack(None, added, packed);
    Ok(())
}

/// Writes `listed` to `clean` as the walk would spell it.
fn normalise(
    listed: &[u8],
    dataset_paths: &[PathBuf],
    clean: &mut Vec<u8>,
) -> Result<(), &'static str> {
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
        Err(NO_FILE)
    } else {
        Ok(())
    }
}
