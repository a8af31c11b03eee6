//! The listings of object stores: `aws s3api list-objects-v2`, `rclone lsjson` and
//! `gcloud storage objects list`.

use std::fmt;

use serde::de::{Error, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

use super::builder::Listed;
use super::digest::Decoded;
use super::json::Sink;
use super::{Problem, unsupported};
use crate::dataset::checksum::{Algorithm, Scheme};

/// One element of a listing. Each tool has its own key for the name, which tells them apart.
#[derive(Deserialize)]
pub struct Object {
    #[serde(alias = "Size")]
    size: Option<Size>,

    #[serde(rename = "Key")]
    s3_key: Option<String>,
    #[serde(rename = "ETag")]
    s3_etag: Option<String>,

    #[serde(rename = "Path")]
    rclone_path: Option<String>,
    #[serde(rename = "IsDir", default)]
    rclone_is_dir: bool,
    #[serde(rename = "Hashes")]
    rclone_hashes: Option<Box<Hashes>>,

    // The aliases are the API's own names, which gcloud prints with `--raw`.
    #[serde(rename = "name")]
    gcs_name: Option<String>,
    #[serde(rename = "bucket")]
    gcs_bucket: Option<IgnoredAny>,
    #[serde(rename = "md5_hash", alias = "md5Hash")]
    gcs_md5: Option<String>,
    #[serde(rename = "crc32c_hash", alias = "crc32c")]
    gcs_crc32c: Option<String>,
    #[serde(rename = "content_encoding", alias = "contentEncoding")]
    gcs_encoding: Option<String>,
    #[serde(rename = "noncurrent_time", alias = "timeDeleted")]
    gcs_replaced: Option<IgnoredAny>,

    // These belong to listings that are not read, and serve to name them.
    oid: Option<IgnoredAny>,
    properties: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

/// The Cloud Storage API gives numbers as strings, and some scripts give them as `1024.0`.
enum Size {
    Bytes(u64),
    /// rclone's -1.
    Unknown,
    Invalid,
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(SizeVisitor)
    }
}

struct SizeVisitor;

impl Visitor<'_> for SizeVisitor {
    type Value = Size;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a size")
    }

    fn visit_u64<E>(self, size: u64) -> Result<Size, E> {
        Ok(Size::Bytes(size))
    }

    fn visit_i64<E>(self, size: i64) -> Result<Size, E> {
        Ok(size.try_into().map_or(Size::Unknown, Size::Bytes))
    }

    fn visit_f64<E: Error>(self, size: f64) -> Result<Size, E> {
        self.visit_str(&size.to_string())
    }

    fn visit_str<E: Error>(self, size: &str) -> Result<Size, E> {
        size.parse()
            .map_or(Ok(Size::Invalid), |size| self.visit_i64(size))
    }
}

/// The aliases are how rclone spelt them before 1.56.
#[derive(Deserialize)]
struct Hashes {
    sha512: Option<String>,
    sha256: Option<String>,
    blake3: Option<String>,
    #[serde(alias = "SHA-1")]
    sha1: Option<String>,
    #[serde(alias = "MD5")]
    md5: Option<String>,
}

impl Object {
    pub fn add(self, sink: &mut Sink) -> Result<(), Problem> {
        let mut size = match self.size {
            Some(Size::Bytes(size)) => Some(size),
            Some(Size::Unknown) | None => None,
            Some(Size::Invalid) => {
                return Err(sink.refuse("its size is not a whole number of bytes"));
            }
        };
        let is_gcs =
            self.gcs_bucket.is_some() || self.gcs_md5.is_some() || self.gcs_crc32c.is_some();
        let (path, digest) = if let Some(key) = &self.s3_key {
            let etag = self.s3_etag.as_deref();
            (key, Ok(etag.and_then(|tag| Decoded::etag(tag.as_bytes()))))
        } else if let Some(path) = &self.rclone_path {
            let hashes = self.rclone_hashes.as_deref();
            (path, hashes.map_or(Ok(None), Hashes::strongest))
        } else if let Some(name) = self.gcs_name.as_ref().filter(|_| is_gcs) {
            if self.gcs_encoding.as_deref() == Some("gzip") {
                // It is unpacked on the way down, and the listing describes the packed bytes.
                size = None;
                (name, Ok(None))
            } else {
                let md5 = (Scheme::Plain(Algorithm::Md5), &self.gcs_md5);
                (name, first_of([md5, (Scheme::Crc32c, &self.gcs_crc32c)]))
            }
        } else {
            return Err(sink.refuse(self.other_form()));
        };
        if self.rclone_is_dir || path.ends_with('/') || self.gcs_replaced.is_some() {
            return Ok(());
        }
        let digest = digest.map_err(|cause| sink.refuse(cause))?;
        sink.add(Listed {
            path: path.as_bytes(),
            size,
            digest: digest.as_ref().map(Decoded::digest),
        })
    }

    fn other_form(&self) -> &'static str {
        let keys = [
            ("oid", self.oid),
            ("properties", self.properties),
            ("url", self.url),
        ];
        keys.into_iter()
            .find_map(|(key, value)| value.and(unsupported::by_json_key(key)))
            .unwrap_or(unsupported::JSON)
    }
}

impl Hashes {
    fn strongest(&self) -> Result<Option<Decoded>, String> {
        first_of([
            (Scheme::Plain(Algorithm::Sha256), &self.sha256),
            (Scheme::Plain(Algorithm::Blake3), &self.blake3),
            (Scheme::Plain(Algorithm::Sha512), &self.sha512),
            (Scheme::Plain(Algorithm::Sha1), &self.sha1),
            (Scheme::Plain(Algorithm::Md5), &self.md5),
        ])
    }
}

fn first_of<const N: usize>(
    digests: [(Scheme, &Option<String>); N],
) -> Result<Option<Decoded>, String> {
    let given = digests.into_iter().find_map(|(scheme, text)| {
        let text = text.as_ref().filter(|text| !text.is_empty())?;
        Some(Decoded::hex_or_base64(scheme, text.as_bytes()))
    });
    given.transpose()
}

/// What an S3 listing says beside its `Contents`.
#[derive(Default)]
pub struct S3Listing {
    pub has_contents: bool,
    pub prefix: Option<String>,
    pub is_cut_short: bool,
    pub omits_folders: bool,
}

impl S3Listing {
    pub fn finish(&self, sink: &mut Sink) -> Result<(), Problem> {
        if self.is_cut_short {
            return Err(sink.refuse(
                "the listing says that it was cut short; \
                 list again without `--max-items`, `--max-keys` or `--no-paginate`",
            ));
        }
        if self.omits_folders {
            return Err(sink.refuse(
                "the listing leaves out what is in its folders; list again without `--delimiter`",
            ));
        }
        if !self.has_contents {
            return Ok(());
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let folder = prefix.rsplit_once('/').map_or("", |(folder, _)| folder);
        sink.builder.apply_prefix(sink.line(), folder.as_bytes())
    }
}
