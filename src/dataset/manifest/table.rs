//! Reads CSV and TSV with a header, as spreadsheets, PowerShell and scripts save them.

use std::io::{self, BufRead, Read};

use csv::{ByteRecord, ReaderBuilder, Trim};

use super::builder::{Builder, Listed};
use super::digest::{Decoded, Hints};
use super::lines::{Lines, TOO_LONG};
use super::{MAX_LINE, Problem};
use crate::dataset::checksum::{Algorithm, Scheme};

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
const SIZES: [&str; 9] = [
    "size",
    "bytes",
    "sizebytes",
    "sizeinbytes",
    "filesize",
    "filesizebytes",
    "length",
    "contentlength",
    "numbytes",
];
const UNNAMED_DIGESTS: [&str; 4] = ["hash", "checksum", "digest", "filehash"];
/// Strongest first.
const SCHEMES: [Scheme; 10] = [
    Scheme::Plain(Algorithm::Sha256),
    Scheme::Plain(Algorithm::Blake3),
    Scheme::Plain(Algorithm::Sha512),
    Scheme::Plain(Algorithm::Blake2b),
    Scheme::Plain(Algorithm::Sha384),
    Scheme::Plain(Algorithm::Sha224),
    Scheme::Plain(Algorithm::Sha1),
    Scheme::Plain(Algorithm::Md5),
    Scheme::ETag { parts: 0 },
    Scheme::Crc32c,
];

const OPEN_QUOTE: &str = "the table ends inside a quote: it is cut short, or a `\"` is not closed";

/// Which column has what.
pub struct Header {
    delimiter: u8,
    titles: ByteRecord,
    path: usize,
    size: Option<usize>,
    /// Best first. With no scheme, the `algorithm` column or the cell itself tells it.
    digests: Vec<(usize, Option<Scheme>)>,
    algorithm: Option<usize>,
    is_folder: Option<usize>,
}

impl Header {
    /// `None` unless the line names a path column.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let headers = b",\t;|".iter().filter_map(|&by| Self::split(line, by));
        // Under the wrong delimiter the whole line is one title. The first of equals wins.
        headers.rev().max_by_key(|header| header.titles.len())
    }

    fn split(line: &[u8], delimiter: u8) -> Option<Self> {
        let titles = reader(line, delimiter).into_byte_records().next()?.ok()?;
        let words: Vec<String> = titles.iter().map(simplify).collect();
        let find = |names: &[&str]| {
            let column = |name| words.iter().position(|word| word == name);
            names.iter().find_map(column)
        };
        let named = SCHEMES.into_iter().filter_map(|scheme| {
            let name = scheme.name().to_ascii_lowercase();
            let is_it = |word: &String| {
                let rest = word.replacen(&name, "", 1);
                let is_filler = matches!(&*rest, "" | "sum" | "file" | "hex");
                word.contains(&name) && (is_filler || UNNAMED_DIGESTS.contains(&&*rest))
            };
            Some((words.iter().position(is_it)?, Some(scheme)))
        });
        let unnamed = find(&UNNAMED_DIGESTS).map(|column| (column, None));
        let digests: Vec<_> = named.chain(unnamed).collect();
        let size = find(&SIZES);
        let describes_files = size.is_some() || !digests.is_empty();
        let path = match describes_files {
            true => find(&PATHS).or(find(&VAGUE_PATHS)),
            false => find(&PATHS).filter(|&column| is_plain_title(&titles[column])),
        };
        Some(Self {
            delimiter,
            path: path?,
            size,
            digests,
            algorithm: find(&["algorithm", "hashalgorithm", "checksumalgorithm"]),
            is_folder: find(&["psiscontainer", "isdir", "isdirectory", "type"]),
            titles,
        })
    }

    /// The last column that is read. A row that ends before it was cut short.
    fn last_column(&self) -> usize {
        let digests = self.digests.iter().map(|(column, _)| *column);
        digests.chain(self.size).fold(self.path, usize::max)
    }

    fn is_folder(&self, row: &ByteRecord) -> bool {
        let kind = self.is_folder.and_then(|column| row.get(column));
        let is_folder = |kind| matches!(&*simplify(kind), "true" | "dir" | "directory" | "folder");
        matches!(row[self.path], [.., b'/' | b'\\']) || kind.is_some_and(is_folder)
    }

    fn digest(&self, row: &ByteRecord, hints: &Hints) -> Result<Option<Decoded>, String> {
        let mut given = self.digests.iter();
        let Some(&(column, scheme)) = given.find(|(column, _)| !row[*column].is_empty()) else {
            return Ok(None);
        };
        let (tag, text) = match memchr::memchr(b':', &row[column]) {
            Some(colon) => (Some(&row[column][..colon]), &row[column][colon + 1..]),
            None => (self.algorithm.and_then(|at| row.get(at)), &row[column]),
        };
        let scheme = match scheme {
            Some(Scheme::ETag { .. }) => return Ok(Decoded::etag(text)),
            Some(scheme) => scheme,
            None => Scheme::Plain(hints.algorithm(tag.filter(|tag| !tag.is_empty()), text.len())?),
        };
        Decoded::hex_or_base64(scheme, text).map(Some)
    }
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

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text)
}

