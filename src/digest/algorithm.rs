//! The hash functions that checksum lists use, and the names that tools give them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Blake2b,
    Blake3,
}

/// Each algorithm in the enum's order, the bytes of its digest, and its names. The first is ours.
const ALGORITHMS: [(Algorithm, usize, &[&str]); 8] = [
    (Algorithm::Md5, 16, &["md5"]),
    (Algorithm::Sha1, 20, &["sha1", "sha-1"]),
    (Algorithm::Sha224, 28, &["sha224", "sha-224", "sha2-224"]),
    (Algorithm::Sha256, 32, &["sha256", "sha-256", "sha2-256"]),
    (Algorithm::Sha384, 48, &["sha384", "sha-384", "sha2-384"]),
    (Algorithm::Sha512, 64, &["sha512", "sha-512", "sha2-512"]),
    (Algorithm::Blake2b, 64, BLAKE2B_NAMES),
    (Algorithm::Blake3, 32, &["blake3", "b3"]),
];
const BLAKE2B_NAMES: &[&str] = &["blake2b", "blake2b-512", "blake2b512", "blake2", "b2"];

impl Algorithm {
    pub const LONGEST_DIGEST: usize = 64;

    pub fn name(self) -> &'static str {
        ALGORITHMS[self as usize].2[0]
    }

    pub fn digest_len(self) -> usize {
        ALGORITHMS[self as usize].1
    }

    /// BLAKE2b and BLAKE3 share their lengths with SHA-512 and SHA-256, which come first.
    pub fn from_hex_len(digits: usize) -> Option<Self> {
        Some(ALGORITHMS.iter().find(|row| row.1 * 2 == digits)?.0)
    }

    /// Reads a line's tag, or one word of a list's name.
    pub fn from_word(word: &[u8]) -> Option<Self> {
        let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(word);
        Some(ALGORITHMS.iter().find(|row| row.2.iter().any(is_it))?.0)
    }
}
