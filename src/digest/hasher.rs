//! Computes digests from a stream of bytes, and compares them with those that are wanted.

use blake3::hazmat::HasherExt;
use crc_fast::CrcAlgorithm;
use fast_md5::Md5;
use sha2::digest::DynDigest;

use super::etag::{Multipart, part_sizes};
use super::scheme::Scheme;
use super::value::{Digest, LONGEST};

pub struct Hasher {
    scheme: Scheme,
    state: State,
}

enum State {
    RustCrypto(Box<dyn DynDigest + Send + Sync>),
    Blake3(Box<blake3::Hasher>),
    /// Of one piece of a file.
    Subtree(Box<blake3::Hasher>),
    Md5(Md5),
    Crc(Box<crc_fast::Digest>),
    /// One for each part size that the upload may have used, and at least one.
    Multipart(Vec<Multipart>),
}

impl Hasher {
    /// `size` is the whole file's, and matters if [`Scheme::needs_size`]. `part_size` is that of a
    /// multipart upload, if it is known. `None` for an ETag that no known part size fits.
    pub fn new(scheme: Scheme, size: u64, part_size: Option<u64>) -> Option<Self> {
        fn of<D: DynDigest + Default + Send + Sync + 'static>() -> State {
            State::RustCrypto(Box::<D>::default())
        }
        let crc = |algorithm| State::Crc(Box::new(crc_fast::Digest::new(algorithm)));
        let state = match scheme {
            Scheme::Md5 | Scheme::ETag { parts: 0 } => State::Md5(Md5::new()),
            Scheme::Sha1 | Scheme::GitBlob => of::<sha1::Sha1>(),
            Scheme::Sha224 => of::<sha2::Sha224>(),
            Scheme::Sha256 | Scheme::GitBlobSha256 => of::<sha2::Sha256>(),
            Scheme::Sha384 => of::<sha2::Sha384>(),
            Scheme::Sha512 => of::<sha2::Sha512>(),
            Scheme::Blake2b => of::<blake2::Blake2b512>(),
            Scheme::Blake3 => State::Blake3(Box::default()),
            Scheme::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc),
            Scheme::Crc32c => crc(CrcAlgorithm::Crc32Iscsi),
            Scheme::Crc64Nvme => crc(CrcAlgorithm::Crc64Nvme),
            Scheme::ETag { parts } => match part_sizes(size, parts, part_size) {
                sizes if sizes.is_empty() => return None,
                sizes => State::Multipart(sizes.into_iter().map(Multipart::new).collect()),
            },
        };
        let mut hasher = Self { scheme, state };
        if matches!(scheme, Scheme::GitBlob | Scheme::GitBlobSha256) {
            hasher.update(format!("blob {size}\0").as_bytes());
        }
        Some(hasher)
    }

    /// For the piece at `start` of a file that has [`Pieces`](super::Pieces) in this scheme.
    pub fn of_piece(scheme: Scheme, start: u64) -> Self {
        let state = match scheme {
            Scheme::ETag { .. } => State::Md5(Md5::new()),
            _ => State::Subtree(blake3::Hasher::new().set_input_offset(start).clone().into()),
        };
        Self { scheme, state }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::RustCrypto(hasher) => hasher.update(bytes),
            State::Blake3(hasher) | State::Subtree(hasher) => _ = hasher.update(bytes),
            State::Md5(hasher) => hasher.update(bytes),
            State::Crc(crc) => crc.update(bytes),
            State::Multipart(candidates) => candidates.iter_mut().for_each(|it| it.update(bytes)),
        }
    }

    /// A multipart ETag matches if it does with any of the part sizes.
    pub fn matches(self, expected: &[u8]) -> bool {
        match self.state {
            State::Multipart(all) => all.into_iter().any(|it| it.finish() == expected),
            _ => self.finish().bytes() == expected,
        }
    }

    /// A multipart ETag is given for the first of the part sizes.
    pub fn finish(self) -> Digest {
        let scheme = self.scheme;
        let own = |bytes: &[u8]| Digest::new(scheme, bytes);
        match self.state {
            State::RustCrypto(mut hasher) => {
                let bytes = &mut [0; LONGEST][..scheme.digest_len()];
                let finished = hasher.finalize_into_reset(bytes);
                finished.expect("the scheme knows its length");
                own(bytes)
            }
            State::Blake3(hasher) => own(hasher.finalize().as_bytes()),
            State::Subtree(hasher) => own(&hasher.finalize_non_root()),
            State::Md5(hasher) => own(&hasher.finalize()),
            State::Crc(crc) => own(&crc.finalize().to_be_bytes()[8 - scheme.digest_len()..]),
            State::Multipart(mut candidates) => own(&candidates.swap_remove(0).finish()),
        }
    }
}

/// What a file's bytes should hash to.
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
        let mut hashers = Vec::with_capacity(self.digests.len());
        for digest in &self.digests {
            hashers.push(Hasher::new(digest.scheme, size, self.part_size)?);
        }
        Some(hashers)
    }

    /// The scheme of the first digest that its hasher does not give.
    pub fn mismatch(&self, hashers: Vec<Hasher>) -> Option<Scheme> {
        let mut pairs = self.digests.iter().zip(hashers);
        pairs
            .find_map(|(digest, hasher)| (!hasher.matches(digest.bytes())).then_some(digest.scheme))
    }
}
