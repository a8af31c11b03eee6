//! The clock that a hold's timeouts run on.
//!
//! The state annotation has its reading by the wall clock, so that it survives a restart. Within a
//! process it runs on the monotonic clock, so that a step of the wall clock changes nothing.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Now;
use super::readiness::Origins;
use crate::model::state::Record;

/// A clock as the state annotation has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reading {
    #[default]
    Stopped,
    RunningSince(Timestamp),
    PausedAfter(Duration),
}

impl Reading {
    pub fn of(record: &Record) -> Self {
        match (record.clock, record.paused_after_ms) {
            (Some(since), _) => Self::RunningSince(since),
            (None, Some(ms)) => Self::PausedAfter(Duration::from_millis(ms)),
            (None, None) => Self::Stopped,
        }
    }

    pub fn write_to(self, record: &mut Record) {
        (record.clock, record.paused_after_ms) = match self {
            Self::Stopped => (None, None),
            Self::RunningSince(since) => (Some(since), None),
            Self::PausedAfter(elapsed) => (None, elapsed.as_millis().try_into().ok()),
        };
    }
}

/// What the clock should be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    /// It goes back to zero.
    Stop,
    Pause,
    Run,
    /// There is no verdict to go by yet: a paused clock stays paused, and any other runs.
    CarryOn,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    state: State,
    /// What the Node said at the last plan. Anything else there is news.
    stored: Reading,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Stopped,
    Running {
        since: Timestamp,
        origins: Origins,
    },
    Paused {
        at: Instant,
        elapsed: Duration,
        stall: Instant,
    },
}

impl Clock {
    /// The clock at `now`. `stored` is the Node's reading, and `born` is when the Node was created.
    pub fn advanced(
        self,
        motion: Motion,
        stored: Reading,
        born: Option<Timestamp>,
        now: Now,
    ) -> Self {
        // A new process, another agent or a deleted state: the Node knows better than we do.
        let state = if stored != self.stored && stored != self.reading() {
            State::restored(stored, self.state.stall_origin(), born, now)
        } else {
            self.state
        };
        Self {
            state: state.moved(motion, now),
            stored,
        }
    }

    /// The clock with its stall time counted from `progressed`, if that is later.
    pub fn with_progress(mut self, progressed: Option<Instant>) -> Self {
        match &mut self.state {
            State::Stopped => {}
            State::Running { origins, .. } => *origins = origins.with_progress(progressed),
            State::Paused { stall, .. } => *stall = progressed.map_or(*stall, |at| at.max(*stall)),
        }
        self
    }

    pub fn reading(self) -> Reading {
        match self.state {
            State::Stopped => Reading::Stopped,
            State::Running { since, .. } => Reading::RunningSince(since),
            State::Paused { elapsed, .. } => Reading::PausedAfter(elapsed),
        }
    }

    /// What the deadlines are counted from, if the clock is running.
    pub fn origins(self) -> Option<Origins> {
        match self.state {
            State::Running { origins, .. } => Some(origins),
            State::Stopped | State::Paused { .. } => None,
        }
    }
}

impl State {
    /// The stall clock is not stored, so it starts now unless this process has one.
    fn restored(
        stored: Reading,
        stall: Option<Instant>,
        born: Option<Timestamp>,
        now: Now,
    ) -> Self {
        let (at, stall) = (now.instant, stall.unwrap_or(now.instant));
        match stored {
            Reading::Stopped => Self::Stopped,
            Reading::PausedAfter(elapsed) => Self::Paused { at, elapsed, stall },
            Reading::RunningSince(since) => {
                // No hold is older than its Node, whatever a clock said before it was set.
                let from = born.map_or(since, |born| since.max(born));
                let elapsed = now.wall.duration_since(from).try_into().unwrap_or_default();
                let origins = Origins {
                    timeout: at,
                    elapsed,
                    stall,
                };
                Self::Running { since, origins }
            }
        }
    }

    fn stall_origin(self) -> Option<Instant> {
        match self {
            Self::Stopped => None,
            Self::Running { origins, .. } => Some(origins.stall),
            Self::Paused { stall, .. } => Some(stall),
        }
    }

    fn moved(self, motion: Motion, now: Now) -> Self {
        match (self, motion) {
            (_, Motion::Stop) | (Self::Stopped, Motion::Pause) => Self::Stopped,
            (Self::Stopped, Motion::Run | Motion::CarryOn) => Self::Running {
                since: now.wall,
                origins: Origins::at(now.instant),
            },
            (Self::Running { origins, .. }, Motion::Pause) => {
                let elapsed = origins
                    .elapsed
                    .saturating_add(now.instant - origins.timeout);
                let millis = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
                Self::Paused {
                    at: now.instant,
                    // As it will be read back, so that our own write is not taken for news.
                    elapsed: Duration::from_millis(millis),
                    stall: origins.stall,
                }
            }
            (Self::Paused { at, elapsed, stall }, Motion::Run) => Self::Running {
                since: now.wall.checked_sub(elapsed).unwrap_or_default(),
                origins: Origins {
                    timeout: now.instant,
                    elapsed,
                    stall: (stall + (now.instant - at)).min(now.instant),
                },
            },
            (Self::Running { .. }, Motion::Run | Motion::CarryOn)
            | (Self::Paused { .. }, Motion::Pause | Motion::CarryOn) => self,
        }
    }
}
