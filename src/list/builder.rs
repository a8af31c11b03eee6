//! Takes entries from any form, and applies the rules that all forms share.

use std::borrow::Cow;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::choice::Choice;
use super::entries::List;
use super::expected::Expected;
use super::options::{Keep, Options};
use super::path;
use super::problem::Problem;
use super::spellings::Spellings;
use crate::digest::Digest;

const MAX_ENTRIES: u64 = 20_000_000;
/// More than one for each scheme that a list can give; only ETags of different parts could exceed it.
const MAX_DIGESTS: usize = 12;

/// One entry, as a form gives it.
#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub path: &'a [u8],
    pub size: Option<u64>,
    pub min_size: u64,
    pub digest: Option<Digest>,
}

impl<'a> Entry<'a> {
    pub fn new(path: &'a [u8], size: Option<u64>, digest: Option<Digest>) -> Self {
        Self {
            path,
            size,
            min_size: 0,
            digest,
        }
    }
}

impl List {
    /// What is said of one path by several entries is merged.
    pub fn of<'a>(
        entries: impl IntoIterator<Item = Entry<'a>>,
        options: &Options,
    ) -> Result<Self, Problem> {
        let spellings = &mut Spellings::default();
        let mut builder = Builder::new(options, spellings);
        (entries.into_iter()).try_for_each(|entry| builder.add(entry))?;
        builder.finish()
    }
}

pub struct Builder<'a> {
    pub options: &'a Options<'a>,
    pub spellings: &'a mut Spellings,
    pub list: List,
    pub choice: Choice,
    /// Paths are kept whole and unfiltered until the listing has named its prefix.
    awaits_prefix: bool,
    path: Vec<u8>,
    packed: Vec<u8>,
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a Options, spellings: &'a mut Spellings) -> Self {
        spellings.begin_reading();
        let mut list = List::default();
        if let Some(prefix) = options.strip_prefix.filter(|prefix| !prefix.is_empty()) {
            list.stripped = format!("{}/", prefix.trim_end_matches(['/', '\\'])).into();
        }
        Self {
            options,
            spellings,
            list,
            choice: options.choice.clone(),
            awaits_prefix: false,
            path: Vec::new(),
            packed: Vec::new(),
        }
    }

    /// For a name that was typed, or written on Windows. It stands for `meant` with `/` for each
    /// `\`, unless a file has that very name.
    pub fn add_or(&mut self, entry: Entry, meant: &[u8]) -> Result<(), Problem> {
        let slash = |&byte| if byte == b'\\' { b'/' } else { byte };
        let meant = match memchr::memchr(b'\\', meant) {
            Some(_) => meant.iter().map(slash).collect(),
            None => Cow::from(meant),
        };
        let is_literal = *meant == *entry.path
            || (self.clean(entry.path).is_ok()
                && (self.spellings.is_there(&self.path) || self.clean(&meant).is_err()));
        let path = if is_literal { entry.path } else { &meant };
        self.add(Entry { path, ..entry })
    }

    pub fn add(&mut self, entry: Entry) -> Result<(), Problem> {
        self.clean(entry.path)?;
        if self.awaits_prefix || wants(&self.path, self.options, &mut self.choice) {
            self.store(entry)?;
        }
        let memory = (self.list.memory() + self.spellings.memory()) as u64;
        let reserved = self.options.reserve.map_or(Ok(()), |it| it(memory));
        reserved.map_err(|limit| Problem::OutOfMemory {
            entries: self.list.len().saturating_sub(1) as u64,
            limit,
        })
    }

    /// Stores an entry under `self.path`, merged with what earlier ones said of that file.
    fn store(&mut self, entry: Entry) -> Result<(), Problem> {
        let hash = self.list.hash(&self.path);
        let index = self.list.find_hashed(&self.path, hash);
        let limit = self.options.max_entries.unwrap_or(MAX_ENTRIES);
        if index.is_none() && self.list.len() as u64 == limit {
            return Err(Problem::TooManyEntries { limit });
        }
        let earlier = index.map(|index| self.list.expected(index));
        let mut expected = earlier.unwrap_or_default();
        if self.options.keep != Keep::Names {
            expected.size = expected.size.or(entry.size);
            expected.min_size = expected.min_size.max(entry.min_size);
            if entry.size.is_some() && entry.size != expected.size {
                return Err("an earlier line gives the same file another size".into());
            }
        }
        let added = match (entry.digest, self.options.keep) {
            (Some(digest), Keep::Checksums) => if_new(digest, expected)?,
            _ => None,
        };
        expected.pack(added, &mut self.packed);
        if earlier.is_none_or(|earlier| earlier != Expected::unpack(&self.packed)) {
            self.list.put(index, &self.path, hash, &self.packed);
        }
        Ok(())
    }

    /// The AWS CLI prints a listing's `Prefix` after its entries. `stripPrefix` comes before it.
    pub fn await_prefix(&mut self) {
        self.awaits_prefix = self.options.strip_prefix.is_none();
    }

    /// Takes `folder` off every path so far, and then chooses among them.
    pub fn apply_prefix(&mut self, folder: &[u8]) -> Result<(), Problem> {
        if !std::mem::take(&mut self.awaits_prefix) {
            return Ok(());
        }
        if self.clean(folder).is_ok() {
            self.list.stripped = [&self.path[..], b"/"].concat();
        }
        let list = &mut self.list;
        if !(0..list.len()).all(|index| list.path(index).starts_with(&list.stripped)) {
            let cause = "a key does not start with the listing's `Prefix`; set `stripPrefix`";
            return Err(cause.into());
        }
        list.shorten_paths(list.stripped.len(), |path| {
            wants(path, self.options, &mut self.choice)
        });
        Ok(())
    }

    /// For a form that may list folders without saying so: an entry with another in it is one.
    pub fn drop_folders(&mut self) {
        let list = &mut self.list;
        let folders = (0..list.len()).filter_map(|index| {
            let path = list.path(index);
            let parent = &path[..memchr::memrchr(b'/', path)?];
            let expected = list.expected(list.find(parent)?);
            (!expected.has_digest()).then(|| parent.to_vec())
        });
        let folders = HashSet::<_>::from_iter(folders);
        if !folders.is_empty() {
            list.shorten_paths(0, |path| !folders.contains(path));
        }
    }

    pub fn finish(mut self) -> Result<List, Problem> {
        match (self.list.len(), self.choice.missed_weights()) {
            (0, _) if self.choice.has_passed_over => Err(Problem::NothingChosen),
            (0, _) => Err(Problem::Empty),
            (_, Some(cause)) => Err(cause.into()),
            (_, None) => {
                self.list.sum_up();
                Ok(self.list)
            }
        }
    }

    fn clean(&mut self, listed: &[u8]) -> Result<(), &'static str> {
        path::clean(listed, self.options, &mut self.path)
    }
}

fn wants(path: &[u8], options: &Options, choice: &mut Choice) -> bool {
    let is_own = |own: &PathBuf| own.as_os_str().as_bytes() == path;
    !options.own_paths.iter().any(is_own) && choice.offer(path)
}

/// Gives `digest` back, unless it is already among those that are expected.
fn if_new(digest: Digest, expected: Expected) -> Result<Option<Digest>, Problem> {
    match expected.digests().find(|old| old.scheme == digest.scheme) {
        Some(old) if old == digest => Ok(None),
        None if expected.digests().count() < MAX_DIGESTS => Ok(Some(digest)),
        _ => Err("an earlier line gives the same file another checksum".into()),
    }
}
