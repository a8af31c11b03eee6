//! Keeps a ledger for the list as it is now, and hands on what is proved when the list changes.

use std::io::BufRead;
use std::sync::Arc;

use super::control::Control;
use super::ledger::{Heritage, Inheritance, Ledger, Memory};
use super::reason::Reason;
use super::source::{Location, Source};
use super::verdict::{Listed, OPEN_LIST_QUIET, Writing};
use super::verify::Verifier;
use super::watch::{Heard, Watcher};
use crate::fs::resources;
use crate::fs::stat::WallTime;
use crate::gate::kind::dataset::Dataset;

pub struct Listing {
    source: Source,
    /// `None` if the check has no list, or has yet to look for it.
    current: Option<Result<Verifier, Reason>>,
    /// Waits here while there is no ledger to take it.
    heritage: Heritage,
    memory: Arc<Memory>,
    control: Arc<Control>,
}

impl Listing {
    pub fn new(inheritance: Inheritance, control: Arc<Control>) -> Self {
        Self {
            source: Source::new(control.clone()),
            current: None,
            heritage: Heritage::of(inheritance.ledgers),
            memory: inheritance.memory,
            control,
        }
    }

    /// Reads the list if it is new or has changed.
    pub fn refresh(&mut self, spec: &Dataset, location: &Location, watcher: &mut Watcher) {
        watcher.watch_list(location.list_file());
        if spec.list.is_none() || self.source.is_current(location) {
            return;
        }
        watcher.detach();
        if let Some(old) = self.ledger().cloned() {
            self.current = None;
            self.heritage = Heritage::of(vec![old]);
        }
        self.current = Some(self.open_ledger(spec, location).map(|ledger| {
            watcher.attach(&ledger);
            self.memory.offer(spec, &ledger);
            let part_size = spec.manifest().and_then(|it| it.part_size);
            Verifier::new(ledger, part_size, self.control.clone())
        }));
    }

    fn open_ledger(&mut self, spec: &Dataset, location: &Location) -> Result<Arc<Ledger>, Reason> {
        let (list, memory) = self.source.read(spec, location)?;
        let heritage = std::mem::take(&mut self.heritage);
        let mut ledger = Ledger::new(list, memory, spec.verify, heritage);
        if ledger.list.is_receipt {
            let boot = resources::boot_id();
            let take = |text: &mut dyn BufRead| ledger.take_receipt(text, &boot).is_ok();
            if let Err(reason) = self.source.read_again(spec, location, take) {
                // Or the next reading would vouch for a file that was found flawed.
                self.heritage = Heritage::of(vec![Arc::new(ledger)]);
                return Err(reason);
            }
        }
        Ok(Arc::new(ledger))
    }

    pub fn verifier(&self) -> Option<&Verifier> {
        self.current.as_ref()?.as_ref().ok()
    }

    pub fn ledger(&self) -> Option<&Arc<Ledger>> {
        self.verifier().map(Verifier::ledger)
    }

    /// How the listed files stand now, or why there is no telling.
    pub fn listed(&mut self) -> Option<Result<Listed<'_>, &Reason>> {
        Some(match self.current.as_mut()? {
            Ok(verifier) => Ok(Listed {
                blockage: verifier.sample_blockage(),
                bytes_in_flight: verifier.bytes_in_flight(),
                tally: verifier.ledger().tally(),
                ledger: verifier.ledger(),
            }),
            Err(reason) => Err(reason),
        })
    }

    /// `None` unless the list may have more lines to come, and nothing else says that it is whole.
    pub fn writing(
        &mut self,
        spec: &Dataset,
        location: &Location,
        heard: Heard,
    ) -> Option<Writing> {
        let (list, stat) = (&self.ledger()?.list, self.source.stat()?);
        // A marker that is yet to come will be newer than the list, too.
        let is_marked =
            spec.marker.is_some() && location.marked_at().is_none_or(|at| at >= stat.mtime);
        if spec.manifest()?.sha256.is_some() || list.is_index || list.is_receipt || is_marked {
            return None;
        }
        // A link is created and never closed. A new hard link moves only the ctime.
        let is_link = matches!(&location.list_paths[..], [given, real] if given != real)
            || stat.ctime != stat.mtime;
        let is_recent = WallTime::now().since(stat.mtime) < OPEN_LIST_QUIET;
        Some(Writing {
            stat,
            is_open: (heard == Heard::Writing && !is_link)
                || (is_recent && self.source.has_writer(location)),
            is_in_place: heard == Heard::Closed,
        })
    }
}
