//! Reads the names in one directory.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::Arc;

use rustix::fs::{FileType, RawDir};

use crate::fs::resolve::{Dir, Fault};

/// Holds a thousand names or so. Threads share a large directory in batches of this size.
const LISTING_BUFFER: usize = 64 * 1024;

/// The next names in `dir`, or `None` at its end. They are kept in `names`, end to end.
pub fn next_batch<'a>(
    dir: &Dir,
    names: &'a mut Vec<u8>,
) -> Result<Option<impl Iterator<Item = (&'a CStr, FileType)> + use<'a>>, Fault> {
    let mut buffer = [MaybeUninit::uninit(); LISTING_BUFFER];
    let (mut listing, mut batch) = (RawDir::new(&dir.fd, &mut buffer), Vec::new());
    while let Some(entry) = listing.next().transpose()? {
        if ![c".", c".."].contains(&entry.file_name()) {
            batch.push((entry.ino(), names.len() as u32, entry.file_type()));
            names.extend_from_slice(entry.file_name().to_bytes_with_nul());
        }
        if listing.is_buffer_empty() {
            // Names come in the order of their hashes. By inode, neighbours are near each other
            // both on disk and in the kernel's memory.
            batch.sort_unstable_by_key(|&(inode, ..)| inode);
            let name = |at| CStr::from_bytes_until_nul(&names[at as usize..]).unwrap_or_default();
            return Ok(Some(
                batch.into_iter().map(move |(_, at, kind)| (name(at), kind)),
            ));
        }
    }
    Ok(None)
}

/// Ends early if the directory cannot be read to its end.
pub fn names_in(dir: &Arc<Dir>) -> Result<impl Iterator<Item = Vec<u8>> + use<>, Fault> {
    let dir = dir.open_to_list(".".as_ref())?;
    let batches = std::iter::from_fn(move || {
        let mut names = Vec::new();
        let batch = next_batch(&dir, &mut names).ok()??;
        Some(Vec::from_iter(batch.map(|it| it.0.to_bytes().to_vec())))
    });
    Ok(batches.flatten())
}
