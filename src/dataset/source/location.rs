//! Finds the dataset's directory, marker and list afresh, as each may come, go or be relinked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hub;
use crate::dataset::context::Context;
use crate::dataset::flaw::{Flaw, Reason};
use crate::fs::resolve::{Dir, Fault, Finder, Resolver, Target, as_bytes, as_path};
use crate::fs::stat::{FileId, Identity, Stat, WallTime};
use crate::gate::kind::dataset::List;
use crate::human;

/// A snapshot in a Hugging Face cache gains a link only when a file is complete. Until then the
/// download goes on in this directory.
pub const HUB_BLOBS: &[u8] = b"../../blobs";

pub struct Location<'a> {
    pub context: &'a Arc<Context>,
    pub resolver: Arc<Resolver>,
    pub root: Arc<Dir>,
    pub version: Version,
    marker_path: Option<PathBuf>,
    /// `None` if the check has no list, or has it in the gate.
    pub list: Option<Result<Target, Flaw>>,
    /// The list's name as the gate gives it, which may tell its form or its algorithm.
    pub list_name: String,
    /// The list's paths within the dataset, as given and as resolved.
    pub list_paths: Vec<PathBuf>,
}

/// What was found, with nothing held open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Version {
    pub root: FileId,
    /// Its ctime. `None` if the check has none.
    pub marker: Option<Result<WallTime, Flaw>>,
    pub list: Option<Identity>,
    list_contents: Option<u64>,
}

impl Version {
    pub fn marked_at(&self) -> Option<WallTime> {
        self.marker?.ok()
    }

    /// Why a scan that was made at `earlier` says nothing of the present.
    pub fn change_from(&self, earlier: &Self) -> Option<Reason> {
        const CHANGED: &str = "the directory, marker or manifest changed during the scan";
        let contents = |it: &Self| (it.root, it.marked_at().is_some(), it.list_contents);
        if contents(self) != contents(earlier) {
            return Some(Reason::fail(CHANGED));
        }
        // At most the list's mode or links differ.
        (self.list != earlier.list).then(|| Reason::pending(CHANGED))
    }
}

impl<'a> Location<'a> {
    pub fn find(context: &'a Arc<Context>) -> Result<Self, Reason> {
        let spec = &context.spec;
        let snapshot = hub::snapshot(context)?;
        let directory = snapshot.as_ref().map_or(&spec.path, |(it, _)| it);
        let lost = |fault| Self::lost(directory, fault);
        let top = context.resolve(directory).map_err(lost)?;
        let (root_id, root) = (top.stat.id, top.into_dir().map_err(lost)?);
        let resolver = context.resolver(&spec.path);
        let file =
            |path: Result<PathBuf, Fault>| match path.and_then(|it| resolver.resolve(&root, &it)) {
                Ok(target) if !target.stat.is_file() => Ok(Err(Flaw::NotAFile)),
                // That says nothing of whether the file is there.
                Err(fault) if fault.is_exhausted() => Err(lost(fault)),
                found => Ok(found.map_err(Flaw::from)),
            };
        // A marker is under `path`, which in a Hugging Face cache is above the root.
        let above = snapshot.as_ref().map_or(Path::new(""), |_| &spec.path);
        let marker = spec.marker.as_ref().map(|it| file(Ok(above.join(it))));
        let given = match (&spec.list, &snapshot) {
            (Some(List::Manifest(manifest)), _) => Some(Ok(manifest.path.clone())),
            (Some(List::HuggingFace(_)), Some((_, list))) => Some(Ok(list.clone())),
            (Some(List::HuggingFace(hub)), None) => Some(hub::local_list(hub, &resolver, &root)),
            (Some(List::Files(_)) | None, _) => None,
        };
        let list = given.clone().map(file).transpose()?;
        let (given, found) = (given.and_then(Result::ok), list.iter().flatten().next());
        let name = given.as_deref().and_then(Path::file_name);
        let within = |path: &PathBuf| within(&spec.path.join(path), [&spec.path, &root.path]);
        let spellings = [given.clone(), found.map(Target::path)];
        Ok(Self {
            version: Version {
                root: root_id,
                marker: marker.transpose()?.map(|it| Ok(it?.stat.ctime)),
                list: found.map(|it| it.stat.identity()),
                list_contents: found.map(|it| it.stat.content_hash()),
            },
            marker_path: spec.marker.as_ref().and_then(within),
            list_name: name.unwrap_or_default().display().to_string(),
            list_paths: spellings.iter().flatten().filter_map(within).collect(),
            list,
            context,
            resolver: Arc::new(resolver),
            root,
        })
    }

    pub fn lost(directory: &Path, fault: Fault) -> Reason {
        let name = human::name(as_bytes(directory));
        Reason::flawed(&format!("the directory {name}"), fault)
    }

    pub fn list_file(&self) -> Option<&Target> {
        self.list.as_ref()?.as_ref().ok()
    }

    /// These two describe the data and are not part of it.
    pub fn is_marker_or_list(&self, relative: &[u8]) -> bool {
        let mut paths = self.marker_path.iter().chain(&self.list_paths);
        paths.any(|path| as_bytes(path) == relative)
    }

    pub fn finder(&self) -> Finder {
        Finder::new(self.resolver.clone(), self.root.clone())
    }

    pub fn resolve(&self, relative: &[u8]) -> Result<Target, Fault> {
        self.resolver.resolve(&self.root, as_path(relative))
    }

    pub fn stat(&self, relative: &[u8]) -> Option<Stat> {
        Some(self.resolve(relative).ok()?.stat)
    }

    pub fn is_file(&self, relative: &[u8]) -> bool {
        self.stat(relative).is_some_and(|stat| stat.is_file())
    }

    /// Opens [`HUB_BLOBS`], if the dataset is a snapshot in a Hugging Face cache.
    pub fn hub_blobs(&self) -> Option<Result<Arc<Dir>, Fault>> {
        let is_snapshot = self.root.path.parent()?.ends_with("snapshots");
        is_snapshot.then(|| self.resolve(HUB_BLOBS)?.into_dir())
    }
}

/// `path` as the walk would spell it, or `None` if it is under neither spelling of the root.
fn within(path: &Path, roots: [&Path; 2]) -> Option<PathBuf> {
    let inside = roots.iter().find_map(|root| path.strip_prefix(root).ok())?;
    Some(inside.components().collect())
}
