//! What one scan learnt of the tree as a whole, in memory that does not grow with the tree.

use std::num::Saturating;
use std::time::{Duration, Instant};

use enum_map::{Enum, EnumMap};

use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime, mix};

#[derive(Default)]
pub struct Summary {
    /// Names of every kind.
    pub names: u64,
    /// What counts toward `minFiles` and `minSize`.
    pub files: u64,
    pub bytes: Saturating<u64>,
    /// The latest ctime of the files that count.
    pub data_changed: WallTime,
    /// The earliest and the latest of the listed files.
    pub listed_changed: Option<(WallTime, WallTime)>,
    /// In [`Group::Unlisted`].
    pub unlisted_bytes: Saturating<u64>,
    /// Bytes on disk that belong to the download, in temporary files too.
    pub arrived: Saturating<u64>,
    /// Changes with any size, block count or mtime.
    pub activity: u64,
    pub groups: EnumMap<Group, Changes>,
    /// Some ctime was stamped by another machine's clock, or may miss a write.
    pub untrusted_times: bool,
    /// Something that should have been counted and could not be reached.
    pub fault: Option<(Vec<u8>, Fault)>,
    /// Some names went unseen, so a file that the walk did not come across may still be there.
    pub partial: bool,
    /// If it read any file, what the scan saw first may be long out of date.
    pub first_read: Option<Vec<u8>>,
    /// Spent by one thread on reading files.
    pub reading: Duration,
    /// Spent on metadata, by all threads together.
    pub cost: Duration,
}

/// The files that a rule about time applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Group {
    /// Every name, ignored ones too.
    All,
    /// Counted files that may have holes, and that changed after the marker.
    Sparse,
    /// Listed files that no checksum proves, and that changed after the marker.
    Unproved,
    /// Control files and staging directories, which are never leftovers.
    Unfinished,
    /// Clearly temporary files whose final file is missing or older.
    Temporary,
    /// Clearly temporary files whose final file is newer.
    Superseded,
    /// Files whose names may be temporary or ordinary.
    Doubtful,
    /// The same, for names so common that they matter only until the check has first passed.
    DoubtfulAtFirst,
    /// The list itself, by its mtime.
    List,
    /// Files that the list does not have, and that changed after it.
    Unlisted,
}

impl Summary {
    pub fn note(&mut self, path: &[u8], stat: &Stat) {
        let hash = mix([stat.size, stat.allocated, stat.mtime.0 as u64]);
        self.activity = self.activity.wrapping_add(hash);
        self.groups[Group::All].add(path, stat);
    }

    pub fn note_listed(&mut self, ctime: WallTime) {
        let (oldest, newest) = self.listed_changed.unwrap_or((ctime, ctime));
        self.listed_changed = Some((oldest.min(ctime), newest.max(ctime)));
    }

    pub fn note_reading(&mut self, path: &[u8], began: Instant) {
        self.reading += began.elapsed();
        self.first_read.get_or_insert_with(|| path.to_vec());
    }

    /// Of several, keeps the gravest, and the same one in whatever order they come, so that the
    /// message is steady.
    pub fn note_fault(&mut self, path: &[u8], fault: Fault) {
        let rank = |fault: Fault| (!fault.is_exhausted(), !fault.is_forbidden());
        (self.fault).take_if(|(other, its)| (rank(fault), path) < (rank(*its), other));
        self.fault.get_or_insert_with(|| (path.to_vec(), fault));
    }

    pub fn merge(&mut self, other: Self) {
        self.names += other.names;
        self.files += other.files;
        self.bytes += other.bytes;
        self.data_changed = self.data_changed.max(other.data_changed);
        self.unlisted_bytes += other.unlisted_bytes;
        self.arrived += other.arrived;
        self.activity = self.activity.wrapping_add(other.activity);
        self.untrusted_times |= other.untrusted_times;
        self.partial |= other.partial;
        self.cost += other.cost;
        self.first_read = self.first_read.take().or(other.first_read);
        for (group, more) in other.groups {
            self.groups[group].merge(more.files, more.digest, more.newest());
        }
        if let Some((path, fault)) = other.fault {
            self.note_fault(&path, fault);
        }
        if let Some((oldest, newest)) = other.listed_changed {
            self.note_listed(oldest);
            self.note_listed(newest);
        }
    }
}

/// Enough about a group of files to tell when it last changed.
#[derive(Default)]
pub struct Changes {
    pub files: u64,
    /// A sum of hashes, so the order in which threads meet the files does not matter.
    pub digest: u64,
    ctime: Option<WallTime>,
    path: Vec<u8>,
}

impl Changes {
    pub fn add(&mut self, path: &[u8], stat: &Stat) {
        // Writing a file back to disk can change its blocks, so they count only where it has holes.
        let filled = stat.allocated * u64::from(stat.may_have_holes());
        let hash = mix([stat.size, filled, stat.ctime.0 as u64]);
        self.merge(1, hash, Some((path, stat.ctime)));
    }

    /// Adds a name by another time than its ctime.
    pub fn mark(&mut self, path: &[u8], time: WallTime, size: u64) {
        self.merge(1, mix([size, 0, time.0 as u64]), Some((path, time)));
    }

    /// The path that changed last, and its ctime.
    pub fn newest(&self) -> Option<(&[u8], WallTime)> {
        Some((&self.path, self.ctime?))
    }

    fn merge(&mut self, files: u64, digest: u64, newest: Option<(&[u8], WallTime)>) {
        self.files += files;
        self.digest = self.digest.wrapping_add(digest);
        // On a tie, a file wins over its directory, whose path sorts before its own.
        if let Some((path, ctime)) = newest
            && (Some(ctime), path) > (self.ctime, self.path.as_slice())
        {
            self.ctime = Some(ctime);
            path.clone_into(&mut self.path);
        }
    }
}
