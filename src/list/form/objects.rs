//! The listings of object stores: `aws s3api list-objects-v2`, `rclone lsjson` and
//! `gcloud storage objects list`.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use super::unsupported;
use crate::digest::Digest;
use crate::digest::Scheme::{self, Blake3, Crc32c, Md5, Sha1, Sha256, Sha512};
use crate::list::builder::{Builder, Entry};
use crate::list::json::Json;
use crate::list::problem::Problem;

const CUT_SHORT: &str = "the listing says that it was cut short; \
    list again without `--max-items`, `--max-keys` or `--no-paginate`";
const NOT_RECURSIVE: &str = "the listing has folders, and nothing that is in them; \
    list again with `rclone lsjson -R --files-only --hash`";
/// Only Cloud Storage has these.
const GCS_KEYS: [&str; 5] = ["bucket", "md5_hash", "md5Hash", "crc32c_hash", "crc32c"];
/// Strongest first.
const RCLONE_HASHES: [Scheme; 5] = [Sha256, Blake3, Sha512, Sha1, Md5];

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
    /// Reads the array of its objects, which has been entered.
    pub fn read(
        &mut self,
        json: &mut Json<impl Read>,
        builder: &mut Builder,
    ) -> Result<(), Problem> {
        while json.next()?.is_some() {
            let mut object = Object::default();
            json.enter()?;
            while let Some(key) = json.next()? {
                object.read(&key, json)?;
            }
            self.add(object, builder)?;
        }
        Ok(())
    }

    fn add(&mut self, object: Object, builder: &mut Builder) -> Result<(), Problem> {
        let path = object.path.or(object.gcs_name.filter(|_| object.is_gcs));
        let path = path.ok_or(object.other_form.unwrap_or(unsupported::JSON))?;
        let choice = &builder.options.choice;
        self.is_recursive |= path.contains('/');
        self.has_folder |= object.is_folder && choice.reaches_into(&format!("{path}/"));
        if object.is_folder || object.is_replaced || path.ends_with('/') {
            return Ok(());
        }
        let mut entry = Entry::new(path.as_bytes(), object.size, object.digest);
        if object.is_packed {
            (entry.min_size, entry.digest) = (least_unpacked(entry.size.take()), None);
        }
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

/// One element of a listing.
#[derive(Default)]
struct Object {
    path: Option<String>,
    /// Much other JSON has a `name` too.
    gcs_name: Option<String>,
    is_gcs: bool,
    size: Option<u64>,
    digest: Option<Digest>,
    is_folder: bool,
    /// It is unpacked on the way down, and the listing describes the packed bytes.
    is_packed: bool,
    is_replaced: bool,
    other_form: Option<&'static str>,
}

impl Object {
    /// Keys with a capital are the AWS CLI's and rclone's. gcloud has the API's own with `--raw`.
    fn read(&mut self, key: &str, json: &mut Json<impl Read>) -> Result<(), Problem> {
        self.is_gcs |= GCS_KEYS.contains(&key);
        let mut text = || json.read::<Option<String>>();
        match key {
            "Key" | "Path" => self.path = text()?,
            "name" => self.gcs_name = text()?,
            "Size" | "size" => self.size = parse_size(&json.read()?)?,
            "IsDir" => self.is_folder = json.read()?,
            "ETag" => self.digest = text()?.and_then(|tag| Digest::etag(tag.as_bytes())),
            "Hashes" => self.digest = strongest(json.read::<Option<_>>()?.unwrap_or_default())?,
            "md5_hash" | "md5Hash" => self.digest = digest(Md5, text()?)?.or(self.digest),
            "crc32c_hash" | "crc32c" => self.digest = self.digest.or(digest(Crc32c, text()?)?),
            "content_encoding" | "contentEncoding" => {
                self.is_packed = text()?.is_some_and(|it| it == "gzip")
            }
            "noncurrent_time" | "timeDeleted" => self.is_replaced = text()?.is_some(),
            _ => {
                self.other_form = self.other_form.or(unsupported::by_json_key(key));
                json.skip()?;
            }
        }
        Ok(())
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
pub fn parse_size(size: &Value) -> Result<Option<u64>, &'static str> {
    let whole = match size {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        _ => (size.as_i64()).or_else(|| size.as_f64()?.to_string().parse().ok()),
    };
    let whole: i64 = whole.ok_or("its size is not a whole number of bytes")?;
    Ok(whole.try_into().ok())
}

fn strongest(mut hashes: BTreeMap<String, Option<String>>) -> Result<Option<Digest>, String> {
    let given = |it: Scheme| digest(it, hashes.remove(it.name())?).transpose();
    RCLONE_HASHES.into_iter().find_map(given).transpose()
}

fn digest(scheme: Scheme, text: Option<String>) -> Result<Option<Digest>, String> {
    let text = text.filter(|text| !text.is_empty());
    text.map(|text| Digest::hex_or_base64(scheme, text.as_bytes()))
        .transpose()
}
