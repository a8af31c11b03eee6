//! Takes each name from the walk, and tells directories, links and files apart.

use std::collections::HashSet;
use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::Instant;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::counting::{count, group_of, measure_filling};
use super::ignore::Ignore;
use super::listed::Listed;
use super::plan::{Found, Plan, Scope, Zone};
use crate::dataset::flaw::Flaw;
use crate::dataset::guess::{Becomes, Group, Inspector, Summary, Temporary, classify, format};
use crate::dataset::ledger::{Due, Ledger, Notice};
use crate::dataset::source::HUB_BLOBS;
use crate::dataset::tree::{self, Filesystem, Folder, Visitor as _};
use crate::fs::lock;
use crate::fs::resolve::{Dir, Fault, Target, as_bytes, as_path};
use crate::fs::stat::{FileId, Stat, WallTime};

/// Fewer names than this are visited sooner than another thread is of use.
const NAMES_FOR_ONE_THREAD: u64 = 250;

/// Also queues the listed files that are due to be read.
pub fn scan(plan: &Plan) -> Summary {
    // Kept until the walk has added its own, so that there is no gap between the two.
    let watches = plan.watcher.map(|watcher| &watcher.inside);
    let _earlier_watches = watches.map(|it| std::mem::take(&mut *lock(it)));
    let (location, began, linked_dirs) = (plan.location, Instant::now(), Mutex::default());
    let (ignore, total) = (Ignore::new(&location.context.spec.ignore), Mutex::default());
    let new_visitor = || Visitor {
        plan,
        began: Instant::now(),
        ignore: &ignore,
        linked_dirs: &linked_dirs,
        total: &total,
        listed: plan.verifier.map(|it| Listed::new(location, it, began)),
        summary: Summary::default(),
        filesystem: None,
    };
    let mut scope = Scope::default();
    let mut starts = vec![Folder::new(&location.root, b".", b"", scope)];
    scope.zone = Zone::Shared;
    match location.hub_blobs() {
        Some(Ok(blobs)) => starts.push(Folder::new(&blobs, b".", HUB_BLOBS, scope)),
        Some(Err(fault)) if fault.is_exhausted() => lock(&total).note_fault(HUB_BLOBS, fault),
        _ => {}
    }
    tree::walk(starts, &new_visitor);
    if let Some(verifier) = plan.verifier {
        let due = new_visitor().look_up_the_rest(&verifier.ledger);
        verifier.submit(due, location.finder());
    }
    std::mem::take(&mut lock(&total))
}

/// One thread's share of a scan.
struct Visitor<'a> {
    plan: &'a Plan<'a>,
    began: Instant,
    ignore: &'a Ignore,
    /// The directories that were reached through links, so that none is walked twice.
    linked_dirs: &'a Mutex<HashSet<FileId>>,
    total: &'a Mutex<Summary>,
    listed: Option<Listed<'a>>,
    summary: Summary,
    /// The device of the last file, and what kind it is.
    filesystem: Option<(u64, Filesystem)>,
}

