//! What all the parts and threads of one check share.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;

use super::ledger::Memory;
use super::schedule::News;
use crate::fs::lock;
use crate::fs::resolve::{Dir, Fault, Resolver, Target};
use crate::gate::kind::dataset::Dataset;

#[derive(Clone, Default)]
pub struct Context {
    /// Its path is absolute.
    pub spec: Dataset,
    /// Everything that is read must be under one of them. `None` allows all.
    pub allowed_roots: Option<Vec<PathBuf>>,
    pub control: Arc<Control>,
    pub memory: Arc<Memory>,
}

impl Context {
    pub fn resolver(&self, path: &Path) -> Resolver {
        Resolver::within(self.allowed_roots.as_deref(), path)
    }

    /// Follows an absolute path.
    pub fn resolve(&self, path: &Path) -> Result<Target, Fault> {
        self.resolver(path).resolve(&Dir::filesystem_root()?, path)
    }
}

/// How other threads reach the check's own: news, and the order to stop.
#[derive(Default)]
pub struct Control {
    pub thread: OnceLock<Thread>,
    /// The dataset has been dropped: whatever runs should end, and its result is not used.
    pub stopped: AtomicBool,
    /// Grows while an attempt advances, which tells a long scan from a hung filesystem.
    pub steps: AtomicU64,
    news: Mutex<News>,
}

impl Control {
    pub fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    /// Notes that an attempt has advanced, and gives whether it should go on.
    pub fn step(&self) -> bool {
        self.steps.fetch_add(1, Relaxed);
        !self.is_stopped()
    }

    pub fn news(&self) -> News {
        *lock(&self.news)
    }

    /// Wakes the thread only if the news changes, so a flood of events wakes it once.
    pub fn update_news(&self, update: impl FnOnce(&mut News)) {
        let mut news = lock(&self.news);
        let before = *news;
        update(&mut news);
        if *news != before {
            self.wake();
        }
    }

    pub fn note_change(&self) {
        self.update_news(|news| news.changed = true);
    }
}
