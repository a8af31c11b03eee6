//! A safetensors file is the header's length, the header as JSON, and the tensors it describes.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::io::{self, BufReader, ErrorKind, Read, Seek};

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{Defect, Flaw, Format, LONGEST_HEADER, read_at};

/// Real tensors' names are a few hundred bytes at most.
const LONGEST_NAME: u32 = 64 * 1024;
/// The format itself nests three deep.
const DEEPEST: u32 = 64;

pub fn check(mut file: impl Read + Seek, size: u64) -> Result<(), Flaw> {
    let mut prefix = [0; 8];
    let after_prefix = size
        .checked_sub(prefix.len() as u64)
        .ok_or(Defect::ShorterThanHeader)?;
    read_at(&mut file, 0, &mut prefix)?;
    let header = u64::from_le_bytes(prefix);
    let invalid = Flaw::from(Defect::BadHeader(Format::Safetensors));
    if header > LONGEST_HEADER {
        return Err(invalid);
    }
    let data = after_prefix
        .checked_sub(header)
        .ok_or(Defect::ShorterThanHeader)?;
    let skipping = Cell::new(false);
    let mut json = serde_json::Deserializer::from_reader(Bounded {
        json: BufReader::new(file.take(header)),
        skipping: &skipping,
        depth: 0,
        string: None,
        escaped: false,
    });
    let end = json
        .deserialize_map(EndOfTensors(&skipping))
        .map_err(|error| match error.io_error_kind() {
            Some(ErrorKind::FileTooLarge) => Defect::HeaderPastLimit.into(),
            Some(_) => io::Error::from(error).into(),
            None => invalid,
        })?;
    match data.cmp(&end) {
        Ordering::Less => Err(Defect::ShorterThanHeader.into()),
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err(Defect::LongerThanHeader.into()),
    }
}

/// Fails on the two things that serde_json would buffer without limit: a string that it does not
/// skip, and the brackets that are open.
struct Bounded<'a, R> {
    json: R,
    /// The metadata is being skipped. Its strings can rightly be megabytes long.
    skipping: &'a Cell<bool>,
    depth: u32,
    /// The length so far of the string that is open.
    string: Option<u32>,
    escaped: bool,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.json.read(buffer)?;
        for &byte in &buffer[..read] {
            match (self.string, byte) {
                (None, b'"') => self.string = Some(0),
                (None, b'[' | b'{') => self.depth += 1,
                (None, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (None, _) => {}
                (Some(_), b'"') if !self.escaped => self.string = None,
                (Some(length), _) => {
                    self.escaped = byte == b'\\' && !self.escaped;
                    self.string = Some(length + u32::from(!self.skipping.get()));
                }
            }
        }
        if self.depth > DEEPEST || self.string > Some(LONGEST_NAME) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        Ok(read)
    }
}

struct EndOfTensors<'a>(&'a Cell<bool>);

impl<'de> Visitor<'de> for EndOfTensors<'_> {
    type Value = u64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a safetensors header")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<u64, A::Error> {
        #[derive(Deserialize)]
        struct Tensor {
            data_offsets: (u64, u64),
        }
        let Self(skipping) = self;
        let mut end = 0;
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                skipping.set(true);
                map.next_value::<IgnoredAny>()?;
                skipping.set(false);
            } else {
                end = end.max(map.next_value::<Tensor>()?.data_offsets.1);
            }
        }
        Ok(end)
    }
}
