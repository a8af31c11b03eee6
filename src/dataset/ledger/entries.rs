//! A list with a slot for each entry, which scans, events and reads all report to.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;

use super::slot::{Notice, Proof, Sighting, Slot, Stamp, Tenths, tenths};
use crate::dataset::flaw::{Finding, Flaw};
use crate::fs::lock;
use crate::fs::resources::Claim;
use crate::fs::stat::{Stat, WallTime};
use crate::gate::kind::dataset::Verify;
use crate::list::List;
use crate::list::receipt::{self, Metadata};
use crate::model;

/// Seeded at random, as the files are not ours. No stamp is ever shown or stored.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::default);
const SIZE_CLASS: u64 = 16 << 20;

/// One reading of both clocks, shared by a batch of files.
pub type Now = (WallTime, Tenths);

/// The size class and the index of a file to read. The greatest goes first, so that no core is left
/// with a large file at the end, and files of about one size keep the list's order.
pub type Due = (u32, Reverse<u32>);

pub struct Ledger {
    pub list: List,
    /// How many entries have each kind of proof, whatever their state.
    pub proof: model::Proof,
    /// The first entry that no checksum from its source proves.
    pub first_weak: Option<usize>,
    /// Whether every entry has a checksum or a length to go by.
    pub knows_lengths: bool,
    pub reads_files: bool,
    verify: Verify,
    slots: Vec<Mutex<Slot>>,
    heritage: Heritage,
    pub(super) epoch: Instant,
    _memory: Claim,
}

/// What earlier ledgers found, so that a new list does not mean hashing all again.
#[derive(Default)]
pub struct Heritage {
    /// Sorted.
    proved: Vec<Stamp>,
    /// Found flawed, or in doubt, though the metadata does not show it.
    refuted: HashSet<Stamp>,
}

impl Ledger {
    pub fn new(mut list: List, memory: Claim, verify: Verify, heritage: Heritage) -> Self {
        let receipt = list.receipt.as_mut().map(std::mem::take);
        let mut ledger = Self {
            slots: Vec::with_capacity(list.len()),
            list,
            proof: model::Proof::default(),
            first_weak: None,
            knows_lengths: true,
            reads_files: false,
            verify,
            heritage,
            epoch: Instant::now(),
            _memory: memory,
        };
        for index in 0..ledger.list.len() {
            let downloaded = receipt.as_ref().map(|files| files[index]);
            ledger.add_slot(index, downloaded.map(|(proof, _)| proof));
            if let Some((_, Some(metadata))) = downloaded {
                let size = ledger.list.expected(index).size.unwrap_or_default();
                ledger.vouch(index, ledger.stamp(index, size, metadata));
            }
        }
        ledger
    }

    fn add_slot(&mut self, index: usize, downloaded: Option<receipt::Proof>) {
        let proof = self.proof(index);
        // A receipt's digest may show only that the file is as it arrived.
        let is_strong = proof == Proof::Checksum && downloaded != Some(receipt::Proof::Size);
        match proof {
            _ if is_strong => self.proof.checksum += 1,
            Proof::Checksum | Proof::Size => self.proof.size += 1,
            Proof::Format | Proof::Name => self.proof.name += 1,
        }
        self.first_weak = self.first_weak.or((!is_strong).then_some(index));
        self.knows_lengths &=
            proof >= Proof::Size || (proof == Proof::Format && self.is_safetensors(index));
        self.reads_files |= proof.reads_file();
        self.slots.push(Mutex::new(Slot::new(proof)));
    }

    pub fn proof(&self, index: usize) -> Proof {
        let expected = self.list.expected(index);
        match expected.size {
            _ if expected.has_digest() => Proof::Checksum,
            Some(_) => Proof::Size,
            None if self.verify != Verify::Exists => Proof::Format,
            // A model's index has its shards' headers checked whatever `verify` says.
            None if self.list.is_index && self.is_safetensors(index) => Proof::Format,
            None => Proof::Name,
        }
    }

