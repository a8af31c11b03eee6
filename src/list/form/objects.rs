//! The listings of object stores: `aws s3api list-objects-v2`, `rclone lsjson` and
//! `gcloud storage objects list`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::unsupported;
use crate::digest::Algorithm::{self, Blake3, Md5, Sha1, Sha256, Sha512};
use crate::digest::{DigestBuf, Scheme};
use crate::list::builder::{Builder, Entry};
use crate::list::problem::Problem;

const CUT_SHORT: &str = "the listing says that it was cut short; \
    list again without `--max-items`, `--max-keys` or `--no-paginate`";
const NOT_RECURSIVE: &str = "the listing has folders, and nothing that is in them; \
    list again with `rclone lsjson -R --files-only --hash`";
/// Strongest first.
const RCLONE_HASHES: [Algorithm; 5] = [Sha256, Blake3, Sha512, Sha1, Md5];

/// One element of a listing. Each tool has its own key for the name, which tells them apart.
#[derive(Deserialize)]
pub struct Object {
    #[serde(alias = "Size")]
    size: Option<Value>,

    #[serde(rename = "Key")]
    s3_key: Option<String>,
    #[serde(rename = "ETag")]
    s3_etag: Option<String>,

    #[serde(rename = "Path")]
    rclone_path: Option<String>,
    #[serde(rename = "IsDir", default)]
    rclone_is_dir: bool,
    #[serde(rename = "Hashes")]
    rclone_hashes: Option<BTreeMap<String, Option<String>>>,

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
    relpath: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

/// What a listing says beside its files.
#[derive(Default)]
pub struct Listing {
    pub prefix: Option<String>,
    pub is_cut_short: bool,
    /// rclone has listed a folder in which the globs could choose something.
    has_folder: bool,
    is_recursive: bool,
}

impl Listing {
    pub fn add(&mut self, object: Object, builder: &mut Builder) -> Result<(), Problem> {
        let size = object.size.as_ref().map_or(Ok(None), parse_size)?;
        let mut entry = Entry::new(b"", size, None);
        let is_gcs =
            object.gcs_bucket.is_some() || object.gcs_md5.is_some() || object.gcs_crc32c.is_some();
        let path = if let Some(key) = &object.s3_key {
            entry.digest = (object.s3_etag).and_then(|tag| DigestBuf::etag(tag.as_bytes()));
            key
        } else if let Some(path) = &object.rclone_path {
            self.is_recursive |= path.contains('/');
            if object.rclone_is_dir {
                self.has_folder |= builder.options.choice.reaches_into(&format!("{path}/"));
                return Ok(());
            }
            let hashes = object.rclone_hashes.unwrap_or_default();
            let hash = |it: Algorithm| Some((Scheme::Plain(it), hashes.get(it.name())?));
            entry.digest = first_of(RCLONE_HASHES.into_iter().filter_map(hash))?;
            path
        } else if let Some(name) = object.gcs_name.as_ref().filter(|_| is_gcs) {
            if object.gcs_encoding.as_deref() == Some("gzip") {
                // It is unpacked on the way down, and the listing describes the packed bytes.
                entry.min_size = least_unpacked(entry.size.take());
            } else {
                let md5 = (Scheme::Plain(Md5), &object.gcs_md5);
                entry.digest = first_of([md5, (Scheme::Crc32c, &object.gcs_crc32c)])?;
            }
            name
        } else {
            return Err(object.other_form().into());
        };
        if path.ends_with('/') || object.gcs_replaced.is_some() {
            return Ok(());
        }
        entry.path = path.as_bytes();
        builder.add(entry)
    }

    pub fn finish(self, builder: &mut Builder) -> Result<(), Problem> {
        if self.is_cut_short {
            Err(CUT_SHORT.into())
        } else if self.has_folder && !self.is_recursive {
            Err(NOT_RECURSIVE.into())
        } else {
            let prefix = self.prefix.unwrap_or_default();
            let folder = prefix.rsplit_once('/').map_or("", |(folder, _)| folder);
            builder.apply_prefix(folder.as_bytes())
        }
    }
}

impl Object {
    fn other_form(&self) -> &'static str {
        let keys = [
            ("oid", self.oid),
            ("properties", self.properties),
            ("relpath", self.relpath),
            ("url", self.url),
        ];
        keys.into_iter()
            .find_map(|(key, value)| value.and(unsupported::by_json_key(key)))
            .unwrap_or(unsupported::JSON)
    }
}

/// The least that gzip data of this size unpacks to. Its header may hold a name, and deflate adds
/// at most an eighth.
fn least_unpacked(packed: Option<u64>) -> u64 {
    const EMPTY: u64 = 20;
    const LONGEST_HEADER: u64 = 1024;
    match packed {
        Some(0 | EMPTY) | None => 0,
        Some(size) => (size / 8 * 7).saturating_sub(LONGEST_HEADER).max(1),
    }
}

/// The Cloud Storage API gives a size as a string, some scripts as `1024.0`, and rclone as -1 if
/// it has none.
fn parse_size(size: &Value) -> Result<Option<u64>, &'static str> {
    let whole = match size {
        Value::String(text) => text.parse().ok(),
        _ => (size.as_i64()).or_else(|| size.as_f64()?.to_string().parse().ok()),
    };
    let whole: i64 = whole.ok_or("its size is not a whole number of bytes")?;
    Ok(whole.try_into().ok())
}

fn first_of<'a>(
    digests: impl IntoIterator<Item = (Scheme, &'a Option<String>)>,
) -> Result<Option<DigestBuf>, String> {
    let given = digests.into_iter().find_map(|(scheme, text)| {
        let text = text.as_ref().filter(|text| !text.is_empty())?;
        Some(DigestBuf::hex_or_base64(scheme, text.as_bytes()))
    });
    given.transpose()
}
