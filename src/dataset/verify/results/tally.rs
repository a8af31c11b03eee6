//! Sums up the results for a verdict.

use std::time::{Duration, Instant};

use super::{Proof, Results, Stamp, State};
use crate::dataset::verify::Flaw;
use crate::fs::lock;

/// The manifest's files, by state.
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
    by_proof: [u64; 4],
    /// The sum of the stamps, which differs if any file does.
    pub stamps: Stamp,
    /// Whether every entry has a checksum or a length to go by.
    pub knows_lengths: bool,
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
    /// How many entries have this proof, whatever their state.
    pub fn with_proof(&self, proof: Proof) -> u64 {
        self.by_proof[proof as usize]
    }

    pub fn reads_files(&self) -> bool {
        self.with_proof(Proof::Checksum) + self.with_proof(Proof::Format) > 0
    }

    /// Whether nothing is left to do but verifying.
    pub fn is_all_there(&self) -> bool {
        self.verified.count + self.unverified.count == self.total
    }
}

impl Results {
    pub fn tally(&self) -> Tally {
        let mut tally = Tally {
            total: self.slots.len() as u64,
            knows_lengths: self.knows_lengths,
            ..Tally::default()
        };
        let mut due = None;
        for (index, slot) in self.slots.iter().map(lock).enumerate() {
            let state = slot.current_state();
            let files = match state {
                State::Verified => &mut tally.verified,
                State::Unverified => &mut tally.unverified,
                State::Changing => &mut tally.changing,
                State::WrongSize => &mut tally.wrong_size,
                State::Missing | State::DanglingLink => &mut tally.missing,
                State::Unreachable(fault) if fault.is_exhausted() => &mut tally.not_tried,
                State::Unreachable(fault) | State::Flawed(Flaw::Unreadable(fault))
                    if fault.is_forbidden() =>
                {
                    &mut tally.forbidden
                }
                State::NotAFile | State::Unreachable(_) | State::Flawed(_) => &mut tally.flawed,
            };
            let size = slot.size;
            files.count += 1;
            files.bytes = files.bytes.saturating_add(size);
            files.first.get_or_insert(Example { index, state, size });
            tally.stamps = tally.stamps.wrapping_add(slot.stamp);
            tally.by_proof[slot.proof as usize] += 1;
            if let Some(next) = slot.due() {
                due = Some(next.min(due.unwrap_or(next)));
            }
        }
        tally.due = due.map(|due| self.epoch + Duration::from_millis(due.max(0) as u64 * 100));
        tally
    }
}
