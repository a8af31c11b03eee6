//! Makes one verdict of the reasons that the rules give.

use std::time::Duration;

use super::progress::Report;
use crate::dataset::flaw::Reason;
use crate::fs::stat::WallTime;
use crate::model::{Outcome, Proof, Verdict};

/// More reasons than this would crowd out the other checks on the Node.
const MAX_REASONS: usize = 3;

/// Why a dataset does not pass. With none, it passes.
#[derive(Default)]
pub struct Reasons {
    /// In the order to tell them.
    pub all: Vec<Reason>,
    /// Said after the reasons, or in their place.
    pub notes: Vec<String>,
    /// How many of the reasons end by themselves if nothing changes.
    pub waits: usize,
    /// How soon the quiet times end if nothing changes.
    pub quiet_left: Option<Duration>,
    pub proof: Option<Proof>,
    pub bad_file: Option<String>,
    has_passed: bool,
}

impl Reasons {
    pub fn new(first: Option<Reason>, has_passed: bool) -> Self {
        let mut reasons = Self {
            has_passed,
            ..Self::default()
        };
        first.into_iter().for_each(|reason| reasons.add(reason));
        reasons
    }

    pub fn add(&mut self, mut reason: Reason) {
        // Before the first pass, what is private and new is a download to wait for. After it, it is
        // a workload's own, and must not hold the node again.
        reason.is_private &= !self.has_passed;
        if reason.is_private {
            reason.outcome = Outcome::Fail;
        }
        self.all.push(reason);
    }

    pub fn outcome(&self) -> Outcome {
        let mut gravest = [Outcome::Unusable, Outcome::Fail, Outcome::Pending].into_iter();
        let found = gravest.find(|&it| self.all.iter().any(|reason| reason.outcome == it));
        found.unwrap_or(Outcome::Pass)
    }

    /// Tells the progress, then the reasons for the outcome and no lesser ones.
    pub fn verdict(&self, report: Option<&Report>) -> Verdict {
        let outcome = self.outcome();
        let gravest = self.all.iter().filter(|why| why.outcome == outcome);
        let mut parts: Vec<_> = gravest.map(|why| why.message.clone()).collect();
        parts.dedup();
        parts.truncate(MAX_REASONS);
        if outcome != Outcome::Unusable {
            parts.splice(..0, report.map(Report::to_string));
            parts.extend_from_slice(&self.notes);
        }
        // Where only time is wanting, or the download cannot be watched, the clock stands in for
        // progress, as that is no stall.
        let is_under_way = (self.waits > 0 && self.waits == self.all.len())
            || self.all.iter().any(|reason| reason.is_private);
        let clock = u64::from(is_under_way) * WallTime::now().0 as u64;
        let report = report.copied().unwrap_or_default();
        Verdict {
            progress: Some(report.progress),
            activity: Some(report.activity.wrapping_add(clock)),
            proof: self.proof,
            bad_file: self.bad_file.clone(),
            ..Verdict::new(outcome, parts.join("; "))
        }
    }
}
