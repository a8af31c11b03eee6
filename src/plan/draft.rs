//! The patch that a plan is putting together, and when to plan next.

use std::time::Instant;

use super::History;
use super::readiness::Recheck;
use crate::gate::Taint;
use crate::model::{Change, Node};

pub struct Draft {
    pub taints: Vec<Taint>,
    pub changes: Vec<Change>,
    pub rechecks: Vec<Recheck>,
    pub wake: Option<Instant>,
    /// It carries a change that was refused before, and so no other.
    full: bool,
    now: Instant,
}

impl Draft {
    pub fn new(node: &Node, now: Instant) -> Self {
        Self {
            taints: node.spec.taints.clone(),
            changes: Vec::new(),
            rechecks: Vec::new(),
            wake: None,
            full: false,
            now,
        }
    }

    /// Whether `moment` is past. If it is not, the agent wakes for it.
    pub fn has_come(&mut self, moment: impl Into<Option<Instant>>) -> bool {
        let Some(moment) = moment.into().filter(|moment| *moment > self.now) else {
            return true;
        };
        self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        false
    }

    /// Orders these attempts, and gives whether there were none to order.
    pub fn confirmed(&mut self, rechecks: Vec<Recheck>) -> bool {
        let confirmed = rechecks.is_empty();
        self.rechecks.extend(rechecks);
        confirmed
    }

    /// Makes room for `change` in this patch, if it can.
    ///
    /// One that was refused goes alone, so that it cannot take the others down with it again.
    pub fn admit(&mut self, change: Change, history: &History) -> bool {
        let failure = history.failure(&change);
        let alone = failure.is_some_and(|failure| failure.error.is_refusal());
        if !self.has_come(failure.map(|failure| failure.retry_at))
            || self.full
            || (alone && !self.changes.is_empty())
        {
            return false;
        }
        self.full = alone;
        self.changes.push(change);
        true
    }
}
