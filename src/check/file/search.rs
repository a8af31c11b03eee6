//! Finds what a path or a glob matches, never leaving the allowed paths.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use rustix::fs::FileType;

use crate::check::tools::blocking::Abandoned;
use crate::check::tools::paths::{self, Found, Located};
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

pub struct Search<'a> {
    /// The parts before the first that is a pattern.
    base: PathBuf,
    parts: Vec<Part>,
    roots: Option<&'a [PathBuf]>,
}

enum Part {
    Name(OsString),
    Names(Pattern),
    /// `**`
    AnyDepth,
}

/// Takes each match, and each place that could not be looked at.
type Visitor<'a> = dyn FnMut(Result<Found, Verdict>) -> ControlFlow<()> + 'a;

impl<'a> Search<'a> {
    pub fn new(path: &Path, roots: Option<&'a [PathBuf]>) -> Self {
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
            roots,
        }
    }

    pub fn is_glob(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The directory in which the next change that matters will most likely be, and to which names.
    pub fn frontier(&self) -> Option<(PathBuf, Pattern)> {
        let exactly = |name: &OsStr| Pattern::new(&Pattern::escape(&name.to_string_lossy())).ok();
        match (
            paths::locate(&self.base, self.roots).ok()?,
            self.parts.first(),
        ) {
            (Located::Missing { directory, name }, _) => Some((directory, exactly(&name)?)),
            (Located::Found(found), None) => Some((
                found.path.parent()?.to_owned(),
                exactly(found.path.file_name()?)?,
            )),
            (Located::Found(found), Some(Part::Names(names))) => Some((found.path, names.clone())),
            (Located::Found(found), Some(_)) => Some((found.path, Pattern::new("*").ok()?)),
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
    search: &'a Search<'a>,
    abandoned: &'a Abandoned,
    visit: &'a mut Visitor<'b>,
    /// Links and repeated `**` reach one directory many ways; it counts once.
    listed: HashSet<(u64, u64, usize)>,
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
        let found = match paths::locate(path, self.search.roots) {
            Ok(Located::Found(found)) => *found,
            Ok(Located::Missing { .. }) => return ControlFlow::Continue(()),
            Err(verdict) => return (self.visit)(Err(verdict)),
        };
        let Some(part) = part else {
            return (self.visit)(Ok(found));
        };
        if !found.metadata.is_dir()
            || !self
                .listed
                .insert((found.metadata.dev(), found.metadata.ino(), index))
        {
            return ControlFlow::Continue(());
        }
        if found.metadata.nlink() == 0 {
            return (self.visit)(Err(paths::deleted(&found.path)));
        }
        if matches!(part, Part::AnyDepth) {
            self.enter(path, index + 1)?;
        }
        self.list(&found, part, index)
    }

    fn list(&mut self, directory: &Found, part: &Part, index: usize) -> ControlFlow<()> {
        let entries = match directory.list() {
            Ok(entries) => entries,
            Err(error) => return (self.visit)(Err(paths::trouble(&directory.path, &error))),
        };
        for entry in entries {
            if self.abandoned.is_set() {
                return ControlFlow::Break(());
            }
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    return (self.visit)(Err(paths::trouble(&directory.path, &error.into())));
                }
            };
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match part {
                _ if name == "." || name == ".." => {}
                Part::Names(names) if names.matches_with(&name.to_string_lossy(), LIKE_A_SHELL) => {
                    self.enter(&directory.path.join(name), index + 1)?;
                }
                Part::AnyDepth
                    if matches!(entry.file_type(), FileType::Directory | FileType::Unknown)
                        && !name.as_bytes().starts_with(b".") =>
                {
                    self.enter(&directory.path.join(name), index)?;
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}
