//! Follows paths one name at a time from open directories, keeping to the allowed roots.
//!
//! The kernel is never left to follow a link or `..`. So the real path of whatever is opened is
//! known, and swapping a directory for a link between a check and an open gains nothing. Every
//! kind of check that takes a path comes through here.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;
use rustix::path::Arg;

use super::Shortage;
use super::stat::{Stat, WallTime};
use crate::human;
use crate::list::path;
use crate::model::{Outcome, Verdict};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// `PATH_MAX`. It also bounds how many directories are open at once.
const MAX_PATH: usize = 4096;
/// How long after its last write something private may still be being filled. A directory shows
/// nothing of what goes on in its subdirectories.
const NEW_FILE: Duration = Duration::from_secs(10);
const NEW_DIRECTORY: Duration = Duration::from_secs(15 * 60);

/// Why something could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not under an allowed root. It may or may not exist.
    Outside,
    /// A directory on the way is deleted, yet still mounted.
    DeletedMount,
    /// Only its owner may read it, and it is new. Root's `tar x`, `cp -a` and `rsync -a` keep
    /// things so until they have filled them.
    Private,
    Os(Errno),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl Fault {
    pub const MISSING: Self = Self::Os(Errno::NOENT);
    pub const DENIED: Self = Self::Os(Errno::ACCESS);

    pub fn is_missing(self) -> bool {
        matches!(self, Self::Os(Errno::NOENT | Errno::NOTDIR))
    }

    /// Whether a person must step in, as opposed to the download going on.
    pub fn is_forbidden(self) -> bool {
        matches!(
            self,
            Self::Outside | Self::Private | Self::Os(Errno::ACCESS | Errno::PERM)
        )
    }

    /// Whether it is nodegate's own trouble: it is out of descriptors or memory.
    pub fn is_exhausted(self) -> bool {
        matches!(self, Self::Os(errno) if Shortage::of_errno(errno).is_some())
    }

    /// The verdict of a check that could not reach `subject`.
    pub fn verdict(self, subject: &str) -> Verdict {
        let outcome = if self.is_forbidden() || self.is_exhausted() {
            Outcome::Unusable
        } else {
            Outcome::Fail
        };
        Verdict::new(outcome, self.describe(subject))
    }

    /// A sentence on why `subject` could not be reached.
    pub fn describe(self, subject: &str) -> String {
        match self {
            Self::Outside => format!(
                "{subject} is outside the allowed directories once links are resolved: \
             allow its directory with --allow-path (chart value hostPaths)"
            ),
            Self::DeletedMount => format!(
                "{subject} is in a directory that was deleted under the pod: \
             restart the pod, and mount a parent that stays (chart value hostPaths)"
            ),
            Self::Private => format!(
                "{subject}: permission denied for uid {}, perhaps only until it has been filled; \
             if it stays so, make it readable, or set the chart value readAnyFile",
                rustix::process::geteuid().as_raw()
            ),
            _ if self.is_missing() => format!("{subject} is missing"),
            _ if self.is_forbidden() => {
                format!(
                    "{subject}: permission denied for uid {}; make it readable, or set the chart value readAnyFile",
                    rustix::process::geteuid().as_raw()
                )
            }
            Self::Os(Errno::LOOP) => {
                format!("{subject} is a loop of links (too many levels of symbolic links)")
            }
            Self::Os(errno) => match Shortage::of_errno(errno) {
                Some(shortage) => shortage.to_string(),
                None => format!("{subject} cannot be read: {}", human::cause(&errno)),
            },
        }
    }
}

/// An open directory, and the way to it.
pub struct Dir {
    pub fd: OwnedFd,
    /// Absolute, with no links in it.
    pub path: PathBuf,
    pub parent: Option<Arc<Dir>>,
}

