//! What is known of one listed file, and when it should be read. No I/O, and no clock of its own.

use std::time::Duration;

use crate::dataset::flaw::{Finding, Flaw};
use crate::fs::resolve::Fault;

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
/// A file that looks the same is read again after this, then twice that, and so on.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// So many times, a close puts a proved file in doubt until it has been read again. After that it
/// is a workload's habit, as `numpy.memmap`'s, and the file is read ever more rarely while it passes.
const CLOSES_TO_DOUBT: u8 = 2;
/// A file whose mode or links change during so many reads in a row may never be proved.
const TOUCHES_TO_FAIL: u8 = 16;

/// A hash of a file's metadata and of what the list expects of it.
///
/// A fraction of their size, and the same wherever the file is linked or listed.
pub type Stamp = u64;

/// Tenths of a second since the ledger was made: a quarter the size of an `Instant`.
pub type Tenths = i32;

pub fn tenths(duration: Duration) -> Tenths {
    Tenths::try_from(duration.as_millis() / 100).unwrap_or(Tenths::MAX)
}

/// What shows that a listed file is whole, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No regular file can be reached under its name.
    Absent(Flaw),
    /// Not the size that the list gives, so there is no point in reading it.
    WrongSize,
    /// There, and not known to be changing.
    Unverified,
    /// Seen to change since it was first found unverified.
    Changing,
    Flawed(Flaw),
    Verified,
}

impl Default for State {
    fn default() -> Self {
        Self::Absent(Flaw::Unreadable(Fault::MISSING))
    }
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
    /// A writer closed it, so it is probably finished. If that wrote through a mapping, it may
    /// differ whatever its times say.
    Closed,
}

/// A file as a scan found it.
pub struct Sighting {
    pub stamp: Stamp,
    /// A hash of what a write changes, and a `chmod` or a new link does not.
    pub content: u16,
    pub size: u64,
    pub has_right_size: bool,
    pub changed_at: Tenths,
}

/// One entry of the list. There may be millions.
#[derive(Default)]
pub struct Slot {
    /// While the file is absent: the stamp with which it would be proved, or 0.
    pub(super) stamp: Stamp,
    pub(super) size: u64,
    /// When it last changed or was read.
    since: Tenths,
    content: u16,
    state: State,
    work: Work,
    notice: Notice,
    /// Reads in a row that left it as it was.
    retries: u8,
    /// Reads in a row that a change cut short or soon outdated.
    wasted: u8,
    proof: Proof,
    /// The current scan has come across it.
    pub(super) seen: bool,
}

impl Slot {
    pub fn new(proof: Proof) -> Self {
        Self {
            proof,
            ..Self::default()
        }
    }

    pub fn state(&self) -> State {
        match self.state {
            State::Verified if self.is_doubted() && self.retries < CLOSES_TO_DOUBT => {
                State::Unverified
            }
            state => state,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.state, State::Absent(_))
    }

    fn is_idle(&self) -> bool {
        self.work == Work::Idle
    }

    pub fn is_queued(&self) -> bool {
        self.work == Work::Queued
    }

    /// Whether no scan has found it yet, and nothing may spare it a read.
    pub fn is_new(&self) -> bool {
        self.is_absent() && self.proof.reads_file() && self.stamp == 0
    }

    /// Whether it needs a checksum, and what stands in the way may be that it is still growing.
    pub fn awaits_writer(&self) -> bool {
        self.proof == Proof::Checksum && self.state() != State::Verified && self.is_idle()
    }

    /// Whether its stamp is known to be that of a whole file, or known not to be.
    pub fn testimony(&self) -> Option<bool> {
        match self.state {
            State::Absent(_) if self.stamp == 0 => None,
            State::Absent(_) | State::Verified => Some(!self.is_doubted()),
            State::Flawed(_) => Some(false),
            _ => None,
        }
    }

    /// Has a file that no scan has found yet proved, if it turns up with this stamp.
    pub(super) fn vouch(&mut self, stamp: Stamp) {
        if self.is_absent() {
            self.stamp = stamp;
        }
    }

    pub(super) fn notify(&mut self, notice: Notice, now: Tenths) {
        if self.state == State::Verified
            && now - self.since > 4 * tenths(self.retry_wait()).max(tenths(LONGEST_RETRY))
        {
            self.retries = 0;
        }
        if self.proof.reads_file() {
            self.notice = self.notice.max(notice);
        }
    }

    /// Keeps a proved stamp, so that it outlives a moment in which the file is out of reach.
    pub(super) fn lose(&mut self, flaw: Flaw) {
        let keeps_stamp = self.is_absent() || (self.state == State::Verified && self.is_idle());
        if self.testimony() == Some(false) {
            // An earlier list's proof must not stand in for a read when it comes back.
            self.notice = Notice::Closed;
        }
        *self = Self {
            state: State::Absent(flaw),
            stamp: if keeps_stamp { self.stamp } else { 0 },
            notice: self.notice,
            seen: true,
            ..Self::new(self.proof)
        };
    }

