//! When this machine booted.

use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use crate::fs::lock;

/// A step forward of the clock by more than this is not allowed for. A clock that was so far behind
/// would make the last hours of the boot before look like this one.
const LONGEST_STEP: SignedDuration = SignedDuration::from_hours(1);

static EARLIEST: Mutex<Option<Timestamp>> = Mutex::new(None);

/// Call it at the start, so that the time is known from before any step of the clock.
pub fn note() {
    time();
}

/// Whether this machine stamped `moment` in this boot.
pub fn is_since(moment: Option<Timestamp>) -> bool {
    moment.is_some_and(|moment| moment >= time())
}

/// As [`is_since`], for a stamp on an object that the API server `created` by its own clock. What
/// was created in this boot cannot have a stamp from an earlier one, so the clock was behind.
pub fn is_since_or_created_since(moment: Option<Timestamp>, created: Option<Timestamp>) -> bool {
    let plausible = moment.is_some_and(|moment| moment >= time() - LONGEST_STEP);
    is_since(moment) || (plausible && is_since(created))
}

/// Rounded down to a second, as Kubernetes' timestamps are.
fn time() -> Timestamp {
    let uptime = clock_gettime(ClockId::Boottime);
    let booted = Timestamp::now() - SignedDuration::new(uptime.tv_sec, uptime.tv_nsec as i32);
    let booted = booted - SignedDuration::from_nanos(booted.subsec_nanosecond().into());
    let mut earliest = lock(&EARLIEST);
    let time = allowing_for_steps(*earliest, booted);
    *earliest = Some(time);
    time
}

/// The clock less the uptime moves with each step of the clock, but earlier stamps do not.
fn allowing_for_steps(earliest: Option<Timestamp>, now_says: Timestamp) -> Timestamp {
    let before_step = earliest.filter(|earliest| *earliest >= now_says - LONGEST_STEP);
    before_step.map_or(now_says, |earliest| earliest.min(now_says))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_forward_does_not_move_the_boot_unless_the_clock_was_far_out() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let after = |reading| allowing_for_steps(Some(at(10_000)), at(reading));
        assert_eq!(after(10_120), at(10_000));
        assert_eq!(after(9_880), at(9_880));
        assert_eq!(after(20_000), at(20_000));
    }
}
