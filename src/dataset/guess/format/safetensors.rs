//! A safetensors file is the header's length, the header as JSON, and the tensors it describes.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{BufReader, Read};

use serde::Deserialize;
use serde_json::Value;

use crate::dataset::flaw::{Flaw, Format};
use crate::list::json::{Error, Json};

const INVALID: Flaw = Flaw::BadHeader(Format::Safetensors);
/// The format's own limit. A GGUF header with a large vocabulary is a tenth of it.
pub const LONGEST_HEADER: u64 = 100_000_000;
/// The format itself nests three deep.
const DEEPEST: usize = 64;

pub fn check(file: &File, size: u64) -> Result<(), Flaw> {
    let (mut file, mut prefix) = (BufReader::new(file), [0; 8]);
    file.read_exact(&mut prefix)?;
    let header = u64::from_le_bytes(prefix);
    if header > LONGEST_HEADER {
        return Err(INVALID);
    }
    let data = size.checked_sub(prefix.len() as u64 + header);
    let data = data.ok_or(Flaw::ShorterThanHeader)?;
    let json = Json::new(file.take(header), DEEPEST);
    let end = end_of_tensors(json).map_err(|error| match error {
        Error::TooLong | Error::TooDeep => Flaw::HeaderPastLimit,
        Error::Io(error) => error.into(),
        _ => INVALID,
    })?;
    match data.cmp(&end) {
        Ordering::Less => Err(Flaw::ShorterThanHeader),
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err(Flaw::LongerThanHeader),
    }
}

fn end_of_tensors(mut json: Json<impl Read>) -> Result<u64, Error> {
    let mut end = 0;
    if !json.enter()? {
        return Err(Error::Unexpected);
    }
    while let Some(name) = json.next()? {
        // Its strings can rightly be megabytes long.
        if name == "__metadata__" {
            json.skip()?;
        } else {
            let offsets = <[u64; 2]>::deserialize(&json.read::<Value>()?["data_offsets"]);
            end = end.max(offsets.or(Err(Error::Unexpected))?[1]);
        }
    }
    Ok(end)
}
