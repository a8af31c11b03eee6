//! Reports every name under some directories to a visitor, on more threads once they prove many.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use rustix::fs::FileType;

use super::names::next_batch;
use crate::fs::resolve::{Dir, Fault};
use crate::fs::{lock, resources};

/// Beyond this, threads mostly wait for each other inside the kernel.
const MAX_THREADS: usize = 16;

/// Each thread has one.
pub trait Visitor {
    /// What a directory passes down to everything in it.
    type Scope: Copy + Send + Sync;

    /// Comes before each batch of names. False ends the walk.
    fn carry_on(&mut self) -> bool;

    /// Whether to list a directory that has been opened.
    fn enter(&mut self, folder: &Folder<Self::Scope>) -> Result<bool, Fault>;

    /// May give a directory to go into. `kind` is unknown on some filesystems.
    fn visit(
        &mut self,
        folder: &Folder<Self::Scope>,
        name: &CStr,
        path: &[u8],
        kind: FileType,
    ) -> Option<Folder<Self::Scope>>;

    /// Comes after a directory's last name has been read.
    fn leave(&mut self, folder: &Folder<Self::Scope>) -> Result<(), Fault>;

    fn unreachable(&mut self, path: &[u8], fault: Fault, scope: Self::Scope);

    fn wants_more_threads(&self) -> bool;

    /// Comes when its thread has no more to do.
    fn finish(self);
}

/// A directory with names that are yet to be visited.
#[derive(Clone)]
pub struct Folder<S> {
    pub dir: Arc<Dir>,
    /// Until it has been opened, `dir` is its parent and this is its name there.
    unopened: Option<OsString>,
    /// By which the walk came to it.
    pub path: Vec<u8>,
    pub scope: S,
}

impl<S> Folder<S> {
    pub fn new(parent: &Arc<Dir>, name: &[u8], path: &[u8], scope: S) -> Self {
        Self {
            dir: parent.clone(),
            unopened: Some(OsStr::from_bytes(name).into()),
            path: path.to_vec(),
            scope,
        }
    }
}

pub fn walk<V: Visitor>(folders: Vec<Folder<V::Scope>>, new_visitor: &(dyn Fn() -> V + Sync)) {
    let walk = Walk {
        stack: Mutex::new(Stack {
            folders,
            threads: 1,
        }),
        most_threads: LazyLock::new(|| resources::threads().min(MAX_THREADS)),
        new_visitor,
    };
    thread::scope(|scope| walk.work(scope, false));
}

struct Walk<'a, V: Visitor> {
    stack: Mutex<Stack<V::Scope>>,
    most_threads: LazyLock<usize>,
    new_visitor: &'a (dyn Fn() -> V + Sync),
}

struct Stack<S> {
    /// Last in, first out, so that few directories are open at once.
    folders: Vec<Folder<S>>,
    threads: usize,
}

impl<V: Visitor> Walk<'_, V> {
    /// No thread waits for another: it ends when the stack is empty, and is replaced when it is not.
    fn work<'a>(&'a self, scope: &'a thread::Scope<'a, '_>, is_helper: bool) {
        let mut visitor = (self.new_visitor)();
        let push = |folder, visitor: &V| {
            let mut stack = lock(&self.stack);
            stack.folders.push(folder);
            if (is_helper || visitor.wants_more_threads()) && stack.threads < *self.most_threads {
                // A thread that cannot be had only makes the walk slower.
                let helper = thread::Builder::new().spawn_scoped(scope, || self.work(scope, true));
                stack.threads += helper.map_or(0, |_| 1);
            }
        };
        while let Some(mut folder) = self.pop() {
            if visitor.carry_on()
                && let Err(fault) = list(&mut folder, &mut visitor, push)
            {
                visitor.unreachable(&folder.path, fault, folder.scope);
            }
        }
        visitor.finish();
    }

    /// Takes the next folder, or signs this thread off.
    fn pop(&self) -> Option<Folder<V::Scope>> {
        let mut stack = lock(&self.stack);
        if stack.folders.is_empty() {
            stack.threads -= 1;
        }
        stack.folders.pop()
    }
}

/// Visits one batch of a directory's names, and leaves the rest for any thread to take.
fn list<V: Visitor>(
    folder: &mut Folder<V::Scope>,
    visitor: &mut V,
    push: impl Fn(Folder<V::Scope>, &V),
) -> Result<(), Fault> {
    if let Some(name) = folder.unopened.take() {
        folder.dir = folder.dir.open_to_list(&name)?;
        if !visitor.enter(folder)? {
            return Ok(());
        }
    }
    let mut names = Vec::new();
    let Some(batch) = next_batch(&folder.dir, &mut names)? else {
        return visitor.leave(folder);
    };
    push(folder.clone(), visitor);
    let mut path = folder.path.clone();
    path.extend((!path.is_empty()).then_some(b'/'));
    let prefix = path.len();
    for (name, kind) in batch {
        path.truncate(prefix);
        path.extend_from_slice(name.to_bytes());
        if let Some(inner) = visitor.visit(folder, name, &path, kind) {
            push(inner, visitor);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::fs::resolve::{Resolver, as_path};

    /// Keeps each path, and each folder that it leaves with a `/` after it.
    struct Recorder<'a>(Vec<Vec<u8>>, &'a Mutex<Vec<Vec<u8>>>);

    impl Visitor for Recorder<'_> {
        type Scope = ();

        fn carry_on(&mut self) -> bool {
            true
        }

        fn enter(&mut self, _: &Folder<()>) -> Result<bool, Fault> {
            Ok(true)
        }

        fn visit(
            &mut self,
            folder: &Folder<()>,
            name: &CStr,
            path: &[u8],
            _: FileType,
        ) -> Option<Folder<()>> {
            self.0.push(path.to_vec());
            let is_folder = !folder.dir.stat(name).unwrap().is_file();
            is_folder.then(|| Folder::new(&folder.dir, name.to_bytes(), path, ()))
        }

        fn leave(&mut self, folder: &Folder<()>) -> Result<(), Fault> {
            self.0.push([&folder.path[..], b"/"].concat());
            Ok(())
        }

        fn unreachable(&mut self, path: &[u8], fault: Fault, (): ()) {
            panic!("{:?}: {fault:?}", as_path(path));
        }

        fn wants_more_threads(&self) -> bool {
            true
        }

        fn finish(self) {
            lock(self.1).extend(self.0);
        }
    }

    #[test]
    fn every_name_is_met_once_while_threads_come_and_go() {
        let (dir, mut expected) = (tempfile::tempdir().unwrap(), vec![b"/".to_vec()]);
        // In a chain the stack is often empty. The large folder takes several batches.
        let mut folder = String::new();
        for depth in 0..40 {
            folder += if depth == 0 { "d" } else { "/d" };
            fs::create_dir(dir.path().join(&folder)).unwrap();
            expected.extend([folder.clone().into(), format!("{folder}/").into()]);
            for number in 0..if depth == 20 { 1000 } else { 2 } {
                let path = format!("{folder}/{number:0200}");
                fs::write(dir.path().join(&path), "").unwrap();
                expected.push(path.into());
            }
        }
        expected.sort();
        let top = Dir::filesystem_root().unwrap();
        let root = Resolver::within(None, dir.path()).resolve(&top, dir.path());
        let start = Folder::new(&root.unwrap().dir, b".", b"", ());
        for _ in 0..20 {
            let met = Mutex::default();
            walk(vec![start.clone()], &|| Recorder(Vec::new(), &met));
            let mut met = met.into_inner().unwrap();
            met.sort();
            assert!(met == expected, "{} of {}", met.len(), expected.len());
        }
    }
}
