//! The hash algorithms, and the names that tools give them.

use sha2::digest::DynDigest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
    Blake3,
}

impl Algorithm {
    /// SHA-256 comes before BLAKE3, so it is the guess for a digest of their common length.
    const ALL: [Self; 5] = [
        Self::Md5,
        Self::Sha1,
        Self::Sha256,
        Self::Sha512,
        Self::Blake3,
    ];
    pub(super) const LONGEST_DIGEST: usize = 64;

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
            Self::Blake3 => "blake3",
        }
    }

    /// In bytes.
    pub(super) fn digest_len(self) -> usize {
        match self {
            Self::Md5 => 16,
            Self::Sha1 => 20,
            Self::Sha256 | Self::Blake3 => 32,
            Self::Sha512 => 64,
        }
    }

    pub(super) fn from_hex_len(digits: usize) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|algorithm| algorithm.digest_len() * 2 == digits)
    }

    /// Reads a line's tag, or one word of a manifest's name.
    pub(super) fn from_word(word: &[u8]) -> Option<Self> {
        match word.to_ascii_lowercase().as_slice() {
            b"md5" => Some(Self::Md5),
            b"sha1" | b"sha-1" => Some(Self::Sha1),
            b"sha256" | b"sha-256" | b"sha2-256" => Some(Self::Sha256),
            b"sha512" | b"sha-512" | b"sha2-512" => Some(Self::Sha512),
            b"blake3" | b"b3" => Some(Self::Blake3),
            _ => None,
        }
    }

    /// `SHA256SUMS`, `data.md5`, `manifest-sha512.txt`, `B3SUMS`.
    pub(super) fn from_file_name(name: &str) -> Option<Self> {
        name.to_ascii_lowercase()
            .rsplit(|c: char| !c.is_ascii_alphanumeric())
            .find_map(|word| {
                Self::from_word(
                    word.trim_end_matches("sums")
                        .trim_end_matches("sum")
                        .as_bytes(),
                )
            })
    }
}

/// A digest being computed.
pub(super) enum Hasher {
    RustCrypto(Box<dyn DynDigest>),
    Blake3(Box<blake3::Hasher>),
}

impl Hasher {
    pub fn new(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Md5 => Self::RustCrypto(Box::new(md5::Md5::default())),
            Algorithm::Sha1 => Self::RustCrypto(Box::new(sha1::Sha1::default())),
            Algorithm::Sha256 => Self::RustCrypto(Box::new(sha2::Sha256::default())),
            Algorithm::Sha512 => Self::RustCrypto(Box::new(sha2::Sha512::default())),
            Algorithm::Blake3 => Self::Blake3(Box::default()),
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::RustCrypto(hasher) => hasher.update(bytes),
            Self::Blake3(hasher) => _ = hasher.update(bytes),
        }
    }

    pub fn matches(self, expected: &[u8]) -> bool {
        match self {
            Self::RustCrypto(mut hasher) => {
                let digest = &mut [0; Algorithm::LONGEST_DIGEST][..expected.len()];
                hasher.finalize_into_reset(digest).is_ok() && digest == expected
            }
            Self::Blake3(hasher) => hasher.finalize() == *expected,
        }
    }
}
