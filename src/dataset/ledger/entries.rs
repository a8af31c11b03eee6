//! A list with a slot for each entry, which scans, events and reads all report to.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::slot::{Notice, Proof, Sighting, Slot, Stamp, State, Tenths, tenths};
use crate::dataset::flaw::{Finding, Flaw};
use crate::fs::lock;
use crate::fs::resources::Claim;
use crate::fs::stat::{Stat, WallTime};
use crate::gate::kind::dataset::Verify;
use crate::list::List;
use crate::list::receipt::Metadata;
use crate::model;

/// Keyed, as the files are not ours.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// One reading of both clocks, shared by a batch of files.
pub type Now = (WallTime, Tenths);

pub struct Ledger {
    pub list: List,
    /// How many entries have each kind of proof, whatever their state.
    pub proof: model::Proof,
    /// The first entry that no checksum from its source proves.
    pub first_weak: Option<usize>,
    /// Whether every entry has a checksum or a length to go by.
    pub knows_lengths: bool,
    pub reads_files: bool,
    slots: Vec<Mutex<Slot>>,
    heritage: Heritage,
    pub(super) epoch: Instant,
    _memory: Claim,
}

/// What earlier ledgers found, so that a new list does not mean hashing all again. Both are sorted.
#[derive(Default)]
pub struct Heritage {
    proved: Vec<Stamp>,
    /// Found flawed, or in doubt, though the metadata does not show it.
    refuted: Vec<Stamp>,
}

/// A file that a thread has begun to read.
pub struct Job {
    pub index: usize,
    pub stamp: Stamp,
    pub proof: Proof,
    /// It has been read before and has not changed, so reading it is not progress.
    pub retry: bool,
}

impl Ledger {
    pub fn new(list: List, memory: Claim, verify: Verify, heritage: Heritage) -> Self {
        let mut ledger = Self {
            slots: Vec::with_capacity(list.len()),
            list,
            proof: model::Proof::default(),
            first_weak: None,
            knows_lengths: true,
            reads_files: false,
            heritage,
            epoch: Instant::now(),
            _memory: memory,
        };
        (0..ledger.list.len()).for_each(|index| ledger.add_slot(index, verify));
        ledger
    }

    fn add_slot(&mut self, index: usize, verify: Verify) {
        let expected = self.list.expected(index);
        let is_safetensors = self.list.path(index).ends_with(b".safetensors");
        // A model's index has its shards' headers checked whatever `verify` says.
        let is_inspected = verify != Verify::Exists || (self.list.is_index && is_safetensors);
        let (proof, count) = match expected.size {
            _ if !expected.digests.is_empty() => (Proof::Checksum, &mut self.proof.checksum),
            Some(_) => (Proof::Size, &mut self.proof.size),
            None if is_inspected => (Proof::Format, &mut self.proof.name),
            None => (Proof::Name, &mut self.proof.name),
        };
        *count += 1;
        if proof != Proof::Checksum {
            self.first_weak.get_or_insert(index);
            self.knows_lengths &= proof == Proof::Size || (is_inspected && is_safetensors);
        }
        self.reads_files |= proof.reads_file();
        self.slots.push(Mutex::new(Slot::new(proof)));
    }

