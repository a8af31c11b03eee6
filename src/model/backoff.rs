//! How long to wait after a failure.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// For an API server that is down or overloaded. A late release burns money, so it stays short.
    pub const OUTAGE: Self = Self {
        first: Duration::from_millis(250),
        longest: Duration::from_secs(15),
    };

    /// Doubles with each of `failures` in a row. `jitter`, from 0 to 1, spreads a fleet's retries
    /// over the second half of the wait, and past the time that the server asked for.
    pub fn after(self, failures: u32, asked: Option<Duration>, jitter: f64) -> Duration {
        let wait = self
            .first
            .saturating_mul(1 << failures.saturating_sub(1).min(20))
            .min(self.longest);
        (wait / 2).max(asked.unwrap_or_default()) + (wait / 2).mul_f64(jitter)
    }
}
