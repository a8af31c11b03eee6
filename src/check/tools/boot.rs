//! When this machine booted.

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// Rounded down to a second, as Kubernetes' timestamps are. Never cached: a clock step moves it.
pub fn time() -> Timestamp {
    let uptime = clock_gettime(ClockId::Boottime);
    let booted = Timestamp::now() - SignedDuration::new(uptime.tv_sec, uptime.tv_nsec as i32);
    booted - SignedDuration::from_nanos(booted.subsec_nanosecond().into())
}

pub fn is_since(moment: Option<Timestamp>) -> bool {
    moment.is_some_and(|moment| moment >= time())
}
