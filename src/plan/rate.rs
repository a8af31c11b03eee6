//! A budget of so many at once, and then one per period.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget<const BURST: u32, const PERIOD_SECONDS: u64> {
    /// When all that was spent will have been earned back.
    whole_at: Option<Instant>,
}

impl<const BURST: u32, const PERIOD_SECONDS: u64> Budget<BURST, PERIOD_SECONDS> {
    const PERIOD: Duration = Duration::from_secs(PERIOD_SECONDS);

    /// From when one more may be spent.
    pub fn next(self) -> Option<Instant> {
        self.whole_at?.checked_sub(Self::PERIOD * (BURST - 1))
    }

    pub fn spend(&mut self, now: Instant) {
        self.whole_at =
            Some(self.whole_at.map_or(now, |whole_at| whole_at.max(now)) + Self::PERIOD);
    }
}
