//! What one sweep learnt of the tree as a whole, in memory that does not grow with the tree.

use std::time::Duration;

use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime};

#[derive(Default)]
pub struct Survey {
    /// Names of every kind.
    pub entries: u64,
    /// What counts toward `minFiles` and `minSize`.
    pub files: u64,
    pub bytes: u64,
    /// Bytes on disk, of unfinished files too.
    pub landed: u64,
    /// Changes with any size, block count or mtime.
    pub contents: Fingerprint,
    /// Changes with any size or ctime.
    pub changes: Fingerprint,
    pub newest: Newest,
    /// The latest ctime of the files that count.
    pub data_changed: WallTime,
    pub newest_with_holes: Newest,
    pub newest_unfinished: Newest,
    pub newest_maybe_unfinished: Newest,
    /// Something that should have been counted and could not be reached.
    pub fault: Option<(Vec<u8>, Fault)>,
    /// Some names went unseen, so a file that the walk did not come across may still be there.
    pub partial: bool,
    /// Spent on metadata, by all threads together.
    pub cost: Duration,
}

impl Survey {
    pub fn note_change(&mut self, path: &[u8], stat: &Stat) {
        self.contents
            .add([stat.size, stat.allocated, stat.mtime.0 as u64]);
        self.changes.add([stat.size, 0, stat.ctime.0 as u64]);
        self.newest.offer(path, stat.ctime);
    }

    /// Of several, keeps the same one in whatever order they come, so that the message is steady.
    pub fn note_fault(&mut self, path: &[u8], fault: Fault) {
        let outranks = |(kept, kept_fault): &(Vec<u8>, Fault)| {
            (!fault.is_forbidden(), path) < (!kept_fault.is_forbidden(), kept.as_slice())
        };
        if self.fault.as_ref().is_none_or(outranks) {
            self.fault = Some((path.to_vec(), fault));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.entries += other.entries;
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.landed = self.landed.saturating_add(other.landed);
        self.contents.0 = self.contents.0.wrapping_add(other.contents.0);
        self.changes.0 = self.changes.0.wrapping_add(other.changes.0);
        self.newest.merge(other.newest);
        self.data_changed = self.data_changed.max(other.data_changed);
        self.newest_with_holes.merge(other.newest_with_holes);
        self.newest_unfinished.merge(other.newest_unfinished);
        self.newest_maybe_unfinished
            .merge(other.newest_maybe_unfinished);
        if let Some((path, fault)) = other.fault {
            self.note_fault(&path, fault);
        }
        self.partial |= other.partial;
        self.cost += other.cost;
    }
}

/// A sum of hashes, so the order in which threads meet the files does not matter.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    fn add(&mut self, words: [u64; 3]) {
        /// Odd, with its bits well spread: 2^64 divided by the golden ratio.
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(SPREAD).rotate_left(29);
        self.0 = self.0.wrapping_add(words.into_iter().fold(SPREAD, mix));
    }
}

/// The path that changed last, of those offered.
#[derive(Default)]
pub struct Newest {
    ctime: Option<WallTime>,
    path: Vec<u8>,
}

impl Newest {
    pub fn offer(&mut self, path: &[u8], ctime: WallTime) {
        // On a tie, a file wins over its directory, whose path sorts before its own.
        if (Some(ctime), path) > (self.ctime, self.path.as_slice()) {
            self.ctime = Some(ctime);
            path.clone_into(&mut self.path);
        }
    }

    pub fn get(&self) -> Option<(&[u8], WallTime)> {
        Some((&self.path, self.ctime?))
    }

    fn merge(&mut self, other: Self) {
        if let Some((path, ctime)) = other.get() {
            self.offer(path, ctime);
        }
    }
}
