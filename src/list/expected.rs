//! What a list says of one file, and how that is packed.

use crate::digest::{Digest, Scheme};

// Each packed fact starts with one of these, or with its scheme's place in `Scheme::ALL`.
const MIN_SIZE: u8 = 0xfd;
const ETAG: u8 = 0xfe;
const SIZE: u8 = 0xff;

/// With neither a size nor a digest, the list gives only the file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expected<'a> {
    pub size: Option<u64>,
    /// Above 0 only for an object that is unpacked on its way down, and so has no `size`.
    pub min_size: u64,
    /// The file must match every one.
    pub digests: Digests<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digests<'a>(&'a [u8]);

impl<'a> Expected<'a> {
    pub fn allows_size(&self, size: u64) -> bool {
        self.size.map_or(size >= self.min_size, |it| it == size)
    }

    pub(super) fn unpack(packed: &'a [u8]) -> Self {
        let (size, min_size, digests) = match packed.split_first_chunk::<9>() {
            Some((&[SIZE, size @ ..], rest)) => (Some(u64::from_le_bytes(size)), 0, rest),
            Some((&[MIN_SIZE, size @ ..], rest)) => (None, u64::from_le_bytes(size), rest),
            _ => (None, 0, packed),
        };
        Self {
            size,
            min_size,
            digests: Digests(digests),
        }
    }

    /// Writes this to `packed`, with one more digest if there is one.
    pub(super) fn pack(&self, added: Option<Digest>, packed: &mut Vec<u8>) {
        packed.clear();
        if self.size.is_some() || self.min_size > 0 {
            packed.push(if self.size.is_some() { SIZE } else { MIN_SIZE });
            packed.extend(self.size.unwrap_or(self.min_size).to_le_bytes());
        }
        packed.extend_from_slice(self.digests.0);
        let Some(Digest { scheme, bytes }) = added else {
            return;
        };
        if let Scheme::ETag { parts } = scheme {
            packed.push(ETAG);
            packed.extend(parts.to_le_bytes());
        } else {
            let place = Scheme::ALL.iter().position(|known| *known == scheme);
            packed.push(place.expect("every other scheme is there") as u8);
        }
        packed.extend_from_slice(bytes);
    }
}

impl<'a> Digests<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Stored fingerprints are taken over these, so the packing must not change.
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
                [place, rest @ ..] => (Scheme::ALL[usize::from(*place)], rest),
            };
            let (bytes, rest) = rest.split_at(scheme.digest_len());
            packed = rest;
            Some(Digest { scheme, bytes })
        })
    }
}
