//! What a dataset's threads share: a stop flag, counters of work done, and a bell.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::event::{EventfdFlags, eventfd};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn take(&self) -> bool {
        self.0.swap(false, SeqCst)
    }
}

pub struct Signals {
    /// The dataset has been dropped: whatever runs should end, and its result is not used.
    pub stop: Flag,
    /// Grows as a sweep advances.
    pub steps: Counter,
    /// The hashers have something to tell.
    pub news: Flag,
    /// Readable once rung, so that the worker can wait for it and for inotify at once.
    pub bell: OwnedFd,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            stop: Flag::default(),
            steps: Counter::default(),
            news: Flag::default(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        })
    }

    /// Notes that a sweep has advanced, and gives whether it should go on.
    pub fn step(&self) -> bool {
        self.steps.add(1);
        !self.stop.is_raised()
    }

    pub fn ring(&self) {
        // Fails only when the count is full, and then the bell is ringing already.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        // Fails only when it is silent already.
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }
}