    /// Takes in a file that is new or has changed. `is_inherited`: an earlier list proved it so.
    pub(super) fn sight(&mut self, file: Sighting, is_inherited: bool) {
        let was_read = matches!(self.state, State::Verified | State::Flawed(_));
        let soon = file.changed_at.saturating_sub(self.since) < 2 * tenths(self.long_settle());
        if !self.is_idle() || (was_read && soon) {
            self.wasted = self.wasted.saturating_add(1);
        } else if was_read {
            self.wasted = 0;
        }
        // A `chmod` or a new link calls for another read, as a write could hide behind it. But it
        // does not show a download that is still going on.
        let is_touched = !self.is_absent() && file.content == self.content;
        let is_proved = file.stamp == self.stamp || is_inherited || !self.proof.reads_file();
        let state = match self.state {
            _ if !file.has_right_size => State::WrongSize,
            _ if is_proved => State::Verified,
            State::Unverified if is_touched && self.retries < TOUCHES_TO_FAIL => State::Unverified,
            State::Flawed(_) if is_touched => self.state,
            State::Unverified | State::Changing | State::Flawed(_) => State::Changing,
            State::Verified if !is_touched && self.wasted >= WASTED_TO_IGNORE_CLOSES => {
                State::Changing
            }
            State::Verified | State::WrongSize | State::Absent(_) => State::Unverified,
        };
        if !is_touched || state != self.state {
            (self.since, self.retries) = (file.changed_at, 0);
        } else if self.work == Work::Running {
            (self.since, self.retries) = (file.changed_at, self.retries.saturating_add(1));
        }
        (self.stamp, self.content, self.size) = (file.stamp, file.content, file.size);
        (self.state, self.work) = (state, Work::Idle);
    }

    /// When it should next be read, if nothing happens to it.
    pub fn due(&self) -> Option<Tenths> {
        let wait = match self.state {
            _ if !self.is_idle() => return None,
            State::Absent(_) | State::WrongSize => return None,
            State::Verified if self.notice != Notice::Closed => return None,
            State::Verified if self.retries < CLOSES_TO_DOUBT => Duration::ZERO,
            State::Verified | State::Flawed(_) => self.retry_wait(),
            _ if self.wasted >= WASTED_TO_SETTLE_LONGER => self.long_settle(),
            State::Unverified | State::Changing => SETTLE,
        };
        Some(self.since.saturating_add(tenths(wait)))
    }

    /// Marks it as queued if it should be read now.
    pub(super) fn queue_if_ready(&mut self, now: Tenths) -> bool {
        if !self.is_idle() {
            return false;
        }
        let is_due = self.due().map(|due| due <= now);
        let is_finished =
            self.state != State::Verified && std::mem::take(&mut self.notice) != Notice::None;
        let is_cheap = self.state == State::Unverified && self.bytes_to_read() <= SMALL_FILE;
        let is_worth_a_try = (is_finished || is_cheap) && self.wasted < WASTED_TO_IGNORE_CLOSES;
        if !is_due.is_some_and(|is_due| is_due || is_worth_a_try) {
            return false;
        }
        match self.state {
            State::Changing => self.state = State::Unverified,
            State::Flawed(_) if is_finished => self.wasted = self.wasted.saturating_add(1),
            _ => {}
        }
        self.work = Work::Queued;
        true
    }

    /// Gives its stamp and whether it has been read with that before, unless it is not to be read.
    pub(super) fn begin_read(&mut self) -> Option<(Stamp, bool)> {
        self.is_queued().then(|| {
            // The read to come covers whatever was written before it.
            (self.work, self.notice) = (Work::Running, self.notice.min(Notice::Placed));
            (self.stamp, self.state != State::Unverified)
        })
    }

    pub(super) fn end_read(&mut self, stamp: Stamp, finding: Finding, now: Tenths) {
        if self.stamp != stamp || self.work != Work::Running {
            return;
        }
        let learnt = match finding {
            Finding::Whole => Some(State::Verified),
            // The file is not at fault. A scan will queue it again.
            Finding::Flawed(Flaw::Unreadable(fault)) if fault.is_exhausted() => None,
            Finding::Flawed(flaw) => Some(State::Flawed(flaw)),
            Finding::Interrupted => {
                self.wasted = self.wasted.saturating_add(1);
                None
            }
        };
        // A downloader may set the times just after the rename, which cuts the first read short.
        // So a notice stands until a read has got to the end.
        match (learnt, self.state, self.notice) {
            (Some(_), _, Notice::Placed) => self.notice = Notice::None,
            (None, State::Verified, _) => self.notice = Notice::Closed,
            _ => {}
        }
        match learnt.filter(|state| *state != self.state) {
            Some(state) => (self.state, self.retries) = (state, 0),
            // Only a read that got to the end shows that a close was harmless.
            None if learnt.is_none() && self.state == State::Verified => {}
            None => self.retries = self.retries.saturating_add(1),
        }
        (self.since, self.work) = (now, Work::Idle);
    }

    /// Of a proved file: a writer has closed it, and no read since has shown that to be harmless.
    fn is_doubted(&self) -> bool {
        self.notice == Notice::Closed || !self.is_idle()
    }

