//! Reads one file to see whether it is what its manifest entry says.

use std::fs::File;

use super::format::{self, Defect};
use super::hasher::Hashers;
use super::read::Reader;
use super::split::Split;
use crate::dataset::checksum::{Digest, Scheme};
use crate::fs::resolve::Fault;
use crate::fs::stat::Stat;

/// What a file should be. With neither a size nor a digest, it is held to its own format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// Its extension says which format to expect.
    pub name: &'a [u8],
    pub size: Option<u64>,
    /// All must match.
    pub digests: &'a [Digest<'a>],
    /// Of multipart ETags.
    pub part_size: Option<u64>,
}

/// What is wrong with a file that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    WrongSize,
    Mismatch(Scheme),
    /// No part size that is known divides the file into as many parts as its ETag has.
    UnknownPartSize,
    Format(Defect),
    Unreadable(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Whole,
    Flawed(Flaw),
    /// The file changed, or the reader was told to stop: nothing was learnt.
    Interrupted,
}

impl From<Fault> for Finding {
    fn from(fault: Fault) -> Self {
        Self::Flawed(Flaw::Unreadable(fault))
    }
}

impl From<Flaw> for Finding {
    fn from(flaw: Flaw) -> Self {
        Self::Flawed(flaw)
    }
}

impl Flaw {
    pub fn describe(self, name: &str) -> String {
        const ENCRYPTED: &str = "an object encrypted with SSE-KMS or SSE-C needs `verify: size`";
        match self {
            Self::WrongSize => format!("{name} is not the size that the manifest gives"),
            Self::Mismatch(Scheme::ETag { parts: 0 | 1 }) => {
                format!("{name} does not match its ETag; {ENCRYPTED}")
            }
            Self::Mismatch(Scheme::ETag { .. }) => format!(
                "{name} does not match its ETag; {ENCRYPTED}, and unusual parts need `partSize`"
            ),
            Self::Mismatch(scheme) => {
                format!("{name} does not match its {} checksum", scheme.name())
            }
            Self::UnknownPartSize => format!(
                "{name} has a multipart ETag that fits no known part size; \
                 set `partSize` to the upload's, or use `verify: size`"
            ),
            Self::Format(defect) => defect.describe(name),
            Self::Unreadable(fault) => fault.describe(name),
        }
    }
}

/// Reads the `stat.size` bytes of a file at most, and none if the size is wrong.
///
/// `carry_on` is told of each piece that is hashed. The finding is about the bytes that were
/// read: the caller decides whether the file is still the same.
pub fn verify(
    file: &File,
    stat: &Stat,
    wanted: &Wanted,
    reader: &mut Reader,
    mut carry_on: impl FnMut(u64) -> bool,
) -> Finding {
    let mut examine = || {
        if wanted.size.is_some_and(|size| size != stat.size) {
            return Err(Flaw::WrongSize.into());
        }
        if wanted.digests.is_empty() {
            return match wanted.size {
                Some(_) => Ok(()),
                None => Ok(format::check(file, wanted.name, stat.size)?),
            };
        }
        if let Some(split) = Split::plan(wanted, stat.size) {
            return split.verify(file, stat, reader, &mut carry_on);
        }
        let mut hashers = Hashers::new(wanted, stat.size)?;
        reader.read_unchanged(file, stat, 0..stat.size, |bytes| {
            hashers.update(bytes);
            carry_on(bytes.len() as u64)
        })?;
        Ok(hashers.compare(wanted)?)
    };
    examine().err().unwrap_or(Finding::Whole)
}

pub fn is_unchanged(file: &File, before: &Stat) -> bool {
    Stat::of(file).is_ok_and(|now| now.identity() == before.identity())
}
