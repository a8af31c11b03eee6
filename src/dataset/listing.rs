//! Keeps a ledger for the list as it is now, and hands on what is proved when the list changes.

use std::sync::Arc;

use super::flaw::Reason;
use super::ledger::{Heritage, Ledger};
use super::source::{Location, Source};
use super::verdict::{OPEN_LIST_QUIET, Writing};
use super::verify::Verifier;
use super::watch::{Heard, Watcher};
use crate::fs::stat::WallTime;

#[derive(Default)]
pub struct Listing {
    source: Source,
    pub verifier: Option<Arc<Verifier>>,
    /// Why there is no verifier, though the check has a list.
    pub problem: Option<Reason>,
    /// Waits here while there is no ledger to take it.
    pub heritage: Heritage,
}

impl Listing {
    /// Reads the list if it is new or has changed.
    pub fn refresh(&mut self, location: &Location, watcher: &mut Watcher) {
        let (context, spec) = (location.context, &location.context.spec);
        watcher.watch_list(location);
        if spec.list.is_none() || self.source.is_current(location) {
            return;
        }
        watcher.report_to(None);
        if let Some(old) = self.verifier.take().map(Verifier::stop) {
            self.heritage = Heritage::of(vec![old]);
        }
        let read = self.source.read(location);
        self.problem = read.as_ref().err().cloned();
        if let Ok((list, claim)) = read {
            let heritage = std::mem::take(&mut self.heritage);
            let ledger = Arc::new(Ledger::new(list, claim, spec.verify, heritage));
            watcher.report_to(Some(ledger.clone()));
            context.memory.offer(spec, &ledger);
            self.verifier = Some(Verifier::new(ledger, context.clone()));
        }
    }

    pub fn ledger(&self) -> Option<&Arc<Ledger>> {
        Some(&self.verifier.as_ref()?.ledger)
    }

    /// `None` unless the list may have more lines to come, and nothing else says that it is whole.
    pub fn writing(&mut self, location: &Location, heard: Heard) -> Option<Writing> {
        let (spec, list) = (&location.context.spec, &self.ledger()?.list);
        let stat = self.source.file.as_ref()?.stat;
        // A marker that is yet to come will be newer than the list, too.
        let marked_at = location.version.marked_at();
        let is_marked = spec.marker.is_some() && marked_at.is_none_or(|at| at >= stat.mtime);
        let is_pinned = spec.manifest()?.sha256.is_some();
        if is_pinned || is_marked || list.is_index || list.receipt.is_some() {
            return None;
        }
        // A link is created and never closed. A new hard link moves only the ctime.
        let is_link = matches!(&location.list_paths[..], [given, real] if given != real)
            || stat.ctime != stat.mtime;
        let is_recent = WallTime::now().since(stat.mtime) < OPEN_LIST_QUIET;
        Some(Writing {
            written: stat.mtime,
            size: stat.size,
            is_open: (heard == Heard::Writing && !is_link)
                || (is_recent && self.source.has_writer(location)),
            is_in_place: heard == Heard::Closed,
        })
    }
}
