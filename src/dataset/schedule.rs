//! When to scan again. No I/O, and no clock of its own.

use std::time::{Duration, Instant};

/// A tree of up to this many names is scanned at every attempt: that takes a few milliseconds.
pub const CHEAP_SCAN: u64 = 2000;
/// However many events come, they cause no more scans than one in this long.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// The pause after a scan: so many times its cost, up to a limit.
pub struct Pause(u32, Duration);

/// While files are landing.
const BUSY: Pause = Pause(5, Duration::MAX);
/// While nothing seems to happen. The limit finds a change that sends no event in good time.
pub const IDLE: Pause = Pause(40, Duration::from_secs(60));
/// While the dataset passes, which keeps to half a percent of a core.
const PASSING: Pause = Pause(200, Duration::from_secs(300));

impl Pause {
    pub fn after(&self, cost: Duration) -> Duration {
        let wanted = cost.saturating_mul(self.0).min(self.1);
        wanted.max(cost.saturating_mul(BUSY.0)).max(SHORTEST_PAUSE)
    }
}

/// What other threads have to tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct News {
    /// There is reason to think that the last scan is out of date.
    pub changed: bool,
    /// Something happened to the marker since the last scan.
    pub marker: bool,
    /// The queue of files to verify has run empty since the last attempt.
    pub verified: bool,
    /// A fingerprint has been made since the last attempt.
    pub flushed: bool,
}

/// How a dataset stood at its last verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitsMarker,
    Waiting,
    Passing,
}

/// What the last scan cost, and what the last verdict waits for.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub scan_ended: Instant,
    /// Spent on metadata, by all threads together.
    pub cost: Duration,
    /// Names in the tree and entries in the list.
    pub names: u64,
    pub phase: Phase,
    /// When a scan would next find a file to read.
    pub file_due: Option<Instant>,
    /// When a quiet time ends, if nothing changes.
    pub quiet_ends: Option<Instant>,
}

impl Schedule {
    pub fn is_cheap(&self) -> bool {
        self.names <= CHEAP_SCAN
    }

    /// Whether an attempt that is not urgent may answer from the last scan.
    pub fn may_reuse_scan(&self, news: News, now: Instant) -> bool {
        let changed = news.changed || self.file_due.is_some_and(|due| due <= now);
        let pause = match (self.phase == Phase::Passing, changed) {
            _ if self.is_cheap() => return false,
            (true, true) => return false,
            (true, false) => PASSING,
            (false, true) => BUSY,
            (false, false) => IDLE,
        };
        now < self.end_of(&pause)
    }

    /// When an attempt is worth making ahead of the check's interval.
    pub fn next_attempt(&self, news: News, now: Instant) -> Option<Instant> {
        if self.phase == Phase::Passing {
            // The workload may be writing here by now, and must not cause a scan with each file.
            return news.flushed.then_some(now);
        }
        if news.verified || (news.marker && self.phase == Phase::AwaitsMarker) {
            return Some(now);
        }
        let rested = self.end_of(&BUSY);
        let soonest = self.scan_ended + SHORTEST_PAUSE;
        let reasons = [
            news.changed.then_some(rested),
            self.file_due.map(|due| due.max(rested)),
            self.quiet_ends.map(|end| end.max(soonest)),
        ];
        reasons.into_iter().flatten().min()
    }

    fn end_of(&self, pause: &Pause) -> Instant {
        self.scan_ended + pause.after(self.cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGED: News = News {
        changed: true,
        marker: false,
        verified: false,
        flushed: false,
    };

    /// A scan of a name takes about two microseconds.
    fn after_scan(names: u64, passed: bool) -> Schedule {
        Schedule {
            scan_ended: Instant::now(),
            cost: Duration::from_micros(2 * names),
            names,
            phase: if passed {
                Phase::Passing
            } else {
                Phase::Waiting
            },
            file_due: None,
            quiet_ends: None,
        }
    }

    /// How many seconds go by before the next scan, with an attempt every second.
    fn rest(schedule: &Schedule, news: News) -> u64 {
        let at = |second| schedule.scan_ended + Duration::from_secs(second);
        (1..1000)
            .find(|&second| !schedule.may_reuse_scan(news, at(second)))
            .unwrap()
    }

    #[test]
    fn a_large_dataset_that_passes_takes_under_one_percent_of_a_core() {
        for names in [10_000, 100_000, 1_000_000] {
            let schedule = after_scan(names, true);
            let share = schedule.cost.as_secs_f64() / rest(&schedule, News::default()) as f64;
            assert!(share < 0.01, "{names} names take {share}");
        }
    }

    #[test]
    fn a_pass_is_looked_at_again_within_five_minutes_or_at_the_first_attempt_after_a_change() {
        let schedule = after_scan(10_000_000, true);
        assert_eq!(rest(&schedule, News::default()), 300);
        assert_eq!(rest(&schedule, CHANGED), 1);
        assert_eq!(schedule.next_attempt(CHANGED, schedule.scan_ended), None);
    }

    #[test]
    fn a_waiting_dataset_rests_less_while_files_land_and_a_small_one_never() {
        let schedule = after_scan(1_000_000, false);
        assert_eq!(rest(&schedule, CHANGED), 10);
        assert_eq!(rest(&schedule, News::default()), 60);
        let small = after_scan(CHEAP_SCAN, true);
        assert!(!small.may_reuse_scan(News::default(), small.scan_ended));
    }

    #[test]
    fn only_an_awaited_marker_or_the_end_of_hashing_cuts_a_pause_short() {
        let mut schedule = after_scan(1_000_000, false);
        let now = schedule.scan_ended;
        let marker = News {
            marker: true,
            ..CHANGED
        };
        let verified = News {
            verified: true,
            ..News::default()
        };
        assert_eq!(schedule.next_attempt(News::default(), now), None);
        assert_eq!(schedule.next_attempt(verified, now), Some(now));
        let rested = now + Duration::from_secs(10);
        assert_eq!(schedule.next_attempt(marker, now), Some(rested));
        schedule.phase = Phase::AwaitsMarker;
        assert_eq!(schedule.next_attempt(marker, now), Some(now));
    }
}
