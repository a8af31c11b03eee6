//! Reads a digest as lists spell it, and decides which algorithm made it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Context;
use crate::dataset::checksum::{Algorithm, Digest, Scheme};

pub const KNOWN: &str = "md5, sha1, sha224, sha256, sha384, sha512, blake2b or blake3";
/// Algorithms that are not supported, and whose digests are as long as those of one that is.
pub const LOOKALIKES: [&str; 10] = [
    "sha3",
    "blake2s",
    "keccak",
    "md4",
    "ripemd160",
    "rmd160",
    "sm3",
    "whirlpool",
    "xxh128",
    "xxh3",
];

/// A digest on its way into the arena.
pub struct Decoded {
    scheme: Scheme,
    bytes: [u8; Algorithm::LONGEST_DIGEST],
}

impl Decoded {
    pub fn hex(scheme: Scheme, hex: &[u8]) -> Result<Self, String> {
        let mut bytes = [0; Algorithm::LONGEST_DIGEST];
        if decode_hex(hex, &mut bytes[..scheme.digest_len()]) {
            return Ok(Self { scheme, bytes });
        }
        let (name, digits) = (scheme.name(), scheme.digest_len() * 2);
        Err(format!("a {name} checksum is {digits} hex digits"))
    }

    /// For one scheme the two spellings differ in length or padding, so neither passes for the other.
    pub fn hex_or_base64(scheme: Scheme, text: &[u8]) -> Result<Self, String> {
        Self::hex(scheme, text).or_else(|cause| {
            let mut bytes = [0; Algorithm::LONGEST_DIGEST];
            match STANDARD.decode_slice(text, &mut bytes) {
                Ok(length) if length == scheme.digest_len() => Ok(Self { scheme, bytes }),
                _ => Err(format!("{cause}, or the same bytes in base64")),
            }
        })
    }

    /// `"HEX"` or `"HEX-PARTS"`. Some stores' ETags are neither, and say nothing of the content.
    pub fn etag(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim_matches('"');
        let (hex, parts) = match text.split_once('-') {
            Some((hex, parts)) => (hex, parts.parse().ok().filter(|parts| *parts > 0)?),
            None => (text, 0),
        };
        Self::hex(Scheme::ETag { parts }, hex.as_bytes()).ok()
    }

    pub fn digest(&self) -> Digest<'_> {
        Digest {
            scheme: self.scheme,
            bytes: &self.bytes[..self.scheme.digest_len()],
        }
    }
}

/// What is known of a list's algorithm before any entry is read.
pub struct Hints {
    /// By the `algorithm` field.
    chosen: Option<Algorithm>,
    /// By the manifest's name, which may name one that is not supported.
    named: Result<Option<Algorithm>, &'static str>,
    /// The name ends in `.b2`, which may as well stand for a batch.
    may_be_blake2b: bool,
}

impl Hints {
    pub fn new(context: &Context) -> Self {
        let name = context.file_name.to_ascii_lowercase();
        let words = name.rsplit(|c: char| !c.is_ascii_alphanumeric());
        // Only the last word that says something counts: `whirlpool-galaxy.sums` is of a galaxy.
        let last_word = words
            .map(|word| word.trim_end_matches("sums").trim_end_matches("sum"))
            .find(|word| {
                !matches!(*word, "check" | "txt" | "asc") && word.contains(char::is_alphabetic)
            });
        let lookalike = LOOKALIKES.into_iter().find(|it| Some(*it) == last_word);
        let named = Algorithm::from_file_name(&name);
        Self {
            chosen: context.algorithm,
            named: lookalike.filter(|_| named.is_none()).map_or(Ok(named), Err),
            may_be_blake2b: name.ends_with(".b2"),
        }
    }

    /// Goes by the `algorithm` field, the entry's tag, the manifest's name, and last the length.
    pub fn algorithm(&self, tag: Option<&[u8]>, digits: usize) -> Result<Algorithm, String> {
        let tagged = tag
            .map(|tag| Algorithm::from_word(tag).ok_or_else(|| format!("its tag is not {KNOWN}")));
        match (self.chosen, tagged.transpose()?, self.named) {
            (Some(chosen), Some(tagged), _) if chosen != tagged => Err(format!(
                "it is tagged {}, but `algorithm` is {}",
                tagged.name(),
                chosen.name()
            )),
            (Some(algorithm), ..) | (_, Some(algorithm), _) | (.., Ok(Some(algorithm))) => {
                Ok(algorithm)
            }
            (.., Err(named)) => Err(format!(
                "the list is named for {named}, which is not supported; \
                 use a list of {KNOWN}, or set `algorithm` if the name misleads"
            )),
            (.., Ok(None)) if self.may_be_blake2b && digits == 128 => Ok(Algorithm::Blake2b),
            (.., Ok(None)) => Algorithm::from_hex_len(digits)
                .ok_or_else(|| format!("its checksum is not as long as one of {KNOWN}")),
        }
    }
}

/// By table: the `hex` crate branches on each digit, which took most of the time to read a list.
fn decode_hex(hex: &[u8], digest: &mut [u8]) -> bool {
    const INVALID: u8 = 0xff;
    static VALUES: [u8; 256] = {
        let mut values = [INVALID; 256];
        let mut value = 0;
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let mut all_bits = 0;
    for (byte, &[high, low]) in digest.iter_mut().zip(hex.as_chunks().0) {
        let (high, low) = (VALUES[usize::from(high)], VALUES[usize::from(low)]);
        all_bits |= high | low;
        *byte = high << 4 | low;
    }
    hex.len() == digest.len() * 2 && all_bits != INVALID
}
