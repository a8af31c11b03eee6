//! The command line of a container in a manifest.

use std::str::FromStr;

use crate::gate::yaml::Node;
use crate::gate::{Position, Problem};

pub struct Flags<'a> {
    pub words: Vec<(&'a str, Position)>,
    /// Values that could not be read.
    pub problems: Vec<Problem>,
}

impl<'a> Flags<'a> {
    pub fn of(container: &'a Node) -> Self {
        let words = [
            container.items_at(&["command"]),
            container.items_at(&["args"]),
        ];
        let words = words.into_iter().flatten();
        Self {
            words: words
                .filter_map(|word| Some((word.as_text()?, word.at)))
                .collect(),
            problems: Vec::new(),
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|(word, _)| *word == flag)
    }

    /// The values of a flag that repeats, written as `--flag=VALUE` or `--flag VALUE`.
    pub fn all<T: FromStr<Err: ToString>>(&mut self, flag: &str) -> Vec<T> {
        let (mut values, mut words) = (Vec::new(), self.words.iter().copied());
        while let Some((word, at)) = words.next() {
            let given = match word.strip_prefix(flag) {
                Some("") => words.next(),
                Some(rest) => rest.strip_prefix('=').map(|text| (text, at)),
                None => None,
            };
            match given.map(|(text, at)| (text.parse::<T>(), text, at)) {
                Some((Ok(value), ..)) => values.push(value),
                // The kubelet fills in `$(NAME)` from the environment.
                Some((Err(error), text, at)) if !text.contains("$(") => {
                    self.problems
                        .push(at.problem(format!("{flag}: {}", error.to_string())));
                }
                _ => {}
            }
        }
        values
    }
}
