//! Declares the `dataset` kind.

mod key;
mod lists;

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde_json::json;

pub use lists::{File, HuggingFace, RepoType, is_commit};

use super::host::check_glob;
use super::{Declaration, Need};
use crate::digest::Scheme;
use crate::gate::Problem;
use crate::gate::fields::{Field, Fields};
use crate::gate::table::{Table, table};
use crate::gate::types::{
    self, ABSOLUTE_PATH, Choice, Custom, DURATION_OR_ZERO, FLAG, FilledList, SIZE, STRING, TEXT,
    count, map,
};

/// A download is complete. [`Written`] describes the fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    pub path: PathBuf,
    pub marker: Option<PathBuf>,
    pub list: Option<List>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub verify: Verify,
    pub append_only: bool,
    pub inspect: bool,
    pub min_files: Option<u64>,
    pub min_size: Option<u64>,
    pub quiet_for: Option<Duration>,
    pub ignore: Vec<String>,
    pub progress_from: Vec<PathBuf>,
}

/// What names the files that must be there.
#[derive(Clone, Debug, PartialEq)]
pub enum List {
    Manifest(Manifest),
    HuggingFace(HuggingFace),
    Files(Vec<File>),
}

/// A list in a file, and how to read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// Under the dataset's path, or absolute.
    pub path: PathBuf,
    pub sha256: Option<[u8; 32]>,
    pub algorithm: Option<Scheme>,
    pub strip_prefix: Option<String>,
    pub part_size: Option<u64>,
}

table! {
    /// A download is complete.
    #[derive(Debug)]
    struct Written {
        /// The directory.
        path: PathBuf = required("path", ABSOLUTE_PATH),
        /// A file under `path` that the downloader writes last.
        marker: Option<PathBuf> = optional("marker", TEXT => |field| marker_path(field, &path)),
        /// A checksum list, a store's listing, a table, a model's index or a download's receipt, under `path` or absolute.
        manifest: Option<PathBuf> = optional("manifest", TEXT => manifest_path),
        /// Verify against the Hugging Face client's own list. `true` is for a local directory.
        hugging_face: Option<HuggingFace> = or_default("huggingFace", lists::HUGGING_FACE),
        /// A manifest written in the gate.
        files: Vec<File> = or_default("files", FilledList(map::<File>()) => lists::files),
        /// Globs that choose among the listed files. `*` also matches `/`. Default: all.
        include: Vec<String> = or_default("include", types::List(TEXT) => entry_globs),
        /// Globs for listed files that need not be there. It wins over `include`.
        exclude: Vec<String> = or_default("exclude", types::List(TEXT) => entry_globs),
        /// A directory to take off each of the manifest's paths. Default: an S3 listing's `Prefix`.
        strip_prefix: Option<String> = optional("stripPrefix", STRING),
        /// The manifest's own digest.
        manifest_sha256: Option<[u8; 32]> = optional("manifestSha256", SHA256),
        /// Default: from the line's tag, the manifest's name, then the digest's length.
        algorithm: Option<Scheme> = optional("algorithm", Choice(&ALGORITHMS)),
        /// What the manifest's files must meet. Default: `checksum`. `strict` also fails a file that has none.
        verify: Verify = or_default("verify", VERIFY),
        /// The part size of multipart ETags. Default: the common sizes that fit each file.
        part_size: Option<u64> = optional("partSize", SIZE => part_size),
        /// No writer replaces right bytes with wrong ones, so files may be hashed as they grow.
        append_only: bool = or_default("appendOnly", FLAG),
        /// Apply the format checks to every file that no checksum proves, listed or not.
        inspect: bool = or_default("inspect", FLAG),
        /// At least so many files.
        min_files: Option<u64> = optional("minFiles", count::<u64>()),
        /// At least so many bytes.
        min_size: Option<u64> = or_default("minSize", SIZE => size_above_zero),
        /// Nothing under `path` has changed for so long.
        quiet_for: Option<Duration> = optional("quietFor", DURATION_OR_ZERO),
        /// Globs to leave out of counts and of the search for unfinished files.
        ignore: Vec<String> = or_default("ignore", types::List(TEXT) => |list| ignore_list(list, &path)),
        /// More files or directories whose changes count as progress, such as a staging directory.
        progress_from: Vec<PathBuf> = or_default("progressFrom", types::List(ABSOLUTE_PATH)),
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verify {
    /// As `Checksum`, and every file must have one.
    Strict,
    #[default]
    Checksum,
    Size,
    Exists,
}

const ALGORITHMS: [(&str, Scheme); 8] = [
    ("md5", Scheme::Md5),
    ("sha1", Scheme::Sha1),
    ("sha224", Scheme::Sha224),
    ("sha256", Scheme::Sha256),
    ("sha384", Scheme::Sha384),
    ("sha512", Scheme::Sha512),
    ("blake2b", Scheme::Blake2b),
    ("blake3", Scheme::Blake3),
];
const VERIFY: Choice<Verify> = Choice(&[
    ("strict", Verify::Strict),
    ("checksum", Verify::Checksum),
    ("size", Verify::Size),
    ("exists", Verify::Exists),
]);
pub(super) const SHA256: Custom<[u8; 32]> = Custom {
    read: |field| field.parse(sha256),
    schema: || json!({"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"}),
};

impl List {
    /// A manifest with no settings.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::Manifest(Manifest {
            path: path.into(),
            ..Manifest::default()
        })
    }
}

