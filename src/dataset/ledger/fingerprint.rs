//! One digest of every listed file's entry and metadata, as they were when it was proved.
//!
//! It is kept on the Node. An agent that works out the same digest takes the files as proved.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::entries::Ledger;
use super::slot::{Proof, Stamp, State};
use super::tally::Tally;
use crate::dataset::context::Context;
use crate::dataset::source::Location;
use crate::fs::resolve::{Target, as_bytes};
use crate::fs::stat::Stat;
use crate::fs::threads;
use crate::model::{Fingerprint, FingerprintState};

/// Up to so many files are flushed one by one, which leaves other programs' writes alone. For
/// more, flushing their whole filesystem is far quicker.
const FLUSHED_SINGLY: usize = 1024;
/// After a fingerprint could not be made.
const RETRY: Duration = Duration::from_secs(60);

/// Uses the stored fingerprint, and keeps it in step with the ledger from then on.
#[derive(Default)]
pub enum Keeper {
    #[default]
    None,
    /// From the Node, and not yet compared: the disk may be mounted late.
    Stored(String),
    Own {
        /// [`Tally::stamps`] of the files that it is about.
        stamps: Stamp,
        /// Set once the files are flushed, or could not be.
        digest: Arc<OnceLock<Option<String>>>,
        began: Instant,
    },
}

impl Keeper {
    fn own(stamps: &[Stamp], digest: Arc<OnceLock<Option<String>>>) -> Self {
        Self::Own {
            stamps: stamps.iter().fold(0, |sum, &stamp| sum.wrapping_add(stamp)),
            digest,
            began: Instant::now(),
        }
    }

    /// Before a scan: vouches for the files if they give the stored fingerprint.
    pub fn restore(&mut self, ledger: &Ledger, location: &Location) {
        let Self::Stored(digest) = self else { return };
        let (context, mut finder, mut stamps) = (location.context, location.finder(), Vec::new());
        let found = compute(&context.spec.path, ledger, |index| {
            let stat = finder.find(ledger.list.path(index)).ok()?.stat;
            stamps.push(ledger.stamp(index, stat.size, stat.metadata()));
            context.control.step().then_some(stat)
        });
        match found {
            Some(found) if found == *digest => {
                for (index, &stamp) in stamps.iter().enumerate() {
                    ledger.vouch(index, stamp);
                }
                *self = Self::own(&stamps, Arc::new(Some(found).into()));
            }
            Some(_) => *self = Self::None,
            None => {}
        }
    }

    /// After a scan: gives up a fingerprint that the files no longer bear out.
    pub fn review(&mut self, tally: &Tally) {
        // What is out of reach may come back as it was.
        let out_of_reach = tally.missing.count + tally.forbidden.count + tally.not_tried.count;
        let stands = match self {
            Self::Stored(_) => tally.verified.count < tally.total && tally.flawed.count == 0,
            Self::Own { digest, began, .. } if digest.get() == Some(&None) => {
                began.elapsed() < RETRY
            }
            Self::Own { stamps, .. } => {
                tally.verified.count + out_of_reach == tally.total
                    && (out_of_reach > 0 || tally.stamps == *stamps)
            }
            Self::None => true,
        };
        if !stands {
            *self = Self::None;
        }
    }

    /// After a pass: flushes the files and makes their fingerprint, on a thread, so that no verdict
    /// waits.
    pub fn make_if_wanted(&mut self, ledger: &Arc<Ledger>, context: &Arc<Context>) {
        let is_wanted = ledger.reads_files && context.memory.keeps_fingerprints();
        if !(is_wanted && matches!(self, Self::None)) {
            return;
        }
        // Taken first: a file that is proved after the flush may not be on disk.
        let slots = (0..ledger.list.len()).map(|index| ledger.slot(index));
        let proved = slots.map(|slot| (slot.state() == State::Verified).then_some(slot.stamp));
        let stamps: Option<Vec<_>> = proved.collect();
        let (Some(stamps), Ok(location)) = (stamps, Location::find(context)) else {
            return;
        };
        let (made, mut finder) = (Arc::new(OnceLock::new()), location.finder());
        let own = Self::own(&stamps, made.clone());
        let (ledger, context) = (ledger.clone(), context.clone());
        let work = move || {
            let mut devices = (stamps.len() > FLUSHED_SINGLY).then(HashSet::new);
            let digest = compute(&context.spec.path, &ledger, |index| {
                let file = finder.find(ledger.list.path(index)).ok()?;
                let is_kept = ledger.stamp(index, file.stat.size, file.stat.metadata())
                    == stamps[index]
                    && (!ledger.proof(index).reads_file() || flush(&file, devices.as_mut()));
                (is_kept && !context.control.is_stopped()).then_some(file.stat)
            });
            made.get_or_init(|| digest);
            context.control.update_news(|news| news.flushed = true);
        };
        if threads::spawn("dataset-flush", work).is_ok() {
            *self = own;
        }
    }

