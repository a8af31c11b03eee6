//! Remembers what is known of each file in a manifest, and decides when to read it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::file::Wanted;
use super::growing::Growing;
use super::{Finding, Flaw};
use crate::dataset::manifest::Manifest;
use crate::fs::lock;
use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime};
use crate::gate::kind::dataset::{Dataset, Verify};

/// Up to this size, reading a file that turns out unfinished costs less than waiting to be sure.
pub const SMALL_FILE: u64 = 256 * 1024;
/// A file that nobody was seen to close is read once it has not changed for this long.
const SETTLE: Duration = Duration::from_secs(1);
/// Waits after a wasted read grow by a second for this many bytes: about ten times the read.
const BYTES_PER_SECOND_OF_WAIT: u64 = 100 << 20;
const LONGEST_SETTLE: Duration = Duration::from_secs(60);
/// After this many wasted reads in a row, a file must settle for longer before the next.
const WASTED_TO_SETTLE_LONGER: u8 = 2;
/// After this many, a close no longer suggests that its writer has finished.
const WASTED_TO_IGNORE_CLOSES: u8 = 4;
/// A flawed file that looks the same is read again after this, then twice that, and so on.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// A keyed hash of a file's identity and of what the manifest expects of it.
///
/// A fifth of the size of the identity, and the same wherever the file is linked or listed.
pub type Stamp = u64;

/// What shows that a listed file is whole, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Proof {
    #[default]
    Name,
    Format,
    Size,
    Checksum,
}

impl Proof {
    pub fn reads_file(self) -> bool {
        matches!(self, Self::Format | Self::Checksum)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Missing,
    DanglingLink,
    NotAFile,
    Unreachable(Fault),
    /// Not the size that the manifest gives, so there is no point in reading it.
    WrongSize,
    /// There, and not known to be changing.
    Unverified,
    /// Seen to change since it was first found unverified.
    Changing,
    Flawed(Flaw),
    Verified,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Work {
    #[default]
    Idle,
    Queued,
    Running,
}

/// What has happened to a file since it was last read, as far as events tell.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    #[default]
    None,
    /// It was moved or linked into place, or given its times, so it is probably finished.
    Placed,
    /// A writer closed it, so it is probably finished, and may differ whatever its times say.
    Closed,
}

/// One entry of the manifest. There may be millions.
#[derive(Default)]
struct Slot {
    stamp: Stamp,
    size: u64,
    /// When it last changed or was found flawed.
    since: Tenths,
    state: State,
    proof: Proof,
    work: Work,
    notice: Notice,
    /// Reads in a row that found the same flaw.
    retries: u8,
    /// Reads in a row that a change cut short or soon outdated.
    wasted: u8,
    /// The current scan has come across it.
    seen: bool,
}

/// Tenths of a second since the results were made: a quarter the size of an `Instant`.
type Tenths = i32;

fn tenths(duration: Duration) -> Tenths {
    Tenths::try_from(duration.as_millis() / 100).unwrap_or(Tenths::MAX)
}

impl Slot {
    fn is_present(&self) -> bool {
        !matches!(
            self.state,
            State::Missing | State::DanglingLink | State::NotAFile | State::Unreachable(_)
        )
    }

    /// The state, allowing for a close that no scan has dealt with yet.
    fn current_state(&self) -> State {
        match (self.state, self.notice) {
            (State::Verified, Notice::Closed) => State::Unverified,
            (state, _) => state,
        }
    }

    /// How long to wait so that reading it again takes a small share of the time.
    fn backoff(&self) -> Duration {
        let read = self.size * u64::from(self.proof == Proof::Checksum);
        Duration::from_secs(read / BYTES_PER_SECOND_OF_WAIT)
    }

    fn long_settle(&self) -> Duration {
        (SETTLE + self.backoff()).min(LONGEST_SETTLE)
    }

    /// When it should next be read, if nothing happens to it.
    fn due(&self) -> Option<Tenths> {
        let wait = match self.state {
            _ if self.work != Work::Idle => return None,
            State::Unverified | State::Changing if self.wasted >= WASTED_TO_SETTLE_LONGER => {
                self.long_settle()
            }
            State::Unverified | State::Changing => SETTLE,
            State::Verified if self.notice == Notice::Closed => Duration::ZERO,
            State::Flawed(_) => {
                (FIRST_RETRY * (1 << self.retries.min(10))).min(LONGEST_RETRY) + self.backoff()
            }
            _ => return None,
        };
        Some(self.since.saturating_add(tenths(wait)))
    }

