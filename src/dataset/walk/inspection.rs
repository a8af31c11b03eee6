//! `inspect`: holds the files that nothing else proves to their own formats, as the walk meets them.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::series::Series;
use crate::dataset::verify::Flaw;
use crate::dataset::verify::file::is_unchanged;
use crate::dataset::verify::format::{self, Defect};
use crate::fs::resolve::{Dir, Fault};
use crate::fs::stat::{Stat, WallTime};

/// Longer than the coarsest tick of file times, within which even a finished file is read again.
const KEEPS_CHANGING_AFTER: Duration = Duration::from_secs(3);

/// What one walk found.
#[derive(Default)]
pub struct Inspection {
    /// The first defective file by name, and how many there are.
    pub defective: Option<(Vec<u8>, Defect)>,
    pub defects: u64,
    /// A file that is new or has changed, and that this walk was not to read.
    pub unread: Option<Vec<u8>>,
    /// Whether this walk met any file that was new or had changed.
    met_change: bool,
    /// When a file was first left unread, if every walk since has met a change.
    behind_since: Option<Instant>,
    pub series: Series,
    /// By a hash of each file's path and identity, so that the next walk reads only what changed.
    outcomes: Vec<(u64, Option<Defect>)>,
}

impl Inspection {
    /// Records the outcome that `earlier` has for a file. False if the file must be read.
    pub fn recall(&mut self, earlier: &Self, path: &[u8], stat: &Stat) -> bool {
        if !format::can_fail(path, stat.size) {
            return true;
        }
        let key = key(path, stat);
        let Ok(at) = earlier.outcomes.binary_search_by_key(&key, |&(key, _)| key) else {
            self.met_change = true;
            return false;
        };
        let (_, defect) = earlier.outcomes[at];
        self.outcomes.push((key, defect));
        if let Some(defect) = defect {
            self.note_defect(path, defect);
        }
        true
    }

    /// Reads the file `name` in `dir`, to which the walk came by `path`.
    pub fn read(&mut self, dir: &Dir, name: &[u8], path: &[u8]) -> Result<(), Fault> {
        let (file, stat) = dir.open_file(name)?;
        let settled = stat.rest_of_tick(WallTime::now()).is_zero();
        let defect = match format::check(&file, path, stat.size) {
            Err(Flaw::Unreadable(fault)) => return Err(fault),
            Err(Flaw::Format(defect)) => Some(defect),
            _ => None,
        };
        if settled && is_unchanged(&file, &stat) {
            self.outcomes.push((key(path, &stat), defect));
        }
        if let Some(defect) = defect {
            self.note_defect(path, defect);
        }
        Ok(())
    }

    pub fn note_defect(&mut self, path: &[u8], defect: Defect) {
        self.defects += 1;
        self.keep_if_first(path, defect);
    }

    pub fn merge(&mut self, mut other: Self) {
        self.defects += other.defects;
        if let Some((path, defect)) = other.defective {
            self.keep_if_first(&path, defect);
        }
        self.unread = self.unread.take().or(other.unread);
        self.met_change |= other.met_change;
        self.series.merge(other.series);
        self.outcomes.append(&mut other.outcomes);
    }

    /// Ends the walk, once every thread's share has been merged.
    pub fn finish(&mut self, earlier: &Self) {
        let still_behind = earlier.behind_since.filter(|_| self.met_change);
        self.behind_since = still_behind.or(self.unread.as_ref().map(|_| Instant::now()));
        self.outcomes.sort_unstable_by_key(|&(key, _)| key);
        self.series.finish();
    }

    /// Whether files change faster than walks can read them, so that waiting may never end.
    pub fn keeps_changing(&self, now: Instant) -> bool {
        (self.behind_since).is_some_and(|since| now - since >= KEEPS_CHANGING_AFTER)
    }

    /// The same one in whatever order they come, so that the message is steady.
    fn keep_if_first(&mut self, path: &[u8], defect: Defect) {
        if (self.defective.as_ref()).is_none_or(|(first, _)| path < first.as_slice()) {
            self.defective = Some((path.to_vec(), defect));
        }
    }
}

fn key(path: &[u8], stat: &Stat) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one((path, stat.identity()))
}