impl Dataset {
    pub fn manifest(&self) -> Option<&Manifest> {
        match &self.list {
            Some(List::Manifest(manifest)) => Some(manifest),
            _ => None,
        }
    }

    pub fn hugging_face(&self) -> Option<&HuggingFace> {
        match &self.list {
            Some(List::HuggingFace(hub)) => Some(hub),
            _ => None,
        }
    }
}

impl Table for Dataset {
    const NAMES: &[&str] = Written::NAMES;
    const HAS_SHORT_FORM: bool = false;

    fn from_fields(fields: &Fields<'_>) -> Result<Self, Problem> {
        let written = Written::from_fields(fields)?;
        let list = match (written.manifest, written.hugging_face) {
            (Some(path), _) => Some(List::Manifest(Manifest {
                path,
                sha256: written.manifest_sha256,
                algorithm: written.algorithm,
                strip_prefix: written.strip_prefix,
                part_size: written.part_size,
            })),
            (None, Some(hub)) => Some(List::HuggingFace(hub)),
            (None, None) if written.files.is_empty() => None,
            (None, None) => Some(List::Files(written.files)),
        };
        Ok(Self {
            path: written.path,
            marker: written.marker,
            list,
            include: written.include,
            exclude: written.exclude,
            verify: written.verify,
            append_only: written.append_only,
            inspect: written.inspect,
            min_files: written.min_files,
            min_size: written.min_size,
            quiet_for: written.quiet_for,
            ignore: written.ignore,
            progress_from: written.progress_from,
        })
    }

    fn schema() -> serde_json::Value {
        Written::schema()
    }
}

impl Declaration for Dataset {
    fn target(&self) -> String {
        self.path.display().to_string()
    }

    fn needs(&self) -> Vec<Need> {
        let manifest = self.manifest().map(|it| self.path.join(&it.path));
        let paths = [self.path.clone()].into_iter().chain(manifest);
        let paths = paths.chain(self.progress_from.iter().cloned());
        paths.map(Need::Path).collect()
    }
}

fn rules(dataset: &Written, fields: &Fields<'_>) -> Result<(), Problem> {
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
    if dataset.manifest.is_some() || dataset.hugging_face.is_some() || !dataset.files.is_empty() {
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

pub(super) fn entry_globs(list: Field<'_>) -> Result<Vec<String>, Problem> {
    list.list(|glob| glob.parse(crate::list::Choice::check))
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
