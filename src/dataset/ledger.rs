//! Remembers what is known of each file in a manifest, and decides when to read it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::lock;
use super::manifest::{Manifest, Proof};
use super::verify::{Finding, Flaw};
use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime};

/// Up to this size, reading a file that turns out unfinished costs less than waiting to be sure.
pub const SMALL_FILE: u64 = 256 * 1024;
/// A file that nobody was seen to close is read once it has not changed for this long.
const SETTLE: Duration = Duration::from_secs(1);
/// Waits after a wasted read grow by a second for this many bytes: about ten times the read.
const BYTES_PER_SECOND_OF_WAIT: u64 = 100 << 20;
const LONGEST_SETTLE: Duration = Duration::from_secs(60);
/// A flawed file that looks the same is read again after this, then twice that, and so on.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// A keyed hash of a file's identity and of what the manifest expects of it.
///
/// A fifth of the size of the identity, and the same wherever the file is linked or listed.
pub type Stamp = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Missing,
    NotAFile,
    Unreachable(Fault),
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

#[derive(Default)]
struct Slot {
    stamp: Stamp,
    size: u64,
    /// When it last changed or was found flawed.
    since: Tenths,
    state: State,
    work: Work,
    retries: u8,
    /// The current sweep has come across it.
    seen: bool,
    /// A writer has closed it, or moved it into place, since it was last read.
    closed: bool,
    /// It was once read before its writer had finished.
    false_start: bool,
}

/// Tenths of a second since the ledger was made: a quarter the size of an `Instant`.
type Tenths = i32;

fn tenths(duration: Duration) -> Tenths {
    Tenths::try_from(duration.as_millis() / 100).unwrap_or(Tenths::MAX)
}

impl Slot {
    fn is_present(&self) -> bool {
        !matches!(
            self.state,
            State::Missing | State::NotAFile | State::Unreachable(_)
        )
    }

    /// When it should next be read, if nothing happens to it.
    fn due(&self) -> Option<Tenths> {
        let cost = Duration::from_secs(self.size / BYTES_PER_SECOND_OF_WAIT);
        let wait = match self.state {
            _ if self.work != Work::Idle => return None,
            State::Unverified | State::Changing if self.false_start => {
                (SETTLE + cost).min(LONGEST_SETTLE)
            }
            State::Unverified | State::Changing => SETTLE,
            State::Flawed(_) => {
                (FIRST_RETRY * (1 << self.retries.min(10))).min(LONGEST_RETRY) + cost
            }
            _ => return None,
        };
        Some(self.since.saturating_add(tenths(wait)))
    }
}

/// One reading of both clocks, shared by a batch of files.
#[derive(Clone, Copy)]
pub struct Now {
    pub wall: WallTime,
    tenths: Tenths,
}

/// A file that a hasher has taken on.
pub struct Job {
    pub index: usize,
    pub stamp: Stamp,
    /// It was flawed and has not changed, so reading it is not progress.
    pub retry: bool,
}

pub struct Ledger {
    pub manifest: Manifest,
    slots: Vec<Mutex<Slot>>,
    /// Verified under earlier versions of the manifest. Sorted.
    inherited: Vec<Stamp>,
    epoch: Instant,
}

impl Ledger {
    pub fn new(manifest: Manifest, inherited: Vec<Stamp>) -> Self {
        let slots = (0..manifest.len()).map(|_| Mutex::default()).collect();
        Self {
            manifest,
            slots,
            inherited,
            epoch: Instant::now(),
        }
    }

