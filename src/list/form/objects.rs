//! The listings of object stores: `aws s3api list-objects-v2`, `rclone lsjson` and
//! `gcloud storage objects list`.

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
    pub fn read(&mut self, json: &mut Json<impl Read>, to: &mut Builder) -> Result<(), Problem> {
        while json.next()?.is_some() {
            self.add(json.read()?, to)?;
        }
        Ok(())
    }

    /// Keys with a capital are the AWS CLI's and rclone's. gcloud has the API's own with `--raw`.
    fn add(&mut self, object: Value, builder: &mut Builder) -> Result<(), Problem> {
        let field = |keys: &[&str]| keys.iter().find_map(|key| object.get(key));
        let text = |keys: &[&str]| field(keys).and_then(Value::as_str);
        let (md5, crc32c) = (
            field(&["md5_hash", "md5Hash"]),
            field(&["crc32c_hash", "crc32c"]),
        );
        // Much other JSON has a `name` too.
        let gcs_name = md5
            .or(crc32c)
            .or(field(&["bucket"]))
            .and_then(|_| text(&["name"]));
        let Some(path) = text(&["Key", "Path"]).or(gcs_name) else {
            let mut keys = object.as_object().into_iter().flat_map(|it| it.keys());
            let form = keys.find_map(|key| unsupported::by_json_key(key));
            return Err(form.unwrap_or(unsupported::JSON).into());
        };
        self.is_recursive |= path.contains('/');
        if object["IsDir"] == true {
            self.has_folder |= builder.options.choice.reaches_into(&format!("{path}/"));
            return Ok(());
        }
        if path.ends_with('/') || text(&["noncurrent_time", "timeDeleted"]).is_some() {
            return Ok(());
        }
        let size = field(&["Size", "size"]).map_or(Ok(None), parse_size)?;
        let mut entry = Entry::new(path.as_bytes(), size, None);
        if let Some(tag) = text(&["ETag"]) {
            entry.digest = Digest::etag(tag.as_bytes());
        } else if text(&["content_encoding", "contentEncoding"]) == Some("gzip") {
            // It is unpacked on the way down, and the listing describes the packed bytes.
            entry.min_size = least_unpacked(entry.size.take());
        } else {
            let rclone = RCLONE_HASHES.map(|it| (it, object["Hashes"].get(it.tag())));
            entry.digest = first_of(rclone.into_iter().chain([(Md5, md5), (Crc32c, crc32c)]))?;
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

fn first_of<'a>(
    mut hashes: impl Iterator<Item = (Scheme, Option<&'a Value>)>,
) -> Result<Option<Digest>, String> {
    let given = hashes.find_map(|(scheme, value)| {
        let text = value.filter(|it| !it.is_null() && **it != "")?.as_str();
        Some(Digest::hex_or_base64(
            scheme,
            text.unwrap_or_default().as_bytes(),
        ))
    });
    given.transpose()
}
