//! The rules that go by names and times, for what no checksum proves.

use std::time::Duration;

use super::evidence::{Evidence, Writing};
use super::reasons::Reasons;
use crate::dataset::flaw::Reason;
use crate::dataset::guess::Group;
use crate::gate::kind::dataset::Verify;
use crate::human;
use crate::model::Outcome;

/// `quietFor` where nothing else shows that a file has stopped growing.
const DEFAULT_QUIET: Duration = Duration::from_secs(10);
/// How long a temporary file must be left alone to count as abandoned: longer than most stalls.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);
/// For a list that is newer than its data, and that nobody was seen to write.
const NEW_LIST_QUIET: Duration = Duration::from_secs(1);
/// A list may stay open for good, as when a script's last command inherits it.
pub const OPEN_LIST_QUIET: Duration = Duration::from_secs(600);
/// In bytes a second: `sha256sum` on an old processor, or a cloud disk.
const SLOW_HASHING: u64 = 100 << 20;

pub fn apply(evidence: &Evidence, reasons: &mut Reasons) {
    let Evidence { spec, scan, .. } = evidence;
    let ledger = evidence.listed.as_ref().map(|listed| listed.ledger);
    let has_checksums = ledger.is_some_and(|ledger| ledger.list.has_checksums());
    let end_is_known = spec.marker.is_some() || ledger.is_some_and(|it| it.knows_lengths);
    let quiet_for = spec.quiet_for.unwrap_or(match end_is_known {
        true => Duration::ZERO,
        false => DEFAULT_QUIET,
    });
    let counts = spec.min_files.is_some() || spec.min_size.is_some();
    let needs_every_name = !has_checksums || counts || spec.inspect || !quiet_for.is_zero();
    if let Some((path, fault)) = &scan.summary.fault
        && needs_every_name
    {
        reasons.add(Reason::flawed(&name_in_dataset(path), *fault));
    }
    let all_else_is_in_order = reasons.all.is_empty();
    let mut guesses = Guesses { evidence, reasons };
    let has_unlisted = scan.summary.groups[Group::Unlisted].files > 0;
    if !has_checksums || (has_unlisted && guesses.trailing_list().is_some()) {
        guesses.temporary_files();
    }
    // While anything else is wanting, that the files are changing goes without saying.
    if all_else_is_in_order && guesses.reasons.outcome() != Outcome::Fail {
        guesses.quiet_times(quiet_for);
    }
}

struct Guesses<'a> {
    evidence: &'a Evidence<'a>,
    reasons: &'a mut Reasons,
}

