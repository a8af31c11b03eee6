//! Hashes files while they are written, so that little is left to do after the last byte.
//!
//! A running hash can only spare a read. Whenever it is in doubt or does not match, it is thrown
//! away and the file is verified like any other.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};

use super::file::{self, Finding, Wanted};
use super::read::Reader;
use super::running::Running;
use super::split::Split;
use crate::dataset::checksum::{Digest, Scheme};
use crate::fs::stat::{FileId, Stat};
use crate::fs::watch::{self, Change, Watch};
use crate::fs::{lock, resources, threads};

/// Each takes a thread and a descriptor. Downloaders write up to ten files at once by default.
const MOST_FILES: usize = 24;
/// Hashed between two checks that the file has not shrunk.
const STEP: u64 = 8 << 20;
/// The wait for more bytes grows from the first to the second while none come.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A file that has stopped changing is let go after the first, plus a second for each MiB that
/// would be lost, up to the second. While it is open, its disk cannot be unmounted.
const SHORTEST_IDLE: Duration = Duration::from_secs(3);
const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// Less than this is left to one core, even where all of them could hash the whole file sooner.
const WORTH_SHARING: u64 = 256 << 20;
/// After this many fresh starts, a file is left until it is finished.
const MOST_RESTARTS: u8 = 3;

/// Why the bytes of a growing file may be taken to stay as they were hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The gate says so, with `appendOnly`.
    Declared,
    /// It is a downloader's temporary file, which its writer closes this many times at the end.
    UntilClosed { closes: u32 },
}

type Files = Mutex<HashMap<FileId, Arc<Followed>>>;

/// The files of one dataset that are being followed. Their threads end when it is dropped.
#[derive(Default)]
pub struct Growing(Arc<Files>);

impl Growing {
    /// False if [`Self::follow`] would do nothing, so that the file need not be opened.
    pub fn has_room_for(&self, id: FileId) -> bool {
        let files = lock(&self.0);
        files.len() < MOST_FILES && !files.contains_key(&id)
    }

    /// Starts to hash an open file that should become `wanted`, whatever it is called by then.
    ///
    /// `local` says that inotify sees every write on the file's filesystem.
    pub fn follow(&self, file: File, stat: &Stat, wanted: &Wanted, trust: Trust, local: bool) {
        let Some(running) = Running::new(wanted) else {
            return;
        };
        let events = Arc::new(Mutex::new(Events::default()));
        let watch = local
            .then(|| Events::record(&file, events.clone()))
            .flatten();
        if watch.is_none() && trust != Trust::Declared {
            return;
        }
        // Reading ahead would fill reserved space with cached zeros, which then look like data.
        let _ = fadvise(&file, 0, None, Advice::Random);
        let followed = Arc::new(Followed {
            file,
            goal: Goal::of(wanted),
            trust,
            watch,
            events,
            state: Mutex::new(State::Hashing(running)),
            awaited: AtomicBool::new(false),
        });
        let (mut files, all, id) = (lock(&self.0), Arc::downgrade(&self.0), stat.id);
        if files.len() >= MOST_FILES || files.contains_key(&id) {
            return;
        }
        files.insert(id, followed.clone());
        let work = move || {
            followed.keep_up(&all);
            if let Some(all) = all.upgrade() {
                lock(&all).remove(&id);
            }
        };
        if threads::spawn("dataset-follow", work).is_err() {
            files.remove(&id);
        }
    }

    /// [`file::verify`], but for the part of the file that has been hashed already.
    pub fn verify(
        &self,
        file: &File,
        stat: &Stat,
        wanted: &Wanted,
        reader: &mut Reader,
        mut carry_on: impl FnMut(u64) -> bool,
    ) -> Finding {
        let followed = lock(&self.0).get(&stat.id).cloned();
        let followed = followed.filter(|followed| {
            followed.goal == Goal::of(wanted) && wanted.size.is_none_or(|size| size == stat.size)
        });
        let finding = followed.and_then(|it| it.finish(stat, wanted, reader, &mut carry_on));
        finding.unwrap_or_else(|| file::verify(file, stat, wanted, reader, carry_on))
    }
}