    fn bytes_to_read(&self) -> u64 {
        self.size * u64::from(self.proof == Proof::Checksum)
    }

    /// How long to wait so that reading it again takes a small share of the time.
    fn backoff(&self) -> Duration {
        Duration::from_secs(self.bytes_to_read() / BYTES_PER_SECOND_OF_WAIT)
    }

    fn long_settle(&self) -> Duration {
        (SETTLE + self.backoff()).min(LONGEST_SETTLE)
    }

    fn retry_wait(&self) -> Duration {
        (FIRST_RETRY * (1 << self.retries.min(10))).min(LONGEST_RETRY) + self.backoff()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Tenths = 36_000;

    fn sight(slot: &mut Slot, stamp: Stamp, content: u16, changed_at: Tenths) {
        let (size, has_right_size) = (1 << 30, true);
        slot.sight(
            Sighting {
                stamp,
                content,
                size,
                has_right_size,
                changed_at,
            },
            false,
        );
    }

    /// A file of 1 GiB that is being read for the first time.
    fn being_read() -> Slot {
        let mut slot = Slot::new(Proof::Checksum);
        sight(&mut slot, 1, 1, -HOUR);
        assert!(slot.queue_if_ready(0) && slot.begin_read() == Some((1, false)));
        slot
    }

    fn read_if_due(slot: &mut Slot, finding: Finding, now: Tenths) -> bool {
        let is_due = slot.queue_if_ready(now) && slot.begin_read().is_some();
        slot.end_read(slot.stamp, finding, now);
        is_due
    }

    #[test]
    fn closes_that_change_nothing_never_fail_a_file_and_cause_few_reads() {
        let mut slot = being_read();
        slot.end_read(1, Finding::Whole, 0);
        let (mut reads, mut doubts) = (0, 0);
        for now in 1..HOUR {
            slot.notify(Notice::Closed, now);
            assert!(matches!(slot.state(), State::Verified | State::Unverified));
            doubts += u8::from(slot.state() == State::Unverified);
            reads += u32::from(read_if_due(&mut slot, Finding::Whole, now));
        }
        assert!(
            doubts == CLOSES_TO_DOUBT && (5..25).contains(&reads),
            "{doubts} {reads}"
        );

        // Damage is still found.
        slot.notify(Notice::Closed, HOUR);
        assert!(read_if_due(
            &mut slot,
            Flaw::WebPage.into(),
            HOUR + HOUR / 10
        ));
        assert_eq!(slot.state(), State::Flawed(Flaw::WebPage));
    }

    #[test]
    fn a_closed_file_stays_in_doubt_while_its_reads_come_to_nothing() {
        let mut slot = being_read();
        slot.end_read(1, Finding::Whole, 0);
        slot.notify(Notice::Closed, 1);
        let no_descriptor = Flaw::Unreadable(rustix::io::Errno::MFILE.into());
        for now in 1..10 {
            assert!(read_if_due(&mut slot, no_descriptor.into(), now));
            assert_eq!(slot.state(), State::Unverified);
        }
        assert!(read_if_due(&mut slot, Finding::Whole, 10));
        assert_eq!(slot.state(), State::Verified);
    }

    #[test]
    fn a_flawed_file_that_goes_and_comes_back_is_not_proved_by_an_earlier_list() {
        let mut slot = being_read();
        slot.end_read(1, Flaw::WebPage.into(), 0);
        slot.lose(Flaw::Unreadable(Fault::MISSING));
        let as_it_was = Sighting {
            stamp: 1,
            content: 1,
            size: 1 << 30,
            has_right_size: true,
            changed_at: -HOUR,
        };
        slot.sight(as_it_was, true);
        assert_eq!(slot.state(), State::Unverified);
        assert!(read_if_due(&mut slot, Flaw::WebPage.into(), 1));
        assert_eq!(slot.state(), State::Flawed(Flaw::WebPage));
    }

    #[test]
    fn a_new_mode_calls_for_another_read_and_only_a_write_shows_a_download() {
        for is_seen_by_the_reader in [false, true] {
            let mut slot = being_read();
            if is_seen_by_the_reader {
                slot.end_read(1, Finding::Interrupted, 1);
            }
            for stamp in 2..100 {
                sight(&mut slot, stamp, 1, 2);
                assert_eq!(slot.state(), State::Unverified);
            }
            slot.end_read(1, Finding::Whole, 3);
            assert_eq!(slot.state(), State::Unverified);
            sight(&mut slot, 100, 2, 4);
            assert_eq!(slot.state(), State::Changing);
        }
    }

    #[test]
    fn a_file_that_is_touched_during_every_read_fails_in_the_end() {
        let mut slot = being_read();
        let fails = (1..HOUR).any(|now| {
            sight(&mut slot, now as Stamp + 1, 1, now);
            slot.state() == State::Changing
                || (slot.queue_if_ready(now) && slot.begin_read().is_none())
        });
        assert!(fails && slot.state() == State::Changing);
    }
}
