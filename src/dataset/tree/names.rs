//! Reads the names in one directory.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::sync::Arc;

use rustix::fs::{FileType, RawDir};

use crate::fs::resolve::{Dir, Fault};

/// Holds a thousand names or so. Threads share a large directory in batches of this size.
const LISTING_BUFFER: usize = 64 * 1024;

/// With its inode before it, and its kind after.
type Name = (u64, CString, FileType);

/// The next names in `dir`, or `None` at its end.
pub fn next_batch(dir: &Dir) -> Result<Option<Vec<Name>>, Fault> {
    let mut buffer = [MaybeUninit::uninit(); LISTING_BUFFER];
    let (mut listing, mut batch) = (RawDir::new(&dir.fd, &mut buffer), Vec::new());
    while let Some(entry) = listing.next().transpose()? {
        if ![c".", c".."].contains(&entry.file_name()) {
            batch.push((entry.ino(), entry.file_name().into(), entry.file_type()));
        }
        if listing.is_buffer_empty() {
            // Names come in the order of their hashes. By inode, neighbours are near each other
            // both on disk and in the kernel's memory.
            batch.sort_unstable_by_key(|&(inode, ..)| inode);
            return Ok(Some(batch));
        }
    }
    Ok(None)
}

/// Ends early if the directory cannot be read to its end.
pub fn names_in(dir: &Arc<Dir>) -> Result<impl Iterator<Item = Vec<u8>> + use<>, Fault> {
    let dir = dir.open_to_list(".".as_ref())?;
    let batches = std::iter::from_fn(move || next_batch(&dir).ok()?);
    Ok(batches.flatten().map(|(_, name, _)| name.into_bytes()))
}
