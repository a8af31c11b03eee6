//! One thread's share of a walk: what is done for each directory and each name.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::batch::Batch;
use super::filesystem::{Filesystem, bytes_written};
use super::follow::Candidate;
use super::pool::{Stack, Worker};
use super::summary::{Group, Summary};
use super::temporary::{self, Temporary};
use super::{Shared, Walk};
use crate::dataset::verify::format::{self, Defect};
use crate::dataset::verify::queue::{Due, verify_entry};
use crate::dataset::verify::read::{PROBE_EVERY, is_cached};
use crate::dataset::verify::results::{Notice, Now, Proof, Results, SMALL_FILE};
use crate::fs::lock;
use crate::fs::resolve::{Dir, Fault, Finder, Target, as_bytes, as_path};
use crate::fs::stat::{Stat, WallTime};

/// Fewer names than this are visited sooner than another thread is of use.
const NAMES_FOR_ONE_THREAD: u64 = 250;
/// For this long, a walk hashes new small files as it meets them, which halves their system calls.
/// The rest go to the queue, so that the attempt comes back and can show progress.
const READ_ON_SIGHT_FOR: Duration = Duration::from_secs(5);
/// Searching so many bytes of a file in memory for holes costs about as much as visiting a name.
const BYTES_LIKE_A_NAME: u64 = 1 << 20;

/// What a directory passes down to everything in it.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    ignored: bool,
    /// A downloader's own bookkeeping.
    uncounted: bool,
    /// A downloader's staging area.
    staging: bool,
    /// Reached through a link, so there may be another way to it.
    linked: bool,
    /// Other downloads use it too, so what is unfinished in it may not be ours.
    shared: bool,
}

impl Scope {
    pub const SHARED: Self = Self {
        ignored: false,
        uncounted: true,
        staging: false,
        linked: false,
        shared: true,
    };
}

pub struct Folder {
    dir: Arc<Dir>,
    /// Relative to the dataset.
    path: Vec<u8>,
    scope: Scope,
}

pub enum Task {
    Enter {
        parent: Arc<Dir>,
        name: OsString,
        path: Vec<u8>,
        scope: Scope,
    },
    /// Carry on listing a directory.
    List(Arc<Folder>),
}

impl Task {
    pub fn enter(dir: &Arc<Dir>, path: &[u8], scope: Scope) -> Self {
        Self::Enter {
            parent: dir.clone(),
            name: ".".into(),
            path: path.to_vec(),
            scope,
        }
    }
}

/// Something that is not a directory, after any link to it has been followed.
struct Found<'a> {
    /// Where it really is.
    dir: &'a Arc<Dir>,
    name: &'a [u8],
    /// By which the walk came to it.
    path: &'a [u8],
    stat: Stat,
    scope: Scope,
}

pub struct Walker<'a> {
    walk: &'a Walk<'a>,
    shared: &'a Shared,
    pub summary: Summary,
    pub due: Vec<Due>,
    /// Read once for each batch.
    now: Option<Now>,
    reads_on_sight: bool,
    /// The part of the present task that went on reading files.
    reading: Duration,
    /// The device of the last file, and what kind it is.
    filesystem: Option<(u64, Filesystem)>,
    buffer: Vec<u8>,
}

impl Worker for Walker<'_> {
    type Task = Task;

    fn perform(&mut self, task: Task, stack: &Stack<Task>) {
        if !self.walk.control.step() {
            return;
        }
        let began = Instant::now();
        self.now = self.walk.results.map(Results::now);
        self.reads_on_sight =
            self.walk.may_read_files && began - self.shared.began < READ_ON_SIGHT_FOR;
        match task {
            Task::Enter {
                parent,
                name,
                path,
                scope,
            } => match self.enter(&parent, &name, &path, scope) {
                Ok(Some(dir)) => self.list(Arc::new(Folder { dir, path, scope }), stack),
                Ok(None) => self.summary.partial = true,
                Err(fault) => self.unreachable(&path, fault, scope),
            },
            Task::List(folder) => self.list(folder, stack),
        }
        let reading = std::mem::take(&mut self.reading);
        self.summary.cost += began.elapsed().saturating_sub(reading);
    }

    fn wants_more_threads(&self) -> bool {
        self.summary.names >= NAMES_FOR_ONE_THREAD
    }
}

