//! The directory that a download fills. No link below it is ever followed.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FlockOperation, Mode, OFlags, flock, mkdirat, openat, renameat, statat};
use rustix::io::Errno;

use super::error::{OnDisk, Result};
use super::meter::{Meter, Phase};
use crate::fs::resources;
use crate::fs::stat::Stat;

const FILE_MODE: Mode = Mode::from_raw_mode(0o644);
const DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o755);

pub struct Target {
    pub path: PathBuf,
    /// Holds the lock, which ends with the process.
    pub dir: File,
    /// Empty if it is not known.
    pub boot_id: String,
}

impl Target {
    /// Makes the directory, and waits until no other download is at work in it.
    pub fn open(path: &Path, meter: &Meter) -> Result<Self> {
        rustix::process::umask(Mode::from_raw_mode(0o022));
        let name = path.to_string_lossy();
        std::fs::create_dir_all(path).or_cannot("make the directory", &name)?;
        let dir = File::open(path).or_cannot("open", &name)?;
        if flock(&dir, FlockOperation::NonBlockingLockExclusive).is_err() {
            meter.enter(Phase::Waiting);
            dir.lock().or_cannot("lock", &name)?;
        }
        Ok(Self {
            path: path.to_owned(),
            dir,
            boot_id: resources::boot_id().unwrap_or_default(),
        })
    }

    pub fn folders(&self) -> Folders<'_> {
        Folders {
            root: self.dir.as_fd(),
            last: None,
        }
    }

    /// For messages.
    pub fn name(&self, path: &str) -> String {
        self.path.join(path).to_string_lossy().into_owned()
    }
}

/// Finds the directories of paths. In sorted paths, most are in the same one as the last.
pub struct Folders<'a> {
    root: BorrowedFd<'a>,
    last: Option<(String, OwnedFd)>,
}

impl Folders<'_> {
    /// The directory that `path` is in, and its name there.
    pub fn parent<'p>(
        &mut self,
        path: &'p str,
        create: bool,
    ) -> rustix::io::Result<(BorrowedFd<'_>, &'p str)> {
        let Some((folder, name)) = path.rsplit_once('/') else {
            return Ok((self.root, path));
        };
        let dir = match self.last.take() {
            Some(last) if last.0 == folder => last,
            _ => {
                let mut parts = folder.split('/');
                let first = directory(self.root, parts.next().unwrap_or(folder), create)?;
                let dir = parts.try_fold(first, |dir, part| directory(dir, part, create))?;
                (folder.to_owned(), dir)
            }
        };
        let last: &(String, OwnedFd) = self.last.insert(dir);
        Ok((last.1.as_fd(), name))
    }

    pub fn stat(&mut self, path: &str) -> rustix::io::Result<Stat> {
        let (dir, name) = self.parent(path, false)?;
        stat(dir, name)
    }

    pub fn open(&mut self, path: &str) -> rustix::io::Result<File> {
        let (dir, name) = self.parent(path, false)?;
        open(dir, name, OFlags::RDONLY)
    }
}

/// `a` and `a/b` for `a/b/c`.
pub fn parents(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

pub fn directory(parent: impl AsFd, name: &str, create: bool) -> rustix::io::Result<OwnedFd> {
    let open = || open(&parent, name, OFlags::RDONLY | OFlags::DIRECTORY).map(OwnedFd::from);
    match open() {
        Err(Errno::NOENT) if create => mkdirat(&parent, name, DIRECTORY_MODE).and_then(|()| open()),
        opened => opened,
    }
}

/// It does not wait at a FIFO.
pub fn open(dir: impl AsFd, name: &str, flags: OFlags) -> rustix::io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    openat(dir, name, flags, FILE_MODE).map(File::from)
}

pub fn stat(dir: impl AsFd, name: &str) -> rustix::io::Result<Stat> {
    statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).map(Stat::from)
}

/// Writes a file in `dir`, and gives it its name only when it is whole.
pub fn write_whole(
    dir: impl AsFd,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<File> {
    const DRAFT: &str = "draft";
    // Whatever is there may be another name of a file elsewhere.
    let _ = rustix::fs::unlinkat(&dir, DRAFT, AtFlags::empty());
    let file = open(&dir, DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    write(&mut writer)?;
    let file = writer.into_inner()?;
    renameat(&dir, DRAFT, &dir, name)?;
    Ok(file)
}
