//! Tells whether each file is whole.

mod etag;
pub mod file;
pub mod format;
mod hasher;
mod read;
mod split;
#[cfg(test)]
mod tests;

pub use file::{Finding, Flaw, is_unchanged};

use super::checksum::{Digest, Scheme};
use super::manifest::{Entry, Proof};
use crate::fs::stat::Stat;

/// Verifies a file against its manifest entry.
pub fn verify(
    file: &std::fs::File,
    stat: &Stat,
    entry: Entry,
    buffer: &mut Vec<u8>,
    carry_on: impl FnMut(u64) -> bool,
) -> Finding {
    let digest = match entry.proof {
        Proof::Exists => return Finding::Whole,
        Proof::HeaderLength => None,
        Proof::Checksum(algorithm) => Some(Digest {
            scheme: Scheme::Plain(algorithm),
            bytes: entry.digest,
        }),
    };
    let wanted = file::Wanted {
        name: entry.path,
        digests: digest.as_slice(),
        ..Default::default()
    };
    file::verify(file, stat, &wanted, buffer, carry_on)
}
