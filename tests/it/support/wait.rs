//! Waiting for a condition, with a deadline.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because tests share a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Probes start quickly and slow down to this, so that long waits leave the CPU to others.
const SLOWEST_POLL: Duration = Duration::from_millis(200);

/// Waits until `probe` gives `Ok`. A failure shows its last `Err`.
#[track_caller]
pub(super) fn poll<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > PATIENCE => panic!("gave up waiting for {what}{seen}"),
            Err(_) => sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), SLOWEST_POLL)),
        }
    }
}

/// Waits until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Waits until `probe` gives a value, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    poll(what, || probe().ok_or_else(String::new))
}

/// Waits until `probe` gives `expected`. A failure shows what it gave instead.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    mut probe: impl FnMut() -> T,
    expected: E,
) {
    poll(what, || match probe() {
        seen if seen == expected => Ok(()),
        seen => Err(format!(" to be {expected:?}; it is {seen:?}")),
    });
}

/// Asserts that `holds` stays true for `period`. A `Recorder` also sees what polling may miss.
#[track_caller]
pub fn consistently(what: &str, period: Duration, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(holds(), "no longer true after {elapsed:.1?}: {what}");
        if elapsed >= period {
            return;
        }
        sleep((period / 10).min(SLOWEST_POLL));
    }
}
