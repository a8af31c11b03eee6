//! What a manifest says of one file, and how that is packed in the arena.

use crate::dataset::checksum::{Algorithm, Digest, Scheme};

/// A scheme is packed as its place here. An ETag's number of parts follows in two bytes.
const SCHEMES: [Scheme; 10] = [
    Scheme::Plain(Algorithm::Md5),
    Scheme::Plain(Algorithm::Sha1),
    Scheme::Plain(Algorithm::Sha224),
    Scheme::Plain(Algorithm::Sha256),
    Scheme::Plain(Algorithm::Sha384),
    Scheme::Plain(Algorithm::Sha512),
    Scheme::Plain(Algorithm::Blake2b),
    Scheme::Plain(Algorithm::Blake3),
    Scheme::Crc32c,
    Scheme::GitBlob,
];
const ETAG: u8 = 0xfe;
const SIZE: u8 = 0xff;

/// With neither a size nor a digest, the manifest gives only the file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expected<'a> {
    pub size: Option<u64>,
    /// The file must match every one.
    pub digests: Digests<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digests<'a>(&'a [u8]);

impl<'a> Expected<'a> {
    pub(super) fn unpack(packed: &'a [u8]) -> Self {
        let sized = packed.strip_prefix(&[SIZE]);
        match sized.and_then(<[u8]>::split_first_chunk) {
            Some((size, digests)) => Self {
                size: Some(u64::from_le_bytes(*size)),
                digests: Digests(digests),
            },
            None => Self {
                size: None,
                digests: Digests(packed),
            },
        }
    }
}

pub(super) fn pack<'a>(
    size: Option<u64>,
    digests: impl IntoIterator<Item = Digest<'a>>,
    packed: &mut Vec<u8>,
) {
    if let Some(size) = size {
        packed.push(SIZE);
        packed.extend(size.to_le_bytes());
    }
    for Digest { scheme, bytes } in digests {
        if let Scheme::ETag { parts } = scheme {
            packed.push(ETAG);
            packed.extend(parts.to_le_bytes());
        } else {
            let place = SCHEMES.iter().position(|known| *known == scheme);
            packed.push(place.expect("every scheme is in SCHEMES") as u8);
        }
        packed.extend_from_slice(bytes);
    }
}

impl<'a> Digests<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Equal for equal digests, in every run of the program.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = Digest<'a>> {
        let mut packed = self.0;
        std::iter::from_fn(move || {
            let (scheme, rest) = match packed {
                [] => return None,
                [ETAG, low, high, rest @ ..] => {
                    let parts = u16::from_le_bytes([*low, *high]);
                    (Scheme::ETag { parts }, rest)
                }
                [place, rest @ ..] => (SCHEMES[usize::from(*place)], rest),
            };
            let (bytes, rest) = rest.split_at(scheme.digest_len());
            packed = rest;
            Some(Digest { scheme, bytes })
        })
    }
}
