//! One thread's share of a walk. This file goes through directories and links, and hands each file
//! to `counting` and to `reading`.

mod counting;
mod reading;

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::batch::Batch;
use super::filesystem::Filesystem;
use super::pool::{Stack, Worker};
use super::summary::{Group, Summary};
use super::temporary::{self, Temporary};
use super::{Mode, Shared, Walk};
use crate::dataset::verify::queue::Due;
use crate::dataset::verify::read::Reader;
use crate::dataset::verify::results::{Notice, Now, Results};
use crate::fs::lock;
use crate::fs::resolve::{Dir, Fault, Target, as_bytes, as_path};
use crate::fs::stat::Stat;
use counting::group_of;

/// Fewer names than this are visited sooner than another thread is of use.
const NAMES_FOR_ONE_THREAD: u64 = 250;
/// For this long, a walk hashes new small files as it meets them, which halves their system calls.
/// The rest go to the queue, so that the attempt comes back and can show progress.
const READ_ON_SIGHT_FOR: Duration = Duration::from_secs(5);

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
    /// Files are mostly downloaded in their list's order, and so are met in that order by inode.
    next_entry: usize,
    reads_on_sight: bool,
    /// The part of the present task that went on reading files.
    reading: Duration,
    /// The device of the last file, and what kind it is.
    filesystem: Option<(u64, Filesystem)>,
    reader: Reader,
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
            self.walk.may_read_files() && began - self.shared.began < READ_ON_SIGHT_FOR;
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
        // One thread could take minutes over a network, and a last look would wait behind it.
        let is_remote = matches!(self.filesystem, Some((_, Filesystem::Remote)));
        self.summary.names >= NAMES_FOR_ONE_THREAD && (self.walk.mode != Mode::Routine || is_remote)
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
            next_entry: 0,
            reads_on_sight: false,
            reading: Duration::ZERO,
            filesystem: None,
            reader: Reader::default(),
        }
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
        let listed = self.find_entry(path);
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
                let Some(followed) = self.follow_link(folder, name, path, &mut scope, stack) else {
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
        self.follow_if_growing(&found, temporary, listed);
        if !matches!(temporary, Some(Temporary::Clearly(_) | Temporary::Control)) {
            self.inspect(&found, folder.scope.uncounted, temporary.is_some(), listed);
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
    fn follow_link(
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
