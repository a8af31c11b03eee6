//! Reads a list in JSON as a stream. Its keys tell a store's listing, an image manifest, a model's
//! index, and the `trees/COMMIT.json` of the Hugging Face client.

use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::objects::Listing;
use super::oci::Image;
use super::unsupported;
use crate::digest::{Digest, Scheme};
use crate::list::builder::{Builder, Entry};
use crate::list::json::{Error, Json};
use crate::list::problem::Problem;

const MAX_DEPTH: usize = 128;
const TOO_LONG: &str = "it is longer than the limit of 16 KiB for a name, or 64 KiB for an entry";
const DELIMITED: &str =
    "the listing leaves out what is in its folders; list again without `--delimiter`";
const NEWER_TREE: &str =
    "its `format_version` is not 1; upgrade nodegate, or use an older Hugging Face client";

pub fn recognises(head: &[u8], file_name: &str) -> bool {
    match head.trim_ascii_start() {
        // A table's title may be in brackets.
        [b'[', next, ..] if next.is_ascii_alphabetic() => is_index_name(file_name),
        text => matches!(text, [b'[' | b'{', ..]) || is_index_name(file_name),
    }
}

fn is_index_name(file_name: &str) -> bool {
    file_name.to_ascii_lowercase().ends_with(".index.json")
}

pub fn read(text: impl Read, builder: &mut Builder) -> Result<(), Problem> {
    let mut json = Json::new(text, MAX_DEPTH);
    read_document(&mut json, builder).map_err(|mut problem| {
        if builder.list.is_index && problem == unsupported::JSON.into() {
            problem = "expected a `weight_map` from tensors to file names".into();
        }
        problem.at(json.line())
    })
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::TooLong => TOO_LONG.into(),
            Error::TooDeep => format!("it is nested deeper than the limit of {MAX_DEPTH}").into(),
            Error::CutShort => "the JSON is cut short".into(),
            Error::Invalid => "it is not valid JSON".into(),
            Error::Unexpected => unsupported::JSON.into(),
            Error::Io(error) => Self::unreadable(error),
        }
    }
}

fn read_document(json: &mut Json<impl Read>, builder: &mut Builder) -> Result<(), Problem> {
    builder.list.is_index = is_index_name(builder.options.file_name);
    if json.enter()? {
        read_members(json, builder)?;
    } else {
        let mut listing = Listing::default();
        listing.read(json, builder)?;
        listing.finish(builder)?;
    }
    Ok(json.end()?)
}

fn read_members(json: &mut Json<impl Read>, builder: &mut Builder) -> Result<(), Problem> {
    // An index may have any keys beside its `weight_map`.
    let is_index = builder.list.is_index;
    let (mut listing, mut image) = (Listing::default(), Image::default());
    let (mut is_known, mut other_form, mut tree_version) = (is_index, None, None);
    while let Some(key) = json.next()? {
        let has_entries = matches!(&*key, "weight_map" | "Contents" | "files" | "layers");
        // An empty listing has only these.
        is_known |= has_entries || matches!(&*key, "Prefix" | "RequestCharged" | "KeyCount");
        match &*key {
            "weight_map" => read_shards(json, builder)?,
            _ if is_index => json.skip()?,
            "Contents" => {
                builder.await_prefix();
                json.enter()?;
                listing.read(json, builder)?;
            }
            "Prefix" => listing.prefix = json.read()?,
            "NextToken" | "NextContinuationToken" | "NextMarker" => {
                listing.is_cut_short |= json.read::<Option<IgnoredAny>>()?.is_some();
            }
            "IsTruncated" => listing.is_cut_short |= json.read::<bool>()?,
            "CommonPrefixes" => match json.read::<Option<Vec<IgnoredAny>>>() {
                Ok(folders) if folders.iter().all(Vec::is_empty) => {}
                Ok(_) | Err(Error::TooLong) => return Err(DELIMITED.into()),
                Err(error) => return Err(error.into()),
            },
            "format_version" => tree_version = Some(json.read::<u64>()?),
            "files" => {
                tree_version.get_or_insert(0);
                json.enter()?;
                while let Some(path) = json.next()? {
                    json.read::<HubFile>()?.add(&path, builder)?;
                }
            }
            "config" => image.config = json.read()?,
            "layers" => {
                json.enter()?;
                while json.next()?.is_some() {
                    image.add_layer(json.read()?)?;
                }
            }
            other => {
                other_form = other_form.or(unsupported::by_json_key(other));
                json.skip()?;
            }
        }
    }
    let has_entries = builder.list.len() > 0 || builder.choice.has_passed_over;
    if let Some(form) = other_form.filter(|_| !has_entries) {
        return Err(form.into());
    }
    listing.finish(builder)?;
    match (is_known, tree_version) {
        (false, _) | (_, Some(0)) => Err(unsupported::JSON.into()),
        (_, Some(2..)) => Err(NEWER_TREE.into()),
        _ => image.finish(builder),
    }
}

/// Shards are beside their index, unless the first shows that they are named from the top.
fn read_shards(json: &mut Json<impl Read>, builder: &mut Builder) -> Result<(), Problem> {
    let (options, mut folder) = (builder.options, None);
    builder.list.is_index = true;
    json.enter()?;
    while json.next()?.is_some() {
        let name: String = json.read()?;
        let folder = *folder.get_or_insert_with(|| {
            let beside = options.own_paths.first().and_then(|own| own.parent());
            beside.filter(|folder| {
                options.strip_prefix.is_none()
                    && !Path::new(&name).starts_with(folder)
                    && !builder.spellings.is_there(name.as_bytes())
            })
        });
        let path = folder.unwrap_or(Path::new("")).join(name);
        builder.add(Entry::new(path.as_os_str().as_encoded_bytes(), None, None))?;
    }
    Ok(())
}

#[derive(Deserialize)]
struct HubFile {
    size: u64,
    /// For a file in LFS this is the hash of its pointer.
    blob_id: String,
    lfs_sha256: Option<String>,
    lfs_size: Option<u64>,
}

impl HubFile {
    fn add(self, path: &str, builder: &mut Builder) -> Result<(), Problem> {
        let digest = match &self.lfs_sha256 {
            Some(hex) => Digest::hex(Scheme::Sha256, hex.as_bytes()),
            None => Digest::git_blob(self.blob_id.as_bytes()),
        };
        let size = self.lfs_size.unwrap_or(self.size);
        builder.add(Entry::new(path.as_bytes(), Some(size), Some(digest?)))
    }
}
