//! Computes every digest of a file in one pass over its bytes.

use fast_md5::Md5;
use sha2::digest::DynDigest;

use super::etag::{self, Multipart};
use super::file::{Flaw, Wanted};
use crate::dataset::checksum::{Algorithm, Scheme};

/// One hasher for each of a file's digests, in their order.
pub struct Hashers(Vec<Hasher>);

impl Hashers {
    /// `size` is the whole file's, on which git's hash and a multipart ETag depend.
    pub fn new(wanted: &Wanted, size: u64) -> Result<Self, Flaw> {
        let hashers = wanted
            .digests
            .iter()
            .map(|digest| Hasher::new(digest.scheme, size, wanted.part_size));
        hashers.collect::<Result<_, _>>().map(Self)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        for hasher in &mut self.0 {
            hasher.update(bytes);
        }
    }

    /// `wanted` must have the schemes that these were made for.
    pub fn compare(self, wanted: &Wanted) -> Result<(), Flaw> {
        for (hasher, digest) in self.0.into_iter().zip(wanted.digests) {
            if !hasher.matches(digest.bytes) {
                return Err(Flaw::Mismatch(digest.scheme));
            }
        }
        Ok(())
    }
}

enum Hasher {
    RustCrypto(Box<dyn DynDigest + Send>),
    Blake3(Box<blake3::Hasher>),
    Md5(Md5),
    Crc32c(u32),
    /// One for each part size that the upload may have used.
    Multipart(Vec<Multipart>),
}

impl Hasher {
    fn new(scheme: Scheme, size: u64, part_size: Option<u64>) -> Result<Self, Flaw> {
        fn of<D: DynDigest + Default + Send + 'static>() -> Hasher {
            Hasher::RustCrypto(Box::<D>::default())
        }
        Ok(match scheme {
            Scheme::Plain(Algorithm::Md5) | Scheme::ETag { parts: 0 } => Self::Md5(Md5::new()),
            Scheme::Plain(Algorithm::Sha1) => of::<sha1::Sha1>(),
            Scheme::Plain(Algorithm::Sha224) => of::<sha2::Sha224>(),
            Scheme::Plain(Algorithm::Sha256) => of::<sha2::Sha256>(),
            Scheme::Plain(Algorithm::Sha384) => of::<sha2::Sha384>(),
            Scheme::Plain(Algorithm::Sha512) => of::<sha2::Sha512>(),
            Scheme::Plain(Algorithm::Blake2b) => of::<blake2::Blake2b512>(),
            Scheme::Plain(Algorithm::Blake3) => Self::Blake3(Box::default()),
            Scheme::Crc32c => Self::Crc32c(0),
            Scheme::GitBlob => {
                let mut hasher = of::<sha1::Sha1>();
                hasher.update(format!("blob {size}\0").as_bytes());
                hasher
            }
            Scheme::ETag { parts } => {
                let sizes = etag::part_sizes(size, parts, part_size);
                if sizes.is_empty() {
                    return Err(Flaw::UnknownPartSize);
                }
                Self::Multipart(sizes.into_iter().map(Multipart::new).collect())
            }
        })
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::RustCrypto(hasher) => hasher.update(bytes),
            Self::Blake3(hasher) => _ = hasher.update(bytes),
            Self::Md5(hasher) => hasher.update(bytes),
            Self::Crc32c(crc) => *crc = crc32c::crc32c_append(*crc, bytes),
            Self::Multipart(candidates) => candidates
                .iter_mut()
                .for_each(|candidate| candidate.update(bytes)),
        }
    }

    fn matches(self, expected: &[u8]) -> bool {
        match self {
            Self::RustCrypto(mut hasher) => {
                let digest = &mut [0; Algorithm::LONGEST_DIGEST][..hasher.output_size()];
                hasher.finalize_into_reset(digest).is_ok() && digest == expected
            }
            Self::Blake3(hasher) => hasher.finalize() == *expected,
            Self::Md5(hasher) => hasher.finalize() == expected,
            Self::Crc32c(crc) => crc.to_be_bytes() == expected,
            Self::Multipart(candidates) => candidates
                .into_iter()
                .any(|candidate| candidate.finish() == expected),
        }
    }
}
