//! Hears from inotify when files land or are written again. Scans find most of what it misses.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::context::Context;
use super::ledger::{Ledger, Notice};
use super::source::Location;
use crate::fs::lock;
use crate::fs::resolve::{Dir, Target, as_path};
use crate::fs::stat::FileId;
use crate::fs::watch::{Change, Event, Watch};

/// Watches are rationed per user across the whole node, so most are left for others.
const MAX_WATCHES: usize = 2048;
/// Closes that are remembered while there is no list to apply them to.
const MAX_UNCLAIMED: usize = 4096;
const ABOVE: &[Change] = &[Change::Created, Change::MovedIn, Change::Removed];

#[derive(Default)]
pub struct Watcher {
    listener: Arc<Mutex<Listener>>,
    /// Of the directories that the last scan went into.
    pub inside: Mutex<Vec<Watch>>,
    above: Option<Watch>,
    list: Option<(FileId, Watch)>,
}

/// The last that events have told of the list's own file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Heard {
    #[default]
    Nothing,
    Writing,
    Closed,
}

/// Takes the events, on inotify's thread.
#[derive(Default)]
struct Listener {
    heard: Heard,
    ledger: Option<Arc<Ledger>>,
    /// The paths that were closed while there was no ledger.
    unclaimed: Vec<Vec<u8>>,
}

impl Watcher {
    /// Tells `ledger` of its files from now on, and of the closes since the last was taken away.
    pub fn report_to(&self, ledger: Option<Arc<Ledger>>) {
        let mut listener = lock(&self.listener);
        listener.ledger = ledger;
        for path in std::mem::take(&mut listener.unclaimed) {
            listener.hear_of_file(Change::Closed, path);
        }
    }

    pub fn heard_of_list(&self) -> Heard {
        lock(&self.listener).heard
    }

    /// The list may be outside the dataset, and of it even single writes matter.
    pub fn watch_list(&mut self, location: &Location) {
        let list = location.list_file();
        if self.list.as_ref().map(|(id, _)| *id) == list.map(|it| it.stat.id) {
            return;
        }
        let (listener, context) = (self.listener.clone(), location.context.clone());
        let hear = move |event: Event| {
            lock(&listener).hear_of_list(event.change);
            context.control.note_change();
        };
        self.list = list.and_then(|list| {
            let (file, stat) = list.open_file().ok()?;
            let watch = Watch::new(file, &[Change::Modified, Change::Closed], hear);
            Some((stat.id, watch.ok()?))
        });
    }

    /// Watches one of the dataset's directories, if a watch can be had.
    pub fn watch_folder(&self, dir: &Dir, folder: &[u8], context: &Arc<Context>) {
        if lock(&self.inside).len() >= MAX_WATCHES {
            return;
        }
        let (listener, context) = (self.listener.clone(), context.clone());
        let folder = as_path(folder).to_owned();
        let hear = move |Event { change, name }: Event| {
            let (spec, path) = (&context.spec, folder.join(as_path(name)));
            let is_at = |given: &Path| spec.path.join(given) == spec.path.join(&path);
            let is_marker = spec.marker.as_deref().is_some_and(is_at);
            if change == Change::Lost || spec.manifest().is_some_and(|it| is_at(&it.path)) {
                lock(&listener).hear_of_list(change);
            }
            lock(&listener).hear_of_file(change, path.into_os_string().into_encoded_bytes());
            context.control.update_news(|news| {
                news.changed = true;
                news.marker |= is_marker;
            });
        };
        // Single writes are left out: a download makes thousands a second.
        let watch = Watch::new(&dir.fd, Change::ENTRIES, hear);
        lock(&self.inside).extend(watch);
    }

    /// Watches the nearest directory above the dataset that exists, for the next name on the way.
    pub fn watch_for_root(&mut self, context: &Context) {
        let resolver = context.resolver(&context.spec.path);
        let nearest = context.spec.path.ancestors().find_map(|path| {
            let parent = path.parent().filter(|up| resolver.plainly_allows(up))?;
            let dir = context.resolve(parent).and_then(Target::into_dir);
            Some((dir.ok()?, path.file_name()?.to_owned()))
        });
        self.above = nearest.and_then(|(dir, name)| {
            let control = context.control.clone();
            let hear = move |event: Event| {
                if event.change == Change::Lost || event.name == name.as_bytes() {
                    control.note_change();
                }
            };
            Watch::new(&dir.fd, ABOVE, hear).ok()
        });
    }
}

impl Listener {
    fn hear_of_list(&mut self, change: Change) {
        self.heard = match change {
            Change::Created | Change::Modified => Heard::Writing,
            Change::Closed => Heard::Closed,
            Change::Attributes => self.heard,
            _ => Heard::Nothing,
        };
    }

    fn hear_of_file(&mut self, change: Change, path: Vec<u8>) {
        match (&self.ledger, change) {
            (Some(ledger), Change::Closed) => ledger.notify(&path, Notice::Closed),
            (Some(ledger), Change::MovedIn | Change::Attributes) => {
                ledger.notify(&path, Notice::Placed)
            }
            (None, Change::Closed) if self.unclaimed.len() < MAX_UNCLAIMED => {
                self.unclaimed.push(path)
            }
            _ => {}
        }
    }
}
