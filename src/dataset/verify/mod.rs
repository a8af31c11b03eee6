//! Reads files. [`queue`] has the threads, and the one function that reads a listed file.

mod growing;
mod hash;
mod queue;
mod read;
mod running;
#[cfg(test)]
mod tests;

pub use growing::Trust;
pub use queue::{STUCK_AFTER, Status, Verifier};
pub use read::{Opened, Reader, is_cached};
