//! Finds a missing file under another name, so that the message blames the list and not the data.

use super::location::Location;
use crate::dataset::ledger::Ledger;
use crate::dataset::tree;
use crate::human;

/// Says what is there in place of the first entry. Once any listed file has arrived, the list's
/// names are taken to be right.
pub fn find_misnamed(ledger: &Ledger, location: &Location) -> Option<String> {
    let (list, path) = (&ledger.list, ledger.list.path(0));
    // The first file alone settles most cases, without a tally of them all.
    if location.stat(path).is_some() || ledger.tally().missing.count < list.len() as u64 {
        return None;
    }
    let listed = human::name(path);
    let is_stray = |path: &[u8]| list.find(path).is_none() && location.is_file(path);
    let names_in = |folder: &[u8]| {
        let names = (location.resolve(folder)).and_then(|it| tree::names_in(&it.into_dir()?));
        names.unwrap_or_default()
    };

    let mut splits = memchr::memchr_iter(b'/', path).map(|slash| path.split_at(slash + 1));
    if let Some((prefix, rest)) = splits.find(|(_, rest)| is_stray(rest)) {
        let (found, prefix) = (human::name(rest), [list.stripped(), prefix].concat());
        return Some(format!(
            "{found} is there, but the list calls it {listed}; set `stripPrefix: {}`",
            human::name(&prefix)
        ));
    }

    let tops = names_in(b"");
    // Downloaders stage files in folders with such names.
    let plain = tops
        .iter()
        .filter(|top| !matches!(top[..], [b'.' | b'_', ..]));
    let mut deeper = plain.map(|top| [&top[..], b"/", path].concat());
    if let Some(found) = deeper.find(|path| is_stray(path)) {
        return Some(format!(
            "{} is there, but the list calls it {listed}; make that folder the `path`",
            human::name(&found)
        ));
    }

    let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |at| at + 1));
    let is_alike = |other: &&Vec<u8>| {
        other.eq_ignore_ascii_case(name) || is_other_build(name, other, list.is_index)
    };
    let names = if folder.is_empty() {
        tops
    } else {
        names_in(folder)
    };
    let alike = names.iter().filter(is_alike);
    let paths = alike.map(|other| [folder, other].concat());
    let found = paths.filter(|path| is_stray(path)).min()?;
    Some(format!(
        "{} is there, but the list calls for {listed}, so it may be of another build",
        human::name(&found)
    ))
}

/// Whether the same weights are split into another number of shards, or into none.
fn is_other_build(listed: &[u8], other: &[u8], is_index: bool) -> bool {
    fn shards(name: &[u8]) -> Option<&[u8]> {
        memchr::memmem::rfind(name, b"-of-").map(|at| &name[at..])
    }
    fn extension(name: &[u8]) -> Option<&[u8]> {
        memchr::memrchr(b'.', name).map(|at| &name[at..])
    }
    (is_index || shards(listed).is_some())
        && extension(listed) == extension(other)
        && shards(listed) != shards(other)
}
