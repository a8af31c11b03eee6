//! Finds a path within `--allow-path`, and says in a verdict why it cannot.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::check::Context;
use crate::fs::resolve::{Dir, Fault, Resolver, Stop, Target, as_bytes};
use crate::human;
use crate::model::Verdict;

/// Lives for one attempt. Its methods touch the filesystem, so they may block.
pub struct Paths {
    resolver: Resolver,
    top: Arc<Dir>,
}

impl Paths {
    pub fn toward(path: &Path, context: &Context) -> Result<Self, Verdict> {
        Ok(Self {
            resolver: Resolver::within(context.allowed_roots(), path),
            top: Dir::filesystem_root().map_err(|fault| trouble(Path::new("/"), fault))?,
        })
    }

    pub fn trace(&self, path: &Path) -> Result<Target, Stop> {
        self.resolver.trace(&self.top, path)
    }
}

pub fn find(path: &Path, context: &Context) -> Result<Target, Verdict> {
    let found = Paths::toward(path, context)?.trace(path);
    found.map_err(|stop| trouble(path, stop.fault))
}

/// The first `limit` bytes of a regular file.
pub fn read(target: &Target, limit: usize) -> Result<Vec<u8>, Verdict> {
    let path = target.path();
    if !target.stat.is_file() {
        let why = format!("{} is not a regular file", path.display());
        return Err(Verdict::fail(why));
    }
    let read = || -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        let (file, _) = target.open_file()?;
        file.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(|fault| trouble(&path, fault))
}

pub fn trouble(path: &Path, fault: Fault) -> Verdict {
    let name = human::name(as_bytes(path));
    if fault.is_missing() {
        return Verdict::fail(format!("{name} does not exist"));
    }
    fault.verdict(&name)
}
