//! What several kinds of probe share.

pub mod blocking;
pub mod boot;
pub mod children;
pub mod cluster;
pub mod dir_watch;
pub mod hosts;
pub mod paths;
pub mod sizes;
pub mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every value that we guard is whole between statements, so a poisoned lock is as good as any.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