/// A [`Wanted`] that outlives its manifest.
#[derive(PartialEq)]
struct Goal {
    size: Option<u64>,
    digests: Vec<(Scheme, Vec<u8>)>,
    part_size: Option<u64>,
}

impl Goal {
    fn of(wanted: &Wanted) -> Self {
        let digests = wanted.digests.iter();
        Self {
            size: wanted.size,
            digests: digests.map(|it| (it.scheme, it.bytes.to_vec())).collect(),
            part_size: wanted.part_size,
        }
    }

    fn start(&self) -> State {
        let digests = self.digests.iter();
        let digests = digests.map(|&(scheme, ref bytes)| Digest { scheme, bytes });
        let running = Running::new(&Wanted {
            name: b"",
            size: self.size,
            digests: &digests.collect::<Vec<_>>(),
            part_size: self.part_size,
        });
        running.map_or(State::GivenUp, State::Hashing)
    }
}

/// What inotify has reported of one file, under any name.
#[derive(Clone, Copy, Default)]
struct Events {
    writes: u64,
    closes: u32,
    attribute_changes: u64,
    /// Or events were lost, so that it may have been.
    written_after_close: bool,
}

impl Events {
    fn record(file: &File, events: Arc<Mutex<Self>>) -> Option<Watch> {
        const CHANGES: &[Change] = &[Change::Modified, Change::Closed, Change::Attributes];
        let watch = Watch::new(file, CHANGES, move |event| lock(&events).note(event.change));
        watch.ok()
    }

    fn note(&mut self, change: Change) {
        match change {
            Change::Closed => self.closes = self.closes.saturating_add(1),
            Change::Attributes => self.attribute_changes += 1,
            _ => {
                self.writes += 1;
                self.written_after_close |= self.closes > 0 || change == Change::Lost;
            }
        }
    }
}

enum State {
    Hashing(Running),
    /// Kept for a moment, as some downloaders set a file's times after they rename it.
    Matched {
        stat: Stat,
        events: Events,
        /// Its times were set even as it was verified, so `events` has that change and `stat` not.
        was_outdated: bool,
    },
    /// The hash was thrown away. It may start again if the file changes from this.
    Discarded(Stat),
    GivenUp,
}

struct Followed {
    /// Kept open, so that no other file can take its inode's number.
    file: File,
    goal: Goal,
    trust: Trust,
    watch: Option<Watch>,
    events: Arc<Mutex<Events>>,
    state: Mutex<State>,
    /// A verifier is waiting for `state`.
    awaited: AtomicBool,
}

