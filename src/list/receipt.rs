//! What `nodegate download` leaves beside the files that it has proved. Every later release reads it.
//!
//! The first line is a [`Header`], in JSON. Each line after it is an [`Entry`], in the order of the
//! paths' bytes, with tabs between these fields:
//!
//! ```text
//! sha256:HEX|crc64nvme:HEX  checksum|size  SIZE  INODE  MTIME  CTIME  VERSION  PATH
//! ```
//!
//! Times are in nanoseconds. No field has a control character, so nothing is escaped.
//! While files are being moved into place, there is no receipt.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Scheme};

pub const NAME: &str = ".nodegate-receipt";
/// The directory beside it in which a download works.
pub const PARTIAL: &str = ".nodegate-partial";
/// The file in [`PARTIAL`] that holds a [`Progress`].
pub const PROGRESS: &str = "progress";
/// How every receipt begins, in any format.
pub const MAGIC: &str = "{\"nodegateReceipt\":";
pub const FORMAT: u32 = 1;
pub const MOST_FILES: usize = 5_000_000;
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it has format {0}, which needs a newer nodegate")]
    Newer(u32),
    #[error("it is damaged at line {0}")]
    Damaged(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What was asked for. Two that mean the same are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub from: String,
    pub include: BTreeSet<String>,
    pub exclude: BTreeSet<String>,
    pub sha256: Option<String>,
}

impl Request {
    /// `from` is an address as it is shown, with no secret.
    pub fn new(from: String, include: &[String], exclude: &[String], sha256: Option<&str>) -> Self {
        Self {
            from,
            include: include.iter().cloned().collect(),
            exclude: exclude.iter().cloned().collect(),
            sha256: sha256.map(str::to_ascii_lowercase),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[display("{}", serde_json::to_string(self).map_err(|_| std::fmt::Error)?)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    #[serde(rename = "nodegateReceipt")]
    pub format: u32,
    pub request: Request,
    /// A short hash of what else chooses the data: a query less its signature, or an Azure account.
    pub query: Option<String>,
    /// The Hub's commit. For other sources, a hash of the files' names and versions.
    pub version: String,
    pub files: u64,
    pub bytes: u64,
    pub by_checksum: u64,
    pub by_size: u64,
    /// The boot in which the files' metadata was taken.
    pub boot_id: String,
    /// The files were on the disk, and not only in memory, when this was written.
    pub flushed: bool,
    /// Changes exactly when a run has written or deleted a file.
    pub stamp: String,
}

impl Header {
    /// Reads the first line, and no more.
    pub fn read(input: &mut impl BufRead) -> Result<Self, Error> {
        let mut line = Vec::new();
        input.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        let format = line.strip_prefix(MAGIC.as_bytes()).and_then(|rest| {
            let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
            str::from_utf8(digits).ok()?.parse().ok()
        });
        match format {
            Some(FORMAT) => serde_json::from_slice(&line).map_err(|_| Error::Damaged(1)),
            Some(newer) if newer > FORMAT => Err(Error::Newer(newer)),
            _ => Err(Error::Damaged(1)),
        }
    }

    /// Whether a file whose [`Metadata`] is unchanged is still whole, in the boot `boot_id`.
    pub fn metadata_holds(&self, boot_id: &str) -> bool {
        self.flushed || (!boot_id.is_empty() && self.boot_id == boot_id)
    }

    /// The lines that follow this one in `input`. Too few or too many end in an error.
    pub fn entries(&self, mut input: impl BufRead) -> impl Iterator<Item = Result<Entry, Error>> {
        let (files, mut line) = (self.files, Vec::new());
        (0..=files).map_while(move |index| {
            line.clear();
            let read = (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut line);
            let entry = || Entry::parse(str::from_utf8(&line).ok()?.strip_suffix('\n')?);
            match read {
                Err(error) => Some(Err(error.into())),
                Ok(0) if index == files => None,
                Ok(_) => {
                    let entry = entry().filter(|_| index < files);
                    Some(entry.ok_or(Error::Damaged(index + 2)))
                }
            }
        })
    }
}

/// A file's digest: SHA-256 where that was its proof, and otherwise the one that is quickest to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    Sha256([u8; 32]),
    /// Big-endian.
    Crc64Nvme([u8; 8]),
}

impl Sum {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Sha256(bytes) => Digest::new(Scheme::Sha256, bytes),
            Self::Crc64Nvme(bytes) => Digest::new(Scheme::Crc64Nvme, bytes),
        }
    }
}

/// What a file was compared with when it was fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Proof {
    #[display("checksum")]
    Checksum,
    /// Its store states no checksum, so only its size and version.
    #[display("size")]
    Size,
}

