//! Matches the `ignore` globs, which read much as in a `.gitignore`.

use std::cell::LazyCell;

use glob::{MatchOptions, Pattern};

pub struct Ignore(Vec<Pattern>);

impl Ignore {
    /// A glob that does not parse ignores nothing. Gates are checked for those when they are read.
    pub fn new(globs: &[String]) -> Self {
        let patterns = globs.iter().filter_map(|glob| {
            let glob = glob.trim_end_matches('/');
            let depth = if glob.contains('/') || glob.is_empty() {
                ""
            } else {
                "**/"
            };
            let glob = glob.trim_start_matches("./").trim_start_matches('/');
            // Ignoring all that is in a directory ignores the directory too.
            Pattern::new(&[depth, glob.strip_suffix("/**").unwrap_or(glob)].concat()).ok()
        });
        Self(patterns.collect())
    }

    /// Whether the entry itself matches. The walk carries a directory's match down to its contents.
    pub fn matches(&self, relative: &[u8]) -> bool {
        let mut options = MatchOptions::new();
        options.require_literal_separator = true;
        let path = LazyCell::new(|| String::from_utf8_lossy(relative));
        self.0.iter().any(|it| it.matches_with(&path, options))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_glob_matches_at_any_depth_and_one_with_a_slash_from_the_top() {
        for (glob, path, expected) in [
            ("*.log", "a/b/c.log", true),
            ("tmp/", "a/tmp", true),
            ("a/*.log", "a/c.log", true),
            ("a/*.log", "a/b/c.log", false),
            ("./c.log", "a/c.log", false),
            ("**/c.log", "c.log", true),
            ("c.log", "a/bc.log", false),
            ("/", "a", false),
            ("_temporary/**", "_temporary", true),
        ] {
            assert_eq!(
                Ignore::new(&[glob.into()]).matches(path.as_bytes()),
                expected,
                "{glob} {path}"
            );
        }
    }
}