    /// Keeps a match's stamp, so that it outlives a moment in which the file is out of reach.
    fn lose(&mut self, state: State) {
        let keeps_stamp = self.state == State::Verified || !self.is_present();
        *self = Self {
            state,
            stamp: if keeps_stamp { self.stamp } else { 0 },
            proof: self.proof,
            notice: self.notice,
            seen: self.seen,
            ..Self::default()
        };
    }

    /// Forgets what was learnt of a file that changed at the time `at`.
    fn change(&mut self, at: Tenths) {
        let was_read = matches!(self.state, State::Verified | State::Flawed(_));
        let soon = at.saturating_sub(self.since) < 2 * tenths(self.long_settle());
        if self.work != Work::Idle || (was_read && soon) {
            self.wasted = self.wasted.saturating_add(1);
        } else if was_read {
            self.wasted = 0;
        }
        self.state = match self.state {
            State::Unverified | State::Changing | State::Flawed(_) => State::Changing,
            State::Verified if self.wasted >= WASTED_TO_IGNORE_CLOSES => State::Changing,
            _ => State::Unverified,
        };
        (self.since, self.work, self.retries) = (at, Work::Idle, 0);
    }

    /// Marks it as queued if it should be read now.
    fn queue_if_ready(&mut self, now: Tenths) -> bool {
        if self.work != Work::Idle {
            return false;
        }
        let finished = std::mem::take(&mut self.notice) != Notice::None;
        let Some(due) = self.due() else { return false };
        let cheap = self.state == State::Unverified
            && (self.size <= SMALL_FILE || self.proof == Proof::Format);
        let ready = due <= now || ((finished || cheap) && self.wasted < WASTED_TO_IGNORE_CLOSES);
        if ready {
            self.work = Work::Queued;
            if self.state == State::Changing {
                self.state = State::Unverified;
            }
        }
        ready
    }
}

/// One reading of both clocks, shared by a batch of files.
#[derive(Clone, Copy)]
pub struct Now {
    wall: WallTime,
    tenths: Tenths,
}

/// A file that a thread has begun to read.
pub struct Job {
    pub index: usize,
    pub stamp: Stamp,
    /// It was flawed and has not changed, so reading it is not progress.
    pub retry: bool,
}

pub struct Results {
    pub manifest: Manifest,
    pub growing: Growing,
    pub append_only: bool,
    part_size: Option<u64>,
    slots: Vec<Mutex<Slot>>,
    /// Verified under earlier versions of the manifest. Sorted.
    inherited: Vec<Stamp>,
    knows_lengths: bool,
    epoch: Instant,
}

impl Results {
    pub fn new(spec: &Dataset, manifest: Manifest, inherited: Vec<Stamp>) -> Self {
        let slot = |index| {
            Mutex::new(Slot {
                proof: proof(spec, &manifest, index),
                ..Slot::default()
            })
        };
        let knows_length = |index| match proof(spec, &manifest, index) {
            Proof::Name => false,
            Proof::Format => is_safetensors(manifest.path(index)),
            Proof::Size | Proof::Checksum => true,
        };
        Self {
            knows_lengths: (0..manifest.len()).all(knows_length),
            slots: (0..manifest.len()).map(slot).collect(),
            manifest,
            growing: Growing::default(),
            append_only: spec.append_only,
            part_size: spec.part_size,
            inherited,
            epoch: Instant::now(),
        }
    }

    /// What the next results can inherit, so that a new manifest does not mean hashing all again.
    pub fn verified_stamps(&self) -> Vec<Stamp> {
        let (mut stamps, mut outdated) = (Vec::new(), Vec::new());
        for slot in self.slots.iter().map(lock) {
            match slot.current_state() {
                State::Verified => stamps.push(slot.stamp),
                _ if slot.is_present() || slot.notice == Notice::Closed => {
                    outdated.push(slot.stamp);
                }
                _ => {}
            }
        }
        // Older matches are let go once a manifest has been met in full, or they would pile up.
        if stamps.len() < self.slots.len() {
            outdated.sort_unstable();
            let stands = |stamp: &&Stamp| outdated.binary_search(stamp).is_err();
            stamps.extend(self.inherited.iter().filter(stands));
        }
        stamps.sort_unstable();
        stamps.dedup();
        stamps
    }

    pub fn now(&self) -> Now {
        Now {
            wall: WallTime::now(),
            tenths: tenths(self.epoch.elapsed()),
        }
    }

    pub fn stamp(&self, index: usize, stat: &Stat) -> Stamp {
        self.stamp_with(index, stat, self.proof(index))
    }

