//! Tells whether a download into a directory is complete. Knows nothing of Kubernetes.
//!
//! Start at [`attempt`], which takes one attempt through the rest:
//!
//! | Part | Job |
//! |---|---|
//! | [`source`] | finds the directory, the marker and the list, and knows when the list has changed |
//! | [`listing`] | keeps a ledger for the list as it is now |
//! | [`tree`] | walks directories in parallel, and reports each name to a visitor |
//! | [`scan`] | is that visitor: it tells the ledger of listed files, and sums up all of them |
//! | [`ledger`] | what is proved of each listed file. Nothing else decides that |
//! | [`verify`] | reads the files that the ledger says are due |
//! | [`guess`] | all that is not proof: temporary names, quiet times, format checks |
//! | [`verdict`] | the rules, with no I/O |
//! | [`monitor`], [`schedule`], [`watch`] | the thread, and when it looks again |

mod attempt;
mod context;
pub mod flaw;
pub mod guess;
mod ledger;
mod listing;
mod monitor;
mod scan;
mod schedule;
mod source;
mod staging;
#[cfg(test)]
mod tests;
mod tree;
mod verdict;
mod verify;
mod watch;

pub use attempt::Request;
pub use ledger::{Ledger, Memory};
pub use monitor::Monitor;
pub use staging::activity;
pub use verdict::Meter;
