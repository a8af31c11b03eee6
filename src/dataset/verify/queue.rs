//! Verifies files in the background, on threads that last only while there is work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Finding;
use super::file::{is_unchanged, verify};
use super::read::{PROBE_EVERY, Reader, is_cached};
use super::results::{Job, Results, SMALL_FILE};
use crate::dataset::control::Control;
use crate::fs::resolve::{Dir, Finder, Resolver};
use crate::fs::stat::{Stat, WallTime};
use crate::fs::{Shortage, lock, resources, threads};

/// Hashing that gets nowhere for this long is a failure, as opposed to work in progress.
pub const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Small files that are not cached leave a thread waiting for the disk most of the time, so they
/// get up to this many however few cores there are.
const THREADS_FOR_COLD_FILES: usize = 16;

/// A file to read. Large ones go first, so that no core is left with one at the end; files of
/// about one size keep the manifest's order, which keeps neighbours together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    size_class: u32,
    index: Reverse<u32>,
}

impl Due {
    pub fn new(index: usize, size: u64) -> Self {
        const CLASS_WIDTH: u64 = 16 << 20;
        Self {
            size_class: (size / CLASS_WIDTH) as u32,
            index: Reverse(index as u32),
        }
    }
}

/// Why the queue is getting nowhere.
#[derive(Clone, Copy)]
pub enum Blockage {
    /// No read has returned for [`STUCK_AFTER`].
    Stuck,
    NoThread(Shortage),
}

/// Stops its threads when dropped.
pub struct Queue {
    shared: Arc<Shared>,
    /// The count of reads, and since when it has stood there.
    last_read: Option<(u64, Instant)>,
}

struct Shared {
    results: Arc<Results>,
    backlog: Mutex<Backlog>,
    control: Arc<Control>,
    dropped: AtomicBool,
    /// Bytes hashed so far of the files being read now.
    in_flight: AtomicU64,
    /// Grows with every read.
    reads: AtomicU64,
    /// Grows with every read but a retry's.
    first_reads: AtomicU64,
}

#[derive(Default)]
struct Backlog {
    due: BinaryHeap<Due>,
    threads: usize,
    /// Why the last thread could not be started.
    shortage: Option<Shortage>,
    /// Held only while there is work: an open directory would keep its disk from being unmounted.
    source: Option<(Arc<Resolver>, Arc<Dir>)>,
}

impl Queue {
    pub fn new(results: Results, control: Arc<Control>) -> Self {
        let shared = Shared {
            results: Arc::new(results),
            backlog: Mutex::default(),
            control,
            dropped: AtomicBool::default(),
            in_flight: AtomicU64::default(),
            reads: AtomicU64::default(),
            first_reads: AtomicU64::default(),
        };
        Self {
            shared: Arc::new(shared),
            last_read: None,
        }
    }

    pub fn results(&self) -> &Arc<Results> {
        &self.shared.results
    }

    pub fn bytes_in_flight(&self) -> u64 {
        self.shared.in_flight.load(Relaxed)
    }

    /// Changes whenever a file is read for the first time since it changed.
    pub fn activity(&self) -> u64 {
        self.shared.first_reads.load(Relaxed)
    }

    /// Compares the work done with that at the last call.
    pub fn sample_blockage(&mut self) -> Option<Blockage> {
        let backlog = lock(&self.shared.backlog);
        if backlog.threads == 0 {
            self.last_read = None;
            return backlog.shortage.map(Blockage::NoThread);
        }
        let reads = self.shared.reads.load(Relaxed);
        self.last_read.take_if(|(before, _)| *before != reads);
        let (_, since) = self.last_read.get_or_insert((reads, Instant::now()));
        (since.elapsed() >= STUCK_AFTER).then_some(Blockage::Stuck)
    }

    /// Also starts the threads that an earlier call could not.
    pub fn submit(&self, due: Vec<Due>, resolver: &Arc<Resolver>, root: &Arc<Dir>) {
        let mut backlog = lock(&self.shared.backlog);
        backlog.due.append(&mut due.into());
        if backlog.due.is_empty() {
            return;
        }
        backlog.source = Some((resolver.clone(), root.clone()));
        self.shared.add_threads(&mut backlog, resources::threads());
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.shared.dropped.store(true, Relaxed);
    }
}