/// Reads the rows. `lines` has just given the header.
pub fn read(
    lines: Lines<impl BufRead>,
    header: &Header,
    builder: &mut Builder,
) -> Result<(), Problem> {
    let hints = Hints::new(builder.context);
    let rows = Rows {
        lines,
        line: Vec::new(),
        taken: 0,
        row_length: 0,
        problem: None,
    };
    let mut rows = reader(rows, header.delimiter);
    let mut row = ByteRecord::new();
    // The reader is flexible and takes bytes, so it fails only when `Rows` does.
    while let Ok(true) = rows.read_byte_record(&mut row) {
        rows.get_mut().row_length = 0;
        let number = rows.get_ref().lines.number;
        let refuse = |cause: String| Problem::Line(number, cause);
        let is_comment = header.titles.len() > 1
            && row[0].starts_with(b"#")
            && row.iter().skip(1).all(<[u8]>::is_empty);
        if row.iter().all(<[u8]>::is_empty) || is_comment || row == header.titles {
            continue;
        }
        if row.len() <= header.last_column() {
            return Err(refuse("it has fewer cells than the header".into()));
        }
        if row
            .iter()
            .skip(header.titles.len())
            .any(|cell| !cell.is_empty())
        {
            let advice = "quote a name or a size that has the delimiter in it";
            return Err(refuse(format!(
                "it has more cells than the header; {advice}"
            )));
        }
        if header.is_folder(&row) {
            continue;
        }
        let size = header.size.map(|column| &row[column]);
        let size = size.filter(|cell| !cell.is_empty()).map(parse_size);
        let digest = header.digest(&row, &hints).map_err(refuse)?;
        let listed = Listed {
            path: &row[header.path],
            size: size.transpose().map_err(|cause| refuse(cause.into()))?,
            digest: digest.as_ref().map(Decoded::digest),
        };
        builder.add_from_text(number, listed)?;
    }
    rows.into_inner().problem.map_or(Ok(()), Err)
}

/// Sizes are whole, so any mark between groups of three digits separates thousands.
fn parse_size(cell: &[u8]) -> Result<u64, &'static str> {
    const NOT_BYTES: &str = "its size is not a whole number of bytes; \
        a unit or an exponent loses digits, so format the column as a plain number";
    let text = str::from_utf8(cell).map_err(|_| NOT_BYTES)?;
    if let Ok(size) = text.parse() {
        return Ok(size);
    }
    let whole = [".0", ".00", ",0", ",00"]
        .into_iter()
        .find_map(|fraction| text.strip_suffix(fraction));
    let marks = [',', '.', ' ', '\'', '_', '\u{a0}', '\u{202f}', '\u{2019}'];
    let groups: Vec<_> = whole.unwrap_or(text).split(marks).collect();
    match &groups[..] {
        [digits] => digits.parse().ok(),
        [first, rest @ ..] if (1..=3).contains(&first.len()) && !first.starts_with('0') => {
            let is_grouped = rest.iter().all(|group| group.len() == 3);
            groups.concat().parse().ok().filter(|_| is_grouped)
        }
        _ => None,
    }
    .ok_or(NOT_BYTES)
}

/// Feeds the CSV reader a line at a time, so that line numbers are right for every line ending,
/// and a quote that is never closed cannot make a row of the whole file.
struct Rows<R> {
    lines: Lines<R>,
    line: Vec<u8>,
    taken: usize,
    row_length: usize,
    problem: Option<Problem>,
}

impl<R: BufRead> Rows<R> {
    fn next_line(&mut self) -> Result<(), Problem> {
        self.taken = 0;
        let Some(number) = self.lines.next(&mut self.line)? else {
            // Every line is given an ending, so only a quote can keep a row open until now.
            return match self.row_length {
                0 => Ok(()),
                _ => Err(Problem::Line(self.lines.number, OPEN_QUOTE.into())),
            };
        };
        // Blank lines between rows belong to no row.
        self.row_length += self.line.len() + usize::from(self.row_length > 0);
        if self.row_length > MAX_LINE {
            let cause = format!("{TOO_LONG}; a quote above it may not be closed");
            return Err(Problem::Line(number, cause));
        }
        self.line.push(b'\n');
        Ok(())
    }
}

impl<R: BufRead> Read for Rows<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.line.len()
            && let Err(problem) = self.next_line()
        {
            self.problem = Some(problem);
            return Err(io::ErrorKind::InvalidData.into());
        }
        let read = (&self.line[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}
