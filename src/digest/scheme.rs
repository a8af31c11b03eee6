//! The ways in which lists and stores make a digest from a file's bytes, and their names.

use std::mem::discriminant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Blake2b,
    Blake3,
    // The CRCs are big-endian, as the stores give them.
    Crc32,
    Crc32c,
    Crc64Nvme,
    /// The SHA-1 of `blob SIZE\0` and the content.
    GitBlob,
    /// The same, in a repository that uses SHA-256.
    GitBlobSha256,
    /// S3's: the MD5 of the parts' MD5s. With `parts: 0`, the MD5 of the content.
    ETag {
        parts: u16,
    },
}

/// Each scheme, the bytes of its digest, and the names that tools give it. The first name is ours.
/// Stored fingerprints depend on the order, so add only at the end.
pub const SCHEMES: [(Scheme, usize, &[&str]); 14] = [
    (Scheme::Md5, 16, &["md5"]),
    (Scheme::Sha1, 20, &["sha1", "sha-1"]),
    (Scheme::Sha224, 28, &["sha224", "sha-224", "sha2-224"]),
    (Scheme::Sha256, 32, &["sha256", "sha-256", "sha2-256"]),
    (Scheme::Sha384, 48, &["sha384", "sha-384", "sha2-384"]),
    (Scheme::Sha512, 64, &["sha512", "sha-512", "sha2-512"]),
    (Scheme::Blake2b, 64, BLAKE2B_NAMES),
    (Scheme::Blake3, 32, &["blake3", "b3"]),
    (Scheme::Crc32c, 4, &["crc32c"]),
    (Scheme::GitBlob, 20, &["git-sha1"]),
    (Scheme::Crc64Nvme, 8, &["crc64nvme"]),
    (Scheme::GitBlobSha256, 32, &["git-sha256"]),
    (Scheme::Crc32, 4, &["crc32"]),
    (Scheme::ETag { parts: 0 }, 16, &["etag"]),
];
const BLAKE2B_NAMES: &[&str] = &["blake2b", "blake2b-512", "blake2b512", "blake2", "b2"];
/// Checksum lists use the first so many.
const IN_CHECKSUM_LISTS: usize = 8;

impl Scheme {
    /// For a checksum list. BLAKE2b and BLAKE3 have the lengths of SHA-2s, which come first.
    pub fn from_hex_len(digits: usize) -> Option<Self> {
        let mut rows = SCHEMES[..IN_CHECKSUM_LISTS].iter();
        Some(rows.find(|row| row.1 * 2 == digits)?.0)
    }

    /// Reads a tag in a checksum list, or one word of its name.
    pub fn from_word(word: &[u8]) -> Option<Self> {
        let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(word);
        let mut rows = SCHEMES[..IN_CHECKSUM_LISTS].iter();
        Some(rows.find(|row| row.2.iter().any(is_it))?.0)
    }

    /// In [`SCHEMES`].
    pub fn place(self) -> usize {
        let is_it = |row: &(Self, _, _)| discriminant(&row.0) == discriminant(&self);
        SCHEMES.iter().position(is_it).expect("each has a row")
    }

    /// For messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::GitBlob | Self::GitBlobSha256 => "git blob",
            Self::ETag { .. } => "ETag",
            _ => self.tag(),
        }
    }

    /// What stands before a digest's `:`. Receipts store it.
    pub fn tag(self) -> &'static str {
        SCHEMES[self.place()].2[0]
    }

    /// In bytes.
    pub fn digest_len(self) -> usize {
        SCHEMES[self.place()].1
    }

    /// Whether hashing cannot begin until the file's whole size is known.
    pub fn needs_size(self) -> bool {
        let is_in_parts = matches!(self, Self::ETag { parts: 1.. });
        is_in_parts || matches!(self, Self::GitBlob | Self::GitBlobSha256)
    }
}
