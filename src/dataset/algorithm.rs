//! A digest being computed.

use sha2::digest::DynDigest;

use super::Algorithm;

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
            Algorithm::Sha224 => Self::RustCrypto(Box::new(sha2::Sha224::default())),
            Algorithm::Sha384 => Self::RustCrypto(Box::new(sha2::Sha384::default())),
            Algorithm::Blake2b => Self::RustCrypto(Box::new(blake2::Blake2b512::default())),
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
