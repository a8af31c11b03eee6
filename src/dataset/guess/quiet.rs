//! How long each group of files has been left alone, by its ctimes and by what scans have seen.

use std::time::{Duration, Instant};

use enum_map::EnumMap;

use super::summary::{Group, Summary};
use crate::fs::stat::WallTime;

/// What successive scans have seen of each group.
#[derive(Clone, Copy)]
pub struct History {
    /// When the last scan began, by both clocks.
    pub began: Instant,
    began_wall: WallTime,
    pub ended: Instant,
    groups: EnumMap<Group, Seen>,
}

#[derive(Clone, Copy)]
struct Seen {
    digest: u64,
    /// The end of the first scan that found the group as it is now.
    same_since: Instant,
    /// The beginning of the last scan that found it otherwise.
    differed_at: Option<Instant>,
}

impl History {
    /// The history after one more scan.
    pub fn after(
        previous: Option<Self>,
        summary: &Summary,
        (began, began_wall): (Instant, WallTime),
        ended: Instant,
    ) -> Self {
        let groups = EnumMap::from_fn(|group| {
            let digest = summary.groups[group].digest;
            match previous.map(|previous| previous.groups[group]) {
                Some(seen) if seen.digest == digest => seen,
                _ => Seen {
                    digest,
                    same_since: ended,
                    differed_at: previous.map(|previous| previous.began),
                },
            }
        });
        Self {
            began,
            began_wall,
            ended,
            groups,
        }
    }

    /// Whether any two scans have found the group different.
    pub fn has_seen_change(&self, group: Group) -> bool {
        self.groups[group].differed_at.is_some()
    }

    /// Whether the last scan found anything different from the one before.
    pub fn has_just_changed(&self) -> bool {
        let all = self.groups[Group::All];
        all.differed_at.is_some() && all.same_since >= self.began
    }

    /// How long a group will have been quiet at `moment`, if nothing changed after the last scan
    /// began. `ctime` is its latest, where the clock that stamped it can be trusted.
    ///
    /// What scans saw bounds the answer both ways, as even our own clock may have been set.
    pub fn quiet_time(&self, group: Group, ctime: Option<WallTime>, moment: Instant) -> Duration {
        let seen = self.groups[group];
        let observed = moment.saturating_duration_since(seen.same_since);
        let now = WallTime(self.began_wall.0 + (moment - self.began).as_nanos() as i64);
        let quiet = ctime.map_or(observed, |ctime| now.since(ctime).max(observed));
        match seen.differed_at {
            // The other groups also differ when a file leaves them, which is no change to the rest.
            Some(then) if group == Group::All => quiet.min(moment - then),
            _ => quiet,
        }
    }
}
