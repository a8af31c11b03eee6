//! Reads CSV and TSV with a header, as spreadsheets, PowerShell and scripts save them.

use std::io::{self, BufRead, Read};

use csv::ByteRecord;

use super::builder::{Builder, Listed};
use super::digest::{Decoded, Hints};
use super::header::{Header, reader};
use super::lines::{Lines, TOO_LONG};
use super::{MAX_LINE, Problem};
use crate::gate::kind::dataset::Verify;

const OPEN_QUOTE: &str = "the table ends inside a quote: it is cut short, or a `\"` is not closed";

/// Reads the rows. `lines` has just given the header.
pub fn read(
    lines: Lines<impl BufRead>,
    header: &Header,
    builder: &mut Builder,
) -> Result<(), Problem> {
    if let Some(cause) = header.unusable_checksum()
        && builder.context.verify == Verify::Checksum
    {
        return Err(Problem::Line(lines.number, cause));
    }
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
    builder.drop_folders();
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
