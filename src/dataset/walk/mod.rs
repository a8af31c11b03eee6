//! Visits every name under the dataset once, to fill in the summary and the listed files' results.

mod batch;
mod extensions;
mod filesystem;
mod follow;
mod ignore;
mod inspection;
mod pool;
mod series;
pub mod summary;
mod temporary;
mod walker;

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

pub use batch::names_in;
pub use ignore::Ignore;
pub use inspection::Inspection;

use super::control::Control;
use super::location::{HUB_BLOBS, Location};
use super::verify::queue::Due;
use super::verify::results::Results;
use super::watch::Watcher;
use crate::fs::stat::FileId;
use summary::Summary;
use walker::{Scope, Task, Walker};

pub struct Walk<'a> {
    pub location: &'a Location,
    pub ignore: &'a Ignore,
    pub results: Option<&'a Results>,
    pub mode: Mode,
    /// With `inspect`, what the last walk found.
    pub inspected: Option<&'a Inspection>,
    pub watcher: Option<&'a Watcher>,
    pub control: &'a Control,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// On every core. New small files are verified as they are met.
    Full,
    /// The same on one thread, which takes less CPU time and leaves the cores to the workload.
    Routine,
    /// On every core, and no file is read.
    MetadataOnly,
}

/// What the threads of one walk share.
struct Shared {
    began: Instant,
    /// The directories that were reached through links, so that none is walked twice.
    linked_dirs: Mutex<HashSet<FileId>>,
}

impl Walk<'_> {
    fn may_read_files(&self) -> bool {
        self.mode != Mode::MetadataOnly
    }

    /// Also gives the listed files that are due to be read.
    pub fn run(&self) -> (Summary, Vec<Due>) {
        let _earlier_watches = self.watcher.map(Watcher::take_watches);
        let shared = Shared {
            began: Instant::now(),
            linked_dirs: Mutex::default(),
        };
        let mut total = Walker::new(self, &shared);
        let mut tasks = vec![Task::enter(&self.location.root, b"", Scope::default())];
        match self.location.hub_blobs() {
            Some(Ok(blobs)) => tasks.push(Task::enter(&blobs, HUB_BLOBS, Scope::SHARED)),
            Some(Err(fault)) if fault.is_exhausted() => {
                total.summary.note_fault(HUB_BLOBS, fault);
            }
            _ => {}
        }
        for mut walker in pool::run(tasks, || Walker::new(self, &shared)) {
            total.summary.merge(walker.summary);
            total.due.append(&mut walker.due);
        }
        total.look_up_the_rest();
        if let Some(earlier) = self.inspected {
            total.summary.inspection.finish(earlier);
        }
        (total.summary, total.due)
    }
}
