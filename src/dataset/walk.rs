//! The sweep: visits every name under the dataset once, to fill in the survey and the ledger.

use std::collections::HashSet;
use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::batch::Batch;
use super::hashers::Due;
use super::ignore::Ignore;
use super::ledger::{Ledger, Now, SMALL_FILE};
use super::lock;
use super::pool::{self, Hand, Stack};
use super::signals::Signals;
use super::site::Site;
use super::survey::Survey;
use super::unfinished::{self, Unfinished};
use super::verify::verify;
use super::watch::Watch;
use crate::fs::resolve::{Dir, Fault, Finder, as_bytes, as_path};
use crate::fs::stat::{FileId, Stat, WallTime};

/// Fewer names than this are visited sooner than another thread is of use.
const NAMES_FOR_ONE_THREAD: u64 = 250;
/// For this long, a sweep hashes new small files as it meets them, which halves their system
/// calls and spares a second sweep. The rest go to the hashers, so that the look comes back and
/// can show progress.
const HASH_ON_SIGHT_FOR: Duration = Duration::from_secs(5);

pub struct Walk<'a> {
    pub site: &'a Site,
    pub ignore: &'a Ignore,
    pub ledger: Option<&'a Ledger>,
    pub watch: Option<&'a Watch>,
    pub signals: &'a Signals,
}

impl Walk<'_> {
    /// Also gives the listed files that are due to be read.
    pub fn run(&self) -> (Survey, Vec<Due>) {
        let began = Instant::now();
        let linked_dirs = Mutex::default();
        let enter = |dir: &Arc<Dir>, path: &[u8], scope| Task::Enter {
            parent: dir.clone(),
            name: ".".into(),
            path: path.to_vec(),
            scope,
        };
        let mut tasks = vec![enter(&self.site.root, b"", Scope::default())];
        if let Some((path, blobs)) = self.site.hub_blobs() {
            tasks.push(enter(
                &blobs,
                path,
                Scope {
                    uncounted: true,
                    shared: true,
                    ..Scope::default()
                },
            ));
        }
        let new_walker = || Walker {
            walk: self,
            began,
            linked_dirs: &linked_dirs,
            survey: Survey::default(),
            due: Vec::new(),
            now: None,
            hash_on_sight: false,
            hashing: Duration::ZERO,
            buffer: Vec::new(),
        };
        let (mut survey, mut due) = (Survey::default(), Vec::new());
        for mut walker in pool::run(tasks, new_walker) {
            walker.survey.cost = walker.survey.cost.saturating_sub(walker.hashing);
            survey.merge(walker.survey);
            due.append(&mut walker.due);
        }
        if let Some(ledger) = self.ledger {
            let began = Instant::now();
            self.look_up_the_rest(ledger, &mut survey, &mut due);
            survey.cost += began.elapsed();
        }
        (survey, due)
    }

    /// Looks for the listed files that the walk did not meet: behind a link, or spelt otherwise
    /// on a filesystem that ignores case.
    fn look_up_the_rest(&self, ledger: &Ledger, survey: &mut Survey, due: &mut Vec<Due>) {
        let mut finder = Finder::new(self.site.resolver.clone(), self.site.root.clone());
        let now = ledger.now();
        // After a whole walk, one file that is truly missing speaks for the others.
        let mut rest_are_missing = false;
        ledger.finish_sweep(|index| {
            let found = if rest_are_missing || self.signals.stop.is_raised() {
                Err(Fault::MISSING)
            } else {
                self.signals.steps.add(1);
                finder
                    .find(ledger.manifest.entry(index).path)
                    .map(|target| target.stat)
            };
            if let Ok(stat) = &found {
                // It may have landed just after the walk went by.
                survey.note_change(ledger.manifest.entry(index).path, stat);
                survey.data_changed = survey.data_changed.max(stat.ctime);
            }
            rest_are_missing = !survey.partial && found.is_err_and(Fault::is_missing);
            if ledger.observe(index, found.as_ref().map_err(|&fault| fault), now) {
                due.push(Due::new(index, found.map_or(0, |stat| stat.size)));
            }
        });
    }
}

/// What a directory passes down to everything in it.
#[derive(Clone, Copy, Default)]
struct Scope {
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

struct Folder {
    dir: Arc<Dir>,
    /// Relative to the dataset.
    path: Vec<u8>,
    scope: Scope,
}

enum Task {
    Enter {
        parent: Arc<Dir>,
        name: OsString,
        path: Vec<u8>,
        scope: Scope,
    },
    /// Carry on listing a directory.
    List(Arc<Folder>),
}

/// One thread's share of a walk.
struct Walker<'a> {
    walk: &'a Walk<'a>,
    began: Instant,
    linked_dirs: &'a Mutex<HashSet<FileId>>,
    survey: Survey,
    due: Vec<Due>,
    now: Option<Now>,
    hash_on_sight: bool,
    hashing: Duration,
    buffer: Vec<u8>,
}

