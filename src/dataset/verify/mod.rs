//! Tells whether each file is whole: `results` remembers, `queue` does the work, `file` reads one.

mod etag;
pub mod file;
pub(super) mod fingerprint;
pub mod format;
pub(super) mod growing;
mod hasher;
pub(super) mod queue;
pub(super) mod read;
pub(super) mod results;
mod running;
mod split;
#[cfg(test)]
mod tests;

pub use file::{Finding, Flaw};
