//! Adds each file to the summary: what counts, what has arrived, and what is temporary.

use std::time::Duration;

use super::plan::{Found, Plan, Zone};
use crate::dataset::guess::{Group, Summary, Temporary};
use crate::dataset::ledger::SMALL_FILE;
use crate::dataset::tree::bytes_written;
use crate::fs::resolve::Target;
use crate::fs::stat::WallTime;

/// Searching so many bytes of a file in memory for holes costs about as much as visiting a name.
const BYTES_LIKE_A_NAME: u64 = 1 << 20;
/// A file this old is not about to be listed, even by a file server's clock.
const LONG_SETTLED: Duration = Duration::from_secs(3600);

pub fn count(found: &Found, plan: &Plan, summary: &mut Summary) {
    let (path, stat, scope) = (found.path, &found.stat, found.scope);
    summary.note(path, stat);
    let group = match found.temporary {
        Some(Temporary::Clearly(file)) if file.is_newer_than(stat.ctime, found.dir) => {
            Some(Group::Superseded)
        }
        temporary => temporary.and_then(|kind| group_of(kind, scope.zone)),
    };
    if let Some(group) = group {
        summary.groups[group].add(path, stat);
    }
    if !stat.is_file() || scope.is_ignored || found.is_description(plan.location) {
        return;
    }
    let is_own = !found.is_alias && !matches!(scope.zone, Zone::Bookkeeping | Zone::Shared);
    let is_wanted = found.entry.is_some() || plan.verifier.is_none() || scope.zone == Zone::Staging;
    if group.map_or(is_own && is_wanted, |group| group != Group::Superseded) {
        summary.arrived += stat.bytes_filled();
    }
    let follows = |list: &Target| {
        stat.ctime > list.stat.mtime && WallTime::now().since(stat.ctime) < LONG_SETTLED
    };
    if is_own && found.entry.is_none() && plan.location.list_file().is_some_and(follows) {
        summary.groups[Group::Unlisted].add(path, stat);
        summary.unlisted_bytes += stat.size;
    }
    if !found.is_alias
        && scope.zone == Zone::Data
        && !found.temporary.is_some_and(Temporary::is_clear)
    {
        summary.files += 1;
        summary.bytes += stat.size;
        summary.data_changed = summary.data_changed.max(stat.ctime);
        if stat.may_have_holes() && Some(stat.ctime) > plan.location.version.marked_at() {
            summary.groups[Group::Sparse].add(path, stat);
        }
    }
}

/// On tmpfs, filling a preallocated file through a mapping changes neither its times nor its
/// blocks. This puts the bytes written in place of the blocks, so it reads as a sparse file.
pub fn measure_filling(found: &mut Found, summary: &mut Summary) {
    let stat = &mut found.stat;
    if stat.is_file()
        && stat.size > SMALL_FILE
        && let Ok((file, _)) = found.dir.open_file(found.name)
        && let Some(written) = bytes_written(&file)
    {
        stat.allocated = written;
        summary.names += written / BYTES_LIKE_A_NAME;
        summary.untrusted_times |= stat.may_have_holes();
    }
}

/// The group of a temporary file that no newer file has replaced.
pub fn group_of(kind: Temporary, zone: Zone) -> Option<Group> {
    match kind {
        _ if zone == Zone::Shared => kind.is_clear().then_some(Group::Doubtful),
        Temporary::Control => Some(Group::Unfinished),
        Temporary::Clearly(_) => Some(Group::Temporary),
        Temporary::Maybe => Some(Group::Doubtful),
        Temporary::MaybeCommon => Some(Group::DoubtfulAtFirst),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::Arc;
    use std::time::SystemTime;

    use super::*;
    use crate::dataset::context::Context;
    use crate::dataset::source::Location;
    use crate::gate::kind::dataset::List;

    #[test]
    fn an_unlisted_file_may_be_about_to_be_listed_only_within_an_hour_of_its_change() {
        let (dir, mut context) = (tempfile::tempdir().unwrap(), Context::default());
        let list = File::create(dir.path().join("SUMS")).unwrap();
        list.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        (context.spec.path, context.spec.list) = (dir.path().into(), Some(List::at("SUMS")));
        let context = Arc::new(context);
        let location = Location::find(&context).ok().unwrap();
        let plan = Plan {
            location: &location,
            verifier: None,
            inspector: None,
            watcher: None,
            is_routine: false,
        };
        let unlisted_after = |minutes: i64| {
            let (mut stat, mut summary) = (location.list_file().unwrap().stat, Summary::default());
            stat.ctime = WallTime(WallTime::now().0 - minutes * 60_000_000_000);
            let found = Found {
                dir: &location.root,
                name: b"other",
                path: b"other",
                stat,
                opened: None,
                scope: Default::default(),
                entry: None,
                temporary: None,
                is_alias: false,
            };
            count(&found, &plan, &mut summary);
            summary.groups[Group::Unlisted].files
        };
        assert_eq!([50, 70].map(unlisted_after), [1, 0]);
    }
}
