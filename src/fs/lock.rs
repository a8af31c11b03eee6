//! Takes a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, which cannot happen in a release build, where a panic aborts.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
