//! A table's header: which column has the path, the size and the checksum.

use super::hints::{Hints, LOOKALIKES};
use super::lines::Rows;
use crate::digest::{Digest, Scheme};

/// Titles of the path column, best first, in lower case with only letters and digits.
const PATHS: [&str; 9] = [
    "relativepath",
    "relpath",
    "path",
    "filepath",
    "fullname",
    "fullpath",
    "objectkey",
    "filename",
    "file",
];
/// Any table may have these, and its cells would then be repeated in messages as missing files.
/// So they count only beside a size or a checksum.
const VAGUE_PATHS: [&str; 3] = ["key", "name", "object"];
/// Each may also have `file`, `object` or `content` before it, and its unit after it.
const SIZES: [&str; 6] = ["size", "bytes", "length", "numbytes", "nbytes", "bytesize"];
/// Checksums that are not supported, beside [`LOOKALIKES`].
const OTHER_CHECKSUMS: [&str; 4] = ["crc32", "crc64", "adler32", "xxh"];
const UNNAMED_DIGESTS: [&str; 4] = ["hash", "checksum", "digest", "filehash"];
/// Strongest first.
const SCHEMES: [Scheme; 11] = {
    use Scheme::*;
    let etag = ETag { parts: 0 };
    [
        Sha256, Blake3, Sha512, Blake2b, Sha384, Sha224, Sha1, Md5, etag, Crc64Nvme, Crc32c,
    ]
};

/// Which column has what.
pub struct Header {
    pub delimiter: u8,
    pub titles: Vec<Vec<u8>>,
    pub path: usize,
    pub size: Option<usize>,
    /// Best first. With no scheme, the `algorithm` column or the cell itself tells it.
    digests: Vec<(usize, Option<Scheme>)>,
    /// The algorithm of the only checksum column, if it is not supported.
    pub other_checksum: Option<&'static str>,
    algorithm: Option<usize>,
    kind: Option<usize>,
    /// It is a manifest of the Genomic Data Commons, whose client saves a file as `ID/FILENAME`.
    pub is_gdc: bool,
}

impl Header {
    /// `None` unless the line names a path column.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let headers = b",\t;|".iter().filter_map(|&by| Self::split(line, by));
        // Under the wrong delimiter the whole line is one title. The first of equals wins.
        headers.rev().max_by_key(|header| header.titles.len())
    }

    fn split(line: &[u8], delimiter: u8) -> Option<Self> {
        let mut rows = Rows::new(delimiter);
        let cells = rows.push(line).ok()??;
        let titles = Vec::from_iter(cells.iter().map(|cell| cell.trim_ascii().to_vec()));
        let words: Vec<String> = cells.into_iter().map(simplify).collect();
        let find = |names: &[&str]| {
            let column = |name| words.iter().position(|word| word == name);
            names.iter().find_map(column)
        };
        let digests = digest_columns(&words);
        let size = SIZES.iter().find_map(|size| {
            let is_it = |word: &String| is_size(word, size);
            words.iter().position(is_it)
        });
        let mut others = LOOKALIKES.into_iter().chain(OTHER_CHECKSUMS);
        let other_checksum = others
            .find(|name| words.iter().any(|word| word.starts_with(name)))
            .filter(|_| digests.is_empty());
        let path = match size.is_some() || !digests.is_empty() {
            true => find(&PATHS).or(find(&VAGUE_PATHS)),
            false => find(&PATHS).filter(|&column| is_plain_title(&titles[column])),
        };
        Some(Self {
            delimiter,
            path: path?,
            size,
            digests,
            other_checksum,
            algorithm: find(&["algorithm", "hashalgorithm", "checksumalgorithm"]),
            is_gdc: words.iter().take(4).eq(["id", "filename", "md5", "size"]),
            kind: find(&["psiscontainer", "isdir", "isdirectory", "type"]),
            titles,
        })
    }

    pub fn describes_files(&self) -> bool {
        self.size.is_some() || !self.digests.is_empty() || self.other_checksum.is_some()
    }

    /// The last column that is read. A row that ends before it was cut short.
    pub fn last_column(&self) -> usize {
        let digests = self.digests.iter().map(|(column, _)| *column);
        digests.chain(self.size).fold(self.path, usize::max)
    }

    pub fn is_called_folder(&self, row: &[&[u8]]) -> bool {
        let kind = self.kind.and_then(|column| row.get(column));
        kind.is_some_and(|kind| matches!(&*simplify(kind), "true" | "dir" | "directory" | "folder"))
    }

    pub fn digest(&self, row: &[&[u8]], hints: &Hints) -> Result<Option<Digest>, String> {
        let mut given = self.digests.iter();
        let Some(&(column, scheme)) = given.find(|(column, _)| !row[*column].is_empty()) else {
            return Ok(None);
        };
        let (tag, text) = match memchr::memchr(b':', row[column]) {
            Some(colon) => (Some(&row[column][..colon]), &row[column][colon + 1..]),
            None => (
                self.algorithm.and_then(|at| row.get(at).copied()),
                row[column],
            ),
        };
        let scheme = match scheme {
            Some(Scheme::ETag { .. }) => return Ok(Digest::etag(text)),
            Some(scheme) => scheme,
            None => hints.algorithm(tag.filter(|tag| !tag.is_empty()), text.len())?,
        };
        Digest::hex_or_base64(scheme, text).map(Some)
    }
}

/// The columns of checksums, best first. A title that only mentions an algorithm, as `Content-MD5`
/// does, counts where no other names a checksum.
fn digest_columns(words: &[String]) -> Vec<(usize, Option<Scheme>)> {
    let titled = |fits: &dyn Fn(Scheme, &str) -> bool| {
        let column_of = |scheme: Scheme| {
            let name = scheme.tag();
            let is_it =
                |word: &String| word.contains(name) && fits(scheme, &word.replacen(name, "", 1));
            Some((words.iter().position(is_it)?, Some(scheme)))
        };
        Vec::from_iter(SCHEMES.into_iter().filter_map(column_of))
    };
    let mut columns = titled(&|_, rest| {
        matches!(rest, "" | "sum" | "file" | "hex") || UNNAMED_DIGESTS.contains(&rest)
    });
    let unnamed = (UNNAMED_DIGESTS.iter()).find_map(|name| words.iter().position(|it| it == name));
    columns.extend(unnamed.map(|column| (column, None)));
    if columns.is_empty() {
        // `release tag` has "etag" in it.
        columns = titled(&|scheme, rest| !matches!(scheme, Scheme::ETag { .. }) || rest == "s3");
    }
    columns
}

fn is_size(word: &str, size: &str) -> bool {
    word.split_once(size).is_some_and(|(before, after)| {
        matches!(before, "" | "file" | "object" | "content")
            && matches!(after, "" | "b" | "bytes" | "inbytes")
    })
}

/// Not `file:`, `[file]` or `<path>`. Those are lines of a configuration, whose next line would be
/// repeated in a message as a missing file.
fn is_plain_title(title: &[u8]) -> bool {
    let mut ends = title.first().into_iter().chain(title.last());
    ends.all(u8::is_ascii_alphanumeric) && !title.iter().any(|byte| b":=".contains(byte))
}

fn simplify(title: &[u8]) -> String {
    let kept = title.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}
