//! Looks for a process that has a file open for writing.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use crate::fs::lock;

/// It sees only the processes of its own user and PID namespace. `path` must have no link in it.
pub fn has_visible_writer(path: &Path) -> bool {
    /// Checks that start together share one search.
    static LAST: Mutex<Option<(Instant, HashSet<PathBuf>)>> = Mutex::new(None);
    let asked = Instant::now();
    let mut last = lock(&LAST);
    last.take_if(|(began, _)| *began < asked);
    let (_, paths) = last.get_or_insert_with(|| (Instant::now(), open_for_writing()));
    paths.contains(path)
}

fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
    // Nothing here follows the link, so nothing hangs on a dead mount. Its mode is the descriptor's.
    let is_writable = |link: &DirEntry| link.metadata().is_ok_and(|it| it.mode() & 0o200 != 0);
    let links = entries(Path::new("/proc")).flat_map(|it| entries(&it.path().join("fd")));
    let targets = (links.filter(is_writable)).flat_map(|it| fs::read_link(it.path()));
    targets.filter(|target| target.is_absolute()).collect()
}
