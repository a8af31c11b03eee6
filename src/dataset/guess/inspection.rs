//! `inspect`: holds the files that nothing else proves to their own formats, as a scan meets them.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Seek};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::format;
use super::series::Series;
use crate::dataset::flaw::Flaw;
use crate::fs::resolve::{Dir, Fault};
use crate::fs::stat::{Stat, WallTime};
use crate::list::{List, Options, Spellings};

/// Longer than the coarsest tick of file times, within which even a finished file is read again.
const KEEPS_CHANGING_AFTER: Duration = Duration::from_secs(3);
/// Far more than any model has.
const MOST_SHARDS: u64 = 20_000;

/// What one scan found.
#[derive(Default)]
pub struct Inspection {
    /// The first flawed file by name, and how many there are.
    pub first_flawed: Option<(Vec<u8>, Flaw)>,
    pub flawed: u64,
    /// A file that is new or has changed, and that this scan was not to read.
    pub unread: Option<Vec<u8>>,
    /// Whether this scan met any file that was new or had changed.
    met_change: bool,
    /// When a file was first left unread, if every scan since has met a change.
    behind_since: Option<Instant>,
    pub series: Series,
    /// In words.
    pub gap: Option<String>,
    /// By a hash of each file's path and identity, so that the next scan reads only what changed.
    outcomes: Vec<(u64, Outcome)>,
}

#[derive(Clone)]
enum Outcome {
    Sound,
    Flawed(Flaw),
    Index(Arc<List>),
}

impl Inspection {
    /// Records the outcome that `earlier` has for a file. False if the file must be read.
    pub fn recall(&mut self, earlier: &Self, path: &[u8], stat: &Stat) -> bool {
        if !format::can_fail(path, stat.size) && !format::is_index(path) {
            return true;
        }
        let found = (earlier.outcomes).binary_search_by_key(&key(path, stat), |(key, _)| *key);
        if let Ok(at) = found {
            self.apply(path, &earlier.outcomes[at].1);
            self.outcomes.push(earlier.outcomes[at].clone());
        }
        self.met_change |= found.is_err();
        found.is_ok()
    }

    /// Reads the file `name` in `dir`, to which the scan came by `path`.
    pub fn read(&mut self, dir: &Dir, name: &[u8], path: &[u8]) -> Result<(), Fault> {
        let (file, stat) = dir.open_file(name)?;
        let settled = stat.rest_of_tick(WallTime::now()).is_zero();
        let outcome = match format::check(&file, path, stat.size) {
            Err(Flaw::Unreadable(fault)) => return Err(fault),
            Err(flaw) => Outcome::Flawed(flaw),
            Ok(()) => read_index(&file, path, &stat).map_or(Outcome::Sound, Outcome::Index),
        };
        self.apply(path, &outcome);
        if settled && stat.still_describes(&file) {
            self.outcomes.push((key(path, &stat), outcome));
        }
        Ok(())
    }

    fn apply(&mut self, path: &[u8], outcome: &Outcome) {
        match outcome {
            Outcome::Sound => {}
            Outcome::Flawed(flaw) => self.note_flaw(path, *flaw),
            Outcome::Index(shards) => {
                let folder = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
                for index in 0..shards.len() {
                    self.series.call_for(&[folder, shards.path(index)].concat());
                }
            }
        }
    }

    pub fn note_flaw(&mut self, path: &[u8], flaw: Flaw) {
        self.flawed += 1;
        self.keep_if_first(Some((path.to_vec(), flaw)));
    }

    pub fn merge(&mut self, mut other: Self) {
        self.flawed += other.flawed;
        self.keep_if_first(other.first_flawed);
        self.unread = self.unread.take().or(other.unread);
        self.met_change |= other.met_change;
        self.series.merge(other.series);
        self.outcomes.append(&mut other.outcomes);
    }

    /// Ends the scan, once every thread's share has been merged.
    pub fn finish(&mut self, earlier: &Self) {
        let still_behind = earlier.behind_since.filter(|_| self.met_change);
        self.behind_since = still_behind.or(self.unread.as_ref().map(|_| Instant::now()));
        self.outcomes.sort_unstable_by_key(|&(key, _)| key);
        self.gap = std::mem::take(&mut self.series).first_gap();
    }

    /// Whether files change faster than scans can read them, so that waiting may never end.
    pub fn keeps_changing(&self, now: Instant) -> bool {
        (self.behind_since).is_some_and(|since| now - since >= KEEPS_CHANGING_AFTER)
    }

    /// The same one in whatever order they come, so that the message is steady.
    fn keep_if_first(&mut self, other: Option<(Vec<u8>, Flaw)>) {
        let both = self.first_flawed.take().into_iter().chain(other);
        self.first_flawed = both.min_by(|(one, _), (other, _)| one.cmp(other));
    }
}

fn read_index(mut file: &File, path: &[u8], stat: &Stat) -> Option<Arc<List>> {
    if !format::is_index(path) || file.rewind().is_err() {
        return None;
    }
    let options = Options {
        file_name: "model.index.json",
        max_entries: MOST_SHARDS,
        ..Options::default()
    };
    let list = List::read(file.take(stat.size), &options, &mut Spellings::default());
    list.ok().filter(|list| list.is_index).map(Arc::new)
}

fn key(path: &[u8], stat: &Stat) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one((path, stat.identity()))
}
