//! A digest, and its spellings.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::scheme::Scheme;

/// In bytes.
pub const LONGEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    pub scheme: Scheme,
    /// Filled up with zeros.
    bytes: [u8; LONGEST],
}

/// `sha256:HEX`, or `etag:HEX-PARTS`. Receipts store it.
impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (tag, hex) = (self.scheme.tag(), hex::encode(self.bytes()));
        match self.scheme {
            Scheme::ETag { parts: parts @ 1.. } => write!(formatter, "{tag}:{hex}-{parts}"),
            _ => write!(formatter, "{tag}:{hex}"),
        }
    }
}

impl Digest {
    /// `given` has the scheme's length.
    pub fn new(scheme: Scheme, given: &[u8]) -> Self {
        let mut bytes = [0; LONGEST];
        bytes[..given.len()].copy_from_slice(given);
        Self { scheme, bytes }
    }

    pub fn hex(scheme: Scheme, hex: &[u8]) -> Result<Self, String> {
        let mut bytes = [0; LONGEST];
        let digits = scheme.digest_len() * 2;
        if hex.len() == digits && faster_hex::hex_decode(hex, &mut bytes[..digits / 2]).is_ok() {
            return Ok(Self { scheme, bytes });
        }
        let name = scheme.name();
        Err(format!("a {name} checksum is {digits} hex digits"))
    }

    /// For one scheme the two spellings differ in length or padding, so neither passes for the other.
    pub fn hex_or_base64(scheme: Scheme, text: &[u8]) -> Result<Self, String> {
        Self::hex(scheme, text).or_else(|cause| match &STANDARD.decode(text) {
            Ok(bytes) if bytes.len() == scheme.digest_len() => Ok(Self::new(scheme, bytes)),
            _ => Err(format!("{cause}, or the same bytes in base64")),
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

    /// A blob's id, whose length tells which hash its repository uses.
    pub fn git_blob(hex: &[u8]) -> Result<Self, String> {
        Self::hex(Scheme::GitBlob, hex)
            .or_else(|_| Self::hex(Scheme::GitBlobSha256, hex))
            .map_err(|_| "a git blob's id is 40 or 64 hex digits".into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.scheme.digest_len()]
    }
}
