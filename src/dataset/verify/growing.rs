//! Hashes files while they are written, so that little is left to do after the last byte.
//!
//! A running hash can only spare a read. Whenever it is in doubt or does not match, it is thrown
//! away and the file is read like any other.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};

use super::read::{Opened, Reader};
use super::running::Running;
use crate::dataset::flaw::Finding;
use crate::digest::{Pieces, Wanted};
use crate::fs::stat::{FileId, Stat, WallTime};
use crate::fs::watch::{self, Change, Watch};
use crate::fs::{lock, resources, threads};

/// Each takes a thread and a descriptor. Downloaders write up to ten files at once by default.
const MOST_FILES: usize = 24;
/// A file that has not changed for this long is finished, stalled or left over.
const GROWING_WITHIN: Duration = Duration::from_secs(2);
/// Hashed between two looks at the file.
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
const CHANGES: &[Change] = &[
    Change::Modified,
    Change::Closed,
    Change::Attributes,
    Change::Opened,
    Change::Read,
];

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
    /// Whether [`Self::follow`] may do anything for this file.
    pub fn wants(&self, stat: &Stat) -> bool {
        let is_growing = stat.is_file() && WallTime::now().since(stat.ctime) < GROWING_WITHIN;
        is_growing && has_room(&lock(&self.0), stat.id)
    }

    /// Starts to hash an open file that should become `wanted`, whatever it is called by then.
    ///
    /// `is_local` says that inotify sees every write on the file's filesystem.
    pub fn follow(&self, file: File, stat: &Stat, wanted: Wanted, trust: Trust, is_local: bool) {
        let Some(running) = Running::new(&wanted) else {
            return;
        };
        let (file, events) = (Arc::new(file), Arc::<Mutex<Events>>::default());
        let (watched, heard) = (file.clone(), events.clone());
        let hear = move |event: watch::Event| lock(&heard).note(event.change, &watched);
        let watch = is_local.then(|| Watch::new(&file, CHANGES, hear).ok());
        let watch = watch.flatten();
        if watch.is_none() && trust != Trust::Declared {
            return;
        }
        // Reading ahead would fill reserved space with cached zeros, which then look like data.
        let _ = fadvise(&file, 0, None, Advice::Random);
        let followed = Arc::new(Followed {
            file,
            wanted,
            trust,
            watch,
            events,
            state: Mutex::new(State::Hashing(running)),
            awaited: AtomicBool::new(false),
        });
        let (mut files, all, id) = (lock(&self.0), Arc::downgrade(&self.0), stat.id);
        if !has_room(&files, id) {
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

    /// Hashes the rest of a file that the caller has opened. `None` if it must be read from its start.
    pub fn finish(&self, opened: Opened, wanted: &Wanted, reader: &mut Reader) -> Option<Finding> {
        let followed = lock(&self.0).get(&opened.stat.id).cloned();
        followed
            .filter(|it| it.wanted == *wanted)?
            .finish(opened, reader)
    }
}

fn has_room(files: &HashMap<FileId, Arc<Followed>>, id: FileId) -> bool {
    files.len() < MOST_FILES && !files.contains_key(&id)
}

/// What has been seen to happen to one file, under any name.
#[derive(Clone, Copy, Default)]
struct Events {
    writes: u64,
    closes: u32,
    attribute_changes: u64,
    /// Opens since the hashing began, less those that turned out to be readers'.
    opens: u32,
    /// Or events were lost, so that it may have been.
    written_after_close: bool,
    size: u64,
    has_shrunk: bool,
}

impl Events {
    fn note(&mut self, change: Change, file: &File) {
        match change {
            Change::Opened => self.opens = self.opens.saturating_add(1),
            Change::Read => self.opens = self.opens.saturating_sub(1),
            Change::Closed => self.closes = self.closes.saturating_add(1),
            Change::Attributes => self.attribute_changes += 1,
            _ => {
                self.writes += 1;
                self.written_after_close |= self.closes > 0 || change == Change::Lost;
                // A truncation is reported as any write is, and only the size tells them apart.
                self.look(file);
            }
        }
    }

    fn look(&mut self, file: &File) -> Option<Stat> {
        let stat = Stat::of(file).ok()?;
        self.has_shrunk |= stat.size < std::mem::replace(&mut self.size, stat.size);
        Some(stat)
    }
}

enum State {
    Hashing(Running),
    Matched(Match),
    GivenUp,
}

/// Kept for a moment, as some downloaders set a file's times after they rename it.
struct Match {
    stat: Stat,
    events: Events,
    /// Its times were set even as it was verified, so `events` has that change and `stat` not.
    was_outdated: bool,
}

impl Match {
    fn holds_for(&self, stat: &Stat, events: &Events) -> bool {
        // A downloader sets the mtime back to the source's. A write through a mapping moves it
        // forward, and causes no event.
        let was_set_back = stat.mtime < self.stat.mtime
            && (self.was_outdated || events.attribute_changes > self.events.attribute_changes);
        (events.writes, events.closes) == (self.events.writes, self.events.closes)
            && stat.size == self.stat.size
            && (stat.mtime == self.stat.mtime || was_set_back)
    }
}

struct Followed {
    /// Kept open, so that no other file can take its inode's number.
    file: Arc<File>,
    wanted: Wanted,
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
        let mut reader = Reader::default();
        let (mut identity, mut changed) = (None, Instant::now());
        while all.strong_count() > 0 {
            let mut state = lock(&self.state);
            let looked = lock(&self.events).look(&self.file);
            let Some(stat) = looked.filter(|stat| !stat.deleted) else {
                return;
            };
            let before = state.hashed();
            match &mut *state {
                State::Hashing(running) if self.is_sound(running) => {
                    self.step(running, &stat, &mut reader);
                }
                // The next scan starts it afresh, if it is still growing.
                State::GivenUp if self.trust == Trust::Declared => return,
                State::Hashing(_) => *state = State::GivenUp,
                State::Matched(_) | State::GivenUp => {}
            }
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

    fn step(&self, running: &mut Running, stat: &Stat, reader: &mut Reader) {
        if running.hashed == 0 {
            lock(&self.events).opens = 0;
        }
        let end = running.written_up_to(&self.file, stat.size);
        let end = end.min(running.hashed + STEP);
        // A read that fails leaves the hash as it was. The verifier reports the failure.
        let _ = running.advance(&self.file, end, reader, |_| !self.awaited.load(Relaxed));
    }

    /// Whether nothing so far suggests that the bytes which were hashed have been replaced.
    fn is_sound(&self, running: &Running) -> bool {
        let events = *lock(&self.events);
        let was_reopened = match self.trust {
            Trust::Declared => false,
            Trust::UntilClosed { closes } => events.written_after_close || events.closes > closes,
        };
        !was_reopened && !events.has_shrunk && running.has_same_tail(&self.file)
    }

    fn finish(
        &self,
        Opened { stat, carry_on, .. }: Opened,
        reader: &mut Reader,
    ) -> Option<Finding> {
        self.awaited.store(true, Relaxed);
        let mut state = lock(&self.state);
        self.awaited.store(false, Relaxed);
        watch::flush();
        lock(&self.events).look(&self.file)?;
        let events = *lock(&self.events);
        match std::mem::replace(&mut *state, State::GivenUp) {
            State::Matched(earlier) if self.watch.is_some() && earlier.holds_for(stat, &events) => {
            }
            State::Hashing(mut running) if self.may_finish(&running, stat, &events) => {
                // The rest is there to be read at full speed.
                let _ = fadvise(&self.file, 0, None, Advice::Normal);
                let finished = running.advance(&self.file, stat.size, reader, |bytes| {
                    carry_on(bytes) && stat.still_describes(&self.file)
                });
                if let Err(finding) = finished {
                    *state = State::Hashing(running);
                    return Some(finding);
                }
                if self.wanted.mismatch(running.hashers).is_some() {
                    return None;
                }
            }
            _ => return None,
        }
        *state = State::Matched(Match {
            stat: *stat,
            events,
            was_outdated: !stat.still_describes(&self.file),
        });
        Some(Finding::Whole)
    }

    fn may_finish(&self, running: &Running, stat: &Stat, events: &Events) -> bool {
        // If the writer's close was not seen, its other doings may not have been either. One open
        // is the verifier's own, and any other may be writing through a mapping.
        let had_one_writer = events.closes > 0 && events.opens <= 1;
        let left = stat.size.saturating_sub(running.hashed);
        let is_quicker_on_every_core = left > WORTH_SHARING
            && Pieces::of(&self.wanted, stat.size).is_some()
            && left > stat.size / resources::threads() as u64;
        (self.trust == Trust::Declared || had_one_writer)
            && (1..=stat.size).contains(&running.hashed)
            && !is_quicker_on_every_core
            && self.is_sound(running)
            && !running.has_new_holes(&self.file)
    }
}

impl State {
    fn hashed(&self) -> u64 {
        match self {
            Self::Hashing(running) => running.hashed,
            _ => 0,
        }
    }
}
