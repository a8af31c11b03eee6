//! Why a change to the Node is not made yet.

use std::time::Instant;

use super::History;
use crate::model::{ApiError, Change};

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The checks of this gate do not pass.
    Gate(String),
    /// This `continuous` gate has never passed on the node, and does not hold it yet.
    Unproven(String),
    /// Something forbids it whatever the checks say. This is the reason, in words.
    Veto(String),
    /// The taint has come back this many times lately, so its removal is backing off.
    Returning(u32),
    /// Likewise for a ready label that has come off.
    LabelFlapping(u32),
    /// The last try at the write ended like this.
    Failed(ApiError),
    /// The last look, or the write itself, is on its way.
    UnderWay,
}

impl Obstacle {
    /// Why a change that nothing forbids has not been made yet.
    pub fn of_write(change: &Change, history: &History) -> Self {
        history.failure(change).map_or(Self::UnderWay, |failure| {
            Self::Failed(failure.error.clone())
        })
    }

    pub fn until(self, until: impl Into<Option<Instant>>) -> Delay {
        Delay {
            why: self,
            until: until.into(),
        }
    }
}

/// An obstacle, and the time at which it ends by itself, if it does.
#[derive(Clone, Debug)]
pub struct Delay {
    pub why: Obstacle,
    pub until: Option<Instant>,
}
