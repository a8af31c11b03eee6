//! Adds each file to the summary: what counts, what has arrived, and what is temporary.

use super::{Found, Scope, Walker};
use crate::dataset::verify::results::SMALL_FILE;
use crate::dataset::walk::filesystem::{Filesystem, bytes_written};
use crate::dataset::walk::summary::Group;
use crate::dataset::walk::temporary::Temporary;
use crate::fs::resolve::Dir;
use crate::fs::stat::Stat;

/// Searching so many bytes of a file in memory for holes costs about as much as visiting a name.
const BYTES_LIKE_A_NAME: u64 = 1 << 20;

impl Walker<'_> {
    pub(super) fn note_filesystem(&mut self, dir: &Dir, stat: &Stat) -> Filesystem {
        let (device, _) = stat.id;
        self.filesystem.take_if(|(last, _)| *last != device);
        let (_, kind) = *(self.filesystem).get_or_insert_with(|| (device, Filesystem::of(dir)));
        self.summary.untrusted_times |= kind == Filesystem::Remote;
        kind
    }

    /// Adds a file to the summary: to its changes, its counts and the groups that it belongs to.
    pub(super) fn note(
        &mut self,
        found: &mut Found,
        temporary: Option<Temporary>,
        is_listed: bool,
    ) {
        if self.note_filesystem(found.dir, &found.stat) == Filesystem::Memory {
            self.measure_filling(found);
        }
        let Found {
            path, stat, scope, ..
        } = *found;
        let summary = &mut self.summary;
        summary.note(path, &stat);
        let group = match temporary {
            Some(Temporary::Clearly(file)) if file.is_newer_than(stat.ctime, found.dir) => {
                Some(Group::Superseded)
            }
            _ => temporary.and_then(|kind| group_of(kind, scope)),
        };
        if let Some(group) = group {
            summary.groups[group].add(path, &stat);
        }
        if !stat.is_file() || scope.ignored || self.walk.location.is_marker_or_manifest(path) {
            return;
        }
        let is_wanted = is_listed || self.walk.results.is_none() || scope.staging;
        if group.map_or(is_wanted && !scope.uncounted, |group| {
            group != Group::Superseded
        }) {
            summary.arrived = summary.arrived.saturating_add(stat.bytes_filled());
        }
        let is_temporary = matches!(temporary, Some(Temporary::Clearly(_) | Temporary::Control));
        if !(is_temporary || scope.uncounted || scope.staging) {
            summary.files += 1;
            summary.bytes = summary.bytes.saturating_add(stat.size);
            summary.data_changed = summary.data_changed.max(stat.ctime);
            if stat.may_have_holes() && Some(stat.ctime) > self.walk.location.marked_at() {
                summary.groups[Group::Sparse].add(path, &stat);
            }
        }
    }

    /// On tmpfs, filling a preallocated file through a mapping changes neither its times nor its
    /// blocks. This puts the bytes written in place of the blocks, so it reads as a sparse file.
    fn measure_filling(&mut self, found: &mut Found) {
        let stat = &mut found.stat;
        if stat.is_file()
            && stat.size > SMALL_FILE
            && let Ok((file, _)) = found.dir.open_file(found.name)
            && let Some(written) = bytes_written(&file)
        {
            stat.allocated = written;
            self.summary.names += written / BYTES_LIKE_A_NAME;
            self.summary.untrusted_times |= stat.may_have_holes();
        }
    }
}

/// The group of a temporary file that no newer file has replaced.
pub fn group_of(kind: Temporary, scope: Scope) -> Option<Group> {
    match (kind, scope.shared) {
        (Temporary::Control, false) => Some(Group::Unfinished),
        (Temporary::Clearly(_), false) => Some(Group::Temporary),
        (Temporary::Maybe, false) => Some(Group::Doubtful),
        (Temporary::MaybeCommon, false) => Some(Group::DoubtfulAtFirst),
        (Temporary::Control | Temporary::Clearly(_), true) => Some(Group::Doubtful),
        (Temporary::Maybe | Temporary::MaybeCommon, true) => None,
    }
}
