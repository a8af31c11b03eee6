//! Sums up the ledger for a verdict.

use std::time::{Duration, Instant};

use super::entries::Ledger;
use super::slot::{Stamp, State, Tenths};
use crate::dataset::flaw::Flaw;

/// The listed files, by state.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub total: u64,
    pub verified: Files,
    pub unverified: Files,
    pub changing: Files,
    pub wrong_size: Files,
    pub missing: Files,
    pub flawed: Files,
    pub forbidden: Files,
    /// The agent ran out of descriptors or memory on the way to them.
    pub not_tried: Files,
    /// The sum of the stamps, which differs if any file does.
    pub stamps: Stamp,
    /// When a scan would next find a file to read.
    pub due: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub count: u64,
    pub bytes: u64,
    pub first: Option<Example>,
}

#[derive(Clone, Copy)]
pub struct Example {
    pub index: usize,
    pub state: State,
    pub size: u64,
}

impl Tally {
    /// Whether nothing is left to do but verifying.
    pub fn is_all_there(&self) -> bool {
        self.verified.count + self.unverified.count == self.total
    }

    fn files_in(&mut self, state: State) -> &mut Files {
        match state {
            State::Verified => &mut self.verified,
            State::Unverified => &mut self.unverified,
            State::Changing => &mut self.changing,
            State::WrongSize => &mut self.wrong_size,
            State::Absent(flaw) | State::Flawed(flaw) => match flaw {
                Flaw::DanglingLink => &mut self.missing,
                Flaw::Unreadable(fault) if fault.is_missing() => &mut self.missing,
                Flaw::Unreadable(fault) if fault.is_exhausted() => &mut self.not_tried,
                Flaw::Unreadable(fault) if fault.is_forbidden() => &mut self.forbidden,
                _ => &mut self.flawed,
            },
        }
    }
}

impl Ledger {
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        let mut due = None::<Tenths>;
        for index in 0..self.list.len() {
            let slot = self.slot(index);
            let (state, size) = (slot.state(), slot.size);
            let files = tally.files_in(state);
            files.count += 1;
            files.bytes = files.bytes.saturating_add(size);
            files.first.get_or_insert(Example { index, state, size });
            tally.total += 1;
            tally.stamps = tally.stamps.wrapping_add(slot.stamp);
            due = due.into_iter().chain(slot.due()).min();
        }
        tally.due = due.map(|due| self.epoch + Duration::from_millis(due.max(0) as u64 * 100));
        tally
    }
}
