//! Declaring a `dataset` check.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::Kind;
use super::host::check_glob;
use crate::gate::fields::Field;
use crate::gate::{Problem, Variables};

#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    pub path: PathBuf,
    /// Relative to `path`.
    pub marker: Option<PathBuf>,
    /// Relative to `path`, or absolute.
    pub manifest: Option<PathBuf>,
    pub manifest_sha256: Option<[u8; 32]>,
    pub algorithm: Option<Algorithm>,
    pub verify: Verify,
    pub min_files: Option<u64>,
    pub min_size: Option<u64>,
    pub quiet_for: Option<Duration>,
    /// Valid globs.
    pub ignore: Vec<String>,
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
    Exists,
}

const FIELDS: [&str; 10] = [
    "path",
    "marker",
    "manifest",
    "manifestSha256",
    "algorithm",
    "verify",
    "minFiles",
    "minSize",
    "quietFor",
    "ignore",
];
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

pub(super) fn dataset(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let fields = field.fields(&FIELDS)?;
    let path = fields.required("path", |path| path.absolute_path(variables))?;
    let dataset = Dataset {
        marker: fields.optional("marker", |marker| {
            let given = marker.path(variables)?;
            inside(
                marker,
                given.strip_prefix(&path).unwrap_or(&given).to_owned(),
            )
        })?,
        manifest: fields.optional("manifest", |manifest| {
            let given = manifest.path(variables)?;
            if given.is_absolute() {
                Ok(given)
            } else {
                inside(manifest, given)
            }
        })?,
        manifest_sha256: fields.optional("manifestSha256", |digest| digest.parse(sha256))?,
        algorithm: fields.optional("algorithm", |name| name.choice(&ALGORITHMS))?,
        verify: fields.or_default("verify", |how| {
            how.choice(&[("checksum", Verify::Checksum), ("exists", Verify::Exists)])
        })?,
        min_files: fields.optional("minFiles", Field::count)?,
        min_size: fields
            .optional("minSize", Field::size)?
            .filter(|size| *size > 0),
        quiet_for: fields.optional("quietFor", Field::duration_or_zero)?,
        ignore: fields.or_default("ignore", |globs| {
            globs.list(|glob| glob.parse(|text| ignored(text, &path)))
        })?,
        path,
    };
    if dataset.manifest.is_none() {
        if let Some(orphan) = ["manifestSha256", "algorithm", "verify"]
            .into_iter()
            .find_map(|name| fields.field(name))
        {
            return Err(orphan.problem("has no effect without `manifest`; add one, or remove this"));
        }
        if dataset.marker.is_none() && dataset.min_files.or(dataset.min_size).is_none() {
            return Err(field.problem("needs `marker`, `manifest`, `minFiles` or a `minSize` above 0 to tell that it is complete"));
        }
    }
    Ok(Kind::Dataset(dataset))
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

/// A glob that matched nothing by a slip would let files count that were meant not to.
fn ignored(glob: &str, dataset: &Path) -> Result<String, String> {
    if glob
        .split_once('{')
        .is_some_and(|(_, rest)| rest.contains(',') && rest.contains('}'))
    {
        return Err("a glob has no `{a,b}`; list each alternative by itself".into());
    }
    match Path::new(glob).strip_prefix(dataset) {
        Ok(inside) => check_glob(&format!("/{}", inside.display())),
        Err(_) => check_glob(glob),
    }
}

fn sha256(text: &str) -> Result<[u8; 32], String> {
    let mut digest = [0; 32];
    let text = text.trim();
    hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut digest).map_err(
        |_| "expected the 64 hex digits that `sha256sum` prints for the manifest".to_owned(),
    )?;
    Ok(digest)
}