impl Guesses<'_> {
    /// Signs that a download is under way.
    fn temporary_files(&mut self) {
        let scan = self.evidence.scan;
        let groups = &scan.summary.groups;
        // A marker that came after it and after all the data shows that it is left over.
        let marked_at = scan.version.marked_at();
        let marked_at = marked_at.filter(|&at| at >= scan.summary.data_changed);
        let temporary = groups[Group::Temporary].newest();
        let temporary = temporary.filter(|&(_, ctime)| Some(ctime) >= marked_at);
        if let Some((path, _)) = groups[Group::Unfinished].newest().or(temporary) {
            let message = format!("{} shows an unfinished download", human::name(path));
            return self.reasons.add(Reason::fail(message));
        }
        let abandoned = [Group::Temporary, Group::Superseded].into_iter();
        let abandoned = abandoned.filter(|&group| self.await_quiet(group, ABANDONED_AFTER));
        if let leftovers @ 1.. = abandoned.map(|group| groups[group].files).sum() {
            let files = human::files(leftovers);
            let note = format!("left out {files} that an interrupted download left behind");
            self.reasons.notes.push(note);
        }
        self.await_quiet(Group::Doubtful, ABANDONED_AFTER);
        if !self.evidence.has_passed {
            self.await_quiet(Group::DoubtfulAtFirst, ABANDONED_AFTER);
        }
        if self.evidence.spec.quiet_for.is_none() {
            self.await_quiet(Group::Sparse, DEFAULT_QUIET);
        }
    }

    /// The waits that are left when all else is in order.
    fn quiet_times(&mut self, quiet_for: Duration) {
        let Evidence { spec, scan, .. } = self.evidence;
        self.await_quiet(Group::All, quiet_for);
        if spec.quiet_for.is_none() && spec.verify != Verify::Exists {
            self.await_quiet(Group::Unproved, DEFAULT_QUIET);
        }
        let trailing = self.trailing_list();
        let is_in_place = trailing.is_some_and(|list| list.is_in_place);
        match scan.writing {
            Some(list) if list.is_open => self.await_quiet(Group::List, OPEN_LIST_QUIET),
            _ if is_in_place => self.await_quiet(Group::List, DEFAULT_QUIET),
            _ => trailing.is_some() && self.await_quiet(Group::List, NEW_LIST_QUIET),
        };
        if trailing.is_some() {
            // A file gets its line only once the script has hashed it.
            let hashing = Duration::from_secs(scan.summary.unlisted_bytes.0 / SLOW_HASHING);
            let stall = match is_in_place {
                true => ABANDONED_AFTER,
                false => DEFAULT_QUIET,
            };
            self.await_quiet(Group::Unlisted, (stall + hashing).min(OPEN_LIST_QUIET));
        }
    }

    /// A list that was written after all its files may gain a line with each file that arrives.
    /// So may one that was seen being written after any of them.
    fn trailing_list(&self) -> Option<Writing> {
        let Evidence { spec, scan, .. } = self.evidence;
        let list = scan.writing.filter(|_| spec.quiet_for.is_none())?;
        let (oldest, newest) = scan.summary.listed_changed?;
        (list.written >= if list.is_in_place { oldest } else { newest }).then_some(list)
    }

    /// Gives whether `group` has been left alone for `period`, and adds a reason if not. The words
    /// do not count down, so that they are not news at every attempt.
    fn await_quiet(&mut self, group: Group, period: Duration) -> bool {
        let Evidence { scan, moment, .. } = self.evidence;
        let Some((path, ctime)) = scan.summary.groups[group].newest() else {
            return true;
        };
        let ctime = Some(ctime).filter(|_| !scan.summary.untrusted_times);
        let left = period.saturating_sub(scan.history.quiet_time(group, ctime, *moment));
        if left.is_zero() {
            return true;
        }
        let is_open = group == Group::List && period == OPEN_LIST_QUIET;
        let doubt = match group {
            Group::All | Group::Unfinished => "",
            Group::Sparse => "may have holes yet to be filled, and ",
            Group::Unproved => "has no checksum, and ",
            Group::Temporary | Group::Superseded => "is a downloader's temporary file, and ",
            Group::Doubtful | Group::DoubtfulAtFirst => {
                "may be a downloader's temporary file, and "
            }
            Group::List if is_open => "is still open for writing, and ",
            Group::List => "is newer than listed files, so it may have lines to come, and ",
            Group::Unlisted => "may be yet to be added to the list, and ",
        };
        let (name, period) = (name_in_dataset(path), human::rough_duration(period));
        let message = format!("{name} {doubt}has not yet been quiet for {period}");
        // Until a change is seen, these are waits to be sure, and nothing is known to be wrong.
        let has_changed = scan.history.has_seen_change(group) || is_open;
        self.reasons.add(match (has_changed, ctime, group) {
            (false, None, _) => {
                Reason::pending(message + " under watch: file times cannot be trusted here")
            }
            (false, _, Group::Unproved | Group::List | Group::Unlisted) => Reason::pending(message),
            _ => Reason::fail(message),
        });
        self.reasons.waits += usize::from(!is_open);
        self.reasons.quiet_left = self.reasons.quiet_left.max(Some(left));
        false
    }
}

fn name_in_dataset(path: &[u8]) -> String {
    match path {
        [] => "the directory".into(),
        _ => human::name(path),
    }
}