    fn stamp_with(&self, index: usize, stat: &Stat, proof: Proof) -> Stamp {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        // The name says which format to expect.
        let name = (proof == Proof::Format).then(|| self.manifest.path(index));
        KEY.hash_one((stat.identity(), self.manifest.expected(index), proof, name))
    }

    pub fn verified_stamp(&self, index: usize) -> Option<Stamp> {
        let slot = lock(&self.slots[index]);
        (slot.current_state() == State::Verified).then_some(slot.stamp)
    }

    /// Takes a file that no scan has found yet as verified, if it turns up with this stamp.
    pub fn adopt(&self, index: usize, stamp: Stamp) {
        let mut slot = lock(&self.slots[index]);
        if !slot.is_present() {
            slot.stamp = stamp;
        }
    }

    pub fn proof(&self, index: usize) -> Proof {
        lock(&self.slots[index]).proof
    }

    /// Whether no scan has found it yet, and it will have to be read.
    pub fn is_new_and_unread(&self, index: usize) -> bool {
        let slot = lock(&self.slots[index]);
        matches!(slot.state, State::Missing | State::DanglingLink) && slot.proof.reads_file()
    }

    /// Whether it needs a checksum, and what stands in the way may be that it is still growing.
    pub fn awaits_writer(&self, index: usize) -> bool {
        let slot = lock(&self.slots[index]);
        slot.proof == Proof::Checksum && slot.state != State::Verified && slot.work == Work::Idle
    }

    pub fn with_wanted<T>(&self, index: usize, work: impl FnOnce(&Wanted) -> T) -> T {
        let expected = self.manifest.expected(index);
        work(&Wanted {
            name: self.manifest.path(index),
            size: expected.size,
            digests: &Vec::from_iter(expected.digests.iter()),
            part_size: self.part_size,
        })
    }

    pub fn notify(&self, relative: &[u8], notice: Notice) {
        if let Some(index) = self.manifest.find(relative) {
            let mut slot = lock(&self.slots[index]);
            if slot.proof.reads_file() {
                slot.notice = slot.notice.max(notice);
            }
        }
    }

    /// Records that a scan could not reach a file.
    pub fn observe_fault(&self, index: usize, fault: Fault) {
        let mut slot = lock(&self.slots[index]);
        slot.seen = true;
        slot.lose(if fault.is_missing() {
            State::Missing
        } else {
            State::Unreachable(fault)
        });
    }

    pub fn observe_dangling_link(&self, index: usize) {
        let mut slot = lock(&self.slots[index]);
        slot.seen = true;
        slot.lose(State::DanglingLink);
    }

    /// Records what a scan found. If it gives true, the caller must see that the file gets read.
    #[must_use]
    pub fn observe(&self, index: usize, stat: &Stat, trusts_times: bool, now: Now) -> bool {
        let mut slot = lock(&self.slots[index]);
        slot.seen = true;
        if !stat.is_file() {
            slot.lose(State::NotAFile);
            return false;
        }
        let stamp = self.stamp_with(index, stat, slot.proof);
        let closed = slot.notice == Notice::Closed;
        if stamp != slot.stamp || !slot.is_present() {
            let known = stamp == slot.stamp || self.inherited.binary_search(&stamp).is_ok();
            // A file that was seen to change has done so lately, whatever another clock says.
            let age = if trusts_times || !slot.is_present() {
                now.wall.since(stat.ctime)
            } else {
                Duration::ZERO
            };
            slot.change(now.tenths.saturating_sub(tenths(age)));
            (slot.stamp, slot.size) = (stamp, stat.size);
            let expected = self.manifest.expected(index).size;
            if expected.is_some_and(|size| size != stat.size) {
                slot.state = State::WrongSize;
            } else if (known && !closed) || !slot.proof.reads_file() {
                slot.state = State::Verified;
            }
        } else if closed && slot.work == Work::Idle && slot.state != State::WrongSize {
            // A write through a mapping may have left its times as they were.
            slot.change(now.tenths);
        }
        slot.queue_if_ready(now.tenths)
    }

    /// Ends a scan: calls `look_up` for each entry that the walk did not come across.
    pub fn finish_scan(&self, mut look_up: impl FnMut(usize)) {
        for (index, slot) in self.slots.iter().enumerate() {
            if !std::mem::take(&mut lock(slot).seen) {
                look_up(index);
                lock(slot).seen = false;
            }
        }
    }

    /// `None` if the file has changed since it was queued, or another thread has it.
    pub fn begin(&self, index: usize) -> Option<Job> {
        let mut slot = lock(&self.slots[index]);
        (slot.work == Work::Queued).then(|| {
            // The read to come covers whatever was written before it.
            (slot.work, slot.notice) = (Work::Running, slot.notice.min(Notice::Placed));
            Job {
                index,
                stamp: slot.stamp,
                retry: matches!(slot.state, State::Flawed(_)),
            }
        })
    }

