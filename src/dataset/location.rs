//! Finds the dataset's directory, marker and manifest afresh, as each may come, go or be relinked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hub::Snapshot;
use super::manifest::Tree;
use super::source::{ManifestFile, ManifestVersion};
use super::walk::names_in;
use crate::fs::resolve::{Dir, Fault, Resolver, Target, as_bytes, as_path};
use crate::fs::stat::{FileId, Stat, WallTime};
use crate::gate::kind::dataset::Dataset;
use crate::human;
use crate::model::Verdict;

/// A snapshot in a Hugging Face cache gains a link only when a file is complete. Until then the
/// download goes on in this directory.
pub const HUB_BLOBS: &[u8] = b"../../blobs";

pub struct Location {
    pub resolver: Arc<Resolver>,
    pub root: Arc<Dir>,
    root_id: FileId,
    /// `None` if the check has none.
    pub marker: Option<Marker>,
    pub manifest: Option<ManifestFile>,
    marker_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Present { ctime: WallTime },
    NotAFile,
    Unreachable(Fault),
}

/// If this differs between two moments, a scan made at one says nothing of the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub root: FileId,
    pub marked: bool,
    pub manifest: Option<ManifestVersion>,
}

impl Location {
    /// `spec.path` must be absolute.
    pub fn find(spec: &Dataset, allowed_roots: Option<&[PathBuf]>) -> Result<Self, Fault> {
        let resolver = Arc::new(Resolver::within(allowed_roots, &spec.path));
        let snapshot = Snapshot::find(spec, &resolver).map_err(|no_ref| no_ref.fault)?;
        let directory = snapshot.as_ref().map_or(&spec.path, |it| &it.directory);
        let root = resolver.resolve(&Dir::filesystem_root()?, directory)?;
        let (root_id, root) = (root.stat.id, root.into_dir()?);
        // A marker is under `path`, which in a Hugging Face cache is above the root.
        let above = snapshot.as_ref().map_or(Path::new(""), |_| &spec.path);
        let marker = |path: &PathBuf| match resolver.resolve(&root, &above.join(path)) {
            Ok(Target { stat, .. }) if stat.is_file() => Marker::Present { ctime: stat.ctime },
            Ok(_) => Marker::NotAFile,
            Err(fault) => Marker::Unreachable(fault),
        };
        Ok(Self {
            marker: spec.marker.as_ref().map(marker),
            marker_path: (spec.marker.as_ref()).and_then(|path| within(spec, &root, path)),
            manifest: ManifestFile::find(spec, snapshot, &resolver, &root),
            resolver,
            root,
            root_id,
        })
    }

    /// The verdict on a dataset that [`Self::find`] did not find.
    pub fn not_found(spec: &Dataset, allowed_roots: Option<&[PathBuf]>, fault: Fault) -> Verdict {
        let directory = match Snapshot::find(spec, &Resolver::within(allowed_roots, &spec.path)) {
            Ok(snapshot) => snapshot.map_or(spec.path.clone(), |it| it.directory),
            Err(no_ref) => return no_ref.verdict(),
        };
        let name = human::name(as_bytes(&directory));
        fault.verdict(&format!("the directory {name}"))
    }

    pub fn version(&self) -> Version {
        Version {
            root: self.root_id,
            marked: self.marked_at().is_some(),
            manifest: self.manifest.as_ref().map(ManifestFile::version),
        }
    }

    /// The marker's ctime.
    pub fn marked_at(&self) -> Option<WallTime> {
        match self.marker? {
            Marker::Present { ctime } => Some(ctime),
            Marker::NotAFile | Marker::Unreachable(_) => None,
        }
    }

    /// Why the marker or the manifest was not reached, if the agent lacked the means to try.
    pub fn shortage(&self) -> Option<Fault> {
        let marker = match self.marker {
            Some(Marker::Unreachable(fault)) => Some(fault),
            _ => None,
        };
        let manifest = self.version().manifest.and_then(Result::err);
        let mut faults = marker.into_iter().chain(manifest);
        faults.find(|fault| fault.is_exhausted())
    }

    /// These two describe the data and are not part of it.
    pub fn is_marker_or_manifest(&self, relative: &[u8]) -> bool {
        let manifest = self.manifest.iter().flat_map(|file| &file.own_paths);
        (self.marker_path.iter().chain(manifest)).any(|path| as_bytes(path) == relative)
    }

    pub fn stat(&self, relative: &[u8]) -> Option<Stat> {
        let target = self.resolver.resolve(&self.root, as_path(relative));
        target.ok().map(|target| target.stat)
    }

    /// Opens [`HUB_BLOBS`], if the dataset is a snapshot in a Hugging Face cache.
    pub fn hub_blobs(&self) -> Option<Result<Arc<Dir>, Fault>> {
        let parent = self.root.path.parent()?;
        let open = || {
            self.resolver
                .resolve(&self.root, as_path(HUB_BLOBS))?
                .into_dir()
        };
        parent.ends_with("snapshots").then(open)
    }
}

impl Tree for Location {
    fn is_file(&self, path: &[u8]) -> bool {
        self.stat(path).is_some_and(|stat| stat.is_file())
    }

    fn names_in(&self, folder: &[u8]) -> Vec<Vec<u8>> {
        let folder = self.resolver.resolve(&self.root, as_path(folder));
        let names = folder.and_then(|folder| names_in(&folder.into_dir()?));
        names.unwrap_or_default()
    }
}

/// `path` as the walk would spell it, or `None` if it is not under the dataset.
pub fn within(spec: &Dataset, root: &Dir, path: &Path) -> Option<PathBuf> {
    let path = spec.path.join(path);
    let inside = (path.strip_prefix(&spec.path)).or_else(|_| path.strip_prefix(&root.path));
    Some(inside.ok()?.components().collect())
}
