//! What a file's bytes should hash to.

use super::hasher::Hasher;
use super::scheme::Scheme;
use super::value::Digest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub size: Option<u64>,
    /// All must match.
    pub digests: Vec<Digest>,
    /// Of multipart ETags.
    pub part_size: Option<u64>,
}

impl Wanted {
    /// One for each digest, as [`Hasher::new`] gives them for a file of `size` bytes.
    pub fn hashers(&self, size: u64) -> Option<Vec<Hasher>> {
        let hasher = |it: &Digest| Hasher::new(it.scheme, size, self.part_size);
        self.digests.iter().map(hasher).collect()
    }

    /// The scheme of the first digest that its hasher does not give.
    pub fn mismatch(&self, hashers: Vec<Hasher>) -> Option<Scheme> {
        let mut pairs = self.digests.iter().zip(hashers);
        pairs
            .find_map(|(digest, hasher)| (!hasher.matches(digest.bytes())).then_some(digest.scheme))
    }
}