impl<'a> Walker<'a> {
    pub(super) fn new(walk: &'a Walk<'a>, shared: &'a Shared) -> Self {
        Self {
            walk,
            shared,
            summary: Summary::default(),
            due: Vec::new(),
            now: None,
            reads_on_sight: false,
            reading: Duration::ZERO,
            filesystem: None,
            buffer: Vec::new(),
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
                Ok(Target { dir, stat, .. }) => {
                    self.note_filesystem(&dir, &stat);
                    self.summary.note(path, &stat);
                    self.summary.data_changed = self.summary.data_changed.max(stat.ctime);
                    self.observe(results, index, &stat, None);
                }
                Err(fault) => {
                    rest_are_missing = !self.summary.partial && fault.is_missing();
                    results.observe_fault(index, fault);
                }
            }
        });
        self.summary.cost += began.elapsed();
    }

    /// `None` for a directory that has been walked already.
    fn enter(
        &self,
        parent: &Arc<Dir>,
        name: &OsStr,
        path: &[u8],
        scope: Scope,
    ) -> Result<Option<Arc<Dir>>, Fault> {
        let dir = parent.open_to_list(name)?;
        if scope.linked && !lock(&self.shared.linked_dirs).insert(Stat::of(&dir.fd)?.id) {
            return Ok(None);
        }
        if let Some(watcher) = self.walk.watcher.filter(|_| !scope.ignored) {
            watcher.add(&dir, path);
        }
        Ok(Some(dir))
    }

    /// Visits one batch of a directory's names, and leaves the rest for any thread to take.
    fn list(&mut self, folder: Arc<Folder>, stack: &Stack<Task>) {
        let batch = match Batch::read(&folder.dir) {
            Ok(Some(batch)) => batch,
            // Last, so that the directory's times show a rename that hid a file from the listing.
            Ok(None) => match Stat::of(&folder.dir.fd) {
                Ok(stat) => {
                    self.note_filesystem(&folder.dir, &stat);
                    return self.summary.note(&folder.path, &stat);
                }
                Err(errno) => return self.unreachable(&folder.path, errno.into(), folder.scope),
            },
            Err(fault) => return self.unreachable(&folder.path, fault, folder.scope),
        };
        stack.push(Task::List(folder.clone()));
        let mut path = folder.path.clone();
        if !path.is_empty() {
            path.push(b'/');
        }
        let prefix = path.len();
        for (name, kind) in batch.iter() {
            path.truncate(prefix);
            path.extend_from_slice(name.to_bytes());
            self.visit(&folder, name, &path, kind, stack);
        }
    }

    fn visit(
        &mut self,
        folder: &Folder,
        name: &CStr,
        path: &[u8],
        kind: FileType,
        stack: &Stack<Task>,
    ) {
        self.summary.names += 1;
        // A network filesystem can take seconds over one batch.
        if self.summary.names.is_multiple_of(16) {
            self.walk.control.step();
        }
        let mut scope = folder.scope;
        scope.ignored = scope.ignored || self.walk.ignore.matches(path);
        let listed = (self.walk.results).and_then(|all| Some((all, all.manifest.find(path)?)));
        let new_entry = || listed.filter(|(results, index)| results.is_new_and_unread(*index));
        let opened =
            (self.reads_on_sight && kind == FileType::RegularFile && new_entry().is_some())
                .then(|| folder.dir.open_file(name).ok())
                .flatten();
        let stat = match &opened {
            Some((_, stat)) => Ok(*stat),
            None => folder.dir.stat(name),
        };
        let name = name.to_bytes();
        // A listed name is data, whatever it looks like.
        let temporary = (listed.is_none() && !scope.ignored)
            .then(|| temporary::classify(name))
            .flatten()
            .filter(|_| !self.walk.location.is_marker_or_manifest(path));
        let target;
        let (dir, name, stat) = match stat {
            Ok(stat) if stat.kind == FileType::Directory => {
                return stack.push(Task::Enter {
                    parent: folder.dir.clone(),
                    name: OsStr::from_bytes(name).to_owned(),
                    path: path.to_vec(),
                    scope: self.scope_within(name, path, &stat, scope),
                });
            }
            Ok(stat) if stat.kind == FileType::Symlink => {
                self.summary.note(path, &stat);
                let Some(followed) = self.follow(folder, name, path, &mut scope, stack) else {
                    return;
                };
                if let Some((results, _)) = new_entry() {
                    // A link is made once its file is whole, and no event tells of that file.
                    results.notify(path, Notice::Placed);
                }
                target = followed;
                let name = target.name.as_deref().unwrap_or_default();
                (&target.dir, name.as_bytes(), target.stat)
            }
            Ok(stat) => (&folder.dir, name, stat),
            Err(fault) => {
                // A temporary file that has just gone shows the downloader at work.
                if let Some(group) = temporary.and_then(|kind| group_of(kind, scope)) {
                    self.summary.groups[group].add_vanished(path);
                }
                return self.unreachable(path, fault, scope);
            }
        };
        let mut found = Found {
            dir,
            name,
            path,
            stat,
            scope,
        };
        self.note(&mut found, temporary, listed.is_some());
        if let Some((results, index)) = listed {
            self.observe(results, index, &found.stat, opened.map(|(file, _)| file));
        }
        if let Some(results) = self.walk.results {
            let stat = &found.stat;
            let candidate = Candidate {
                results,
                dir,
                name,
                stat,
            };
            match (listed, temporary) {
                (Some((_, index)), _) => candidate.follow_as_listed(index),
                (None, Some(kind)) => candidate.follow_as_temporary(path, kind),
                (None, None) => {}
            }
        }
        if !matches!(temporary, Some(Temporary::Clearly(_) | Temporary::Control)) {
            self.inspect(&found, folder.scope.uncounted, temporary.is_some(), listed);
        }
    }

    /// With `inspect`, applies the format checks to a file that the results do not read.
    fn inspect(
        &mut self,
        found: &Found,
        is_bookkeeping: bool,
        may_be_temporary: bool,
        listed: Option<(&Results, usize)>,
    ) {
        let Found {
            path, stat, scope, ..
        } = found;
        let Some(earlier) = self.walk.inspected.filter(|_| stat.is_file()) else {
            return;
        };
        let is_describing = self.walk.location.is_marker_or_manifest(path);
        if listed.is_none() && (scope.ignored || scope.staging || is_bookkeeping || is_describing) {
            return;
        }
        let inspection = &mut self.summary.inspection;
        // A shard's leftover has a suffix of its own, so it would be a series of one for good.
        if !may_be_temporary {
            inspection.series.note(path);
        }
        let is_read_anyway =
            listed.is_some_and(|(results, index)| results.proof(index).reads_file());
        if is_read_anyway || inspection.recall(earlier, path, stat) {
            return;
        }
        if !self.walk.may_read_files {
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

    fn note_dangling_link(&mut self, path: &[u8], scope: Scope) {
        let listed = (self.walk.results).and_then(|all| Some((all, all.manifest.find(path)?)));
        if let Some((results, index)) = listed {
            results.observe_dangling_link(index);
        } else if self.walk.inspected.is_some() && !scope.uncounted && format::is_binary(path) {
            (self.summary.inspection).note_defect(path, Defect::DanglingLink);
        }
    }

    fn scope_within(&mut self, name: &[u8], path: &[u8], stat: &Stat, mut scope: Scope) -> Scope {
        // Every ext4 disk has one, which only root may list.
        scope.ignored |= name == b"lost+found";
        scope.uncounted |= name == b"huggingface" && as_path(path).ends_with(".cache/huggingface");
        let is_listed = |results: &Results| results.manifest.lists_staging_directory(path);
        if temporary::is_staging_directory(name)
            && !scope.ignored
            && !self.walk.results.is_some_and(is_listed)
        {
            scope.staging = true;
            self.summary.groups[Group::Unfinished].add(path, stat);
        }
        scope
    }

    /// Gives what a link leads to, unless that is a directory or nothing.
    fn follow(
        &mut self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
        scope: &mut Scope,
        stack: &Stack<Task>,
    ) -> Option<Target> {
        let location = self.walk.location;
        let resolve = || location.resolver.resolve(&folder.dir, as_path(name));
        let target = match (!scope.ignored).then(resolve) {
            Some(Ok(target)) => target,
            Some(Err(fault)) if !fault.is_missing() && fault != Fault::Os(Errno::LOOP) => {
                self.unreachable(path, fault, *scope);
                return None;
            }
            Some(Err(fault)) if fault.is_missing() => {
                self.summary.partial = true;
                self.note_dangling_link(path, *scope);
                return None;
            }
            // The link is ignored or loops.
            _ => {
                self.summary.partial = true;
                return None;
            }
        };
        let (real_path, root) = (target.path(), &location.root.path);
        // What lies in the dataset is counted under its own name, and must not be counted twice.
        let counted_elsewhere = real_path.strip_prefix(root).is_ok_and(|inside| {
            !inside
                .ancestors()
                .any(|part| self.walk.ignore.matches(as_bytes(part)) && part != as_path(b""))
        });
        if target.name.is_some() {
            scope.uncounted |= counted_elsewhere;
            return Some(target);
        }
        if counted_elsewhere || root.starts_with(&real_path) {
            self.summary.partial = true;
        } else {
            scope.linked = true;
            stack.push(Task::enter(&target.dir, path, *scope));
        }
        None
    }

    fn note_filesystem(&mut self, dir: &Dir, stat: &Stat) -> Filesystem {
        let (device, _) = stat.id;
        self.filesystem.take_if(|(last, _)| *last != device);
        let (_, kind) = *(self.filesystem).get_or_insert_with(|| (device, Filesystem::of(dir)));
        self.summary.untrusted_times |= kind == Filesystem::Remote;
        kind
    }

    /// Adds a file to the summary: to its changes, its counts and the groups that it belongs to.
    fn note(&mut self, found: &mut Found, temporary: Option<Temporary>, is_listed: bool) {
        if self.note_filesystem(found.dir, &found.stat) == Filesystem::Memory {
            self.measure_filling(found);
        }
        let Found {
            path, stat, scope, ..
        } = *found;
        let summary = &mut self.summary;
        summary.note(path, &stat);
        let group = match temporary {
            Some(Temporary::Clearly(file)) if file.is_newer_than(stat.ctime, found.dir) => {
                Some(Group::Superseded)
            }
            _ => temporary.and_then(|kind| group_of(kind, scope)),
        };
        if let Some(group) = group {
            summary.groups[group].add(path, &stat);
        }
        if !stat.is_file() || scope.ignored || self.walk.location.is_marker_or_manifest(path) {
            return;
        }
        let is_wanted = is_listed || self.walk.results.is_none() || scope.staging;
        if group.map_or(is_wanted && !scope.uncounted, |group| {
            group != Group::Superseded
        }) {
            summary.arrived = summary.arrived.saturating_add(stat.bytes_filled());
        }
        let is_temporary = matches!(temporary, Some(Temporary::Clearly(_) | Temporary::Control));
        if !(is_temporary || scope.uncounted || scope.staging) {
            summary.files += 1;
            summary.bytes = summary.bytes.saturating_add(stat.size);
            summary.data_changed = summary.data_changed.max(stat.ctime);
            if stat.may_have_holes() && Some(stat.ctime) > self.walk.location.marked_at() {
                summary.groups[Group::Sparse].add(path, &stat);
            }
        }
    }

    /// On tmpfs, filling a preallocated file through a mapping changes neither its times nor its
    /// blocks. This puts the bytes written in place of the blocks, so it reads as a sparse file.
    fn measure_filling(&mut self, found: &mut Found) {
        let stat = &mut found.stat;
        if stat.is_file()
            && stat.size > SMALL_FILE
            && let Ok((file, _)) = found.dir.open_file(found.name)
            && let Some(written) = bytes_written(&file)
        {
            stat.allocated = written;
            self.summary.names += written / BYTES_LIKE_A_NAME;
            self.summary.untrusted_times |= stat.may_have_holes();
        }
    }

    /// Tells the results of a listed file, and verifies or queues it if it is due.
    fn observe(&mut self, results: &Results, index: usize, stat: &Stat, opened: Option<File>) {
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
            let finding = verify_entry(results, &job, &file, stat, &mut self.buffer, |_| true);
            results.finish(&job, finding);
            let ended = Instant::now();
            self.summary.read_files = true;
            self.reading += ended - began;
            self.reads_on_sight = ended - self.shared.began < READ_ON_SIGHT_FOR;
        } else {
            self.due.push(Due::new(index, stat.size));
        }
    }

    fn unreachable(&mut self, path: &[u8], fault: Fault, scope: Scope) {
        self.summary.partial = true;
        if fault.is_missing() || fault == Fault::DeletedMount {
            // It was there a moment ago.
            self.summary.groups[Group::All].add_vanished(path);
        } else if fault.is_exhausted() || !(scope.ignored || scope.shared) {
            self.summary.note_fault(path, fault);
        }
    }
}

/// The group of a temporary file that no newer file has replaced.
fn group_of(kind: Temporary, scope: Scope) -> Option<Group> {
    match (kind, scope.shared) {
        (Temporary::Control, false) => Some(Group::Unfinished),
        (Temporary::Clearly(_), false) => Some(Group::Temporary),
        (Temporary::Maybe, false) => Some(Group::Doubtful),
        (Temporary::MaybeCommon, false) => Some(Group::DoubtfulAtFirst),
        (Temporary::Control | Temporary::Clearly(_), true) => Some(Group::Doubtful),
        (Temporary::Maybe | Temporary::MaybeCommon, true) => None,
    }
}
