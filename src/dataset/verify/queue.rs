//! Reads the listed files that are due, on threads that last only while there is work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::growing::{Growing, Trust};
use super::hash::hash;
use super::read::{Opened, Reader, is_cached};
use crate::dataset::context::Context;
use crate::dataset::flaw::{Finding, Flaw};
use crate::dataset::guess::format;
use crate::dataset::ledger::{Due, Ledger, Now, Proof, SMALL_FILE, Stamp, Tally, tenths};
use crate::dataset::tree::Filesystem;
use crate::digest::Wanted;
use crate::fs::resolve::{Dir, Finder};
use crate::fs::stat::{Stat, WallTime};
use crate::fs::{Shortage, lock, resources, threads};

/// Hashing that gets nowhere for this long is a failure, as opposed to work in progress.
pub const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Small files that are not cached leave a thread waiting for the disk most of the time, so they
/// get up to this many however few cores there are.
const THREADS_FOR_COLD_FILES: usize = 16;
/// One in so many small files is asked whether it is cached.
const PROBE_EVERY: usize = 16;

pub struct Verifier {
    pub ledger: Arc<Ledger>,
    pub growing: Growing,
    context: Arc<Context>,
    backlog: Mutex<Backlog>,
    is_replaced: AtomicBool,
    in_flight: AtomicU64,
    first_reads: AtomicU64,
    /// When a read last returned, by the ledger's clock.
    moved_at: AtomicI32,
}

#[derive(Default)]
struct Backlog {
    due: BinaryHeap<Due>,
    /// The last scan's. It goes with the last thread, as it keeps its disk from being unmounted.
    finder: Option<Finder>,
    threads: usize,
    /// Why the last thread could not be started.
    shortage: Option<Shortage>,
}

/// How the listed files stand.
pub struct Status<'a> {
    pub ledger: &'a Ledger,
    pub tally: Tally,
    /// Hashed so far, of the files being read now.
    pub bytes_in_flight: u64,
    /// Grows with every read but a retry's.
    pub first_reads: u64,
    /// No read has returned for [`STUCK_AFTER`].
    pub is_stuck: bool,
    /// Why no thread is at work.
    pub shortage: Option<Shortage>,
}

