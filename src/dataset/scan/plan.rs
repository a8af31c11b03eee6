//! What a scan is to do, and what its parts pass to one another.

use std::fs::File;
use std::sync::Arc;

use crate::dataset::guess::{Inspector, Temporary};
use crate::dataset::source::Location;
use crate::dataset::verify::Verifier;
use crate::dataset::watch::Watcher;
use crate::fs::resolve::{Dir, as_path};
use crate::fs::stat::Stat;
use crate::list::receipt;

pub struct Plan<'a> {
    pub location: &'a Location<'a>,
    /// With a list that could be read.
    pub verifier: Option<&'a Arc<Verifier>>,
    pub inspector: Option<&'a Inspector>,
    pub watcher: Option<&'a Watcher>,
    /// Keep to one thread, which takes less CPU time and leaves the cores to the workload.
    pub is_routine: bool,
}

/// What a directory passes down to everything in it.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    pub zone: Zone,
    pub is_ignored: bool,
    /// Reached through a link, so there may be another way to it.
    pub is_linked: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Zone {
    #[default]
    Data,
    /// A tool's own records.
    Bookkeeping,
    /// A downloader works in it, and removes it when it has finished.
    Staging,
    /// A downloader works in it, and leaves it there empty.
    Scratch,
    /// Other downloads use it too, so what is unfinished in it may not be ours.
    Shared,
}

impl Zone {
    /// Of a directory that is not inside another zone.
    pub fn of(path: &[u8]) -> Self {
        let path = as_path(path);
        match path.file_name().and_then(|name| name.to_str()) {
            Some(".git" | ".hg" | ".svn" | ".dvc") => Self::Bookkeeping,
            Some("huggingface") if path.ends_with(".cache/huggingface") => Self::Bookkeeping,
            // Spark's, rsync's and ours.
            Some("_temporary" | ".~tmp~" | receipt::PARTIAL) => Self::Staging,
            // ModelScope's.
            Some("._____temp") => Self::Scratch,
            _ => Self::Data,
        }
    }
}

/// Something that is not a directory, after any link to it has been followed.
pub struct Found<'a> {
    /// Where it really is.
    pub dir: &'a Arc<Dir>,
    pub name: &'a [u8],
    /// By which the walk came to it.
    pub path: &'a [u8],
    pub stat: Stat,
    /// If it is likely to be read at once.
    pub opened: Option<File>,
    pub scope: Scope,
    /// Its place in the list.
    pub entry: Option<usize>,
    pub temporary: Option<Temporary<'a>>,
    /// It is a link to a file that the walk meets under its own name too.
    pub is_alias: bool,
}

impl Found<'_> {
    /// Whether it only describes the data: the marker, the list, or a downloader's record.
    pub fn is_description(&self, location: &Location) -> bool {
        // The last three are ModelScope's.
        const RECORDS: [&str; 4] = [receipt::NAME, ".msc", ".mv", ".mdl"];
        let is_record = || RECORDS.iter().any(|it| it.as_bytes() == self.name);
        location.is_marker_or_list(self.path) || (self.entry.is_none() && is_record())
    }
}
