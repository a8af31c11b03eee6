//! One reason why a dataset does not pass.

use super::flaw::Flaw;
use crate::fs::resolve::Fault;
use crate::model::Outcome;

#[derive(Clone)]
pub struct Reason {
    /// What it alone would make of the verdict.
    pub outcome: Outcome,
    pub message: String,
    /// It is the agent that ran out of descriptors, threads or memory.
    pub is_shortage: bool,
    /// Of a [`Fault::Private`].
    pub is_private: bool,
}

impl Reason {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            outcome,
            message: message.into(),
            is_shortage: false,
            is_private: false,
        }
    }

    pub fn fail(message: impl Into<String>) -> Self {
        Self::new(Outcome::Fail, message)
    }

    pub fn pending(message: impl Into<String>) -> Self {
        Self::new(Outcome::Pending, message)
    }

    pub fn flawed(subject: &str, flaw: impl Into<Flaw>) -> Self {
        match flaw.into() {
            Flaw::Unreadable(fault) => Self {
                is_shortage: fault.is_exhausted(),
                is_private: fault == Fault::Private,
                ..Self::new(fault.verdict(subject).outcome, fault.describe(subject))
            },
            flaw => Self::fail(flaw.describe(subject)),
        }
    }

    /// Adds to the message.
    pub fn and(mut self, words: &str) -> Self {
        self.message += words;
        self
    }
}
