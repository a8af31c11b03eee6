//! Finds the usual ways in which a download goes wrong, from a file's own name and contents.
//!
//! The contents are untrusted. Each reader uses a fixed amount of memory, and reads no more than
//! 100 MB.

mod gguf;
mod parquet;
mod safetensors;
#[cfg(test)]
mod tests;
mod zip;

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::dataset::flaw::{Flaw, Format};
use crate::list::path;

/// Git LFS's own limit on a pointer, and enough to tell any of the formats by.
const HEAD: u64 = 1024;

/// What a file's extension says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extension {
    Names(Format),
    /// Weights or an archive, in any of several formats.
    Binary,
    /// The same, and a short one may happen to be plain text.
    Raw,
    Absent,
    /// This includes `a.zip.001` and `a.gguf.part1of2`, which are cut short on purpose.
    Other,
}

impl Extension {
    fn of(path: &[u8]) -> Self {
        let (_, name) = path::split(path);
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
            b"pt" | b"pt2" | b"pth" | b"ckpt" | b"distcp" | b"onnx" | b"h5" | b"hdf5"
            | b"keras" | b"tflite" | b"ggml" | b"engine" | b"nemo" | b"mar" | b"npy"
            | b"pdparams" | b"pdiparams" | b"mlmodel" | b"llamafile" | b"arrow" | b"tar"
            | b"gz" | b"tgz" | b"bz2" | b"xz" | b"zst" | b"lz4" | b"7z" | b"rar" | b"jar"
            | b"whl" | b"xlsx" | b"docx" => Self::Binary,
            b"bin" | b"pkl" | b"msgpack" | b"onnx_data" => Self::Raw,
            b"data" if name[..dot].ends_with(b".onnx") => Self::Raw,
            _ => Self::Other,
        }
    }
}

/// Whether the extension is that of weights or of an archive.
pub fn is_binary(name: &[u8]) -> bool {
    !matches!(Extension::of(name), Extension::Absent | Extension::Other)
}

/// Whether it may be a model's index of shards.
pub fn is_index(name: &[u8]) -> bool {
    name.ends_with(b".index.json")
}

/// False if [`check`] would pass the file whatever is in it, so that it need not be opened.
pub fn can_fail(name: &[u8], size: u64) -> bool {
    size < HEAD || Extension::of(name) != Extension::Other
}

/// The file must not have been read from yet.
pub fn check(file: &File, name: &[u8], size: u64) -> Result<(), Flaw> {
    if !can_fail(name, size) {
        return Ok(());
    }
    let head = &mut [0; HEAD as usize][..size.min(HEAD) as usize];
    file.read_exact_at(head, 0)?;
    let extension = Extension::of(name);
    let promised = match extension {
        Extension::Names(format) => Some(format),
        _ => None,
    };
    if size < HEAD && head.starts_with(b"version https://git-lfs.github.com/spec/") {
        return Err(Flaw::LfsPointer(promised));
    }
    match extension {
        Extension::Other => return Ok(()),
        Extension::Absent => {}
        _ if size == 0 => return Err(Flaw::Empty(promised)),
        _ if is_web_page(head) => return Err(Flaw::WebPage),
        _ if size < HEAD && is_error_message(head, extension) => return Err(Flaw::ErrorMessage),
        _ => {}
    }
    match promised.or_else(|| format_of(head)) {
        Some(Format::Safetensors) => safetensors::check(file, size),
        Some(Format::Gguf) => gguf::check(file, size),
        Some(Format::Parquet) => parquet::check(file, head, size),
        Some(Format::Zip) => zip::check(file, head, size),
        None => Ok(()),
    }
}

fn format_of(head: &[u8]) -> Option<Format> {
    match head.split_at_checked(4)? {
        (b"GGUF", [1..=3, 0, 0, 0, ..] | [0, 0, 0, 3, ..]) => Some(Format::Gguf),
        // Text can begin with the magic too, but not with the first byte of a page's header next.
        (b"PAR1", [0x15, ..]) => Some(Format::Parquet),
        (zip::START, _) => Some(Format::Zip),
        _ => None,
    }
}

/// A login page, or the error that a web server or an object store sends in place of a file.
fn is_web_page(head: &[u8]) -> bool {
    const TAGS: [&str; 7] = [
        "<!doctype html",
        "<html",
        "<head>",
        "<body",
        "<!--",
        "<?xml",
        "<error>",
    ];
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head);
    let start = |tag: &str| text.trim_ascii_start().get(..tag.len()).unwrap_or_default();
    TAGS.iter()
        .any(|tag| start(tag).eq_ignore_ascii_case(tag.as_bytes()))
}

/// A few words or a little JSON, as in the Hub's `Entry not found`.
fn is_error_message(contents: &[u8], extension: Extension) -> bool {
    const WORDS: [&str; 8] = [
        "not found",
        "error",
        "denied",
        "forbidden",
        "unauthorized",
        "invalid",
        "restricted",
        "too many requests",
    ];
    let Ok(text) = str::from_utf8(contents) else {
        return false;
    };
    !text.contains(|c: char| c.is_control() && !c.is_whitespace())
        && (extension == Extension::Binary
            || WORDS.iter().any(|it| text.to_lowercase().contains(it)))
}
