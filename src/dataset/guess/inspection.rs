//! `inspect`: holds the files that nothing else proves to their own formats, as a scan meets them.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::sync::{Arc, Mutex};

use super::format;
use super::series::{Part, Series};
use crate::dataset::flaw::Flaw;
use crate::fs::lock;
use crate::fs::resolve::{Dir, Fault};
use crate::fs::stat::{Stat, WallTime};
use crate::list::{List, Options, Spellings, path};

/// Far more than any model has.
const MOST_SHARDS: u64 = 20_000;

/// A file's flaw, or else its shards if it is an index.
type Outcome = Result<Option<Arc<List>>, Flaw>;

/// The threads of a scan share it.
#[derive(Default)]
pub struct Inspector {
    found: Mutex<Inspection>,
    /// By a hash of each file's path and identity, so that the next scan reads only what changed.
    outcomes: Mutex<Vec<(u64, Outcome)>>,
    /// The last scan's, in order.
    earlier: Vec<(u64, Outcome)>,
    hasher: RandomState,
}

/// What one scan found.
#[derive(Default)]
pub struct Inspection {
    /// The first flawed file by name, and how many there are.
    pub first_flawed: Option<(Vec<u8>, Flaw)>,
    pub flawed: u64,
    pub series: Series,
}

impl Inspector {
    /// Takes a file's outcome from the last scan. False if the file must be read.
    pub fn recall(&self, path: &[u8], stat: &Stat) -> bool {
        if !format::can_fail(path, stat.size) && !format::is_index(path) {
            return true;
        }
        let key = self.key(path, stat);
        let found = self.earlier.binary_search_by_key(&key, |(key, _)| *key);
        let outcome = found.map(|at| self.earlier[at].1.clone());
        outcome.map(|it| self.record(path, Some(key), it)).is_ok()
    }

    /// Reads the file `name` in `dir`, to which the scan came by `path`.
    pub fn read(&self, dir: &Dir, name: &[u8], path: &[u8]) -> Result<(), Fault> {
        let (file, stat) = dir.open_file(name)?;
        let is_settled = stat.rest_of_tick(WallTime::now()).is_zero();
        let outcome = match format::check(&file, path, stat.size) {
            Err(Flaw::Unreadable(fault)) => return Err(fault),
            checked => checked.map(|()| read_index(&file, path, &stat)),
        };
        let lasts = is_settled && stat.still_describes(&file);
        self.record(path, lasts.then(|| self.key(path, &stat)), outcome);
        Ok(())
    }

    fn key(&self, path: &[u8], stat: &Stat) -> u64 {
        self.hasher.hash_one((path, stat.identity()))
    }

    /// With a `key`, the outcome is kept for the next scan.
    pub fn record(&self, path: &[u8], key: Option<u64>, outcome: Outcome) {
        match &outcome {
            Ok(None) => {}
            Ok(Some(shards)) => {
                let (folder, _) = path::split(path);
                let paths = (0..shards.len()).map(|index| [folder, shards.path(index)].concat());
                for part in paths.filter_map(|path| Part::of(&path)) {
                    lock(&self.found).series.call_for(part);
                }
            }
            Err(flaw) => {
                let mut found = lock(&self.found);
                found.flawed += 1;
                // The same one in whatever order they come, so that the message is steady.
                let first = &mut found.first_flawed;
                first.take_if(|(first, _)| *path < **first);
                first.get_or_insert_with(|| (path.to_vec(), *flaw));
            }
        }
        lock(&self.outcomes).extend(key.zip(Some(outcome)));
    }

    pub fn note_name(&self, path: &[u8], is_exempt: bool) {
        if let Some(part) = Part::of(path) {
            lock(&self.found).series.note(part, is_exempt);
        }
    }

    pub fn finish_scan(&mut self) -> Inspection {
        self.earlier = std::mem::take(&mut lock(&self.outcomes));
        self.earlier.sort_unstable_by_key(|&(key, _)| key);
        std::mem::take(&mut lock(&self.found))
    }
}

fn read_index(file: &File, path: &[u8], stat: &Stat) -> Option<Arc<List>> {
    if !format::is_index(path) {
        return None;
    }
    let options = Options {
        file_name: "model.index.json",
        max_entries: Some(MOST_SHARDS),
        ..Options::default()
    };
    let list = List::read(file.take(stat.size), &options, &mut Spellings::default());
    list.ok().filter(|list| list.is_index).map(Arc::new)
}
