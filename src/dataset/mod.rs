//! Tells whether a download into a directory is complete. Knows nothing of Kubernetes.
//!
//! ```text
//! Dataset -> worker -> inspector -> site -> manifest -> walk -> survey -> judge -> Look
//!              ^                                          |                 ^
//!            watch (inotify)                           ledger <-> hashers --+
//! ```
//!
//! A *sweep* reads the metadata of everything under the directory. The *ledger* remembers which of
//! the manifest's files have been verified, and hashers fill it in between sweeps. A *look* judges
//! the two. Only a look that made its own sweep can pass.

mod batch;
pub mod checksum;
mod hashers;
mod ignore;
mod inspector;
mod judge;
mod ledger;
pub mod manifest;
mod pool;
mod progress;
mod signals;
mod site;
mod survey;
mod sweep;
#[cfg(test)]
mod tests;
mod unfinished;
pub mod verify;
mod walk;
mod watch;
mod worker;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use checksum::Algorithm;
pub use progress::Progress;

use worker::{Request, Worker};

/// What must hold for a dataset to be complete.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub path: PathBuf,
    /// Relative to `path`.
    pub marker: Option<PathBuf>,
    /// Relative to `path`, or absolute.
    pub manifest: Option<PathBuf>,
    pub manifest_sha256: Option<[u8; 32]>,
    pub algorithm: Option<Algorithm>,
    pub verify: Verify,
    pub min_files: Option<u64>,
    pub min_size: Option<u64>,
    pub quiet_for: Option<Duration>,
    pub ignore: Vec<String>,
    /// Everything read must be under one of these once links are resolved. `None` allows all.
    pub allowed_roots: Option<Vec<PathBuf>>,
}

/// What a checksum list asks of its files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verify {
    #[default]
    Checksum,
    Exists,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    Fail,
    /// The files are all there and still being verified.
    Pending,
    /// Waiting cannot help: an allow-list, a permission or a limit is in the way.
    Unusable,
}

/// How a dataset stood at one moment.
#[derive(Clone, Debug)]
pub struct Look {
    pub outcome: Outcome,
    pub message: String,
    pub progress: Progress,
    /// Changes whenever a file changed, or was hashed for the first time since it changed.
    pub activity: u64,
}

impl Look {
    fn without_progress(outcome: Outcome, message: String) -> Self {
        Self {
            outcome,
            message,
            progress: Progress::default(),
            activity: 0,
        }
    }
}

/// One dataset under observation. No method blocks, and neither does dropping it.
pub struct Dataset {
    spec: Spec,
    wake: Arc<dyn Fn() + Send + Sync>,
    worker: Option<Worker>,
}

impl Dataset {
    /// `wake` is called from another thread when a new look is worthwhile.
    pub fn new(spec: Spec, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            spec,
            wake: Arc::new(wake),
            worker: None,
        }
    }

    /// Starts a look, and calls `reply` with it from another thread.
    ///
    /// Where sweeps are costly, a look that does not pass may rest on an earlier sweep, unless it
    /// is `urgent`. A request that is still waiting its turn is dropped in favour of this one.
    pub fn look(&mut self, urgent: bool, reply: impl FnOnce(Look) + Send + 'static) {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => match Worker::start(self.spec.clone(), self.wake.clone()) {
                Ok(worker) => none.insert(worker),
                Err(error) => {
                    let message = format!("cannot start a thread to scan the dataset: {error}");
                    return reply(Look::without_progress(Outcome::Fail, message));
                }
            },
        };
        worker.ask(Request {
            urgent,
            reply: Box::new(reply),
        });
    }

    /// Grows while a look is under way, which tells a long sweep from a hung filesystem.
    pub fn steps(&self) -> u64 {
        self.worker.as_ref().map_or(0, Worker::steps)
    }
}

/// Poisoning cannot happen in a release build, where a panic aborts.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