impl tree::Visitor for Visitor<'_> {
    type Scope = Scope;

    fn carry_on(&mut self) -> bool {
        self.listed.iter_mut().for_each(Listed::begin_batch);
        self.plan.location.context.control.step()
    }

    fn enter(&mut self, folder: &Folder<Scope>) -> Result<bool, Fault> {
        if folder.scope.is_linked && !lock(self.linked_dirs).insert(Stat::of(&folder.dir.fd)?.id) {
            self.summary.partial = true;
            return Ok(false);
        }
        if let Some(watcher) = self.plan.watcher.filter(|_| !folder.scope.is_ignored) {
            watcher.watch_folder(&folder.dir, &folder.path, self.plan.location.context);
        }
        Ok(true)
    }

    fn visit(
        &mut self,
        folder: &Folder<Scope>,
        name: &CStr,
        path: &[u8],
        kind: FileType,
    ) -> Option<Folder<Scope>> {
        self.summary.names += 1;
        // A network filesystem can take seconds over one batch.
        if self.summary.names.is_multiple_of(16) {
            self.plan.location.context.control.step();
        }
        let mut scope = folder.scope;
        scope.is_ignored = scope.is_ignored || self.ignore.matches(path);
        let entry = self.listed.as_mut().and_then(|listed| listed.find(path));
        let is_to_be_read = kind == FileType::RegularFile
            && (self.listed.as_ref().zip(entry)).is_some_and(|(it, index)| it.wants_open(index));
        let opened = is_to_be_read.then(|| folder.dir.open_file(name).ok());
        let (opened, stat) = opened.flatten().unzip();
        let stat = stat.map_or_else(|| folder.dir.stat(name), Ok);
        let name = name.to_bytes();
        let temporary = match scope.zone {
            // A listed name is data, whatever it looks like.
            _ if entry.is_some() || scope.is_ignored => None,
            Zone::Scratch => Some(Temporary::Clearly(Becomes::Nothing)),
            _ => classify(name).filter(|_| !self.plan.location.is_marker_or_list(path)),
        };
        let stat = stat.inspect_err(|&fault| {
            // A temporary file that has just gone shows the downloader at work.
            if let Some(group) = temporary.and_then(|kind| group_of(kind, scope.zone)) {
                self.summary.groups[group].mark(path, WallTime::now(), 0);
            }
            self.unreachable(path, fault, scope);
        });
        let mut found = Found {
            stat: stat.ok()?,
            opened,
            dir: &folder.dir,
            name,
            path,
            scope,
            entry,
            temporary,
            is_alias: false,
        };
        match found.stat.kind {
            FileType::Directory => return Some(self.subfolder(&found)),
            FileType::Symlink => return self.follow_link(found),
            _ => self.take_file(&mut found),
        }
        None
    }

    /// Looks last, so that the directory's times show a rename that hid a file from the listing.
    fn leave(&mut self, folder: &Folder<Scope>) -> Result<(), Fault> {
        let stat = Stat::of(&folder.dir.fd)?;
        self.note_filesystem(&folder.dir, &stat);
        self.summary.note(&folder.path, &stat);
        Ok(())
    }

    fn unreachable(&mut self, path: &[u8], fault: Fault, scope: Scope) {
        self.summary.partial = true;
        if fault.is_missing() || fault == Fault::DeletedMount {
            // It was there a moment ago.
            self.summary.groups[Group::All].mark(path, WallTime::now(), 0);
        } else if fault.is_exhausted() || !(scope.is_ignored || scope.zone == Zone::Shared) {
            self.summary.note_fault(path, fault);
        }
    }

    fn wants_more_threads(&self) -> bool {
        // One thread could take minutes over a network, and a last look would wait behind it.
        self.summary.names >= NAMES_FOR_ONE_THREAD && (!self.plan.is_routine || self.is_on_remote())
    }

    fn finish(mut self) {
        self.summary.cost = self.began.elapsed().saturating_sub(self.summary.reading);
        lock(self.total).merge(self.summary);
    }
}