    fn is_safetensors(&self, index: usize) -> bool {
        self.list.path(index).ends_with(b".safetensors")
    }

    /// The methods that change a slot are private to the ledger.
    pub fn slot(&self, index: usize) -> MutexGuard<'_, Slot> {
        lock(&self.slots[index])
    }

    pub fn now(&self) -> Now {
        (WallTime::now(), tenths(self.epoch.elapsed()))
    }

    /// The device is left out, as its number may change with a reboot.
    pub fn stamp(&self, index: usize, size: u64, file: Metadata) -> Stamp {
        let file = (size, file.inode, file.mtime, file.ctime);
        // The name says which format to expect.
        let name = (self.proof(index) == Proof::Format).then(|| self.list.path(index));
        KEY.hash_one((file, self.list.expected(index), name))
    }

    pub(super) fn vouch(&self, index: usize, stamp: Stamp) {
        if !self.heritage.refuted.contains(&stamp) {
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

    /// Records what a scan found, and gives whether the file is now due to be read.
    pub fn observe(&self, index: usize, stat: &Stat, trusts_times: bool, (wall, now): Now) -> bool {
        let mut slot = self.slot(index);
        if !stat.is_file() {
            slot.lose(Flaw::NotAFile);
            return false;
        }
        slot.seen = true;
        let stamp = self.stamp(index, stat.size, stat.metadata());
        if slot.is_absent() || stamp != slot.stamp {
            // A file that was seen to change has done so lately, whatever another clock says.
            let age = match trusts_times || slot.is_absent() {
                true => wall.since(stat.ctime),
                false => Duration::ZERO,
            };
            let sighting = Sighting {
                stamp,
                content: stat.content_hash() as u16,
                size: stat.size,
                has_right_size: self.list.expected(index).allows_size(stat.size),
                changed_at: now.saturating_sub(tenths(age)),
            };
            slot.sight(sighting, self.heritage.proved.binary_search(&stamp).is_ok());
        }
        slot.queue_if_ready(now)
    }

    /// Calls `look_up` for each entry that the walk did not come across, and gives all that are due.
    pub fn finish_scan(&self, mut look_up: impl FnMut(usize)) -> Vec<Due> {
        let mut due = Vec::new();
        for index in 0..self.slots.len() {
            let mut slot = self.slot(index);
            if !slot.seen {
                drop(slot);
                look_up(index);
                slot = self.slot(index);
            }
            slot.seen = false;
            if slot.is_queued() {
                due.push(((slot.size / SIZE_CLASS) as u32, Reverse(index as u32)));
            }
        }
        due
    }

    /// Records what `read` finds and when, unless the file is no longer due or another thread has
    /// it. `read` is given the file's stamp, and whether it has been read with that before.
    pub fn read(&self, index: usize, read: impl FnOnce(Stamp, bool) -> (Finding, Now)) {
        let begun = self.slot(index).begin_read();
        if let Some((stamp, is_retry)) = begun {
            let (finding, (_, now)) = read(stamp, is_retry);
            self.slot(index).end_read(stamp, finding, now);
        }
    }
}

impl Heritage {
    /// Also waits a moment for the ledgers' other holders to let go of them, as there may be no
    /// memory for a new list beside the old.
    pub fn of(ledgers: Vec<Arc<Ledger>>) -> Self {
        let (mut heritage, deadline) = (Self::default(), Instant::now() + Duration::from_secs(1));
        for ledger in ledgers {
            heritage.take_from(&ledger);
            let others = Arc::downgrade(&ledger);
            drop(ledger);
            while others.strong_count() > 0 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        heritage.proved.sort_unstable();
        heritage.proved.dedup();
        heritage.proved.retain(|it| !heritage.refuted.contains(it));
        heritage
    }

    fn take_from(&mut self, ledger: &Ledger) {
        let before = self.proved.len();
        for slot in ledger.slots.iter().map(lock) {
            match slot.testimony() {
                Some(true) => self.proved.push(slot.stamp),
                Some(false) => _ = self.refuted.insert(slot.stamp),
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
