//! Reads one file to see whether it is what its manifest entry says.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::algorithm::Hasher;
use super::manifest::{Entry, Proof};
use crate::fs::resolve::Fault;
use crate::fs::stat::Stat;

/// Large enough that system calls cost little, small enough to stay in the processor's cache.
pub const BUFFER: usize = 128 * 1024;
/// How much is read between looks at whether the file has changed, so little is read in vain.
const RECHECK_EVERY: u64 = 2 * 1024 * 1024;
/// The safetensors format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// What is wrong with a file that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Mismatch,
    ShorterThanHeader,
    LongerThanHeader,
    BadHeader,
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

/// Reads the `stat.size` bytes of a freshly opened file at most.
///
/// `carry_on` is told of each piece that is hashed. The finding is about the bytes that were
/// read: the caller decides whether the file is still the same.
pub fn verify(
    mut file: &File,
    stat: &Stat,
    entry: Entry,
    buffer: &mut Vec<u8>,
    mut carry_on: impl FnMut(u64) -> bool,
) -> Finding {
    let mut hasher = match entry.proof {
        Proof::Exists => return Finding::Whole,
        Proof::HeaderLength => {
            return header_length(file, stat.size)
                .map_or_else(Finding::Flawed, |()| Finding::Whole);
        }
        Proof::Checksum(algorithm) => Hasher::new(algorithm),
    };
    let (mut left, mut unchecked) = (stat.size, 0);
    while left > 0 {
        let wanted = left.min(BUFFER as u64) as usize;
        if buffer.len() < wanted {
            buffer.resize(wanted, 0);
        }
        let read = match file.read(&mut buffer[..wanted]) {
            Ok(0) => return Finding::Interrupted,
            Ok(read) => read,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            Err(error) => return Fault::from(error).into(),
        };
        hasher.update(&buffer[..read]);
        left -= read as u64;
        unchecked += read as u64;
        if !carry_on(read as u64) {
            return Finding::Interrupted;
        }
        if unchecked >= RECHECK_EVERY {
            unchecked = 0;
            if !is_unchanged(file, stat) {
                return Finding::Interrupted;
            }
        }
    }
    if hasher.matches(entry.digest) {
        Finding::Whole
    } else {
        Finding::Flawed(Flaw::Mismatch)
    }
}

pub fn is_unchanged(file: &File, before: &Stat) -> bool {
    Stat::of(file).is_ok_and(|now| now.identity() == before.identity())
}

/// A safetensors file is the header's length, the header as JSON, and the tensors it describes.
fn header_length(mut file: &File, size: u64) -> Result<(), Flaw> {
    let mut prefix = [0; 8];
    let after_prefix = size
        .checked_sub(prefix.len() as u64)
        .ok_or(Flaw::ShorterThanHeader)?;
    let unreadable = |error: std::io::Error| Flaw::Unreadable(error.into());
    file.read_exact(&mut prefix).map_err(unreadable)?;
    let header = u64::from_le_bytes(prefix);
    if header > LONGEST_HEADER {
        return Err(Flaw::BadHeader);
    }
    let data = after_prefix
        .checked_sub(header)
        .ok_or(Flaw::ShorterThanHeader)?;
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file.take(header)));
    let end = json.deserialize_map(EndOfTensors).map_err(|error| {
        if error.is_io() {
            unreadable(error.into())
        } else {
            Flaw::BadHeader
        }
    })?;
    match data.cmp(&end) {
        std::cmp::Ordering::Less => Err(Flaw::ShorterThanHeader),
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(Flaw::LongerThanHeader),
    }
}

struct EndOfTensors;

impl<'de> Visitor<'de> for EndOfTensors {
    type Value = u64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a safetensors header")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<u64, A::Error> {
        #[derive(Deserialize)]
        struct Tensor {
            data_offsets: (u64, u64),
        }
        let mut end = 0;
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else {
                end = end.max(map.next_value::<Tensor>()?.data_offsets.1);
            }
        }
        Ok(end)
    }
}
