//! Finds what a path or a glob matches, never leaving the allowed paths.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use rustix::fs::{Dir, FileType, Mode, OFlags, openat};

use crate::check::tools::paths::{self, Paths};
use crate::fs::resolve::{self, Fault, Stop, Target};
use crate::fs::threads::Abandoned;
use crate::gate::kind::host::is_pattern;
use crate::model::Verdict;

/// As in a shell, `*` passes over hidden names, which is where downloaders keep unfinished files.
const LIKE_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Each step down is a stack frame and some descriptors, and a gate or a tree could ask for any number.
const DEEPEST: usize = 128;
const TO_LIST: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub struct Search {
    /// The parts before the first that is a pattern.
    base: PathBuf,
    parts: Vec<Part>,
    paths: Paths,
}

enum Part {
    Name(OsString),
    Names(Pattern),
    /// `**`
    AnyDepth,
}

/// Takes each match, and each place that could not be looked at.
type Visitor<'a> = dyn FnMut(Result<Target, Verdict>) -> ControlFlow<()> + 'a;

impl Search {
    pub fn new(path: &Path, paths: Paths) -> Self {
        let part = |name: &OsStr| match Pattern::new(&name.to_string_lossy()) {
            _ if name == "**" => Part::AnyDepth,
            Ok(pattern) if is_pattern(name) => Part::Names(pattern),
            _ => Part::Name(name.to_owned()),
        };
        let mut parts: Vec<Part> = path
            .iter()
            .skip_while(|name| !is_pattern(name))
            .map(part)
            .collect();
        // A last `**` means what is inside, not the directory itself.
        if matches!(parts.last(), Some(Part::AnyDepth)) {
            parts.push(part(OsStr::new("*")));
        }
        Self {
            base: path.iter().take_while(|name| !is_pattern(name)).collect(),
            parts,
            paths,
        }
    }

    pub fn is_glob(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The directory in which the next change that matters will most likely be, and to which names.
    pub fn next_change(&self) -> Option<(Arc<resolve::Dir>, Pattern)> {
        let exactly = |name: &OsStr| Pattern::new(&Pattern::escape(&name.to_string_lossy())).ok();
        match (self.paths.trace(&self.base), self.parts.first()) {
            (Err(Stop { fault, at }), _) => {
                let (directory, name) = at.filter(|_| fault.is_missing())?;
                Some((directory, exactly(&name)?))
            }
            (Ok(found), None) => {
                let path = found.path();
                let parent = found
                    .name
                    .map_or(found.dir.parent.clone(), |_| Some(found.dir));
                Some((parent?, exactly(path.file_name()?)?))
            }
            (Ok(found), Some(Part::Names(names))) => Some((found.dir, names.clone())),
            (Ok(found), Some(_)) => Some((found.dir, Pattern::new("*").ok()?)),
        }
    }

    pub fn each_match(&self, abandoned: &Abandoned, visit: &mut Visitor<'_>) {
        let _ = Descent {
            search: self,
            abandoned,
            visit,
            listed: HashSet::new(),
            depth: 0,
        }
        .enter(&self.base, 0);
    }
}

struct Descent<'a, 'b> {
    search: &'a Search,
    abandoned: &'a Abandoned,
    visit: &'a mut Visitor<'b>,
    /// Links and repeated `**` reach one directory many ways; it counts once.
    listed: HashSet<((u64, u64), usize)>,
    depth: usize,
}

impl Descent<'_, '_> {
    /// `path` matches the parts before `index`.
    fn enter(&mut self, path: &Path, index: usize) -> ControlFlow<()> {
        if self.depth == DEEPEST {
            let why = format!("the glob goes more than {DEEPEST} levels deep; narrow it");
            return (self.visit)(Err(Verdict::unusable(why)));
        }
        self.depth += 1;
        let flow = self.examine(path, index);
        self.depth -= 1;
        flow
    }

    fn examine(&mut self, path: &Path, index: usize) -> ControlFlow<()> {
        let part = self.search.parts.get(index);
        if let Some(Part::Name(name)) = part {
            return self.enter(&path.join(name), index + 1);
        }
        let found = match self.search.paths.trace(path) {
            Ok(found) => found,
            Err(stop) => return self.report(path, stop.fault),
        };
        let Some(part) = part else {
            return (self.visit)(Ok(found));
        };
        if found.name.is_some() || !self.listed.insert((found.stat.id, index)) {
            return ControlFlow::Continue(());
        }
        if matches!(part, Part::AnyDepth) {
            self.enter(path, index + 1)?;
        }
        self.list(&found, part, index)
            .unwrap_or_else(|fault| self.report(path, fault))
    }

    /// A missing path is simply no match. Any other fault may hide a match, so the visitor is told.
    fn report(&mut self, path: &Path, fault: Fault) -> ControlFlow<()> {
        if fault.is_missing() {
            return ControlFlow::Continue(());
        }
        (self.visit)(Err(paths::trouble(path, fault)))
    }

    fn list(
        &mut self,
        directory: &Target,
        part: &Part,
        index: usize,
    ) -> Result<ControlFlow<()>, Fault> {
        let mut empty = true;
        for entry in Dir::new(openat(&directory.dir.fd, ".", TO_LIST, Mode::empty())?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            empty = false;
            let next = match part {
                _ if name == "." || name == ".." => None,
                Part::Names(names) => names
                    .matches_with(&name.to_string_lossy(), LIKE_A_SHELL)
                    .then_some(index + 1),
                _ if name.as_bytes().starts_with(b".") => None,
                _ => matches!(entry.file_type(), FileType::Directory | FileType::Unknown)
                    .then_some(index),
            };
            let mut enter = |next| self.enter(&directory.dir.path.join(name), next);
            if next.is_some_and(|next| enter(next).is_break()) || self.abandoned.is_set() {
                return Ok(ControlFlow::Break(()));
            }
        }
        // Some network filesystems give every directory a link count of zero.
        if empty && directory.stat.deleted {
            return Err(Fault::DeletedMount);
        }
        Ok(ControlFlow::Continue(()))
    }
}
