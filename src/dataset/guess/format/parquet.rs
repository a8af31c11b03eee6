//! A Parquet file ends with its metadata, the metadata's length, and the magic that it began with.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::dataset::flaw::{Flaw, Format};

/// The second is for a file whose footer is encrypted.
const MAGICS: [&[u8]; 2] = [b"PAR1", b"PARE"];

pub fn check(file: &File, head: &[u8], size: u64) -> Result<(), Flaw> {
    let Some(magic) = MAGICS.into_iter().find(|magic| head.starts_with(magic)) else {
        return Err(Flaw::BadHeader(Format::Parquet));
    };
    let cut_short = Flaw::NoFooter(Format::Parquet);
    let room = size.checked_sub(12).ok_or(cut_short)?;
    let mut tail = [0; 8];
    file.read_exact_at(&mut tail, size - 8)?;
    let [a, b, c, d, end @ ..] = tail;
    let metadata = u64::from(u32::from_le_bytes([a, b, c, d]));
    let is_whole = end == magic && (1..=room).contains(&metadata);
    is_whole.then_some(()).ok_or(cut_short)
}