impl Visitor<'_> {
    fn subfolder(&mut self, found: &Found) -> Folder<Scope> {
        let mut scope = found.scope;
        // Every ext4 disk has one, which only root may list.
        scope.is_ignored |= found.name == b"lost+found";
        // With checksums the answer changes little, and those are the lists that grow long.
        let is_listed = |it: &Listed| {
            !it.ledger.list.has_checksums() && it.ledger.list.has_entries_in(found.path)
        };
        match Zone::of(found.path) {
            Zone::Data => {}
            _ if scope.zone != Zone::Data || scope.is_ignored => {}
            _ if self.listed.as_ref().is_some_and(is_listed) => {}
            zone => {
                scope.zone = zone;
                if zone == Zone::Staging {
                    self.summary.groups[Group::Unfinished].add(found.path, &found.stat);
                }
            }
        }
        Folder::new(found.dir, found.name, found.path, scope)
    }

    fn follow_link(&mut self, link: Found) -> Option<Folder<Scope>> {
        self.summary.note(link.path, &link.stat);
        let location = self.plan.location;
        let resolve = || location.resolver.resolve(link.dir, as_path(link.name));
        let target = match (!link.scope.is_ignored).then(resolve) {
            Some(Ok(target)) => target,
            other => {
                self.summary.partial = true;
                match other?.err()? {
                    Fault::Os(Errno::LOOP) => {}
                    fault if fault.is_missing() => self.take_dangling_link(&link),
                    fault => self.unreachable(link.path, fault, link.scope),
                }
                return None;
            }
        };
        let (real_path, root) = (target.path(), &location.root.path);
        let is_data = |part: &[u8]| {
            part.is_empty() || (Zone::of(part) == Zone::Data && !self.ignore.matches(part))
        };
        let inside = real_path.strip_prefix(root);
        let is_alias = inside.is_ok_and(|inside| inside.ancestors().map(as_bytes).all(is_data));
        let Some(name) = &target.name else {
            let is_new = !is_alias && !root.starts_with(&real_path);
            self.summary.partial |= !is_new;
            let scope = Scope {
                is_linked: true,
                ..link.scope
            };
            return is_new.then(|| Folder::new(&target.dir, b".", link.path, scope));
        };
        if let Some((listed, index)) = self.listed.as_ref().zip(link.entry)
            && listed.ledger.slot(index).is_new()
        {
            // A link is made once its file is whole, and no event tells of that file.
            listed.ledger.notify(link.path, Notice::Placed);
        }
        let mut file = Found {
            dir: &target.dir,
            name: name.as_bytes(),
            stat: target.stat,
            is_alias,
            ..link
        };
        self.take_file(&mut file);
        None
    }

    fn take_dangling_link(&mut self, link: &Found) {
        if let Some((listed, index)) = self.listed.as_ref().zip(link.entry) {
            listed.ledger.lose(index, Flaw::DanglingLink);
        } else if let Some(inspector) = self.plan.inspector
            && link.scope.zone == Zone::Data
            && format::is_binary(link.path)
        {
            inspector.record(link.path, None, Err(Flaw::DanglingLink));
        }
    }

    fn take_file(&mut self, found: &mut Found) {
        if self.note_filesystem(found.dir, &found.stat) == Filesystem::Memory {
            measure_filling(found, &mut self.summary);
        }
        count(found, self.plan, &mut self.summary);
        self.verify(found);
    }

    fn verify(&mut self, found: &Found) {
        let trusts_times = !self.is_on_remote();
        if let Some(listed) = &mut self.listed {
            listed.take(found, trusts_times, &mut self.summary);
        }
        if let Some(inspector) = self.plan.inspector
            && found.stat.is_file()
            && !found.temporary.is_some_and(Temporary::is_clear)
        {
            self.inspect(found, inspector);
        }
    }

    /// Applies the format checks to a file that is not read for the list's sake.
    fn inspect(&mut self, found: &Found, inspector: &Inspector) {
        let (path, scope) = (found.path, found.scope);
        let is_aside = scope.is_ignored
            || scope.zone != Zone::Data
            || found.is_description(self.plan.location);
        let is_exempt = found.entry.is_none() && is_aside;
        // A shard's leftover has a suffix of its own, so it would be a series of one for good.
        if found.temporary.is_none() {
            inspector.note_name(path, is_exempt);
        }
        let is_read_anyway = (self.listed.as_ref().zip(found.entry))
            .is_some_and(|(it, index)| it.ledger.proof(index).reads_file());
        if is_exempt
            || (is_read_anyway && !format::is_index(path))
            || inspector.recall(path, &found.stat)
        {
            return;
        }
        let began = Instant::now();
        if let Err(fault) = inspector.read(found.dir, found.name, path) {
            self.unreachable(path, fault, Scope::default());
        }
        self.summary.note_reading(path, began);
    }

    fn is_on_remote(&self) -> bool {
        matches!(self.filesystem, Some((_, Filesystem::Remote)))
    }

    fn note_filesystem(&mut self, dir: &Dir, stat: &Stat) -> Filesystem {
        let (device, _) = stat.id;
        self.filesystem.take_if(|(last, _)| *last != device);
        let (_, kind) = *(self.filesystem).get_or_insert_with(|| (device, Filesystem::of(dir)));
        self.summary.untrusted_times |= kind == Filesystem::Remote;
        kind
    }

    /// Looks for the listed files that the walk did not meet: behind a link, or spelt otherwise
    /// on a filesystem that ignores case.
    fn look_up_the_rest(mut self, ledger: &Ledger) -> Vec<Due> {
        let mut finder = self.plan.location.finder();
        // After a whole walk, one file that is truly missing speaks for the others.
        let (was_whole, mut rest_are_missing) = (!lock(self.total).partial, false);
        let due = ledger.finish_scan(|index| {
            let path = ledger.list.path(index);
            let found = match rest_are_missing || !self.plan.location.context.control.step() {
                true => Err(Fault::MISSING),
                false => finder.find(path),
            };
            let Target { dir, name, stat } = match found {
                Ok(target) => target,
                Err(fault) => {
                    rest_are_missing = was_whole && fault.is_missing();
                    return ledger.lose(index, Flaw::Unreadable(fault));
                }
            };
            // It may have landed just after the walk went by.
            self.note_filesystem(&dir, &stat);
            self.summary.note(path, &stat);
            self.summary.data_changed = self.summary.data_changed.max(stat.ctime);
            let found = Found {
                dir: &dir,
                name: name.as_deref().unwrap_or_default().as_bytes(),
                path,
                stat,
                opened: None,
                scope: Scope::default(),
                entry: Some(index),
                temporary: None,
                is_alias: true,
            };
            self.verify(&found);
        });
        self.finish();
        due
    }
}
