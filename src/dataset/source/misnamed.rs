//! Finds a missing file under another name, so that the message blames the list and not the data.

use super::location::Location;
use crate::dataset::ledger::Ledger;
use crate::dataset::tree;
use crate::fs::resolve::Target;
use crate::human;
use crate::list::path;

/// Of a directory's names, only so many are looked at.
const MOST_NAMES: usize = 2000;

/// Says what is there in place of the first entry. Once any listed file has arrived, the list's
/// names are taken to be right.
pub fn find_misnamed(ledger: &Ledger, location: &Location) -> Option<String> {
    let (list, path) = (&ledger.list, ledger.list.path(0));
    // The first file alone settles most cases, without a tally of them all.
    if location.stat(path).is_some() || ledger.tally().missing.count < list.len() as u64 {
        return None;
    }
    let listed = human::name(path);
    let say = |found: &[u8], what| format!("{} is there, but the list {what}", human::name(found));
    let is_stray = |path: &[u8]| list.find(path).is_none() && location.is_file(path);
    let names_in = |folder: &[u8]| {
        let dir = location.resolve(folder).and_then(Target::into_dir);
        let names = dir.and_then(|dir| tree::names_in(&dir));
        names.into_iter().flatten().take(MOST_NAMES)
    };

    let mut splits = memchr::memchr_iter(b'/', path).map(|slash| path.split_at(slash + 1));
    if let Some((prefix, rest)) = splits.find(|(_, rest)| is_stray(rest)) {
        let prefix = human::name(&[&list.stripped, prefix].concat());
        let what = format!("calls it {listed}; set `stripPrefix: {prefix}`");
        return Some(say(rest, what));
    }

    // Downloaders stage files in folders with such names.
    let plain = names_in(b"").filter(|top| !matches!(top[..], [b'.' | b'_', ..]));
    let mut deeper = plain.map(|top| [&top[..], b"/", path].concat());
    if let Some(found) = deeper.find(|path| is_stray(path)) {
        let what = format!("calls it {listed}; make that folder the `path`");
        return Some(say(&found, what));
    }

    let (folder, name) = path::split(path);
    let alike = names_in(folder).filter(|other| {
        other.eq_ignore_ascii_case(name) || is_other_build(name, other, list.is_index)
    });
    let paths = alike.map(|other| [folder, &other].concat());
    let found = paths.filter(|path| is_stray(path)).min()?;
    let what = format!("calls for {listed}, so it may be of another build");
    Some(say(&found, what))
}

/// Whether the same weights are split into another number of shards, or into none.
fn is_other_build(listed: &[u8], other: &[u8], is_index: bool) -> bool {
    fn from<'a>(mark: &str, name: &'a [u8]) -> Option<&'a [u8]> {
        memchr::memmem::rfind(name, mark.as_bytes()).map(|at| &name[at..])
    }
    (is_index || from("-of-", listed).is_some())
        && from(".", listed) == from(".", other)
        && from("-of-", listed) != from("-of-", other)
}