    /// What the next ledger can inherit, so that a new manifest does not mean hashing all again.
    pub fn verified_stamps(&self) -> Vec<Stamp> {
        let verified = self
            .slots
            .iter()
            .map(lock)
            .filter(|slot| slot.state == State::Verified);
        let mut stamps: Vec<_> = verified.map(|slot| slot.stamp).collect();
        // Older matches are let go once a manifest has been met in full, or they would pile up.
        if stamps.len() < self.slots.len() {
            stamps.extend(&self.inherited);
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
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let entry = self.manifest.entry(index);
        KEY.hash_one((stat.identity(), entry.proof, entry.digest))
    }

    pub fn is_missing(&self, index: usize) -> bool {
        lock(&self.slots[index]).state == State::Missing
    }

    pub fn mark_closed(&self, relative: &[u8]) {
        if let Some(index) = self.manifest.find(relative) {
            lock(&self.slots[index]).closed = true;
        }
    }

    /// Records what a sweep found. If it says so, the caller must see that the file gets read.
    #[must_use]
    pub fn observe(&self, index: usize, found: Result<&Stat, Fault>, now: Now) -> bool {
        let mut slot = lock(&self.slots[index]);
        let stat = match found {
            Ok(stat) if stat.is_file() => stat,
            _ => {
                let state = match found {
                    Ok(_) => State::NotAFile,
                    Err(fault) if fault.is_missing() => State::Missing,
                    Err(fault) => State::Unreachable(fault),
                };
                // The stamp is kept, so a match outlives a moment in which the file is out of reach.
                let stamp = if slot.state == State::Verified || !slot.is_present() {
                    slot.stamp
                } else {
                    0
                };
                *slot = Slot {
                    state,
                    stamp,
                    seen: true,
                    closed: slot.closed,
                    ..Slot::default()
                };
                return false;
            }
        };
        slot.seen = true;
        let proof = self.manifest.entry(index).proof;
        let stamp = self.stamp(index, stat);
        if stamp != slot.stamp || !slot.is_present() {
            let known = stamp == slot.stamp || self.inherited.binary_search(&stamp).is_ok();
            slot.false_start |=
                matches!(slot.state, State::Flawed(Flaw::Mismatch(_))) && slot.size > SMALL_FILE;
            slot.state = match slot.state {
                _ if known || proof == Proof::Exists => State::Verified,
                State::Unverified | State::Changing | State::Flawed(_) => State::Changing,
                _ => State::Unverified,
            };
            slot.since = now
                .tenths
                .saturating_sub(tenths(now.wall.since(stat.ctime)));
            (slot.stamp, slot.size, slot.work, slot.retries) = (stamp, stat.size, Work::Idle, 0);
        }
        let Some(due) = slot.due() else {
            slot.closed &= slot.state != State::Verified;
            return false;
        };
        let cheap = slot.state == State::Unverified
            && (stat.size <= SMALL_FILE || proof == Proof::HeaderLength);
        let ready = std::mem::take(&mut slot.closed) || cheap || due <= now.tenths;
        if ready {
            slot.work = Work::Queued;
            if slot.state == State::Changing {
                slot.state = State::Unverified;
            }
        }
        ready
    }

    /// Ends a sweep: calls `look_up` for each entry that the walk did not come across.
    pub fn finish_sweep(&self, mut look_up: impl FnMut(usize)) {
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
            slot.work = Work::Running;
            Job {
                index,
                stamp: slot.stamp,
                retry: matches!(slot.state, State::Flawed(_)),
            }
        })
    }

    pub fn finish(&self, job: &Job, finding: Finding) {
        let mut slot = lock(&self.slots[job.index]);
        if slot.stamp != job.stamp || !slot.is_present() {
            return;
        }
        slot.work = Work::Idle;
        slot.state = match finding {
            Finding::Whole => State::Verified,
            Finding::Flawed(flaw) => State::Flawed(flaw),
            Finding::Interrupted => State::Changing,
        };
        if finding != Finding::Whole {
            slot.retries = slot.retries.saturating_add(job.retry.into());
            slot.since = self.now().tenths;
        }
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally {
            total: self.slots.len() as u64,
            ..Tally::default()
        };
        let mut due = None;
        for (index, slot) in self.slots.iter().map(lock).enumerate() {
            let group = match slot.state {
                State::Verified => &mut tally.verified,
                State::Unverified => &mut tally.unverified,
                State::Changing => &mut tally.changing,
                State::Missing => &mut tally.missing,
                State::Unreachable(fault) | State::Flawed(Flaw::Unreadable(fault))
                    if fault.is_forbidden() =>
                {
                    &mut tally.forbidden
                }
                State::NotAFile | State::Unreachable(_) | State::Flawed(_) => &mut tally.flawed,
            };
            group.files += 1;
            group.bytes = group.bytes.saturating_add(slot.size);
            group.first.get_or_insert((index, slot.state));
            if let Some(next) = slot.due() {
                due = Some(next.min(due.unwrap_or(next)));
            }
        }
        tally.due = due.map(|due| self.epoch + Duration::from_millis(due.max(0) as u64 * 100));
        tally
    }
}

/// The manifest's files, by state.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub total: u64,
    pub verified: Group,
    pub unverified: Group,
    pub changing: Group,
    pub missing: Group,
    pub flawed: Group,
    pub forbidden: Group,
    /// When a sweep would next find a file to read.
    pub due: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct Group {
    pub files: u64,
    pub bytes: u64,
    pub first: Option<(usize, State)>,
}

impl Tally {
    pub fn bytes(&self) -> u64 {
        let groups = [
            self.verified,
            self.unverified,
            self.changing,
            self.flawed,
            self.forbidden,
        ];
        groups
            .iter()
            .fold(0, |sum, group| sum.saturating_add(group.bytes))
    }
}
