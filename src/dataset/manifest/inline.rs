//! The `files` of a gate.

use super::Problem;
use super::builder::{Builder, Listed};
use crate::dataset::checksum::{Algorithm, Digest, Scheme};
use crate::gate::kind::dataset::File;

pub fn read(files: &[File], builder: &mut Builder) -> Result<(), Problem> {
    for (number, file) in (1..).zip(files) {
        let digests = [
            digest(Algorithm::Sha256, &file.sha256),
            digest(Algorithm::Sha512, &file.sha512),
            digest(Algorithm::Md5, &file.md5),
            digest(Algorithm::Blake3, &file.blake3),
        ];
        // The builder merges what is said of one path.
        for digest in digests {
            let (path, size) = (file.path.as_bytes(), file.size);
            builder.add(number, Listed { path, size, digest })?;
        }
    }
    Ok(())
}

fn digest<const N: usize>(algorithm: Algorithm, bytes: &Option<[u8; N]>) -> Option<Digest<'_>> {
    Some(Digest {
        scheme: Scheme::Plain(algorithm),
        bytes: bytes.as_ref()?,
    })
}