impl Followed {
    /// Hashes what is written until the file is deleted or idle, or the dataset is dropped.
    fn keep_up(&self, all: &Weak<Files>) {
        let (mut reader, mut restarts) = (Reader::default(), 0);
        let (mut identity, mut changed) = (None, Instant::now());
        while all.strong_count() > 0 {
            let mut state = lock(&self.state);
            let Some(stat) = Stat::of(&self.file).ok().filter(|stat| !stat.deleted) else {
                return;
            };
            if let State::Discarded(then) = &*state
                && then.identity() != stat.identity()
            {
                restarts += 1;
                *state = match restarts {
                    ..=MOST_RESTARTS => self.goal.start(),
                    _ => State::GivenUp,
                };
            }
            let before = state.hashed();
            self.step(&mut state, &stat, &mut reader);
            let hashed = state.hashed();
            drop(state);

            if identity.replace(stat.identity()) != Some(stat.identity()) || hashed != before {
                changed = Instant::now();
            }
            let idle = changed.elapsed();
            if idle > (SHORTEST_IDLE + Duration::from_secs(hashed >> 20)).min(LONGEST_IDLE) {
                return;
            }
            if hashed < before + STEP {
                std::thread::sleep((idle / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
        }
    }

    fn step(&self, state: &mut State, stat: &Stat, reader: &mut Reader) {
        let State::Hashing(running) = state else {
            return;
        };
        if self.was_reopened(&lock(&self.events)) {
            *state = State::GivenUp;
        } else if !running.still_describes(&self.file, stat.size) {
            *state = State::Discarded(*stat);
        } else {
            let end = running.written_up_to(&self.file, stat.size);
            let end = end.min(running.hashed() + STEP);
            // A read that fails leaves the hash as it was. The verifier reports the failure.
            let _ = running.advance(&self.file, end, reader, |_| !self.awaited.load(Relaxed));
        }
    }

    /// A write through a mapping causes no event but its close, so one close too many counts.
    fn was_reopened(&self, events: &Events) -> bool {
        match self.trust {
            Trust::Declared => false,
            Trust::UntilClosed { closes } => events.written_after_close || events.closes > closes,
        }
    }

    fn events_until_now(&self) -> Events {
        watch::flush();
        *lock(&self.events)
    }

    /// `None` if the file must be read from its start.
    fn finish(
        &self,
        stat: &Stat,
        wanted: &Wanted,
        reader: &mut Reader,
        mut carry_on: impl FnMut(u64) -> bool,
    ) -> Option<Finding> {
        self.awaited.store(true, Relaxed);
        let mut state = lock(&self.state);
        self.awaited.store(false, Relaxed);
        let events = self.events_until_now();
        let mut running = match std::mem::replace(&mut *state, State::Discarded(*stat)) {
            State::Hashing(running) => running,
            State::Matched {
                stat: then,
                events: earlier,
                was_outdated,
            } => {
                // A downloader sets the mtime back to the source's. A write through a mapping
                // moves it forward, and causes no event.
                let was_set_back = stat.mtime < then.mtime
                    && (was_outdated || events.attribute_changes > earlier.attribute_changes);
                let same = self.watch.is_some()
                    && (events.writes, events.closes) == (earlier.writes, earlier.closes)
                    && stat.size == then.size
                    && (stat.mtime == then.mtime || was_set_back);
                *state = match same {
                    true => State::Matched {
                        stat: *stat,
                        events,
                        was_outdated: !file::is_unchanged(&self.file, stat),
                    },
                    false => State::GivenUp,
                };
                return same.then_some(Finding::Whole);
            }
            other => {
                *state = other;
                return None;
            }
        };
        if self.trust != Trust::Declared {
            // It has its final name now, so a hash that is thrown away does not start again.
            *state = State::GivenUp;
            // If the writer's close was not seen, its other doings may not have been either.
            if events.closes == 0 || self.was_reopened(&events) {
                return None;
            }
        }
        if !running.still_describes(&self.file, stat.size)
            || is_quicker_afresh(&running, wanted, stat)
        {
            return None;
        }
        // The rest is there to be read at full speed.
        let _ = fadvise(&self.file, 0, None, Advice::Normal);
        let finished = running.advance(&self.file, stat.size, reader, |bytes| {
            carry_on(bytes) && file::is_unchanged(&self.file, stat)
        });
        if let Err(finding) = finished {
            *state = State::Hashing(running);
            return Some(finding);
        }
        if !running.matches(wanted) {
            return None;
        }
        *state = State::Matched {
            stat: *stat,
            events,
            was_outdated: !file::is_unchanged(&self.file, stat),
        };
        Some(Finding::Whole)
    }
}

impl State {
    fn hashed(&self) -> u64 {
        match self {
            Self::Hashing(running) => running.hashed(),
            _ => 0,
        }
    }
}

/// With nothing hashed yet, or with so little that every core would overtake the one.
fn is_quicker_afresh(running: &Running, wanted: &Wanted, stat: &Stat) -> bool {
    let cores = || Split::plan(wanted, stat.size).map_or(1, |_| resources::threads() as u64);
    let left = stat.size - running.hashed();
    running.hashed() == 0 || (left > WORTH_SHARING && left > stat.size / cores())
}
