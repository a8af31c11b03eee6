//! Finds a gap among files whose names say that they are part N of M.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use crate::human;
use crate::list::path;

/// The numbers seen of each series.
#[derive(Default)]
pub struct Series(BTreeMap<Pattern, Parts>);

#[derive(Default)]
struct Parts {
    numbers: BTreeSet<u32>,
    /// The parts that a model's index names.
    called_for: BTreeSet<u32>,
    /// Some part is not exempt from inspection, so the series must be whole.
    matters: bool,
}

/// What the names of one series have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    /// The path up to the number.
    start: Vec<u8>,
    total: u32,
    /// From the first dot after the total. A hash of each shard may come before that.
    extension: Vec<u8>,
}

/// What a file's name says of its place in a series.
pub struct Part(Pattern, u32);

impl Series {
    /// An exempt file fills its place in a series, but calls for no other part.
    pub fn note(&mut self, Part(pattern, number): Part, is_exempt: bool) {
        let parts = self.0.entry(pattern).or_default();
        parts.numbers.insert(number);
        parts.matters |= !is_exempt;
    }

    pub fn call_for(&mut self, Part(pattern, number): Part) {
        self.0.entry(pattern).or_default().called_for.insert(number);
    }

    /// In words.
    pub fn first_gap(&self) -> Option<String> {
        let mut all = self.0.iter().filter(|(_, parts)| parts.matters);
        all.find_map(|(pattern, parts)| {
            let which = parts.first_missing(pattern.total)?;
            let name = human::name(&[&pattern.start, &b"*"[..], &pattern.extension].concat());
            Some(format!("the series {name} has a gap: {which}"))
        })
    }
}

impl Parts {
    /// Models count from 1 and datasets from 0. Some count from 0 up to their total.
    fn first_missing(&self, total: u32) -> Option<String> {
        if !self.called_for.is_empty() {
            let missing = self.called_for.difference(&self.numbers).next()?;
            return Some(format!("part {missing}, which its index names, is missing"));
        }
        let first = u32::from(!self.numbers.contains(&0));
        let missing = (first..=total - 1 + first).find(|it| !self.numbers.contains(it))?;
        // With neither end there, nothing says whether the series counts from 0 or from 1.
        let or_first = if missing == total {
            ", or part 0 if it counts from 0"
        } else {
            ""
        };
        Some(format!("part {missing} of {total} is missing{or_first}"))
    }
}

impl Part {
    /// `model-00002-of-00003.safetensors`, `train-00000-of-00004-8d1f.parquet`, `a.gguf.part1of2`.
    pub fn of(path: &[u8]) -> Option<Self> {
        let (folder, name) = path::split(path);
        // macOS's companions need not be there for every file.
        if name.starts_with(b"._") {
            return None;
        }
        memmem::rfind_iter(name, b"of").find_map(|at| {
            let (before, after) = (&path[..folder.len() + at], &name[at + 2..]);
            let (before, after) = match (before, after) {
                ([before @ .., left @ (b'-' | b'_')], [right, after @ ..]) if left == right => {
                    (before, after)
                }
                joined => joined,
            };
            let is_digit = |byte: &&u8| byte.is_ascii_digit();
            let digits = before.iter().rev().take_while(is_digit).count();
            let (start, number) = before.split_at(before.len() - digits);
            let (total, rest) = after.split_at(after.iter().take_while(is_digit).count());
            // Joined to its numbers, `of` also turns up in random names.
            let joined = before.len() == folder.len() + at;
            if joined && !start.ends_with(b"part") {
                return None;
            }
            let [number, total] =
                [number, total].map(|digits| str::from_utf8(digits).ok()?.parse().ok());
            let (number, total): (u32, u32) = (number?, total?);
            let pattern = Pattern {
                start: start.to_vec(),
                total,
                extension: rest[memchr::memchr(b'.', rest).unwrap_or(rest.len())..].to_vec(),
            };
            (total > 1 && number <= total).then_some(Self(pattern, number))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(names: &str) -> Option<String> {
        let mut series = Series::default();
        for part in names.split(' ').filter_map(|it| Part::of(it.as_bytes())) {
            series.note(part, false);
        }
        series.first_gap()
    }

    #[test]
    fn a_whole_series_may_count_from_zero_or_one_and_other_names_are_none() {
        for names in [
            "m-00002-of-00002.gguf m-00001-of-00002.gguf",
            "t-00000-of-00002-8d1f.parquet t-00001-of-00002-77ab.parquet",
            "v.data-00000-of-00001",
            "a.part1of2 a.part2of2",
            "x3of9.jpg 4-of-july.jpg top-10-of-3 best-of-5 1-of-3/a ._m-1-of-2",
            "a-1-of-99999999999",
        ] {
            assert_eq!(gap(names), None, "{names}");
        }
    }

    #[test]
    fn the_first_gap_is_named() {
        for (names, said) in [
            (
                "m-1-of-3.bin m-3-of-3.bin",
                "m-*.bin has a gap: part 2 of 3 is missing",
            ),
            ("m-2-of-2.bin", "part 1 of 2"),
            ("t_0_of_3 t_1_of_3", "part 2 of 3"),
            (
                "m-1-of-2.bin m-2-of-2.safetensors",
                "part 2 of 2 is missing, or part 0",
            ),
            ("a/m-1-of-2 b/m-2-of-2", "a/m-*"),
            ("a.gguf.part2of3", "part 1 of 3"),
            ("m-7-of-4294967295", "part 1 of 4294967295"),
        ] {
            let gap = gap(names).unwrap();
            assert!(gap.contains(said), "{gap}");
        }
    }
}