impl Hand for Walker<'_> {
    type Task = Task;

    fn perform(&mut self, task: Task, stack: &Stack<Task>) {
        if self.walk.signals.stop.is_raised() {
            return;
        }
        let began = Instant::now();
        self.now = self.walk.ledger.map(Ledger::now);
        self.hash_on_sight = began - self.began < HASH_ON_SIGHT_FOR;
        match task {
            Task::Enter {
                parent,
                name,
                path,
                scope,
            } => match self.enter(&parent, &name, &path, scope) {
                Ok(Some(dir)) => self.list(Arc::new(Folder { dir, path, scope }), stack),
                Ok(None) => self.survey.partial = true,
                Err(fault) => self.unreachable(&path, fault, scope),
            },
            Task::List(folder) => self.list(folder, stack),
        }
        self.survey.cost += began.elapsed();
        self.walk.signals.steps.add(1);
    }

    fn wants_help(&self) -> bool {
        self.survey.entries >= NAMES_FOR_ONE_THREAD
    }
}

impl Walker<'_> {
    /// `None` for a directory that has been walked already.
    fn enter(
        &self,
        parent: &Arc<Dir>,
        name: &OsStr,
        path: &[u8],
        scope: Scope,
    ) -> Result<Option<Arc<Dir>>, Fault> {
        let dir = parent.open_to_list(name)?;
        if scope.linked && !lock(self.linked_dirs).insert(Stat::of(&dir.fd)?.id) {
            return Ok(None);
        }
        if let Some(watch) = self.walk.watch.filter(|_| !scope.ignored) {
            watch.add(&dir, path);
        }
        Ok(Some(dir))
    }

    /// Visits one batch of a directory's names, and leaves the rest for any thread to take.
    fn list(&mut self, folder: Arc<Folder>, stack: &Stack<Task>) {
        let batch = match Batch::read(&folder.dir) {
            Ok(Some(batch)) => batch,
            // Last, so that the directory's times show a rename that hid a file from the listing.
            Ok(None) => match Stat::of(&folder.dir.fd) {
                Ok(stat) => return self.survey.note_change(&folder.path, &stat),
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
        self.survey.entries += 1;
        // Each name counts, as a network filesystem can take seconds over one batch.
        if self.survey.entries.is_multiple_of(16) {
            self.walk.signals.steps.add(1);
        }
        let mut scope = folder.scope;
        scope.ignored = scope.ignored || self.walk.ignore.matches(path);
        let listed = self
            .walk
            .ledger
            .and_then(|ledger| Some((ledger, ledger.manifest.find(path)?)));
        let is_new = |&(ledger, index): &(&Ledger, usize)| ledger.is_missing(index);
        let opened = (self.hash_on_sight
            && kind == FileType::RegularFile
            && listed.as_ref().is_some_and(is_new))
        .then(|| folder.dir.open_file(name).ok())
        .flatten();
        let name_bytes = name.to_bytes();
        let mut found = opened
            .as_ref()
            .map_or_else(|| folder.dir.stat(name), |&(_, stat)| Ok(stat));
        match found {
            Ok(stat) if stat.kind == FileType::Directory => {
                let name = OsStr::from_bytes(name_bytes).to_owned();
                let scope = self.scope_within(name_bytes, path, &stat, scope);
                return stack.push(Task::Enter {
                    parent: folder.dir.clone(),
                    name,
                    path: path.to_vec(),
                    scope,
                });
            }
            Ok(stat) if stat.kind == FileType::Symlink => {
                self.survey.note_change(path, &stat);
                let Some(target) = self.follow(folder, name_bytes, path, &mut scope, stack) else {
                    return;
                };
                if let Some((ledger, _)) = listed.filter(is_new) {
                    // A link is made once its file is whole, and no event tells of that file.
                    ledger.mark_closed(path);
                }
                found = Ok(target);
            }
            Ok(_) => {}
            Err(fault) => self.unreachable(path, fault, scope),
        }
        let unfinished =
            listed.is_none() && self.note_if_unfinished(name_bytes, path, found.ok(), scope);
        let Ok(stat) = found else { return };
        self.survey.note_change(path, &stat);
        if stat.is_file() && !scope.ignored && !self.walk.site.is_marker_or_manifest(path) {
            self.count(path, &stat, unfinished, scope);
        }
        if let Some((ledger, index)) = listed {
            self.observe(ledger, index, &stat, opened.map(|(file, _)| file));
        }
    }

    fn scope_within(&mut self, name: &[u8], path: &[u8], stat: &Stat, mut scope: Scope) -> Scope {
        // Every ext4 disk has one, which only root may list.
        scope.ignored |= name == b"lost+found";
        scope.uncounted |= name == b"huggingface" && as_path(path).ends_with(".cache/huggingface");
        if unfinished::directory(name) && !scope.ignored && !self.lists_something_in(path) {
            scope.staging = true;
            self.survey.newest_unfinished.offer(path, stat.ctime);
        }
        scope
    }

    fn lists_something_in(&self, folder: &[u8]) -> bool {
        self.walk
            .ledger
            .is_some_and(|ledger| ledger.manifest.lists_staging_directory(folder))
    }

    /// Gives what a link leads to, unless that is a directory or nothing.
    fn follow(
        &mut self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
        scope: &mut Scope,
        stack: &Stack<Task>,
    ) -> Option<Stat> {
        let site = self.walk.site;
        let target =
            match (!scope.ignored).then(|| site.resolver.resolve(&folder.dir, as_path(name))) {
                Some(Ok(target)) => target,
                Some(Err(fault)) if !fault.is_missing() && fault != Fault::Os(Errno::LOOP) => {
                    self.unreachable(path, fault, *scope);
                    return None;
                }
                // The link is ignored, dangles or loops.
                _ => {
                    self.survey.partial = true;
                    return None;
                }
            };
        let real_path = target.path();
        // What lies in the dataset is counted under its own name, and must not be counted twice.
        let counted_elsewhere = real_path.strip_prefix(&site.root.path).is_ok_and(|inside| {
            !inside
                .ancestors()
                .any(|part| self.walk.ignore.matches(as_bytes(part)) && part != as_path(b""))
        });
        if target.name.is_some() {
            scope.uncounted |= counted_elsewhere;
            return Some(target.stat);
        }
        if counted_elsewhere || site.root.path.starts_with(&real_path) {
            self.survey.partial = true;
        } else {
            let scope = Scope {
                linked: true,
                ..*scope
            };
            stack.push(Task::Enter {
                parent: target.dir,
                name: ".".into(),
                path: path.to_vec(),
                scope,
            });
        }
        None
    }

    /// Gives whether it surely is. A name that has just gone counts: the downloader is at work.
    fn note_if_unfinished(
        &mut self,
        name: &[u8],
        path: &[u8],
        stat: Option<Stat>,
        scope: Scope,
    ) -> bool {
        let Some(how) = unfinished::file(name).filter(|_| !scope.ignored) else {
            return false;
        };
        let ctime = stat.map_or_else(WallTime::now, |stat| stat.ctime);
        match (how, scope.shared) {
            (Unfinished::Surely, false) => self.survey.newest_unfinished.offer(path, ctime),
            (Unfinished::Maybe, true) => {}
            _ if self.walk.site.is_marker_or_manifest(path) => {}
            _ => self.survey.newest_maybe_unfinished.offer(path, ctime),
        }
        how == Unfinished::Surely
    }

    fn count(&mut self, path: &[u8], stat: &Stat, unfinished: bool, scope: Scope) {
        let survey = &mut self.survey;
        if unfinished || !scope.uncounted {
            let landed = if stat.may_have_holes() && stat.allocated > 0 {
                stat.allocated
            } else {
                stat.size
            };
            survey.landed = survey.landed.saturating_add(landed);
        }
        if !(unfinished || scope.uncounted || scope.staging) {
            survey.files += 1;
            survey.data_changed = survey.data_changed.max(stat.ctime);
            survey.bytes = survey.bytes.saturating_add(stat.size);
            let vouched_for = self
                .walk
                .site
                .marked
                .is_some_and(|marked| marked >= stat.ctime);
            if stat.may_have_holes() && !vouched_for {
                survey.newest_with_holes.offer(path, stat.ctime);
            }
        }
    }

    fn observe(&mut self, ledger: &Ledger, index: usize, stat: &Stat, opened: Option<File>) {
        let now = self.now.unwrap_or_else(|| ledger.now());
        if !ledger.observe(index, Ok(stat), now) {
            return;
        }
        if let Some(file) = opened
            && stat.size <= SMALL_FILE
            && stat.rest_of_tick(WallTime::now()).is_zero()
            && let Some(job) = ledger.begin(index)
        {
            let began = Instant::now();
            let finding = verify(
                &file,
                stat,
                ledger.manifest.entry(index),
                &mut self.buffer,
                |_| true,
            );
            ledger.finish(&job, finding);
            let ended = Instant::now();
            self.hashing += ended - began;
            self.hash_on_sight = ended - self.began < HASH_ON_SIGHT_FOR;
        } else {
            self.due.push(Due::new(index, stat.size));
        }
    }

    fn unreachable(&mut self, path: &[u8], fault: Fault, scope: Scope) {
        self.survey.partial = true;
        if fault.is_missing() || fault == Fault::DeletedMount {
            // It was there a moment ago.
            self.survey.newest.offer(path, WallTime::now());
        } else if !scope.ignored && !scope.shared {
            self.survey.note_fault(path, fault);
        }
    }
}
