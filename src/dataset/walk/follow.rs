//! Picks out the files that are being downloaded, to have them hashed as they grow.

use std::sync::Arc;
use std::time::Duration;

use super::filesystem::Filesystem;
use super::temporary::{Becomes, Temporary};
use crate::dataset::manifest::Manifest;
use crate::dataset::verify::growing::Trust;
use crate::dataset::verify::results::{Results, SMALL_FILE};
use crate::fs::resolve::Dir;
use crate::fs::stat::{Stat, WallTime};

/// A file that has not changed for this long is finished, stalled or left over.
const ACTIVE_WITHIN: Duration = Duration::from_secs(2);

/// A file that the walk has met.
pub struct Candidate<'a> {
    pub results: &'a Results,
    pub dir: &'a Arc<Dir>,
    pub name: &'a [u8],
    pub stat: &'a Stat,
}

impl Candidate<'_> {
    /// For the file of a manifest's entry, under its final name.
    pub fn follow_as_listed(&self, index: usize) {
        if self.results.append_only && self.results.awaits_writer(index) && self.is_active() {
            self.follow(index, Trust::Declared);
        }
    }

    /// For a file at `path` whose name is, or may be, a downloader's.
    pub fn follow_as_temporary(&self, path: &[u8], kind: Temporary) {
        let manifest = &self.results.manifest;
        if manifest.checksummed() == 0 || !self.is_active() {
            return;
        }
        let folder = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
        let beside = |name: &[u8]| manifest.find(&[folder, name].concat());
        let (index, closes) = match kind {
            Temporary::Control | Temporary::Clearly(Becomes::Nothing) => return,
            Temporary::Clearly(Becomes::File(name)) => (beside(name), 1),
            Temporary::Clearly(Becomes::EitherFile(one, other)) => {
                (beside(one).or_else(|| beside(other)), 1)
            }
            // With Xet, the client keeps the file open while a library opens and writes it.
            Temporary::Clearly(Becomes::HubFile(_)) => (by_digest(manifest, self.name), 2),
            Temporary::Maybe | Temporary::MaybeCommon => {
                let stem = &self.name[..memchr::memrchr(b'.', self.name).unwrap_or(0)];
                (beside(stem).or_else(|| beside(stem.strip_prefix(b".")?)), 1)
            }
        };
        let trust = match self.results.append_only {
            true => Trust::Declared,
            false => Trust::UntilClosed { closes },
        };
        if let Some(index) = index {
            self.follow(index, trust);
        }
    }

    fn is_active(&self) -> bool {
        self.stat.is_file()
            && WallTime::now().since(self.stat.ctime) < ACTIVE_WITHIN
            && self.results.growing.has_room_for(self.stat.id)
    }

    fn follow(&self, index: usize, trust: Trust) {
        let size = self.results.manifest.expected(index).size;
        if size.is_none_or(|size| size > SMALL_FILE)
            && let Ok((file, stat)) = self.dir.open_file(self.name)
        {
            let local = Filesystem::of(self.dir) != Filesystem::Remote;
            self.results.with_wanted(index, |wanted| {
                (self.results.growing).follow(file, &stat, wanted, trust, local)
            });
        }
    }
}

/// The Hugging Face client puts a file's hash in its temporary name, between dots.
fn by_digest(manifest: &Manifest, name: &[u8]) -> Option<usize> {
    let words = name.split(|&byte| byte == b'.');
    let hash = words
        .filter_map(|word| hex::decode(word).ok())
        .find(|hash| hash.len() >= 20)?;
    (0..manifest.len()).find(|&index| {
        let mut digests = manifest.expected(index).digests.iter();
        digests.any(|digest| digest.bytes == hash)
    })
}
