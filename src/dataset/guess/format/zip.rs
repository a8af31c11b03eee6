//! A zip file ends with a record that says where its directory is. PyTorch, NumPy and Keras save
//! weights in this form.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memchr::memmem;

use crate::dataset::flaw::{Flaw, Format};

pub const START: &[u8] = b"PK\x03\x04";
const END: &[u8] = b"PK\x05\x06";
const END_LEN: usize = 22;
/// Comes just before the end record of a zip64 file, and gives the offset of [`END_64`].
const LOCATOR: &[u8] = b"PK\x06\x07";
const LOCATOR_LEN: usize = 20;
const END_64: &[u8] = b"PK\x06\x06";
/// Only a comment may follow the end record.
const LONGEST_TAIL: usize = LOCATOR_LEN + END_LEN + u16::MAX as usize;

pub fn check(file: &File, head: &[u8], size: u64) -> Result<(), Flaw> {
    // Few files have a comment, so the shortest tail is tried first.
    for length in [LOCATOR_LEN + END_LEN, LONGEST_TAIL] {
        let start = size.saturating_sub(length as u64);
        let mut tail = vec![0; (size - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let Some(at) = memmem::rfind_iter(&tail, END).find(|&at| is_whole_record(&tail[at..]))
        else {
            continue;
        };
        // Offsets tell nothing in the last file of a split archive, or behind a program.
        if !head.starts_with(START) || is_own_record(file, &tail, at, start)? {
            return Ok(());
        }
    }
    match head.starts_with(b"PK") {
        true => Err(Flaw::NoFooter(Format::Zip)),
        false => Err(Flaw::BadHeader(Format::Zip)),
    }
}

fn is_whole_record(rest: &[u8]) -> bool {
    rest.len() >= END_LEN && rest.len() - END_LEN >= number(&rest[20..22]) as usize
}

/// An archive stored in the archive has an end record too, with offsets that do not fit.
fn is_own_record(file: &File, tail: &[u8], at: usize, start: u64) -> Result<bool, Flaw> {
    let (before, record) = tail.split_at(at);
    let position = start + at as u64;
    let locator = before.last_chunk::<LOCATOR_LEN>();
    let Some(locator) = locator.filter(|locator| locator.starts_with(LOCATOR)) else {
        let (length, offset) = (number(&record[12..16]), number(&record[16..20]));
        // Some writers let the offset of a file over 4 GiB wrap round.
        return Ok((offset + length) as u32 == position as u32);
    };
    let offset = number(&locator[8..16]);
    if offset >= position {
        return Ok(false);
    }
    let mut signature = [0; END_64.len()];
    file.read_exact_at(&mut signature, offset)?;
    Ok(signature == END_64)
}

fn number(little_endian: &[u8]) -> u64 {
    let bytes = little_endian.iter().rev();
    bytes.fold(0, |number, &byte| number << 8 | u64::from(byte))
}