    /// `None` leaves the record as it is.
    pub fn report(&self, context: &Context) -> Option<Fingerprint> {
        let state = match self {
            Self::Stored(_) => return None,
            Self::None => FingerprintState::Void,
            Self::Own { digest, .. } => match digest.get() {
                None => FingerprintState::Coming,
                Some(None) => FingerprintState::Void,
                Some(Some(digest)) => FingerprintState::Ready(digest.clone()),
            },
        };
        let key = context.spec.key();
        Some(Fingerprint { key, state })
    }
}

/// `None` as soon as `stat_of` gives no regular file for an entry.
///
/// It must never change, or an upgrade makes every node hash its data again. It is the first 16
/// bytes of the BLAKE3 of a series of fields, each after its length as a little-endian `u64`: the
/// dataset's path, and then for each entry its path, its packed digests, and the text
/// `PROOF HAS_RIGHT_SIZE INODE SIZE MTIME CTIME`.
fn compute(
    path: &Path,
    ledger: &Ledger,
    mut stat_of: impl FnMut(usize) -> Option<Stat>,
) -> Option<String> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |field: &[u8]| {
        hasher.update(&(field.len() as u64).to_le_bytes());
        hasher.update(field);
    };
    add(as_bytes(path));
    for index in 0..ledger.list.len() {
        let stat = stat_of(index).filter(Stat::is_file)?;
        let proof = match ledger.proof(index) {
            Proof::Name => "Name",
            Proof::Format => "Format",
            Proof::Size => "Size",
            Proof::Checksum => "Checksum",
        };
        let expected = ledger.list.expected(index);
        let ((_, inode), size, mtime, ctime) = (stat.id, stat.size, stat.mtime.0, stat.ctime.0);
        let sized = expected.size.is_none_or(|listed| listed == size);
        add(ledger.list.path(index));
        add(expected.packed_digests);
        add(format!("{proof} {sized} {inode} {size} {mtime} {ctime}").as_bytes());
    }
    Some(hex::encode(&hasher.finalize().as_bytes()[..16]))
}

/// Puts a file on disk, or its whole filesystem once if there are `devices` to keep track of.
/// Without it, a crash could keep a file's size and times and lose its data.
fn flush(target: &Target, devices: Option<&mut HashSet<u64>>) -> bool {
    let (device, _) = target.stat.id;
    let sync = match devices.map(|done| done.insert(device)) {
        Some(false) => return true,
        Some(true) => rustix::fs::syncfs,
        None => rustix::fs::fsync,
    };
    // A filesystem that cannot be written has nothing to flush.
    let flushed = target.open_file().map(|(file, _)| sync(file));
    matches!(flushed, Ok(Ok(()) | Err(Errno::INVAL | Errno::ROFS)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::ledger::Heritage;
    use crate::fs::resources::Claim;
    use crate::fs::stat::WallTime;
    use crate::gate::kind::dataset::{self as gate, Dataset, Verify};
    use crate::list::{List, Options, Spellings};

    /// The key, the digest and the metadata are from a Node of release 0.2.0.
    #[test]
    fn a_stored_fingerprint_is_worked_out_again_from_the_same_files() {
        let text = "path,size,sha256\n\
            a,3,ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\nd/b,3,\nc,,\n";
        let spec = Dataset {
            path: "/tmp/dsgold".into(),
            list: Some(gate::List::at("list.csv")),
            ..Dataset::default()
        };
        let list = List::read(
            text.as_bytes(),
            &Options::default(),
            &mut Spellings::default(),
        );
        let ledger = Ledger::new(
            list.unwrap(),
            Claim::default(),
            Verify::Checksum,
            Heritage::default(),
        );
        let written = WallTime(1_798_678_684_944_009_708);
        let digest = compute(&spec.path, &ledger, |index| {
            Some(Stat {
                id: (0, [10_815_265, 10_815_281, 10_815_297][index]),
                size: 3,
                mtime: written,
                ctime: written,
                ..Stat::of(tempfile::tempfile().unwrap()).unwrap()
            })
        });
        assert_eq!(spec.key(), "9fab30dd");
        assert_eq!(digest.unwrap(), "5a94ba7c8309063da5f61fa69857e2e8");
    }
}
