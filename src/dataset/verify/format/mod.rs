//! Finds the usual ways in which a download goes wrong, from a file's own name and contents.
//!
//! The contents are untrusted. Each reader uses a fixed amount of memory, and reads no more than
//! [`LONGEST_HEADER`].

mod gguf;
mod parquet;
mod safetensors;
mod zip;

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use super::file::Flaw;

/// The safetensors format's own limit. A GGUF header with a large vocabulary is a tenth of it.
const LONGEST_HEADER: u64 = 100_000_000;
/// Git LFS's own limit on a pointer, and enough to tell any of the formats by.
const HEAD: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Safetensors,
    Gguf,
    Parquet,
    Zip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// With the format that the file's name promises.
    LfsPointer(Option<Format>),
    Empty(Option<Format>),
    WebPage,
    DanglingLink,
    ShorterThanHeader,
    LongerThanHeader,
    BadHeader(Format),
    NoFooter(Format),
    HeaderPastLimit,
}

impl From<Defect> for Flaw {
    fn from(defect: Defect) -> Self {
        Self::Format(defect)
    }
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Defect::ShorterThanHeader.into(),
            _ => Self::Unreadable(error.into()),
        }
    }
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Safetensors => "safetensors",
            Self::Gguf => "GGUF",
            Self::Parquet => "Parquet",
            Self::Zip => "zip",
        }
    }

    fn from_head(head: &[u8]) -> Option<Self> {
        match head {
            _ if gguf::is_start(head) => Some(Self::Gguf),
            _ if parquet::is_start(head) => Some(Self::Parquet),
            _ if head.starts_with(zip::START) => Some(Self::Zip),
            _ => None,
        }
    }
}

impl Defect {
    pub fn describe(self, name: &str) -> String {
        match self {
            Self::LfsPointer(Some(format)) => format!(
                "{name} is a Git LFS pointer, with no valid {} header; run `git lfs pull`",
                format.name()
            ),
            Self::LfsPointer(None) => {
                format!("{name} is a Git LFS pointer, not the data; run `git lfs pull`")
            }
            Self::Empty(Some(_)) => format!("{name} is empty, and so shorter than its header"),
            Self::Empty(None) => format!("{name} is empty"),
            Self::WebPage => format!(
                "{name} is an HTML or XML page, not the data; check the download's URL and credentials"
            ),
            Self::DanglingLink => {
                format!("{name} is missing: it is a link to a file that is not there")
            }
            Self::ShorterThanHeader => format!("{name} is shorter than its header says"),
            Self::LongerThanHeader => format!("{name} is longer than its header says"),
            Self::BadHeader(format) => format!("{name} has no valid {} header", format.name()),
            Self::NoFooter(format) => {
                format!("{name} is cut short: it has no {} footer", format.name())
            }
            Self::HeaderPastLimit => format!(
                "{name} has a header too large to inspect; list the file with a size or a checksum"
            ),
        }
    }
}

/// What a file's extension says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extension {
    Names(Format),
    /// Weights or an archive, in any of several formats.
    Binary,
    Absent,
    /// This includes `a.zip.001` and `a.gguf.part1of2`, which are cut short on purpose.
    Other,
}

impl Extension {
    fn of(path: &[u8]) -> Self {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        // macOS leaves a `._NAME` of its own beside each file that it copies or archives.
        if name.starts_with(b"._") {
            return Self::Other;
        }
        let Some(dot) = memchr::memrchr(b'.', name) else {
            return Self::Absent;
        };
        match name[dot + 1..].to_ascii_lowercase().as_slice() {
            b"safetensors" => Self::Names(Format::Safetensors),
            b"gguf" => Self::Names(Format::Gguf),
            b"parquet" => Self::Names(Format::Parquet),
            b"zip" | b"npz" => Self::Names(Format::Zip),
            b"bin" | b"pt" | b"pt2" | b"pth" | b"ckpt" | b"onnx" | b"onnx_data" | b"h5"
            | b"hdf5" | b"keras" | b"tflite" | b"msgpack" | b"ggml" | b"engine" | b"nemo"
            | b"mar" | b"npy" | b"pkl" | b"arrow" | b"tar" | b"gz" | b"tgz" | b"bz2" | b"xz"
            | b"zst" | b"lz4" | b"7z" | b"rar" | b"jar" | b"whl" | b"xlsx" | b"docx" => {
                Self::Binary
            }
            _ => Self::Other,
        }
    }
}

/// Whether the extension is that of weights or of an archive.
pub fn is_binary(name: &[u8]) -> bool {
    matches!(Extension::of(name), Extension::Names(_) | Extension::Binary)
}

/// False if [`check`] would pass the file whatever is in it, so that it need not be opened.
pub fn can_fail(name: &[u8], size: u64) -> bool {
    size < HEAD || Extension::of(name) != Extension::Other
}

pub fn check(mut file: impl Read + Seek, name: &[u8], size: u64) -> Result<(), Flaw> {
    if !can_fail(name, size) {
        return Ok(());
    }
    let head = &mut [0; HEAD as usize][..size.min(HEAD) as usize];
    read_at(&mut file, 0, head)?;
    let extension = Extension::of(name);
    let promised = match extension {
        Extension::Names(format) => Some(format),
        _ => None,
    };
    if size < HEAD && head.starts_with(b"version https://git-lfs.github.com/spec/") {
        return Err(Defect::LfsPointer(promised).into());
    }
    if is_binary(name) && size == 0 {
        return Err(Defect::Empty(promised).into());
    }
    if is_binary(name) && is_web_page(head) {
        return Err(Defect::WebPage.into());
    }
    let format = match extension {
        Extension::Binary | Extension::Absent => Format::from_head(head),
        Extension::Names(_) | Extension::Other => promised,
    };
    match format {
        Some(Format::Safetensors) => safetensors::check(file, size),
        Some(Format::Gguf) => gguf::check(file, size),
        Some(Format::Parquet) => parquet::check(file, head, size),
        Some(Format::Zip) => zip::check(file, head, size),
        None => Ok(()),
    }
}

/// A login page, or the error that a web server or an object store sends in place of a file.
pub fn is_web_page(head: &[u8]) -> bool {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head);
    let text = text.trim_ascii_start();
    [
        "<!doctype html",
        "<html",
        "<head>",
        "<body",
        "<!--",
        "<?xml",
        "<error>",
    ]
    .iter()
    .any(|tag| {
        text.get(..tag.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    })
}

fn read_at(mut file: impl Read + Seek, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}
