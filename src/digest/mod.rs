//! Checksums: their kinds, how they are spelled, and how they are computed. It opens no file.

mod etag;
mod hasher;
mod pieces;
mod scheme;
#[cfg(test)]
mod tests;
mod value;

pub use etag::part_sizes;
pub use hasher::{Hasher, Wanted};
pub use pieces::Pieces;
pub use scheme::{SCHEMES, Scheme};
pub use value::Digest;
