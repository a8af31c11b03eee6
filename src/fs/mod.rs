//! The machine as the checks see it: confined paths, metadata, inotify, threads and limits.

pub mod resolve;
pub mod resources;
mod shortage;
pub mod stat;
pub mod threads;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use shortage::Shortage;

/// Ignores poisoning, which cannot happen in a release build, where a panic aborts.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
