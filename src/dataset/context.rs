//! What all the parts and threads of one check share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::control::Control;
use super::ledger::Memory;
use crate::fs::resolve::{Dir, Fault, Resolver, Target};
use crate::gate::kind::dataset::Dataset;

#[derive(Clone, Default)]
pub struct Context {
    /// Its path is absolute.
    pub spec: Dataset,
    /// Everything that is read must be under one of them. `None` allows all.
    pub allowed_roots: Option<Vec<PathBuf>>,
    pub control: Arc<Control>,
    pub memory: Arc<Memory>,
}

impl Context {
    /// Follows an absolute path.
    pub fn resolve(&self, path: &Path) -> Result<Target, Fault> {
        let resolver = Resolver::within(self.allowed_roots.as_deref(), path);
        resolver.resolve(&Dir::filesystem_root()?, path)
    }
}
