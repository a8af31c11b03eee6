//! Sees that the files which need reading get it: at once, from the queue, or as they grow.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use super::{Found, READ_ON_SIGHT_FOR, Scope, Walker};
use crate::dataset::verify::format::{self, Defect};
use crate::dataset::verify::queue::{Due, verify_entry};
use crate::dataset::verify::read::{PROBE_EVERY, is_cached};
use crate::dataset::verify::results::{Proof, Results, SMALL_FILE};
use crate::dataset::walk::filesystem::Filesystem;
use crate::dataset::walk::follow::Candidate;
use crate::dataset::walk::summary::Group;
use crate::dataset::walk::temporary::Temporary;
use crate::fs::resolve::{Fault, Finder, Target};
use crate::fs::stat::{Stat, WallTime};

/// A listed file: the results, and its index in them.
type Entry<'a> = (&'a Results, usize);

impl<'a> Walker<'a> {
    pub(super) fn find_entry(&mut self, path: &[u8]) -> Option<Entry<'a>> {
        let results = self.walk.results?;
        let index = results.manifest.find_with_guess(path, self.next_entry)?;
        self.next_entry = index + 1;
        Some((results, index))
    }

    /// Tells the results of a listed file, and verifies or queues it if it is due.
    pub(super) fn observe(
        &mut self,
        results: &Results,
        index: usize,
        stat: &Stat,
        opened: Option<File>,
    ) {
        if results.proof(index) != Proof::Checksum
            && Some(stat.ctime) > self.walk.location.marked_at()
        {
            self.summary.groups[Group::Unproved].add(results.manifest.path(index), stat);
        }
        let now = self.now.unwrap_or_else(|| results.now());
        let trusts_times = !matches!(self.filesystem, Some((_, Filesystem::Remote)));
        if !results.observe(index, stat, trusts_times, now) {
            return;
        }
        // The queue has more threads to wait for the disk, so it gets the rest of a cold batch.
        let probed = (opened.as_ref()).filter(|_| self.summary.names.is_multiple_of(PROBE_EVERY));
        self.reads_on_sight &= probed.and_then(is_cached) != Some(false);
        if let Some(file) = opened.filter(|_| self.reads_on_sight)
            && stat.size <= SMALL_FILE
            && stat.rest_of_tick(WallTime::now()).is_zero()
            && let Some(job) = results.begin(index)
        {
            let began = Instant::now();
            let finding = verify_entry(results, &job, &file, stat, &mut self.reader, |_| true);
            results.finish(&job, finding);
            let ended = Instant::now();
            self.summary.read_files = true;
            self.reading += ended - began;
            self.reads_on_sight = ended - self.shared.began < READ_ON_SIGHT_FOR;
        } else {
            self.due.push(Due::new(index, stat.size));
        }
    }

    pub(super) fn follow_if_growing(
        &self,
        found: &Found,
        temporary: Option<Temporary>,
        listed: Option<Entry>,
    ) {
        let Some(results) = self.walk.results else {
            return;
        };
        let candidate = Candidate {
            results,
            dir: found.dir,
            name: found.name,
            stat: &found.stat,
        };
        match (listed, temporary) {
            (Some((_, index)), _) => candidate.follow_as_listed(index),
            (None, Some(kind)) => candidate.follow_as_temporary(found.path, kind),
            (None, None) => {}
        }
    }

    /// With `inspect`, applies the format checks to a file that the results do not read.
    pub(super) fn inspect(
        &mut self,
        found: &Found,
        is_bookkeeping: bool,
        may_be_temporary: bool,
        listed: Option<Entry>,
    ) {
        let Found {
            path, stat, scope, ..
        } = found;
        let Some(earlier) = self.walk.inspected.filter(|_| stat.is_file()) else {
            return;
        };
        let is_describing = self.walk.location.is_marker_or_manifest(path);
        let is_exempt =
            listed.is_none() && (scope.ignored || scope.staging || is_bookkeeping || is_describing);
        let inspection = &mut self.summary.inspection;
        // A shard's leftover has a suffix of its own, so it would be a series of one for good.
        if !may_be_temporary {
            inspection.series.note(path, is_exempt);
        }
        if is_exempt {
            return;
        }
        let is_read_anyway =
            listed.is_some_and(|(results, index)| results.proof(index).reads_file());
        if is_read_anyway || inspection.recall(earlier, path, stat) {
            return;
        }
        if !self.walk.may_read_files() {
            inspection.unread = Some(path.to_vec());
            return;
        }
        let began = Instant::now();
        if let Err(fault) = inspection.read(found.dir, found.name, path) {
            self.unreachable(path, fault, Scope::default());
        }
        self.summary.read_files = true;
        self.reading += began.elapsed();
    }

    pub(super) fn note_dangling_link(&mut self, path: &[u8], scope: Scope) {
        if let Some((results, index)) = self.find_entry(path) {
            results.observe_dangling_link(index);
        } else if self.walk.inspected.is_some() && !scope.uncounted && format::is_binary(path) {
            (self.summary.inspection).note_defect(path, Defect::DanglingLink);
        }
    }

    /// Looks for the listed files that the walk did not meet: behind a link, or spelt otherwise
    /// on a filesystem that ignores case.
    pub fn look_up_the_rest(&mut self) {
        let Some(results) = self.walk.results else {
            return;
        };
        let (began, location) = (Instant::now(), self.walk.location);
        let mut finder = Finder::new(location.resolver.clone(), location.root.clone());
        self.now = Some(results.now());
        // After a whole walk, one file that is truly missing speaks for the others.
        let mut rest_are_missing = false;
        results.finish_scan(|index| {
            let path = results.manifest.path(index);
            let found = if rest_are_missing || !self.walk.control.step() {
                Err(Fault::MISSING)
            } else {
                finder.find(path)
            };
            match found {
                // It may have landed just after the walk went by.
                Ok(Target { dir, name, stat }) => {
                    self.note_filesystem(&dir, &stat);
                    self.summary.note(path, &stat);
                    self.summary.data_changed = self.summary.data_changed.max(stat.ctime);
                    self.observe(results, index, &stat, None);
                    let found = Found {
                        dir: &dir,
                        name: name.as_deref().unwrap_or_default().as_bytes(),
                        path,
                        stat,
                        scope: Scope::default(),
                    };
                    self.inspect(&found, false, false, Some((results, index)));
                }
                Err(fault) => {
                    rest_are_missing = !self.summary.partial && fault.is_missing();
                    results.observe_fault(index, fault);
                }
            }
        });
        self.summary.cost += began.elapsed();
    }
}