    pub fn finish(&self, job: &Job, finding: Finding) {
        let mut slot = lock(&self.slots[job.index]);
        if slot.stamp != job.stamp || slot.work != Work::Running {
            return;
        }
        // A downloader may set the times just after the rename, which cuts the first read short.
        if finding != Finding::Interrupted && slot.notice == Notice::Placed {
            slot.notice = Notice::None;
        }
        match finding {
            Finding::Whole => slot.state = State::Verified,
            Finding::Interrupted => slot.change(self.now().tenths),
            // The file is not at fault. A scan will queue it again.
            Finding::Flawed(Flaw::Unreadable(fault)) if fault.is_exhausted() => {
                slot.since = self.now().tenths;
            }
            Finding::Flawed(flaw) => {
                slot.state = State::Flawed(flaw);
                slot.retries = slot.retries.saturating_add(job.retry.into());
                slot.since = self.now().tenths;
            }
        }
        slot.work = Work::Idle;
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally {
            total: self.slots.len() as u64,
            knows_lengths: self.knows_lengths,
            ..Tally::default()
        };
        let mut due = None;
        for (index, slot) in self.slots.iter().map(lock).enumerate() {
            let state = slot.current_state();
            let files = match state {
                State::Verified => &mut tally.verified,
                State::Unverified => &mut tally.unverified,
                State::Changing => &mut tally.changing,
                State::WrongSize => &mut tally.wrong_size,
                State::Missing | State::DanglingLink => &mut tally.missing,
                State::Unreachable(fault) if fault.is_exhausted() => &mut tally.not_tried,
                State::Unreachable(fault) | State::Flawed(Flaw::Unreadable(fault))
                    if fault.is_forbidden() =>
                {
                    &mut tally.forbidden
                }
                State::NotAFile | State::Unreachable(_) | State::Flawed(_) => &mut tally.flawed,
            };
            let size = slot.size;
            files.count += 1;
            files.bytes = files.bytes.saturating_add(size);
            files.first.get_or_insert(Example { index, state, size });
            tally.stamps = tally.stamps.wrapping_add(slot.stamp);
            tally.by_proof[slot.proof as usize] += 1;
            if let Some(next) = slot.due() {
                due = Some(next.min(due.unwrap_or(next)));
            }
        }
        tally.due = due.map(|due| self.epoch + Duration::from_millis(due.max(0) as u64 * 100));
        tally
    }
}

fn proof(spec: &Dataset, manifest: &Manifest, index: usize) -> Proof {
    let expected = manifest.expected(index);
    // A model's index has its shards' headers checked whatever `verify` says.
    let is_shard = || manifest.is_index() && is_safetensors(manifest.path(index));
    if !expected.digests.is_empty() {
        Proof::Checksum
    } else if expected.size.is_some() {
        Proof::Size
    } else if spec.verify != Verify::Exists || is_shard() {
        Proof::Format
    } else {
        Proof::Name
    }
}

fn is_safetensors(path: &[u8]) -> bool {
    path.ends_with(b".safetensors")
}

/// The manifest's files, by state.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub total: u64,
    pub verified: Files,
    pub unverified: Files,
    pub changing: Files,
    pub wrong_size: Files,
    pub missing: Files,
    pub flawed: Files,
    pub forbidden: Files,
    /// The agent ran out of descriptors or memory on the way to them.
    pub not_tried: Files,
    by_proof: [u64; 4],
    /// The sum of the stamps, which differs if any file does.
    pub stamps: Stamp,
    /// Whether every entry has a checksum or a length to go by.
    pub knows_lengths: bool,
    /// When a scan would next find a file to read.
    pub due: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub count: u64,
    pub bytes: u64,
    pub first: Option<Example>,
}

#[derive(Clone, Copy)]
pub struct Example {
    pub index: usize,
    pub state: State,
    pub size: u64,
}

impl Tally {
    /// How many entries have this proof, whatever their state.
    pub fn with_proof(&self, proof: Proof) -> u64 {
        self.by_proof[proof as usize]
    }

    pub fn reads_files(&self) -> bool {
        self.with_proof(Proof::Checksum) + self.with_proof(Proof::Format) > 0
    }

    /// Whether nothing is left to do but verifying.
    pub fn is_all_there(&self) -> bool {
        self.verified.count + self.unverified.count == self.total
    }
}