/// It has no device number, which may change with a reboot or a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
#[display("{inode}\t{mtime}\t{ctime}")]
pub struct Metadata {
    pub inode: u64,
    pub mtime: i64,
    pub ctime: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("{}\t{proof}\t{size}\t{metadata}\t{version}\t{path}", sum.digest())]
pub struct Entry {
    /// One that [`check_path`] allows.
    pub path: Box<str>,
    pub size: u64,
    pub sum: Sum,
    pub proof: Proof,
    /// When it was proved.
    pub metadata: Metadata,
    /// What its store calls this version of it. It may be empty.
    pub version: Box<str>,
}

impl Entry {
    pub fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(8, '\t');
        let sum = match fields.next()?.split_once(':')? {
            ("sha256", digits) => Sum::Sha256(hex::FromHex::from_hex(digits).ok()?),
            ("crc64nvme", digits) => Sum::Crc64Nvme(hex::FromHex::from_hex(digits).ok()?),
            _ => return None,
        };
        let proof = match fields.next()? {
            "checksum" => Proof::Checksum,
            "size" => Proof::Size,
            _ => return None,
        };
        Some(Self {
            sum,
            proof,
            size: fields.next()?.parse().ok()?,
            metadata: Metadata {
                inode: fields.next()?.parse().ok()?,
                mtime: fields.next()?.parse().ok()?,
                ctime: fields.next()?.parse().ok()?,
            },
            version: fields.next()?.into(),
            path: fields.next().filter(|it| check_path(it).is_ok())?.into(),
        })
    }
}

/// Whether `path` is the receipt, or is in the directory in which a download works.
pub fn is_reserved(path: &str) -> bool {
    matches!(path.split('/').next(), Some(NAME | PARTIAL))
}

/// Says why `path` cannot be a file of a download.
pub fn check_path(path: &str) -> Result<(), &'static str> {
    let has_part = |is_bad: fn(&str) -> bool| path.split('/').any(is_bad);
    if has_part(|part| matches!(part, "" | "." | "..")) {
        Err("a part of its name is empty, `.` or `..`")
    } else if has_part(|part| part.len() > 255) || path.len() > 4000 {
        Err("its name is too long")
    } else if path.contains(|c: char| c.is_ascii_control()) {
        Err("its name has a control character")
    } else if is_reserved(path) {
        Err("nodegate keeps that name for itself")
    } else {
        Ok(())
    }
}

/// How far a running download has come, as one line of JSON. The file is replaced, never written over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub files_done: u64,
    pub files_total: u64,
    pub bytes_done: u64,
    /// Less than `bytes_done` where a server has not said how large its file is.
    pub bytes_total: u64,
    /// Bytes read back from the disk. It moves while a download proves what it already has.
    pub bytes_read: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("receipt/format-1");

    fn read(text: &str) -> Result<(Header, Vec<Entry>), Error> {
        let mut input = text.as_bytes();
        let header = Header::read(&mut input)?;
        let entries = header.entries(input).collect::<Result<_, _>>()?;
        Ok((header, entries))
    }

    #[test]
    fn a_stored_receipt_opens_whole_and_is_written_the_same() {
        let (header, entries) = read(STORED).unwrap();
        let request = |include: &[String]| Request::new("s3://sets/v2".into(), include, &[], None);
        assert_eq!(header.request, request(&["b/*".into(), "*.txt".into()]));
        assert_ne!(header.request, request(&["*.txt".into()]));
        assert!(header.metadata_holds("5d1c") && !header.metadata_holds("another"));
        assert_eq!(&*entries[1].path, "b/caf\u{e9} 1.bin");
        assert_eq!((entries[1].size, entries[1].proof), (9, Proof::Size));
        let crc = 0xae8b_1486_0a79_9888_u64.to_be_bytes();
        assert_eq!(entries[1].sum, Sum::Crc64Nvme(crc));
        let written = format!("{header}\n{}\n{}\n", entries[0], entries[1]);
        assert_eq!(written, STORED);
    }

    #[test]
    fn a_receipt_that_is_cut_short_anywhere_is_damaged() {
        for length in (0..STORED.len()).filter(|at| STORED.is_char_boundary(*at)) {
            let result = read(&STORED[..length]);
            assert!(matches!(result, Err(Error::Damaged(_))), "{length}");
        }
    }

    #[test]
    fn a_later_format_and_a_path_that_leaves_the_directory_are_refused() {
        let later = read("{\"nodegateReceipt\":2,\"request\":7}\n");
        assert!(matches!(later, Err(Error::Newer(2))));
        let leaving = read(&STORED.replace("\ta.txt", "\t../a.txt"));
        assert!(matches!(leaving, Err(Error::Damaged(2))));
    }
}
