//! Reads a directory's names a batch at a time, in the order that is quickest to visit.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::Arc;

use rustix::fs::{FileType, RawDir};

use crate::fs::resolve::{Dir, Fault};

/// Holds a thousand names or so. Threads share a large directory in batches of this size.
const LISTING_BUFFER: usize = 64 * 1024;

#[derive(Default)]
pub struct Batch {
    /// End to end, each with its NUL.
    names: Vec<u8>,
    /// The inode, where the name starts, and the kind if the filesystem tells it.
    entries: Vec<(u64, u32, FileType)>,
}

impl Batch {
    /// The next names in `dir`, or `None` at its end.
    pub fn read(dir: &Dir) -> Result<Option<Self>, Fault> {
        let mut buffer = [MaybeUninit::uninit(); LISTING_BUFFER];
        let mut listing = RawDir::new(&dir.fd, &mut buffer);
        let mut batch = Self::default();
        loop {
            let Some(entry) = listing.next().transpose()? else {
                return Ok(None);
            };
            let name = entry.file_name();
            if name != c"." && name != c".." {
                batch
                    .entries
                    .push((entry.ino(), batch.names.len() as u32, entry.file_type()));
                batch.names.extend_from_slice(name.to_bytes_with_nul());
            }
            if listing.is_buffer_empty() {
                // Names come in the order of their hashes. By inode, neighbours are near each other
                // both on disk and in the kernel's memory.
                batch.entries.sort_unstable_by_key(|&(inode, ..)| inode);
                return Ok(Some(batch));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&CStr, FileType)> {
        self.entries.iter().filter_map(|&(_, start, kind)| {
            Some((
                CStr::from_bytes_until_nul(&self.names[start as usize..]).ok()?,
                kind,
            ))
        })
    }
}

/// Ends early if the directory cannot be read to its end.
pub fn names_in(dir: &Arc<Dir>) -> Result<impl Iterator<Item = Vec<u8>> + use<>, Fault> {
    let entries = rustix::fs::Dir::read_from(&dir.open_to_list(".".as_ref())?.fd)?;
    let names = entries
        .flatten()
        .map(|it| it.file_name().to_bytes().to_vec());
    Ok(names.filter(|name| !matches!(&name[..], b"." | b"..")))
}
