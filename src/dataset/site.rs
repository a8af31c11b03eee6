//! Finds the dataset's directory, marker and manifest afresh, as each may come, go or be relinked.

use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::manifest::{Context, Entry, MAX_ENTRIES, MAX_LINE, Manifest, Problem, Proof};
use super::signals::Signals;
use super::verify::{Finding, Flaw, is_unchanged, verify};
use super::watch::Watch;
use super::{Algorithm, Spec};
use crate::fs::resolve::{Dir, Fault, Resolver, Target, as_bytes, as_path};
use crate::fs::resources;
use crate::fs::stat::{FileId, Identity, Stat, WallTime};

pub struct Site {
    pub resolver: Arc<Resolver>,
    pub root: Arc<Dir>,
    pub landmarks: Landmarks,
    /// The marker's ctime.
    pub marked: Option<WallTime>,
    manifest: Option<Result<Target, Fault>>,
    /// The relative paths of the manifest, as given and as resolved.
    manifest_paths: Vec<PathBuf>,
    marker_path: Option<PathBuf>,
}

/// If these differ between two moments, a sweep made at one says nothing of the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Landmarks {
    pub root: FileId,
    pub marker: Option<Result<(), Fault>>,
    pub manifest: Option<Result<Identity, Fault>>,
}

impl Site {
    /// `spec.path` must be absolute.
    pub fn locate(spec: &Spec) -> Result<Self, Fault> {
        let resolver = Arc::new(Resolver::within(spec.allowed_roots.as_deref(), &spec.path));
        let top = Dir::filesystem_root()?;
        let root = resolver.resolve(&top, &spec.path)?;
        let root_stat = root.stat;
        let root = root.into_dir()?;
        let marker = spec.marker.as_ref().map(|marker| {
            resolver
                .resolve(&root, marker)
                .map(|marker| marker.stat.ctime)
        });
        let manifest = spec
            .manifest
            .as_ref()
            .map(|manifest| resolver.resolve(&root, manifest));
        let relative = |path: &Path| {
            let path = spec.path.join(path);
            let inside = path
                .strip_prefix(&spec.path)
                .or_else(|_| path.strip_prefix(&root.path));
            inside
                .ok()
                .map(|inside| inside.components().collect::<PathBuf>())
        };
        let resolved = manifest.iter().flatten().map(Target::path);
        let manifest_paths = spec
            .manifest
            .iter()
            .cloned()
            .chain(resolved)
            .filter_map(|path| relative(&path))
            .collect();
        let marker_path = spec.marker.as_deref().and_then(relative);
        let identity = |found: &Result<Target, Fault>| match found {
            Ok(target) => Ok(target.stat.identity()),
            Err(fault) => Err(*fault),
        };
        let landmarks = Landmarks {
            root: root_stat.id,
            marker: marker.map(|found| found.map(drop)),
            manifest: manifest.as_ref().map(identity),
        };
        Ok(Self {
            resolver,
            root,
            landmarks,
            marked: marker.and_then(Result::ok),
            manifest,
            manifest_paths,
            marker_path,
        })
    }

    /// Watches the nearest directory above the dataset that exists, for the next name on the way.
    pub fn watch_for_root(spec: &Spec, watch: &Watch) {
        let resolver = Resolver::within(spec.allowed_roots.as_deref(), &spec.path);
        let Ok(top) = Dir::filesystem_root() else {
            return;
        };
        for path in spec.path.ancestors() {
            if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
                && resolver.plainly_allows(parent)
                && let Ok(dir) = resolver.resolve(&top, parent).and_then(Target::into_dir)
            {
                return watch.add_above(&dir, name);
            }
        }
    }

    /// These two describe the data and are not part of it.
    pub fn is_marker_or_manifest(&self, relative: &[u8]) -> bool {
        self.marker_path
            .iter()
            .chain(&self.manifest_paths)
            .any(|path| as_bytes(path) == relative)
    }

    pub fn stat(&self, relative: &[u8]) -> Option<Stat> {
        self.resolver
            .resolve(&self.root, as_path(relative))
            .ok()
            .map(|target| target.stat)
    }

    /// A snapshot in a Hugging Face cache gains a link only when a file is complete. Until then
    /// the download goes on in this directory.
    pub fn hub_blobs(&self) -> Option<(&'static [u8], Arc<Dir>)> {
        const BLOBS: &[u8] = b"../../blobs";
        self.root
            .path
            .parent()
            .filter(|parent| parent.ends_with("snapshots"))?;
        let blobs = self
            .resolver
            .resolve(&self.root, as_path(BLOBS))
            .and_then(Target::into_dir);
        Some((BLOBS, blobs.ok()?))
    }

    pub fn read_manifest(&self, spec: &Spec, signals: &Signals) -> Result<Manifest, Problem> {
        let (Some(Ok(target)), Some(given)) = (&self.manifest, &spec.manifest) else {
            let fault = self.landmarks.manifest.and_then(Result::err);
            return Err(Problem::Unreadable(fault.unwrap_or(Fault::MISSING)));
        };
        if !target.stat.is_file() {
            return Err(Problem::NotAFile);
        }
        let (mut file, stat) = target.open_file().map_err(Problem::Unreadable)?;
        std::thread::sleep(stat.rest_of_tick(WallTime::now()));
        let context = Context {
            file_name: given
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            dataset_paths: vec![spec.path.clone(), self.root.path.clone()],
            own_paths: self.manifest_paths.clone(),
            algorithm: spec.algorithm,
            verify: spec.verify,
            max_entries: MAX_ENTRIES,
            memory_limit: resources::memory_limit(),
        };
        let mut read = || {
            if let Some(digest) = &spec.manifest_sha256 {
                let pin = Entry {
                    path: b"",
                    proof: Proof::Checksum(Algorithm::Sha256),
                    digest,
                };
                match verify(&file, &stat, pin, &mut Vec::new(), |_| signals.step()) {
                    Finding::Whole => file
                        .rewind()
                        .map_err(|error| Problem::Unreadable(error.into()))?,
                    Finding::Flawed(Flaw::Unreadable(fault)) => {
                        return Err(Problem::Unreadable(fault));
                    }
                    Finding::Flawed(_) => return Err(Problem::NotThePinnedOne),
                    Finding::Interrupted => return Err(Problem::Changing),
                }
            }
            // Only as far as its size: some files in /proc claim to be empty, and never end.
            let reader = Stepping {
                reader: (&file).take(stat.size),
                signals,
            };
            Manifest::read(BufReader::with_capacity(4 * MAX_LINE, reader), &context)
        };
        let manifest = read();
        if is_unchanged(&file, &target.stat) {
            manifest
        } else {
            Err(Problem::Changing)
        }
    }
}

/// Shows that a long read advances, and ends it when the dataset is dropped.
struct Stepping<'a, R> {
    reader: R,
    signals: &'a Signals,
}

impl<R: Read> Read for Stepping<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.signals.step() {
            self.reader.read(buffer)
        } else {
            Err(io::ErrorKind::Other.into())
        }
    }
}