impl Dir {
    pub fn filesystem_root() -> Result<Arc<Self>, Fault> {
        let fd = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Arc::new(Self {
            fd,
            path: "/".into(),
            parent: None,
        }))
    }

    /// Opens a subdirectory, or `.`, so that it can be listed.
    pub fn open_to_list(self: &Arc<Self>, name: &OsStr) -> Result<Arc<Self>, Fault> {
        self.open_dir(name, OFlags::RDONLY)
    }

    fn open_dir(self: &Arc<Self>, name: &OsStr, access: OFlags) -> Result<Arc<Self>, Fault> {
        let (path, parent) = if name == "." {
            (self.path.clone(), self.parent.clone())
        } else {
            (self.path.join(name), Some(self.clone()))
        };
        if path.as_os_str().len() >= MAX_PATH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = self.open(name, flags)?;
        Ok(Arc::new(Self { fd, path, parent }))
    }

    pub fn stat(&self, name: impl Arg) -> Result<Stat, Fault> {
        let stat = rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW);
        Ok(stat.map_err(|errno| self.refusal(errno, c""))?.into())
    }

    /// Opens what was just seen to be a regular file. Anything swapped in since counts as missing.
    pub fn open_file(&self, name: impl Arg + Copy) -> Result<(File, Stat), Fault> {
        // Without NONBLOCK, opening a FIFO would wait for a writer.
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let fd = self.open(name, OFlags::RDONLY | flags)?;
        let stat = Stat::of(&fd)?;
        if stat.is_file() {
            Ok((fd.into(), stat))
        } else {
            Err(Fault::MISSING)
        }
    }

    fn open(&self, name: impl Arg + Copy, flags: OFlags) -> Result<OwnedFd, Fault> {
        let fd = rustix::fs::openat(&self.fd, name, flags, Mode::empty());
        fd.map_err(|errno| self.refusal(errno, name))
    }

    /// Tells a denial that is likely to end by itself from any other failure to reach `name`.
    fn refusal(&self, errno: Errno, name: impl Arg) -> Fault {
        if errno != Errno::ACCESS {
            return errno.into();
        }
        // If it cannot even be looked at, it is this directory that is closed.
        let stat = rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW);
        let is_being_filled = |found: rustix::fs::Stat| {
            let stat = Stat::from(found);
            let new_for = if stat.is_file() {
                NEW_FILE
            } else {
                NEW_DIRECTORY
            };
            // Its owner may write, and no one else may do anything.
            found.st_mode & 0o277 == 0o200 && WallTime::now().since(stat.mtime) < new_for
        };
        match stat
            .or_else(|_| rustix::fs::fstat(&self.fd))
            .is_ok_and(is_being_filled)
        {
            true => Fault::Private,
            false => Fault::DENIED,
        }
    }

    fn explain(&self, fault: Fault) -> Fault {
        let deleted = fault == Fault::MISSING && Stat::of(&self.fd).is_ok_and(|stat| stat.deleted);
        if deleted { Fault::DeletedMount } else { fault }
    }
}

/// Where a path leads: to `name` in `dir`, or, with no name, to `dir` itself.
pub struct Target {
    pub dir: Arc<Dir>,
    pub name: Option<OsString>,
    pub stat: Stat,
}

impl Target {
    pub fn path(&self) -> PathBuf {
        self.name
            .as_ref()
            .map_or_else(|| self.dir.path.clone(), |name| self.dir.path.join(name))
    }

    /// `None` where the filesystem does not record it.
    pub fn birth_time(&self) -> Option<WallTime> {
        let name = self.name.as_deref().unwrap_or_default();
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let stat = rustix::fs::statx(&self.dir.fd, name, flags, StatxFlags::BTIME).ok()?;
        let known = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
        known.then(|| WallTime::new(stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec.into()))
    }

    pub fn into_dir(self) -> Result<Arc<Dir>, Fault> {
        if self.name.is_none() {
            Ok(self.dir)
        } else {
            Err(Errno::NOTDIR.into())
        }
    }

    pub fn open_file(&self) -> Result<(File, Stat), Fault> {
        match &self.name {
            Some(name) if self.stat.is_file() => self.dir.open_file(name.as_os_str()),
            _ => Err(Fault::MISSING),
        }
    }
}

/// Where and why a path could be followed no further.
pub struct Stop {
    pub fault: Fault,
    /// The last directory that was reached, and the name that was wanted in it.
    pub at: Option<(Arc<Dir>, OsString)>,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self { fault, at: None }
    }
}

/// Lives for one attempt or scan, as the roots may themselves be links that change.
pub struct Resolver {
    roots: Option<Vec<Root>>,
}

struct Root {
    given: PathBuf,
    /// Worked out only if needed, so that a dead mount at one root does not hang checks in another.
    real: OnceLock<Option<PathBuf>>,
}

/// What is left of a path.
enum Step {
    Top,
    Up { from_link: bool },
    Down(OsString),
}

impl Resolver {
    /// `None` allows everything. `wanted` is the path that is about to be followed.
    pub fn within(roots: Option<&[PathBuf]>, wanted: &Path) -> Self {
        let root = |given: &PathBuf| Root {
            given: given.clone(),
            real: OnceLock::new(),
        };
        let mut roots: Option<Vec<_>> = roots.map(|roots| roots.iter().map(root).collect());
        // The path's own root is tried first.
        roots
            .iter_mut()
            .for_each(|roots| roots.sort_by_key(|root| !wanted.starts_with(&root.given)));
        Self { roots }
    }

    /// Whether `path` is under a root as both are spelt. It touches no filesystem.
    pub fn plainly_allows(&self, path: &Path) -> bool {
        self.roots
            .as_ref()
            .is_none_or(|roots| roots.iter().any(|root| path.starts_with(&root.given)))
    }

    /// Follows `path` from `start`, through every link.
    pub fn resolve(&self, start: &Arc<Dir>, path: &Path) -> Result<Target, Fault> {
        self.trace(start, path).map_err(|stop| stop.fault)
    }