impl Verifier {
    pub fn new(ledger: Arc<Ledger>, context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            context,
            growing: Growing::default(),
            backlog: Mutex::default(),
            is_replaced: AtomicBool::default(),
            in_flight: AtomicU64::default(),
            first_reads: AtomicU64::default(),
            moved_at: AtomicI32::default(),
        })
    }

    pub fn stop(self: Arc<Self>) -> Arc<Ledger> {
        self.is_replaced.store(true, Relaxed);
        self.ledger.clone()
    }

    fn is_stopped(&self) -> bool {
        self.is_replaced.load(Relaxed) || self.context.control.is_stopped()
    }

    pub fn status(&self) -> Status<'_> {
        let tally = self.ledger.tally();
        let (backlog, (_, now)) = (lock(&self.backlog), self.ledger.now());
        let is_still = now - self.moved_at.load(Relaxed) >= tenths(STUCK_AFTER);
        Status {
            ledger: &self.ledger,
            tally,
            bytes_in_flight: self.in_flight.load(Relaxed),
            first_reads: self.first_reads.load(Relaxed),
            is_stuck: is_still && backlog.threads > 0,
            shortage: backlog.shortage.filter(|_| backlog.threads == 0),
        }
    }

    /// Takes all the files that are due, in place of those of the last scan.
    pub fn submit(self: &Arc<Self>, due: Vec<Due>, finder: Finder) {
        let mut backlog = lock(&self.backlog);
        backlog.finder = (!due.is_empty()).then_some(finder);
        (backlog.due, backlog.shortage) = (due.into(), None);
        if !backlog.due.is_empty() {
            self.add_threads(&mut backlog, resources::threads());
        }
    }

    fn add_threads(self: &Arc<Self>, backlog: &mut Backlog, up_to: usize) {
        if backlog.threads == 0 {
            self.moved_at.store(self.ledger.now().1, Relaxed);
        }
        for _ in 0..up_to.saturating_sub(backlog.threads).min(backlog.due.len()) {
            let this = self.clone();
            match threads::spawn("dataset-hash", move || this.work()) {
                Ok(()) => backlog.threads += 1,
                Err(shortage) => backlog.shortage = Some(shortage),
            }
        }
    }

    fn work(self: &Arc<Self>) {
        let (mut reader, mut finder) = (Reader::default(), None);
        while let Some((index, finder)) = self.next(&mut finder) {
            self.ledger.read(index, |stamp, is_retry| {
                let finding = self.open_and_examine(index, stamp, is_retry, finder, &mut reader);
                self.count_read(is_retry);
                (finding, self.ledger.now())
            });
        }
    }

    /// Takes the next file, or signs this thread off.
    fn next<'a>(&self, own: &'a mut Option<Finder>) -> Option<(usize, &'a mut Finder)> {
        let mut backlog = lock(&self.backlog);
        let next = backlog.due.pop().filter(|_| !self.is_stopped());
        if let Some(((_, Reverse(index)), latest)) = next.zip(backlog.finder.as_ref()) {
            // The folder that an earlier scan's finder remembers may have been replaced.
            own.take_if(|own| !Arc::ptr_eq(&own.resolver, &latest.resolver));
            return Some((index as usize, own.get_or_insert_with(|| latest.clone())));
        }
        backlog.threads -= 1;
        if backlog.threads == 0 {
            *backlog = Backlog::default();
            let control = &self.context.control;
            control.update_news(|news| news.verified = true);
        }
        None
    }

    fn open_and_examine(
        self: &Arc<Self>,
        index: usize,
        stamp: Stamp,
        is_retry: bool,
        finder: &mut Finder,
        reader: &mut Reader,
    ) -> Finding {
        let is_it = |stat: &Stat| self.ledger.stamp(index, stat.size, stat.metadata()) == stamp;
        let target = finder.find(self.ledger.list.path(index));
        let (file, stat) = match target.and_then(|target| target.open_file()) {
            Ok((file, stat)) if is_it(&stat) => (file, stat),
            Err(fault) if !fault.is_missing() => return Flaw::Unreadable(fault).into(),
            _ => return Finding::Interrupted,
        };
        if stat.size <= SMALL_FILE
            && index.is_multiple_of(PROBE_EVERY)
            && is_cached(&file, 0) != Some(true)
        {
            self.add_threads(&mut lock(&self.backlog), THREADS_FOR_COLD_FILES);
        }
        std::thread::sleep(stat.rest_of_tick(WallTime::now()));
        let (file, stat, hashed) = (&file, &stat, AtomicU64::new(0));
        let carry_on = &|bytes| {
            if !is_retry {
                hashed.fetch_add(bytes, Relaxed);
                self.in_flight.fetch_add(bytes, Relaxed);
            }
            self.count_read(is_retry);
            !self.is_stopped()
        };
        let opened = Opened {
            file,
            stat,
            carry_on,
        };
        let finding = self.examine(index, opened, reader);
        self.in_flight.fetch_sub(hashed.into_inner(), Relaxed);
        match stat.still_describes(file) {
            true => finding,
            false => Finding::Interrupted,
        }
    }

    /// Reads a file that is due and already open, on this thread. A later scan must find it unchanged.
    pub fn read_now(&self, index: usize, opened: Opened, reader: &mut Reader, now: Now) {
        (self.ledger).read(index, |_, _| (self.examine(index, opened, reader), now));
    }

    /// Every listed file is read here: by its format, by the rest of a running hash, or in full.
    fn examine(&self, index: usize, opened: Opened, reader: &mut Reader) -> Finding {
        let size = opened.stat.size;
        if self.ledger.proof(index) == Proof::Format {
            let checked = format::check(opened.file, self.ledger.list.path(index), size);
            return checked.map_or_else(Finding::Flawed, |()| Finding::Whole);
        }
        let wanted = self.wanted(index);
        if size > SMALL_FILE
            && let Some(finding) = self.growing.finish(opened, &wanted, reader)
        {
            return finding;
        }
        hash(opened, &wanted, reader)
    }

    /// Hashes `name` in `dir` as it grows into the entry `index`.
    pub fn follow(&self, index: usize, dir: &Dir, name: &[u8], trust: Trust) {
        let wanted = self.wanted(index);
        if wanted.size.is_none_or(|size| size > SMALL_FILE)
            && let Ok((file, stat)) = dir.open_file(name)
        {
            let is_local = Filesystem::of(dir) != Filesystem::Remote;
            self.growing.follow(file, &stat, wanted, trust, is_local);
        }
    }

    fn wanted(&self, index: usize) -> Wanted {
        let expected = self.ledger.list.expected(index);
        Wanted {
            size: expected.size,
            digests: expected.digests().collect(),
            part_size: self.context.spec.manifest().and_then(|it| it.part_size),
        }
    }

    /// Reading a file again that has not changed is no progress.
    fn count_read(&self, is_retry: bool) {
        self.moved_at.store(self.ledger.now().1, Relaxed);
        self.first_reads.fetch_add((!is_retry).into(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::dataset::ledger::Heritage;
    use crate::fs::resolve::Resolver;
    use crate::list::{Entry, List, Options};

    fn verifier() -> Arc<Verifier> {
        let list = List::of([Entry::new(b"d/a", None, None)], &Options::default()).unwrap();
        let (claim, verify) = Default::default();
        let ledger = Ledger::new(list, claim, verify, Heritage::default());
        Verifier::new(Arc::new(ledger), Arc::default())
    }

    fn finder(path: &Path) -> Finder {
        let root = Context::default().resolve(path).unwrap().into_dir();
        Finder::new(Arc::new(Resolver::within(None, path)), root.unwrap())
    }

    #[test]
    fn after_a_new_scan_a_thread_does_not_look_in_a_folder_that_was_replaced() {
        let (dir, verifier, mut own) = (tempfile::tempdir().unwrap(), verifier(), None);
        for contents in ["old", "newer"] {
            fs::create_dir(dir.path().join("d")).unwrap();
            fs::write(dir.path().join("d/a"), contents).unwrap();
            *lock(&verifier.backlog) = Backlog {
                due: [(0, Reverse(0))].into(),
                finder: Some(finder(dir.path())),
                ..Backlog::default()
            };
            let (_, finder) = verifier.next(&mut own).unwrap();
            assert_eq!(
                finder.find(b"d/a").unwrap().stat.size,
                contents.len() as u64
            );
            fs::rename(dir.path().join("d"), dir.path().join(contents)).unwrap();
        }
    }

    #[test]
    fn a_shortage_of_threads_ends_with_a_scan_that_needs_none() {
        let (dir, verifier) = (tempfile::tempdir().unwrap(), verifier());
        lock(&verifier.backlog).shortage = Some(Shortage::Threads);
        assert!(verifier.status().shortage.is_some());
        verifier.submit(Vec::new(), finder(dir.path()));
        assert!(verifier.status().shortage.is_none());
    }
}
