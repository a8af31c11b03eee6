//! What is known of one listed file, and when it should be read.

use std::time::Duration;

use super::{Proof, Stamp};
use crate::dataset::verify::Flaw;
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
/// A flawed file that looks the same is read again after this, then twice that, and so on.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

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
pub enum Work {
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
pub struct Slot {
    pub stamp: Stamp,
    pub size: u64,
    /// When it last changed or was found flawed.
    pub since: Tenths,
    pub state: State,
    pub proof: Proof,
    pub work: Work,
    pub notice: Notice,
    /// Reads in a row that found the same flaw.
    pub retries: u8,
    /// Reads in a row that a change cut short or soon outdated.
    pub wasted: u8,
    /// The current scan has come across it.
    pub seen: bool,
}

/// Tenths of a second since the results were made: a quarter the size of an `Instant`.
pub type Tenths = i32;

pub fn tenths(duration: Duration) -> Tenths {
    Tenths::try_from(duration.as_millis() / 100).unwrap_or(Tenths::MAX)
}

impl Slot {
    pub fn is_present(&self) -> bool {
        !matches!(
            self.state,
            State::Missing | State::DanglingLink | State::NotAFile | State::Unreachable(_)
        )
    }

    /// The state, allowing for a close that no scan has dealt with yet.
    pub fn current_state(&self) -> State {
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
    pub fn due(&self) -> Option<Tenths> {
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
    pub fn lose(&mut self, state: State) {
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
    pub fn change(&mut self, at: Tenths) {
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
    pub fn queue_if_ready(&mut self, now: Tenths) -> bool {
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
