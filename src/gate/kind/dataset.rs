//! Declares the `dataset` kind.

mod lists;

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde_json::json;

pub use lists::{File, HuggingFace, RepoType, is_commit};

use super::host::check_glob;
use super::{Declaration, Need};
use crate::gate::Problem;
use crate::gate::fields::{Field, Fields};
use crate::gate::table::table;
use crate::gate::types::{
    ABSOLUTE_PATH, Choice, Custom, DURATION_OR_ZERO, FLAG, FilledList, List, SIZE, STRING, TEXT,
    count, map,
};

table! {
    /// A download is complete.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Dataset {
        /// The directory.
        pub path: PathBuf = required("path", ABSOLUTE_PATH),
        /// A file under `path` that the downloader writes last.
        pub marker: Option<PathBuf> = optional("marker", TEXT => |field| marker_path(field, &path)),
        /// A checksum list, a store's listing, a table or a model's index, under `path` or absolute.
        pub manifest: Option<PathBuf> = optional("manifest", TEXT => manifest_path),
        /// Verify against the Hugging Face client's own list. `true` is for a local directory.
        pub hugging_face: Option<HuggingFace> = or_default("huggingFace", lists::HUGGING_FACE),
        /// A manifest written in the gate.
        pub files: Vec<File> = or_default("files", FilledList(map::<File>()) => lists::files),
        /// Globs that choose among the listed files. `*` also matches `/`. Default: all.
        pub include: Vec<String> = or_default("include", List(TEXT) => entry_globs),
        /// Globs for listed files that need not be there. It wins over `include`.
        pub exclude: Vec<String> = or_default("exclude", List(TEXT) => entry_globs),
        /// A directory to take off each of the manifest's paths. Default: an S3 listing's `Prefix`.
        pub strip_prefix: Option<String> = optional("stripPrefix", STRING),
        /// The manifest's own digest.
        pub manifest_sha256: Option<[u8; 32]> = optional("manifestSha256", SHA256),
        /// Default: from the line's tag, the manifest's name, then the digest's length.
        pub algorithm: Option<Algorithm> = optional("algorithm", Choice(&ALGORITHMS)),
        /// What the manifest's files must meet. Default: `checksum`.
        pub verify: Verify = or_default("verify", VERIFY),
        /// The part size of multipart ETags. Default: the common sizes that fit each file.
        pub part_size: Option<u64> = optional("partSize", SIZE => part_size),
        /// No writer replaces right bytes with wrong ones, so files may be hashed as they grow.
        pub append_only: bool = or_default("appendOnly", FLAG),
        /// Apply the format checks to every file that no checksum proves, listed or not.
        pub inspect: bool = or_default("inspect", FLAG),
        /// At least so many files.
        pub min_files: Option<u64> = optional("minFiles", count::<u64>()),
        /// At least so many bytes.
        pub min_size: Option<u64> = or_default("minSize", SIZE => size_above_zero),
        /// Nothing under `path` has changed for so long.
        pub quiet_for: Option<Duration> = optional("quietFor", DURATION_OR_ZERO),
        /// Globs to leave out of counts and of the search for unfinished files.
        pub ignore: Vec<String> = or_default("ignore", List(TEXT) => |list| ignore_list(list, &path)),
        /// More files or directories whose changes count as progress, such as a staging directory.
        pub progress_from: Vec<PathBuf> = or_default("progressFrom", List(ABSOLUTE_PATH)),
    }
    rules: rules;
    schema: {
        "anyOf": [
            {"required": ["marker"]}, {"required": ["manifest"]}, {"required": ["huggingFace"]},
            {"required": ["files"]}, {"required": ["minFiles"]}, {"required": ["minSize"]},
            {"required": ["inspect"]},
        ],
        "dependencies": {
            "manifestSha256": ["manifest"], "algorithm": ["manifest"], "stripPrefix": ["manifest"],
            "verify": needs_list(), "include": needs_list(), "exclude": needs_list(),
            "partSize": ["manifest"], "appendOnly": needs_list(),
        },
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Blake2b,
    Blake3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verify {
    #[default]
    Checksum,
    Size,
    Exists,
}

const ALGORITHMS: [(&str, Algorithm); 8] = [
    ("md5", Algorithm::Md5),
    ("sha1", Algorithm::Sha1),
    ("sha224", Algorithm::Sha224),
    ("sha256", Algorithm::Sha256),
    ("sha384", Algorithm::Sha384),
    ("sha512", Algorithm::Sha512),
    ("blake2b", Algorithm::Blake2b),
    ("blake3", Algorithm::Blake3),
];
const VERIFY: Choice<Verify> = Choice(&[
    ("checksum", Verify::Checksum),
    ("size", Verify::Size),
    ("exists", Verify::Exists),
]);
const SHA256: Custom<[u8; 32]> = Custom {
    read: |field| field.parse(sha256),
    schema: || json!({"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"}),
};

impl Dataset {
    /// Whether something names the files that must be there.
    pub fn has_list(&self) -> bool {
        self.manifest.is_some() || self.hugging_face.is_some() || !self.files.is_empty()
    }
}

impl Dataset {
    /// Tells this check's fingerprint from the others in its gate's record. An edit that leaves the
    /// directory and the choice of files alone leaves this alone too.
    pub fn key(&self) -> String {
        let path: PathBuf = self.path.components().collect();
        let repo = self.hugging_face.as_ref().map(|hub| &hub.repo);
        let files = Vec::from_iter(self.files.iter().map(|file| &file.path));
        let choice = (&self.include, &self.exclude);
        let text = format!("{:?}", (path, &self.manifest, repo, files, choice));
        hex::encode(&blake3::hash(text.as_bytes()).as_bytes()[..4])
    }
}

impl Declaration for Dataset {
    fn target(&self) -> String {
        self.path.display().to_string()
    }

    fn needs(&self) -> Vec<Need> {
        let manifest = self
            .manifest
            .iter()
            .map(|manifest| self.path.join(manifest));
        let paths = [self.path.clone()].into_iter().chain(manifest);
        let paths = paths.chain(self.progress_from.iter().cloned());
        paths.map(Need::Path).collect()
    }
}

fn rules(dataset: &Dataset, fields: &Fields<'_>) -> Result<(), Problem> {
    const ONE_LIST: &str = "`manifest`, `huggingFace` and `files` exclude one another; keep one";
    if dataset.manifest.is_some() || dataset.hugging_face.is_some() {
        fields.refuse("files", ONE_LIST)?;
    }
    if dataset.manifest.is_some() && dataset.hugging_face.is_some() {
        fields.refuse("huggingFace", ONE_LIST)?;
    }
    if dataset.manifest.is_none() {
        for name in ["manifestSha256", "algorithm", "stripPrefix", "partSize"] {
            fields.refuse(
                name,
                "has no effect without `manifest`; add one, or remove this",
            )?;
        }
    }
    if dataset.has_list() {
        return Ok(());
    }
    for name in ["verify", "include", "exclude", "appendOnly"] {
        let message =
            "has no effect without `manifest`, `huggingFace` or `files`; add one, or remove this";
        fields.refuse(name, message)?;
    }
    if dataset.marker.is_none()
        && !dataset.inspect
        && dataset.min_files.or(dataset.min_size).is_none()
    {
        return Err(fields.owner.problem(
            "needs `marker`, `manifest`, `huggingFace`, `files`, `minFiles` or a `minSize` above 0 to tell that it is complete",
        ));
    }
    Ok(())
}

fn needs_list() -> serde_json::Value {
    json!({"anyOf": [{"required": ["manifest"]}, {"required": ["huggingFace"]}, {"required": ["files"]}]})
}

/// Relative to the dataset, however it was written.
fn marker_path(field: Field<'_>, dataset: &Path) -> Result<PathBuf, Problem> {
    let given = field.path()?;
    inside(field, given.strip_prefix(dataset).unwrap_or(&given).into())
}

/// Relative to the dataset, or absolute.
fn manifest_path(field: Field<'_>) -> Result<PathBuf, Problem> {
    let given = field.path()?;
    if given.is_absolute() {
        Ok(given)
    } else {
        inside(field, given)
    }
}

fn size_above_zero(field: Field<'_>) -> Result<Option<u64>, Problem> {
    Ok(Some(field.size()?).filter(|size| *size > 0))
}

fn part_size(field: Field<'_>) -> Result<u64, Problem> {
    size_above_zero(field)?.ok_or_else(|| field.problem("must be above 0, such as `8Mi`"))
}

fn ignore_list(list: Field<'_>, dataset: &Path) -> Result<Vec<String>, Problem> {
    list.list(|glob| glob.parse(|text| ignored(text, dataset)))
}

fn entry_globs(list: Field<'_>) -> Result<Vec<String>, Problem> {
    list.list(|glob| {
        glob.parse(|text| match text.starts_with('/') {
            true => Err("a glob is matched against relative paths; remove the leading `/`".into()),
            false => without_braces(&with_single_stars(text)),
        })
    })
}

/// To the downloaders `**` is `*`, so `**/a` needs a folder. To the `glob` crate it would not.
fn with_single_stars(glob: &str) -> String {
    let mut characters: Vec<_> = glob.chars().collect();
    characters.dedup_by(|one, other| [*one, *other] == ['*'; 2]);
    characters.into_iter().collect()
}

fn inside(field: Field<'_>, path: PathBuf) -> Result<PathBuf, Problem> {
    let stays = path
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if stays && path.file_name().is_some() {
        Ok(path)
    } else {
        Err(field.problem("must name a file under `path`, with no `..`"))
    }
}

fn ignored(glob: &str, dataset: &Path) -> Result<String, String> {
    match Path::new(glob).strip_prefix(dataset) {
        Ok(inside) => without_braces(&format!("/{}", inside.display())),
        Err(_) => without_braces(glob),
    }
}

/// A glob with braces would match nothing, in silence.
fn without_braces(glob: &str) -> Result<String, String> {
    if glob
        .split_once('{')
        .is_some_and(|(_, rest)| rest.contains(',') && rest.contains('}'))
    {
        return Err("a glob has no `{a,b}`; list each alternative by itself".into());
    }
    check_glob(glob)
}

fn sha256(text: &str) -> Result<[u8; 32], String> {
    let mut digest = [0; 32];
    let text = text.trim();
    hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut digest).map_err(
        |_| "expected the 64 hex digits that `sha256sum` prints for the manifest".to_owned(),
    )?;
    Ok(digest)
}
