//! Hears from inotify when files land. It only saves time: sweeps find whatever it misses.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::lock;
use crate::fs::resolve::Dir;

/// Watches are rationed per user across the whole node, so most are left for others.
const MAX_WATCHES: usize = 2048;
/// Events taken at one go, so that a flood of them cannot keep a look waiting.
const MAX_EVENTS: usize = 4096;

pub struct Watch {
    pub fd: OwnedFd,
    places: Mutex<HashMap<i32, Place>>,
}

enum Place {
    /// A directory of the dataset, by its relative path.
    Inside(Vec<u8>),
    /// A directory on the way to the dataset, where only this name matters.
    Above(OsString),
}

pub enum Event<'a> {
    /// A writer has closed this file, or moved it into place.
    Landed(&'a [u8]),
    Touched(&'a [u8]),
    /// The dataset's directory has come or gone, or events were lost.
    Upheaval,
}

impl Watch {
    /// `None` when the node has run out of inotify instances.
    pub fn new() -> Option<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self {
            fd,
            places: Mutex::default(),
        })
    }

    pub fn add(&self, dir: &Dir, relative: &[u8]) {
        self.add_place(dir, WatchFlags::CLOSE_WRITE, || {
            Place::Inside(relative.to_vec())
        });
    }

    pub fn add_above(&self, dir: &Dir, name: &OsStr) {
        self.add_place(dir, WatchFlags::empty(), || Place::Above(name.to_owned()));
    }

    /// Writes are not watched: a download makes thousands a second.
    fn add_place(&self, dir: &Dir, more: WatchFlags, place: impl FnOnce() -> Place) {
        if lock(&self.places).len() >= MAX_WATCHES {
            return;
        }
        let flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | more;
        // By descriptor, as the path may lead somewhere else by now.
        let path = format!("/proc/self/fd/{}", dir.fd.as_raw_fd());
        if let Ok(id) = inotify::add_watch(&self.fd, path, flags) {
            lock(&self.places).insert(id, place());
        }
    }

    /// Passes on the events that are waiting, without blocking.
    pub fn drain(&self, mut tell: impl FnMut(Event)) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.fd, &mut buffer);
        let mut places = lock(&self.places);
        let mut path = Vec::new();
        let mut taken = 0;
        while taken < MAX_EVENTS || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { return };
            taken += 1;
            let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
            match places.get(&event.wd()) {
                _ if event.events().contains(ReadFlags::IGNORED) => _ = places.remove(&event.wd()),
                Some(Place::Above(wanted)) if wanted.as_bytes() != name => {}
                Some(Place::Above(_)) | None => tell(Event::Upheaval),
                Some(Place::Inside(folder)) => {
                    path.clone_from(folder);
                    if !path.is_empty() {
                        path.push(b'/');
                    }
                    path.extend_from_slice(name);
                    let landed = event
                        .events()
                        .intersects(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO);
                    tell(if landed {
                        Event::Landed(&path)
                    } else {
                        Event::Touched(&path)
                    });
                }
            }
        }
    }
}
