//! Tells whether a download into a directory is complete. Knows nothing of Kubernetes.
//!
//! ```text
//! Monitor -> scan -> location -> source -> walk -> summary -> verdict -> Verdict
//!             ^                  (manifest)  |                  ^
//!         schedule <- watch                  +---> verify ------+
//! ```
//!
//! A *scan* reads the metadata of everything under the directory. Listed files are *verified* in
//! the background, between scans. The verdict comes from the two together, and is a pass only if
//! a scan that read no file found every listed file as it was when it was verified.

mod bounded_json;
pub mod checksum;
mod control;
mod hub;
mod location;
pub mod manifest;
mod memory;
mod progress;
mod quiet;
mod scan;
mod schedule;
mod source;
mod staging;
#[cfg(test)]
mod tests;
mod verdict;
pub mod verify;
mod walk;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::fs::{Shortage, threads};
use crate::gate::kind::dataset::Dataset;
use crate::model::Verdict;
use control::{Control, Wakeup};
pub use memory::{Inheritance, Memory};
pub use scan::Request;
use scan::Scanner;

/// One dataset under observation, by a thread of its own. No method blocks, and neither does
/// dropping it: the thread may be stuck in a dead mount.
pub struct Monitor {
    control: Arc<Control>,
}

impl Monitor {
    /// Everything that is read must be under one of `allowed_roots`; `None` allows all. `wake` is
    /// called from the thread when another attempt is worth making.
    pub fn start(
        spec: Dataset,
        allowed_roots: Option<Vec<PathBuf>>,
        inheritance: Inheritance,
        wake: impl Fn() + Send + 'static,
    ) -> Result<Self, Shortage> {
        let control = Arc::new(Control::default());
        let shared = control.clone();
        threads::spawn("dataset", move || {
            let scanner = Scanner::new(spec, allowed_roots, inheritance, shared.clone());
            serve(scanner, &shared, wake);
        })?;
        Ok(Self { control })
    }

    /// Starts an attempt, and calls `reply` from the thread. A request that is still waiting its
    /// turn is dropped in favour of this one, so that none pile up behind a scan that hangs.
    pub fn attempt(&self, request: Request, reply: impl FnOnce(Verdict) + Send + 'static) {
        self.control.ask(request, Box::new(reply));
    }

    /// Grows while an attempt advances, which tells a long scan from a hung filesystem.
    pub fn steps(&self) -> u64 {
        self.control.steps()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.control.stop();
    }
}

fn serve(mut scanner: Scanner, control: &Control, wake: impl Fn()) {
    // One wake-up stands until it is answered with a request.
    let mut woken = false;
    loop {
        let alarm = |news, now: Instant| scanner.next_attempt(news, now).filter(|_| !woken);
        match control.sleep(alarm) {
            Wakeup::Stop => return,
            Wakeup::Alarm => {
                woken = true;
                wake();
            }
            Wakeup::Request(request, reply) => {
                woken = false;
                reply(scanner.attempt(request));
            }
        }
    }
}
