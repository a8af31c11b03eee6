//! Hears from inotify when files land or are written again. Scans find most of what it misses.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::control::Control;
use super::verify::results::{Notice, Results};
use crate::fs::lock;
use crate::fs::resolve::{Dir, Resolver, Target, as_path};
use crate::fs::watch::{Change, Event, Watch};
use crate::gate::kind::dataset::Dataset;

/// Watches are rationed per user across the whole node, so most are left for others.
const MAX_WATCHES: usize = 2048;
/// Closes that are remembered while there is no manifest to apply them to.
const MAX_UNCLAIMED: usize = 4096;

/// Single writes are left out: a download makes thousands a second.
const INSIDE: &[Change] = Change::ENTRIES;
const ABOVE: &[Change] = &[Change::Created, Change::MovedIn, Change::Removed];

pub struct Watcher {
    listener: Arc<Listener>,
    inside: Mutex<Vec<Watch>>,
    above: Option<Watch>,
}

/// Takes the events, on inotify's thread.
struct Listener {
    control: Arc<Control>,
    marker: Option<PathBuf>,
    recipient: Mutex<Recipient>,
}

enum Recipient {
    Results(Arc<Results>),
    /// The paths that were closed since the last manifest was put aside.
    Unclaimed(Vec<Vec<u8>>),
}

impl Watcher {
    pub fn new(spec: &Dataset, control: Arc<Control>) -> Self {
        let listener = Listener {
            control,
            marker: spec.marker.clone(),
            recipient: Mutex::new(Recipient::Unclaimed(Vec::new())),
        };
        Self {
            listener: Arc::new(listener),
            inside: Mutex::default(),
            above: None,
        }
    }

    /// Tells `results` of its files from now on, and of the closes since [`Self::detach`].
    pub fn attach(&self, results: &Arc<Results>) {
        let mut recipient = lock(&self.listener.recipient);
        if let Recipient::Unclaimed(closed) = &*recipient {
            for path in closed {
                results.notify(path, Notice::Closed);
            }
        }
        *recipient = Recipient::Results(results.clone());
    }

    pub fn detach(&self) {
        let mut recipient = lock(&self.listener.recipient);
        if let Recipient::Results(_) = *recipient {
            *recipient = Recipient::Unclaimed(Vec::new());
        }
    }

    /// Gives the last walk's watches. Keep them until the next walk has added its own, so that
    /// there is no gap between the two.
    #[must_use]
    pub fn take_watches(&self) -> Vec<Watch> {
        std::mem::take(&mut lock(&self.inside))
    }

    /// Watches one of the dataset's directories, if a watch can be had.
    pub fn add(&self, dir: &Dir, relative: &[u8]) {
        if lock(&self.inside).len() >= MAX_WATCHES {
            return;
        }
        let listener = self.listener.clone();
        let prefix = match relative {
            [] => Vec::new(),
            _ => [relative, b"/"].concat(),
        };
        let hear = move |event: Event| listener.hear(event.change, [&prefix, event.name].concat());
        let watch = Watch::new(&dir.fd, INSIDE, hear);
        lock(&self.inside).extend(watch);
    }

    /// Watches the nearest directory above the dataset that exists, for the next name on the way.
    pub fn watch_for_root(&mut self, spec: &Dataset, allowed_roots: Option<&[PathBuf]>) {
        let resolver = Resolver::within(allowed_roots, &spec.path);
        let nearest = spec.path.ancestors().find_map(|path| {
            let parent = path.parent().filter(|up| resolver.plainly_allows(up))?;
            let found = resolver.resolve(&Dir::filesystem_root().ok()?, parent);
            Some((found.and_then(Target::into_dir).ok()?, path.file_name()?))
        });
        self.above = nearest.and_then(|(dir, name)| {
            let (control, name) = (self.listener.control.clone(), name.to_owned());
            let hear = move |event: Event| {
                if event.change == Change::Lost || event.name == name.as_bytes() {
                    control.update_news(|news| news.changed = true);
                }
            };
            Watch::new(&dir.fd, ABOVE, hear).ok()
        });
    }
}

impl Listener {
    fn hear(&self, change: Change, path: Vec<u8>) {
        let is_marker = self.marker.as_deref() == Some(as_path(&path));
        match (&mut *lock(&self.recipient), change) {
            (Recipient::Results(results), Change::Closed) => results.notify(&path, Notice::Closed),
            (Recipient::Results(results), Change::MovedIn | Change::Attributes) => {
                results.notify(&path, Notice::Placed)
            }
            (Recipient::Unclaimed(closed), Change::Closed) if closed.len() < MAX_UNCLAIMED => {
                closed.push(path);
            }
            _ => {}
        }
        self.control.update_news(|news| {
            news.changed = true;
            news.marker |= is_marker;
        });
    }
}
