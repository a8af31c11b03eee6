//! A sweep that is done: how old its findings are, and how long to rest before the next.

use std::time::{Duration, Instant};

use super::judge::Ages;
use super::site::{Landmarks, Site};
use super::survey::Survey;
use crate::fs::stat::WallTime;

/// While files are landing, the pause after a sweep is this many times its cost.
const BUSY_PAUSE: u32 = 5;
/// While nothing seems to happen it is this many times, which keeps to a few percent of a core...
pub const IDLE_PAUSE: u32 = 40;
/// ...but no longer than this, so that a change that sends no event is found in good time.
const LONGEST_IDLE_PAUSE: Duration = Duration::from_secs(60);
/// However many events come, they cause no more looks than one in this long.
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub struct Sweep {
    pub survey: Survey,
    pub landmarks: Landmarks,
    pub began: Instant,
    pub began_wall: WallTime,
    pub ended: Instant,
    /// The end of the first sweep that found the tree as it is now.
    pub same_since: Instant,
    /// The beginning of the last sweep that found it otherwise.
    pub differed_at: Option<Instant>,
    pub is_cheap: bool,
}

impl Sweep {
    pub fn busy_pause_ends(&self) -> Instant {
        self.ended + (self.survey.cost * BUSY_PAUSE).max(SHORTEST_PAUSE)
    }

    pub fn idle_pause_ends(&self) -> Instant {
        self.busy_pause_ends()
            .max(self.ended + (self.survey.cost * IDLE_PAUSE).min(LONGEST_IDLE_PAUSE))
    }

    /// Ages as they would be at `moment`, if nothing changed after the sweep began.
    pub fn ages_at(&self, moment: Instant) -> Ages {
        Ages {
            now: WallTime(self.began_wall.0 + (moment - self.began).as_nanos() as i64),
            at_least: moment.saturating_duration_since(self.same_since),
            newest_at_most: self.differed_at.map_or(Duration::MAX, |then| moment - then),
        }
    }

    /// Writes send no events, so this checks the file most likely to be growing.
    pub fn newest_has_changed(&self, site: &Site) -> bool {
        let changed = |(path, ctime)| site.stat(path).is_none_or(|stat| stat.ctime > ctime);
        self.survey.newest.get().is_some_and(changed)
    }
}
