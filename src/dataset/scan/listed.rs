//! Tells the ledger of each listed file, and sees that those which need reading get it: at once,
//! from the queue, or as they grow.

use std::time::{Duration, Instant};

use super::plan::Found;
use crate::dataset::guess::{Becomes, Group, Summary, Temporary};
use crate::dataset::ledger::{Ledger, Now, Proof, SMALL_FILE};
use crate::dataset::source::Location;
use crate::dataset::verify::{Opened, Reader, Trust, Verifier, is_cached};
use crate::list::{List, path};

/// For this long, a scan hashes new small files as it meets them, which halves their system calls.
/// The rest go to the queue, so that the attempt comes back and can show progress.
const READ_ON_SIGHT_FOR: Duration = Duration::from_secs(5);

/// One thread's dealings with the list.
pub struct Listed<'a> {
    location: &'a Location<'a>,
    verifier: &'a Verifier,
    pub ledger: &'a Ledger,
    now: Now,
    /// Files are mostly downloaded in their list's order, and so are met in that order by inode.
    next_entry: usize,
    scan_began: Instant,
    /// Not for a batch whose first file is cold: the queue has more threads to wait for the disk.
    reads_on_sight: Option<bool>,
    reader: Reader,
}

impl<'a> Listed<'a> {
    pub fn new(location: &'a Location, verifier: &'a Verifier, scan_began: Instant) -> Self {
        Self {
            location,
            verifier,
            ledger: &verifier.ledger,
            now: verifier.ledger.now(),
            next_entry: 0,
            scan_began,
            reads_on_sight: None,
            reader: Reader::default(),
        }
    }

    pub fn begin_batch(&mut self) {
        self.now = self.ledger.now();
        self.reads_on_sight = None;
    }

    pub fn find(&mut self, path: &[u8]) -> Option<usize> {
        let index = self.ledger.list.find_with_guess(path, self.next_entry)?;
        self.next_entry = index + 1;
        Some(index)
    }

    pub fn wants_open(&self, index: usize) -> bool {
        self.reads_on_sight != Some(false) && self.ledger.slot(index).is_new()
    }

    pub fn take(&mut self, found: &Found, trusts_times: bool, summary: &mut Summary) {
        let (Some(index), stat) = (found.entry, &found.stat) else {
            return self.follow_if_temporary(found);
        };
        summary.note_listed(stat.ctime);
        let is_unproved =
            !self.ledger.list.has_checksums() && self.ledger.proof(index) != Proof::Checksum;
        if is_unproved && Some(stat.ctime) > self.location.version.marked_at() {
            summary.groups[Group::Unproved].add(found.path, stat);
        }
        if self.ledger.observe(index, stat, trusts_times, self.now) {
            let Some(file) = &found.opened else { return };
            let (now, _) = self.now;
            let is_settled = stat.ctime < now && stat.rest_of_tick(now).is_zero();
            let began = Instant::now();
            let is_warm = || is_cached(file, 0) != Some(false);
            let reads = self.reads_on_sight.get_or_insert_with(is_warm);
            *reads &= began - self.scan_began < READ_ON_SIGHT_FOR;
            if *reads && stat.size <= SMALL_FILE && is_settled {
                let opened = Opened {
                    file,
                    stat,
                    carry_on: &|_| true,
                };
                self.verifier
                    .read_now(index, opened, &mut self.reader, self.now);
                summary.note_reading(found.path, began);
            }
        } else if self.location.context.spec.append_only
            && self.ledger.slot(index).awaits_writer()
            && self.verifier.growing.wants(stat)
        {
            self.verifier
                .follow(index, found.dir, found.name, Trust::Declared);
        }
    }

    fn follow_if_temporary(&self, found: &Found) {
        let list = &self.ledger.list;
        let Some(kind) = found.temporary else { return };
        if list.checksummed == 0 || !self.verifier.growing.wants(&found.stat) {
            return;
        }
        let (folder, _) = path::split(found.path);
        let beside = |name: &[u8]| list.find(&[folder, name].concat());
        let (index, closes) = match kind {
            Temporary::Control | Temporary::Clearly(Becomes::Nothing) => return,
            Temporary::Clearly(Becomes::File(name)) => (beside(name), 1),
            Temporary::Clearly(Becomes::EitherFile(one, other)) => {
                (beside(one).or_else(|| beside(other)), 1)
            }
            // With Xet, the client keeps the file open while a library opens and writes it.
            Temporary::Clearly(Becomes::HubFile(_)) => (by_digest(list, found.name), 2),
            Temporary::Maybe | Temporary::MaybeCommon => {
                let stem = &found.name[..memchr::memrchr(b'.', found.name).unwrap_or(0)];
                (beside(stem).or_else(|| beside(stem.strip_prefix(b".")?)), 1)
            }
        };
        let trust = match self.location.context.spec.append_only {
            true => Trust::Declared,
            false => Trust::UntilClosed { closes },
        };
        if let Some(index) = index {
            self.verifier.follow(index, found.dir, found.name, trust);
        }
    }
}

/// The Hugging Face client puts a file's hash in its temporary name, between dots.
fn by_digest(list: &List, name: &[u8]) -> Option<usize> {
    let words = name.split(|&byte| byte == b'.');
    let hash = (words.filter_map(|word| hex::decode(word).ok())).find(|hash| hash.len() >= 20)?;
    let digests_of = |index| list.expected(index).digests();
    (0..list.len()).find(|&index| digests_of(index).any(|digest| digest.bytes() == hash))
}
