//! Follows a path link by link, and holds where it ends to `--allow-path`.
//!
//! Each step opens one name inside the descriptor of the last, so a link that is swapped in
//! meanwhile cannot lead anywhere that was not judged.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags, open, openat, readlinkat};

use crate::model::{Verdict, human};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Found {
    /// With every link resolved.
    pub path: PathBuf,
    pub metadata: Metadata,
    /// An `O_PATH` descriptor: opening it has no effect on a FIFO or a device.
    pub handle: File,
    parent: File,
}

pub enum Located {
    Found(Box<Found>),
    /// `name` is the first part that is not there, and would be in `directory`.
    Missing {
        directory: PathBuf,
        name: OsString,
    },
}

/// `roots` is `None` where everything is allowed. Outside them, what exists and what does not get
/// the same verdict.
pub fn locate(path: &Path, roots: Option<&[PathBuf]>) -> Result<Located, Verdict> {
    let allowed =
        |judge: &dyn Fn(&Path) -> bool| roots.is_none_or(|roots| any_root(roots, path, judge));
    let mut walk = Walk::from_root(path).map_err(|error| trouble(path, &error))?;
    // A `..` out of some other directory would tell whether that one exists.
    let walked =
        walk.run(&|from| allowed(&|root| from.starts_with(root) || root.starts_with(from)));
    let end = walk.end();
    if !allowed(&|root| end.starts_with(root)) {
        return Err(Verdict::unusable(format!(
            "{} is outside the allowed paths once links are resolved; allow a parent of it with --allow-path (chart value hostPaths)",
            path.display()
        )));
    }
    match walked {
        Ok(()) => walk
            .found()
            .map(|found| Located::Found(Box::new(found)))
            .map_err(|error| trouble(path, &error)),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            walk.missing()
        }
        Err(error) => Err(trouble(path, &error)),
    }
}

/// As `locate`, where a missing path fails.
pub fn find(path: &Path, roots: Option<&[PathBuf]>) -> Result<Found, Verdict> {
    match locate(path, roots)? {
        Located::Found(found) => Ok(*found),
        Located::Missing { .. } => Err(Verdict::fail(format!("{} does not exist", path.display()))),
    }
}

pub fn trouble(path: &Path, error: &io::Error) -> Verdict {
    if error.kind() == io::ErrorKind::PermissionDenied {
        return Verdict::unusable(format!(
            "{}: permission denied for uid {}; make it readable, or set the chart value readAnyFile",
            path.display(),
            rustix::process::geteuid().as_raw()
        ));
    }
    Verdict::fail(format!("{}: {}", path.display(), human::cause(error)))
}

/// Resolving a root may hang on a dead mount, so that comes last, and for the likeliest root first.
fn any_root(roots: &[PathBuf], asked: &Path, judge: &dyn Fn(&Path) -> bool) -> bool {
    let (likely, others): (Vec<_>, Vec<_>) = roots.iter().partition(|root| asked.starts_with(root));
    roots.iter().any(|root| judge(root))
        || likely
            .into_iter()
            .chain(others)
            .any(|root| root.canonicalize().is_ok_and(|root| judge(&root)))
}

impl Found {
    /// The first `limit` bytes of a regular file.
    pub fn read(&self, limit: usize) -> Result<Vec<u8>, Verdict> {
        let Some(name) = self.path.file_name().filter(|_| self.metadata.is_file()) else {
            return Err(Verdict::fail(format!(
                "{} is not a regular file",
                self.path.display()
            )));
        };
        let read = || -> io::Result<Vec<u8>> {
            let flags = OFlags::RDONLY
                | OFlags::NOFOLLOW
                | OFlags::NONBLOCK
                | OFlags::NOCTTY
                | OFlags::CLOEXEC;
            let mut bytes = Vec::new();
            File::from(openat(&self.parent, name, flags, Mode::empty())?)
                .take(limit as u64)
                .read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        read().map_err(|error| trouble(&self.path, &error))
    }

    pub fn list(&self) -> io::Result<Dir> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Dir::new(openat(&self.handle, ".", flags, Mode::empty())?)?)
    }
}

struct Walk {
    at: PathBuf,
    /// One for each part of `at`, the root first.
    handles: Vec<File>,
    /// The parts still to take, the next one last.
    ahead: Vec<OsString>,
}

impl Walk {
    fn from_root(path: &Path) -> io::Result<Self> {
        let mut walk = Self {
            at: "/".into(),
            handles: vec![open("/", HANDLE, Mode::empty())?.into()],
            ahead: Vec::new(),
        };
        walk.turn_to(path);
        Ok(walk)
    }

    fn turn_to(&mut self, target: &Path) {
        if target.is_absolute() {
            self.at = "/".into();
            self.handles.truncate(1);
        }
        let parts = target
            .components()
            .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
        self.ahead
            .extend(parts.rev().map(|part| part.as_os_str().to_owned()));
    }

    fn here(&self) -> &File {
        &self.handles[self.handles.len() - 1]
    }

    fn run(&mut self, may_leave: &dyn Fn(&Path) -> bool) -> io::Result<()> {
        let mut links = 0;
        while let Some(name) = self.ahead.last().cloned() {
            if name == ".." {
                if !may_leave(&self.at) {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                self.ahead.pop();
                if self.at.pop() {
                    self.handles.pop();
                }
                continue;
            }
            // Only asking for a directory triggers an automount.
            let handle = openat(
                self.here(),
                &name,
                HANDLE | OFlags::DIRECTORY,
                Mode::empty(),
            )
            .or_else(|_| openat(self.here(), &name, HANDLE, Mode::empty()))?;
            self.ahead.pop();
            let Ok(target) = readlinkat(&handle, "", Vec::new()) else {
                self.at.push(name);
                self.handles.push(handle.into());
                continue;
            };
            links += 1;
            if links > MOST_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            self.turn_to(Path::new(&OsString::from_vec(target.into_bytes())));
        }
        Ok(())
    }

    /// Where the walk ended or, if it stopped short, was heading up to the next `..`.
    fn end(&self) -> PathBuf {
        let mut end = self.at.clone();
        end.extend(self.ahead.iter().rev().take_while(|name| *name != ".."));
        end
    }

    fn found(mut self) -> io::Result<Found> {
        let handle = self.here().try_clone()?;
        let parent = self
            .handles
            .swap_remove(self.handles.len().saturating_sub(2));
        Ok(Found {
            path: self.at,
            metadata: handle.metadata()?,
            handle,
            parent,
        })
    }

    fn missing(mut self) -> Result<Located, Verdict> {
        if self
            .here()
            .metadata()
            .is_ok_and(|metadata| metadata.is_dir() && metadata.nlink() == 0)
        {
            return Err(deleted(&self.at));
        }
        Ok(Located::Missing {
            name: self.ahead.pop().unwrap_or_default(),
            directory: self.at,
        })
    }
}

/// A host path that is removed and made again stays empty in the pod.
pub fn deleted(directory: &Path) -> Verdict {
    Verdict::fail(format!(
        "{} has been deleted under the pod; restart the pod, and put a stable parent in the chart value hostPaths",
        directory.display()
    ))
}
