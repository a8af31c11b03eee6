//! The checksum that a file should have, and how stores state one in a reply's headers.

use http::HeaderMap;

use crate::digest::{Digest, Scheme};
use crate::list::receipt::Proof;

/// The best first.
const S3_CHECKSUMS: [(&str, Scheme); 5] = [
    ("x-amz-checksum-sha256", Scheme::Sha256),
    ("x-amz-checksum-crc64nvme", Scheme::Crc64Nvme),
    ("x-amz-checksum-crc32c", Scheme::Crc32c),
    ("x-amz-checksum-crc32", Scheme::Crc32),
    ("x-amz-checksum-sha1", Scheme::Sha1),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stated {
    pub digest: Digest,
    /// If not 0, `digest` is taken over the digests of this many parts.
    pub parts: u16,
    pub by: Witness,
}

/// Who states a checksum, which decides what it means when a file keeps differing from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Witness {
    Store,
    /// The store, but the value may be no checksum, or one of parts whose sizes are not known.
    Perhaps,
    User,
    /// With the proof that the file had when it was first fetched.
    Receipt(Proof),
}

impl Stated {
    pub fn new(digest: Digest, by: Witness) -> Self {
        Self {
            digest,
            parts: 0,
            by,
        }
    }

    pub fn scheme(&self) -> Scheme {
        self.digest.scheme
    }

    pub fn bytes(&self) -> &[u8] {
        self.digest.bytes()
    }

    /// `is_whole` unless the reply is of a range, which some of the headers would then describe.
    pub fn in_headers(headers: &HeaderMap, is_whole: bool, etag_may_be_md5: bool) -> Option<Self> {
        let of_s3 = || s3_checksum(headers).filter(|_| is_whole);
        let md5 = || {
            let content = text(headers, "content-md5").filter(|_| is_whole);
            sure(
                Scheme::Md5,
                text(headers, "x-ms-blob-content-md5").or(content)?,
            )
        };
        let etag = || s3_etag(headers).filter(|_| etag_may_be_md5);
        of_s3()
            .or_else(|| google_hash(headers))
            .or_else(md5)
            .or_else(etag)
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn sure(scheme: Scheme, value: &str) -> Option<Stated> {
    let digest = Digest::hex_or_base64(scheme, value.as_bytes()).ok()?;
    Some(Stated::new(digest, Witness::Store))
}

/// `VALUE` or `VALUE-PARTS`.
fn doubtful(scheme: Scheme, value: &str) -> Option<Stated> {
    let (value, parts) = value.split_once('-').unwrap_or((value, "0"));
    Some(Stated {
        digest: sure(scheme, value)?.digest,
        parts: parts.parse().ok()?,
        by: Witness::Perhaps,
    })
}

fn s3_checksum(headers: &HeaderMap) -> Option<Stated> {
    let is_multipart = text(headers, "etag").is_some_and(|etag| etag.contains('-'));
    let is_of_whole = text(headers, "x-amz-checksum-type") == Some("FULL_OBJECT");
    S3_CHECKSUMS.into_iter().find_map(|(name, scheme)| {
        let value = text(headers, name)?;
        if is_multipart && !is_of_whole && scheme != Scheme::Crc64Nvme {
            doubtful(scheme, value)
        } else {
            sure(scheme, value)
        }
    })
}

fn s3_etag(headers: &HeaderMap) -> Option<Stated> {
    let encryption = text(headers, "x-amz-server-side-encryption").unwrap_or_default();
    let has_own_key = headers.contains_key("x-amz-server-side-encryption-customer-algorithm");
    if encryption.starts_with("aws:kms") || has_own_key {
        return None;
    }
    doubtful(Scheme::Md5, text(headers, "etag")?.trim_matches('"'))
}

fn google_hash(headers: &HeaderMap) -> Option<Stated> {
    // The hashes are of the stored bytes, and Google unpacks those for some requests.
    let is_stored_packed = text(headers, "x-goog-stored-content-encoding") == Some("gzip");
    if is_stored_packed && text(headers, "content-encoding") != Some("gzip") {
        return None;
    }
    let find = |prefix: &str, scheme| {
        let values = headers.get_all("x-goog-hash").into_iter();
        let mut hashes = values.flat_map(|value| value.to_str().unwrap_or_default().split(','));
        hashes.find_map(|hash| sure(scheme, hash.trim().strip_prefix(prefix)?))
    };
    find("crc32c=", Scheme::Crc32c).or_else(|| find("md5=", Scheme::Md5))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETAG: (&str, &str) = ("etag", "\"900150983cd24fb0d6963f7d28e17f72\"");
    const OF_PARTS: (&str, &str) = ("etag", "\"900150983cd24fb0d6963f7d28e17f72-3\"");
    const CONTENT_MD5: (&str, &str) = ("content-md5", "kAFQmDzST7DWlj99KOF/cg==");

    fn read(headers: &[(&str, &str)], is_whole: bool) -> Option<(Scheme, u16, Witness)> {
        let pair = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let headers = HeaderMap::from_iter(headers.iter().map(pair));
        let stated = Stated::in_headers(&headers, is_whole, true)?;
        Some((stated.scheme(), stated.parts, stated.by))
    }

    #[test]
    fn the_best_checksum_is_taken_and_an_etag_is_never_sure() {
        let google = (
            "x-goog-hash",
            "md5=kAFQmDzST7DWlj99KOF/cg==, crc32c=Nks/tw==",
        );
        let composite = ("x-amz-checksum-crc32", "NSRBwg==-3");
        let cases: [(&[_], _); 5] = [
            (&[ETAG], (Scheme::Md5, 0, Witness::Perhaps)),
            (&[OF_PARTS], (Scheme::Md5, 3, Witness::Perhaps)),
            (&[ETAG, CONTENT_MD5], (Scheme::Md5, 0, Witness::Store)),
            (&[ETAG, google], (Scheme::Crc32c, 0, Witness::Store)),
            (&[OF_PARTS, composite], (Scheme::Crc32, 3, Witness::Perhaps)),
        ];
        for (headers, expected) in cases {
            assert_eq!(read(headers, true), Some(expected));
        }
    }

    #[test]
    fn what_is_not_of_the_whole_content_is_passed_over() {
        let kms = ("x-amz-server-side-encryption", "aws:kms");
        assert_eq!(read(&[ETAG, kms], true), None);
        assert_eq!(read(&[("etag", "\"0x8DE1F2\"")], true), None);
        assert_eq!(read(&[CONTENT_MD5], false), None);
    }
}
