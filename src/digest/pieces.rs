//! The two digests whose pieces can be hashed apart: BLAKE3, and the multipart ETag.

use blake3::hazmat::{self, ChainingValue, Mode};

use super::etag::part_sizes;
use super::hasher::Wanted;
use super::scheme::Scheme;
use super::value::Digest;

/// A smaller file is hashed about as soon as a thread is started.
const SMALLEST_FILE: u64 = 16 << 20;
/// A power of two, as a BLAKE3 subtree must be.
const SMALLEST_SUBTREE: u64 = 8 << 20;
/// Bounds the memory that the subtrees' hashes take.
const MOST_SUBTREES: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Pieces {
    pub whole: Digest,
    /// Of each but the last.
    pub length: u64,
}

impl Pieces {
    /// `None` where the file must be, or is better, hashed from end to end.
    pub fn of(wanted: &Wanted, size: u64) -> Option<Self> {
        let (&[whole], SMALLEST_FILE..) = (&wanted.digests[..], size) else {
            return None;
        };
        let [length] = match whole.scheme {
            Scheme::Blake3 => [SMALLEST_SUBTREE.max((size / MOST_SUBTREES).next_power_of_two())],
            Scheme::ETag { parts: parts @ 2.. } => {
                part_sizes(size, parts, wanted.part_size).try_into().ok()?
            }
            _ => return None,
        };
        Some(Self { whole, length })
    }

    /// Whether these hashes of all the pieces, in order, make the whole.
    pub fn are_matched_by(&self, hashes: &[Digest]) -> bool {
        let joined = Vec::from_iter(hashes.iter().flat_map(|it| it.bytes()).copied());
        if let Scheme::ETag { .. } = self.whole.scheme {
            return fast_md5::digest(&joined) == self.whole.bytes();
        }
        let (left, right) = children(joined.as_chunks().0);
        hazmat::merge_subtrees_root(&left, &right, Mode::Hash) == *self.whole.bytes()
    }
}

/// The two children of the BLAKE3 node above two or more subtrees. The left one is always full.
fn children(subtrees: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let merge = |side: &[ChainingValue]| match side {
        [only] => *only,
        _ => {
            let (left, right) = children(side);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    };
    let (left, right) = subtrees.split_at(subtrees.len().next_power_of_two() / 2);
    (merge(left), merge(right))
}
