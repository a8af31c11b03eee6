//! Verifies files in the background, on threads that last only while there is work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex};

use super::ledger::{Job, Ledger};
use super::lock;
use super::signals::{Counter, Flag, Signals};
use super::verify::{Finding, is_unchanged, verify};
use crate::fs::resolve::{Dir, Finder, Resolver};
use crate::fs::resources;
use crate::fs::stat::WallTime;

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

/// Stops its threads when dropped.
pub struct Hashers(Arc<Shared>);

struct Shared {
    ledger: Ledger,
    queue: Mutex<Queue>,
    signals: Arc<Signals>,
    dropped: Flag,
    /// Bytes hashed so far of the files being read now.
    in_flight: Counter,
    /// Grows with every read.
    reads: Counter,
    /// Grows with every read but a retry's.
    first_reads: Counter,
}

#[derive(Default)]
struct Queue {
    due: BinaryHeap<Due>,
    threads: usize,
    /// Held only while there is work: an open directory would keep its disk from being unmounted.
    source: Option<(Arc<Resolver>, Arc<Dir>)>,
}

impl Hashers {
    pub fn new(ledger: Ledger, signals: Arc<Signals>) -> Self {
        Self(Arc::new(Shared {
            ledger,
            queue: Mutex::default(),
            signals,
            dropped: Flag::default(),
            in_flight: Counter::default(),
            reads: Counter::default(),
            first_reads: Counter::default(),
        }))
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub fn bytes_in_flight(&self) -> u64 {
        self.0.in_flight.get()
    }

    pub fn first_reads(&self) -> u64 {
        self.0.first_reads.get()
    }

    /// A number that grows while reading gets anywhere, or `None` with nothing to read.
    pub fn reads_if_busy(&self) -> Option<u64> {
        let queue = lock(&self.0.queue);
        (queue.threads > 0 || !queue.due.is_empty()).then(|| self.0.reads.get())
    }

    pub fn submit(&self, due: Vec<Due>, resolver: &Arc<Resolver>, root: &Arc<Dir>) {
        let mut queue = lock(&self.0.queue);
        queue.due.append(&mut due.into());
        if queue.due.is_empty() {
            return;
        }
        queue.source = Some((resolver.clone(), root.clone()));
        for _ in 0..resources::threads()
            .saturating_sub(queue.threads)
            .min(queue.due.len())
        {
            let shared = self.0.clone();
            // If no thread can be had, the next sweep tries again.
            let spawned = std::thread::Builder::new()
                .name("dataset-hash".into())
                .spawn(move || shared.work());
            queue.threads += usize::from(spawned.is_ok());
        }
    }
}

impl Drop for Hashers {
    fn drop(&mut self) {
        self.0.dropped.raise();
    }
}

impl Shared {
    fn is_stopped(&self) -> bool {
        self.dropped.is_raised() || self.signals.stop.is_raised()
    }

    fn work(&self) {
        let mut buffer = Vec::new();
        let mut finder = None;
        while let Some((index, finder)) = self.next(&mut finder) {
            let Some(job) = self.ledger.begin(index) else {
                continue;
            };
            let mut hashed = 0;
            let finding = self.read(&job, finder, &mut buffer, &mut hashed);
            self.in_flight.subtract(hashed);
            self.ledger.finish(&job, finding);
            self.count_read(&job);
        }
    }

    /// Takes the next file, or signs this thread off.
    fn next<'a>(&self, finder: &'a mut Option<Finder>) -> Option<(usize, &'a mut Finder)> {
        let mut queue = lock(&self.queue);
        if !self.is_stopped()
            && let Some(due) = queue.due.pop()
            && let Some((resolver, root)) = &queue.source
        {
            finder.take_if(|finder| !Arc::ptr_eq(&finder.root, root));
            let finder = finder.get_or_insert_with(|| Finder::new(resolver.clone(), root.clone()));
            return Some((due.index.0 as usize, finder));
        }
        queue.threads -= 1;
        if queue.threads == 0 {
            *queue = Queue::default();
            self.signals.news.raise();
            self.signals.ring();
        }
        None
    }

    fn read(
        &self,
        job: &Job,
        finder: &mut Finder,
        buffer: &mut Vec<u8>,
        hashed: &mut u64,
    ) -> Finding {
        let entry = self.ledger.manifest.entry(job.index);
        let (file, stat) = match finder
            .find(entry.path)
            .and_then(|target| target.open_file())
        {
            Ok((file, stat)) if self.ledger.stamp(job.index, &stat) == job.stamp => (file, stat),
            Err(fault) if !fault.is_missing() => return fault.into(),
            _ => return Finding::Interrupted,
        };
        std::thread::sleep(stat.rest_of_tick(WallTime::now()));
        let finding = verify(&file, &stat, entry, buffer, |bytes| {
            if !job.retry {
                *hashed += bytes;
                self.in_flight.add(bytes);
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
        self.reads.add(1);
        self.first_reads.add((!job.retry).into());
    }
}