impl Shared {
    fn is_stopped(&self) -> bool {
        self.dropped.load(Relaxed) || self.control.is_stopped()
    }

    fn add_threads(self: &Arc<Self>, backlog: &mut Backlog, up_to: usize) {
        for _ in 0..up_to.saturating_sub(backlog.threads).min(backlog.due.len()) {
            let shared = self.clone();
            match threads::spawn("dataset-hash", move || shared.work()) {
                Ok(()) => backlog.threads += 1,
                Err(shortage) => backlog.shortage = Some(shortage),
            }
        }
    }

    fn work(self: &Arc<Self>) {
        let mut reader = Reader::default();
        let mut finder = None;
        while let Some((index, finder)) = self.next(&mut finder) {
            let Some(job) = self.results.begin(index) else {
                continue;
            };
            let mut hashed = 0;
            let finding = self.read(&job, finder, &mut reader, &mut hashed);
            self.in_flight.fetch_sub(hashed, Relaxed);
            self.results.finish(&job, finding);
            self.count_read(&job);
        }
    }

    /// Takes the next file, or signs this thread off.
    fn next<'a>(&self, finder: &'a mut Option<Finder>) -> Option<(usize, &'a mut Finder)> {
        let mut backlog = lock(&self.backlog);
        if !self.is_stopped()
            && let Some(due) = backlog.due.pop()
            && let Some((resolver, root)) = &backlog.source
        {
            finder.take_if(|finder| !Arc::ptr_eq(&finder.root, root));
            let finder = finder.get_or_insert_with(|| Finder::new(resolver.clone(), root.clone()));
            return Some((due.index.0 as usize, finder));
        }
        backlog.threads -= 1;
        if backlog.threads == 0 {
            *backlog = Backlog::default();
            self.control.update_news(|news| news.verified = true);
        }
        None
    }

    fn read(
        self: &Arc<Self>,
        job: &Job,
        finder: &mut Finder,
        reader: &mut Reader,
        hashed: &mut u64,
    ) -> Finding {
        let target = finder.find(self.results.manifest.path(job.index));
        let (file, stat) = match target.and_then(|target| target.open_file()) {
            Ok((file, stat)) if self.results.stamp(job.index, &stat) == job.stamp => (file, stat),
            Err(fault) if !fault.is_missing() => return fault.into(),
            _ => return Finding::Interrupted,
        };
        if stat.size <= SMALL_FILE
            && (job.index as u64).is_multiple_of(PROBE_EVERY)
            && is_cached(&file) != Some(true)
        {
            self.add_threads(&mut lock(&self.backlog), THREADS_FOR_COLD_FILES);
        }
        std::thread::sleep(stat.rest_of_tick(WallTime::now()));
        let finding = verify_entry(&self.results, job, &file, &stat, reader, |bytes| {
            if !job.retry {
                *hashed += bytes;
                self.in_flight.fetch_add(bytes, Relaxed);
            }
            self.count_read(job);
            !self.is_stopped()
        });
        if is_unchanged(&file, &stat) {
            finding
        } else {
            Finding::Interrupted
        }
    }

    fn count_read(&self, job: &Job) {
        self.reads.fetch_add(1, Relaxed);
        self.first_reads.fetch_add((!job.retry).into(), Relaxed);
    }
}

/// Reads a listed file, for the queue's threads and for the walk alike.
pub fn verify_entry(
    results: &Results,
    job: &Job,
    file: &File,
    stat: &Stat,
    reader: &mut Reader,
    carry_on: impl FnMut(u64) -> bool,
) -> Finding {
    results.with_wanted(job.index, |wanted| match stat.size {
        ..=SMALL_FILE => verify(file, stat, wanted, reader, carry_on),
        _ => results.growing.verify(file, stat, wanted, reader, carry_on),
    })
}
