//! What a list says of one file, and how that is packed.

use crate::digest::{Digest, SCHEMES, Scheme};

// Each packed fact starts with one of these, or with its scheme's place in `SCHEMES`.
const MIN_SIZE: u8 = 0xfd;
const ETAG: u8 = 0xfe;
const SIZE: u8 = 0xff;

/// With neither a size nor a digest, the list gives only the file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expected<'a> {
    pub size: Option<u64>,
    /// Above 0 only for an object that is unpacked on its way down, and so has no `size`.
    pub min_size: u64,
    /// The file must match every one. Stored fingerprints depend on how they are packed.
    pub packed_digests: &'a [u8],
}

impl<'a> Expected<'a> {
    pub fn allows_size(&self, size: u64) -> bool {
        self.size.map_or(size >= self.min_size, |it| it == size)
    }

    pub(super) fn unpack(packed: &'a [u8]) -> Self {
        let (size, min_size, packed_digests) = match packed.split_first_chunk::<9>() {
            Some((&[SIZE, size @ ..], rest)) => (Some(u64::from_le_bytes(size)), 0, rest),
            Some((&[MIN_SIZE, size @ ..], rest)) => (None, u64::from_le_bytes(size), rest),
            _ => (None, 0, packed),
        };
        Self {
            size,
            min_size,
            packed_digests,
        }
    }

    /// Writes this to `packed`, with one more digest if there is one.
    pub(super) fn pack(&self, added: Option<Digest>, packed: &mut Vec<u8>) {
        packed.clear();
        if self.size.is_some() || self.min_size > 0 {
            packed.push(if self.size.is_some() { SIZE } else { MIN_SIZE });
            packed.extend(self.size.unwrap_or(self.min_size).to_le_bytes());
        }
        packed.extend_from_slice(self.packed_digests);
        let Some(digest) = added else { return };
        match digest.scheme {
            Scheme::ETag { parts } => packed.extend([ETAG].into_iter().chain(parts.to_le_bytes())),
            scheme => packed.push(scheme.place() as u8),
        }
        packed.extend_from_slice(digest.bytes());
    }

    pub fn has_digest(&self) -> bool {
        !self.packed_digests.is_empty()
    }

    pub fn digests(self) -> impl Iterator<Item = Digest> {
        let mut packed = self.packed_digests;
        std::iter::from_fn(move || {
            let (scheme, rest) = match packed {
                [] => return None,
                [ETAG, low, high, rest @ ..] => {
                    let parts = u16::from_le_bytes([*low, *high]);
                    (Scheme::ETag { parts }, rest)
                }
                [place, rest @ ..] => (SCHEMES[usize::from(*place)].0, rest),
            };
            let (bytes, rest) = rest.split_at(scheme.digest_len());
            packed = rest;
            Some(Digest::new(scheme, bytes))
        })
    }
}
