//! The kinds of checksum that a manifest can give, and the names that tools use for them.

pub use crate::gate::kind::dataset::Algorithm;

/// How a digest is made from a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Plain(Algorithm),
    /// Big-endian, as Google Cloud Storage gives it.
    Crc32c,
    /// The SHA-1 of `blob SIZE\0` and the content.
    GitBlob,
    /// S3's: the MD5 of the parts' MD5s. With `parts: 0`, the MD5 of the content.
    ETag {
        parts: u16,
    },
}

/// What a manifest says that a file's checksum is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest<'a> {
    pub scheme: Scheme,
    /// `scheme.digest_len()` of them.
    pub bytes: &'a [u8],
}

impl Scheme {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain(algorithm) => algorithm.name(),
            Self::Crc32c => "crc32c",
            Self::GitBlob => "git blob",
            Self::ETag { .. } => "ETag",
        }
    }

    /// In bytes.
    pub fn digest_len(self) -> usize {
        match self {
            Self::Plain(algorithm) => algorithm.digest_len(),
            Self::Crc32c => 4,
            Self::GitBlob => Algorithm::Sha1.digest_len(),
            Self::ETag { .. } => Algorithm::Md5.digest_len(),
        }
    }
}

impl Algorithm {
    pub const LONGEST_DIGEST: usize = 64;

    pub fn name(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Sha224 => "sha224",
            Self::Sha256 => "sha256",
            Self::Sha384 => "sha384",
            Self::Sha512 => "sha512",
            Self::Blake2b => "blake2b",
            Self::Blake3 => "blake3",
        }
    }

    /// In bytes.
    pub fn digest_len(self) -> usize {
        match self {
            Self::Md5 => 16,
            Self::Sha1 => 20,
            Self::Sha224 => 28,
            Self::Sha256 | Self::Blake3 => 32,
            Self::Sha384 => 48,
            Self::Sha512 | Self::Blake2b => 64,
        }
    }

    /// BLAKE2b and BLAKE3 share their lengths with SHA-512 and SHA-256, and are never the guess.
    pub fn from_hex_len(digits: usize) -> Option<Self> {
        use Algorithm::*;
        [Md5, Sha1, Sha224, Sha256, Sha384, Sha512]
            .into_iter()
            .find(|algorithm| algorithm.digest_len() * 2 == digits)
    }

    /// Reads a line's tag, or one word of a manifest's name.
    pub fn from_word(word: &[u8]) -> Option<Self> {
        match word.to_ascii_lowercase().as_slice() {
            b"md5" => Some(Self::Md5),
            b"sha1" | b"sha-1" => Some(Self::Sha1),
            b"sha224" | b"sha-224" | b"sha2-224" => Some(Self::Sha224),
            b"sha256" | b"sha-256" | b"sha2-256" => Some(Self::Sha256),
            b"sha384" | b"sha-384" | b"sha2-384" => Some(Self::Sha384),
            b"sha512" | b"sha-512" | b"sha2-512" => Some(Self::Sha512),
            b"blake2b" | b"blake2b-512" | b"blake2b512" | b"blake2" | b"b2" => Some(Self::Blake2b),
            b"blake3" | b"b3" => Some(Self::Blake3),
            _ => None,
        }
    }

    /// `SHA256SUMS`, `data.md5`, `manifest-sha512.txt`, `B3SUMS`.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        // `b2` by itself more often names a batch or a Backblaze bucket than an algorithm.
        name.rsplit(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| *word != "b2")
            .find_map(|word| {
                let word = word.trim_end_matches("sums").trim_end_matches("sum");
                Self::from_word(word.as_bytes())
            })
    }
}