    pub(super) fn slot(&self, index: usize) -> MutexGuard<'_, Slot> {
        lock(&self.slots[index])
    }

    pub fn now(&self) -> Now {
        (WallTime::now(), tenths(self.epoch.elapsed()))
    }

    /// The device is left out, as its number may change with a reboot.
    pub(super) fn stamp(&self, index: usize, proof: Proof, size: u64, metadata: Metadata) -> Stamp {
        // An array is hashed in one piece.
        let file = [
            size,
            metadata.inode,
            metadata.mtime as u64,
            metadata.ctime as u64,
        ];
        // The name says which format to expect.
        let name = (proof == Proof::Format).then(|| self.list.path(index));
        KEY.hash_one((file, self.list.expected(index), proof, name))
    }

    /// Whether `stat` is of the file that `job` is to read.
    pub fn is_file_of(&self, job: &Job, stat: &Stat) -> bool {
        self.stamp(job.index, job.proof, stat.size, stat.metadata()) == job.stamp
    }

    pub fn proof(&self, index: usize) -> Proof {
        self.slot(index).proof
    }

    pub fn is_verified(&self, index: usize) -> bool {
        self.slot(index).state() == State::Verified
    }

    /// Whether no scan has found it yet, and nothing may spare it a read.
    pub fn is_new(&self, index: usize) -> bool {
        let slot = self.slot(index);
        slot.is_absent() && slot.proof.reads_file() && slot.stamp() == 0
    }

    /// Whether it needs a checksum, and what stands in the way may be that it is still growing.
    pub fn awaits_writer(&self, index: usize) -> bool {
        let slot = self.slot(index);
        slot.proof == Proof::Checksum && slot.state() != State::Verified && slot.is_idle()
    }

    pub(super) fn vouch(&self, index: usize, stamp: Stamp) {
        if self.heritage.refuted.binary_search(&stamp).is_err() {
            self.slot(index).vouch(stamp);
        }
    }

    pub fn notify(&self, path: &[u8], notice: Notice) {
        if let Some(index) = self.list.find(path) {
            self.slot(index).notify(notice, self.now().1);
        }
    }

    /// Records that a scan could not reach a file.
    pub fn lose(&self, index: usize, flaw: Flaw) {
        self.slot(index).lose(flaw);
    }

    /// Records what a scan found. If it gives true, the caller must see that the file gets read.
    #[must_use]
    pub fn observe(&self, index: usize, stat: &Stat, trusts_times: bool, now: Now) -> bool {
        let (mut slot, (wall, now)) = (self.slot(index), now);
        if !stat.is_file() {
            slot.lose(Flaw::NotAFile);
            return false;
        }
        slot.seen = true;
        let stamp = self.stamp(index, slot.proof, stat.size, stat.metadata());
        if slot.differs_from(stamp) {
            // A file that was seen to change has done so lately, whatever another clock says.
            let changed = if trusts_times || slot.is_absent() {
                stat.ctime
            } else {
                wall
            };
            let expected = self.list.expected(index);
            let sighting = Sighting {
                stamp,
                content: stat.content_hash() as u16,
                size: stat.size,
                has_right_size: expected
                    .size
                    .map_or(stat.size >= expected.min_size, |size| size == stat.size),
                changed_at: now.saturating_sub(tenths(wall.since(changed))),
            };
            slot.sight(sighting, self.heritage.proved.binary_search(&stamp).is_ok());
        }
        slot.queue_if_ready(now)
    }

    /// Ends a scan: calls `look_up` for each entry that the walk did not come across.
    pub fn finish_scan(&self, mut look_up: impl FnMut(usize)) {
        for index in 0..self.slots.len() {
            if !std::mem::take(&mut self.slot(index).seen) {
                look_up(index);
                self.slot(index).seen = false;
            }
        }
    }

    /// `None` if the file has changed since it was queued, or another thread has it.
    pub fn begin_read(&self, index: usize) -> Option<Job> {
        let mut slot = self.slot(index);
        Some(Job {
            retry: slot.begin_read()?,
            index,
            stamp: slot.stamp(),
            proof: slot.proof,
        })
    }

    pub fn end_read(&self, job: &Job, finding: Finding) {
        let now = tenths(self.epoch.elapsed());
        self.slot(job.index).end_read(job.stamp, finding, now);
    }
}

impl Heritage {
    /// Also waits a moment for the ledgers' other holders to let go of them, as there may be no
    /// memory for a new list beside the old.
    pub fn of(ledgers: Vec<Arc<Ledger>>) -> Self {
        let mut heritage = Self::default();
        let mut weak = Vec::new();
        for ledger in ledgers {
            heritage.take_from(&ledger);
            weak.push(Arc::downgrade(&ledger));
        }
        for stamps in [&mut heritage.proved, &mut heritage.refuted] {
            stamps.sort_unstable();
            stamps.dedup();
        }
        let Self { proved, refuted } = &mut heritage;
        proved.retain(|stamp| refuted.binary_search(stamp).is_err());
        let deadline = Instant::now() + Duration::from_secs(1);
        while weak.iter().any(|it| it.strong_count() > 0) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        heritage
    }

    fn take_from(&mut self, ledger: &Ledger) {
        let before = self.proved.len();
        for slot in ledger.slots.iter().map(lock) {
            match slot.testimony() {
                Some(true) => self.proved.push(slot.stamp()),
                Some(false) => self.refuted.push(slot.stamp()),
                None => {}
            }
        }
        // Older findings are let go once a list has been met in full, or they would pile up.
        if self.proved.len() - before < ledger.slots.len() {
            self.proved.extend(&ledger.heritage.proved);
            self.refuted.extend(&ledger.heritage.refuted);
        }
    }
}