    /// As `resolve`, and tells how far it came.
    pub fn trace(&self, start: &Arc<Dir>, path: &Path) -> Result<Target, Stop> {
        let mut steps = Vec::new();
        push_steps(&mut steps, path, false);
        let mut dir = start.clone();
        let mut links = 0;
        while let Some(step) = steps.pop() {
            match step {
                Step::Top => {
                    while let Some(parent) = dir.parent.clone() {
                        dir = parent;
                    }
                }
                // Otherwise `/secret/../allowed` would tell whether `/secret` exists.
                Step::Up { from_link: false } if !self.is_on_the_way(&dir.path) => {
                    return Err(Fault::Outside.into());
                }
                Step::Up { .. } => dir = dir.parent.clone().unwrap_or(dir),
                Step::Down(name) => match descend(&mut dir, &name, &mut steps, &mut links) {
                    Ok(None) => {}
                    Ok(Some(stat)) => {
                        return self.admit(Target {
                            dir,
                            name: Some(name),
                            stat,
                        });
                    }
                    Err(fault) => {
                        return Err(Stop {
                            fault: self.hide_if_outside(fault, &dir, &name, &steps),
                            at: Some((dir, name)),
                        });
                    }
                },
            }
        }
        let stat = Stat::of(&dir.fd).map_err(Fault::from)?;
        self.admit(Target {
            dir,
            name: None,
            stat,
        })
    }

    fn admit(&self, target: Target) -> Result<Target, Stop> {
        let allowed = self.roots.is_none() || self.allows(&target.path());
        if allowed {
            Ok(target)
        } else {
            Err(Fault::Outside.into())
        }
    }

    /// Keeps the reason for a failure only where the path was heading into an allowed root.
    fn hide_if_outside(&self, fault: Fault, dir: &Dir, name: &OsStr, rest: &[Step]) -> Fault {
        let mut heading = dir.path.join(name);
        heading.extend(rest.iter().rev().map_while(|step| match step {
            Step::Down(name) => Some(name),
            _ => None,
        }));
        if self.allows(&heading) {
            dir.explain(fault)
        } else {
            Fault::Outside
        }
    }

    fn allows(&self, path: &Path) -> bool {
        self.any_root(|root| path.starts_with(root))
    }

    fn is_on_the_way(&self, path: &Path) -> bool {
        self.any_root(|root| path.starts_with(root) || root.starts_with(path))
    }

    fn any_root(&self, fits: impl Fn(&PathBuf) -> bool) -> bool {
        let Some(roots) = &self.roots else {
            return true;
        };
        let really_fits = |root: &Root| {
            root.real
                .get_or_init(|| root.given.canonicalize().ok())
                .as_ref()
                .is_some_and(&fits)
        };
        roots.iter().any(|root| fits(&root.given)) || roots.iter().any(really_fits)
    }
}

/// Takes one step down. Gives the metadata when the path has ended at something not a directory.
fn descend(
    dir: &mut Arc<Dir>,
    name: &OsStr,
    steps: &mut Vec<Step>,
    links: &mut usize,
) -> Result<Option<Stat>, Fault> {
    let stat = dir.stat(name)?;
    match stat.kind {
        FileType::Directory => *dir = dir.open_dir(name, OFlags::PATH)?,
        FileType::Symlink if *links == MAX_LINKS => return Err(Errno::LOOP.into()),
        FileType::Symlink => {
            *links += 1;
            let text = rustix::fs::readlinkat(&dir.fd, name, Vec::new())?;
            push_steps(steps, Path::new(OsStr::from_bytes(text.as_bytes())), true);
        }
        _ if steps.is_empty() => return Ok(Some(stat)),
        _ => return Err(Errno::NOTDIR.into()),
    }
    Ok(None)
}

fn push_steps(steps: &mut Vec<Step>, path: &Path, from_link: bool) {
    steps.extend(
        path.components()
            .rev()
            .filter_map(|component| match component {
                Component::RootDir => Some(Step::Top),
                Component::ParentDir => Some(Step::Up { from_link }),
                Component::Normal(name) => Some(Step::Down(name.to_owned())),
                Component::CurDir | Component::Prefix(_) => None,
            }),
    );
}

/// Finds one file after another under a root. Neighbours share the search for their directory.
#[derive(Clone)]
pub struct Finder {
    pub resolver: Arc<Resolver>,
    pub root: Arc<Dir>,
    last: Option<(Vec<u8>, Arc<Dir>)>,
}

impl Finder {
    pub fn new(resolver: Arc<Resolver>, root: Arc<Dir>) -> Self {
        Self {
            resolver,
            root,
            last: None,
        }
    }

    pub fn find(&mut self, relative: &[u8]) -> Result<Target, Fault> {
        let (folder, name) = path::split(relative);
        let dir = match &self.last {
            Some((last, dir)) if last == folder => dir,
            _ => {
                let dir = self
                    .resolver
                    .resolve(&self.root, as_path(folder))?
                    .into_dir()?;
                &self.last.insert((folder.to_vec(), dir)).1
            }
        };
        self.resolver.resolve(dir, as_path(name))
    }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
