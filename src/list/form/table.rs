//! Reads CSV and TSV with a header, as spreadsheets, PowerShell and scripts save them.

use std::io::BufRead;

use super::header::Header;
use super::hints::{Hints, KNOWN};
use super::lines::{Lines, Rows};
use crate::list::builder::{Builder, Entry};
use crate::list::options::Keep;
use crate::list::problem::Problem;

const UUID_LEN: usize = 36;
const OPEN_QUOTE: &str = "the table ends inside a quote: it is cut short, or a `\"` is not closed";

/// Reads the rows. `lines` has just given the header.
pub fn read(
    mut lines: Lines<impl BufRead>,
    header: &Header,
    builder: &mut Builder,
) -> Result<(), Problem> {
    // Whoever made a table with checksums expects them to be used.
    if let (Some(name), Keep::Checksums) = (header.other_checksum, builder.options.keep) {
        let advice = format!("add a column of {KNOWN}, or set `verify: size`");
        let cause = format!("its checksums are {name}, which is not supported; {advice}");
        return Err(Problem::Line(lines.number, cause));
    }
    let hints = Hints::new(builder.options);
    let (mut rows, mut line) = (Rows::new(header.delimiter), Vec::new());
    while lines.next(&mut line)? {
        let mut take = || match rows.push(&line)? {
            Some(row) => add(&row, header, &hints, builder),
            None => Ok(()),
        };
        take().map_err(|problem| problem.at(lines.number))?;
    }
    if rows.is_in_quote() {
        return Err(Problem::Line(lines.number, OPEN_QUOTE.into()));
    }
    builder.drop_folders();
    Ok(())
}

fn add(
    row: &[&[u8]],
    header: &Header,
    hints: &Hints,
    builder: &mut Builder,
) -> Result<(), Problem> {
    let cells = Vec::from_iter(row.iter().map(|cell| cell.trim_ascii()));
    let is_empty_from = |column| cells.iter().skip(column).all(|cell| cell.is_empty());
    let is_comment = header.titles.len() > 1 && cells[0].starts_with(b"#") && is_empty_from(1);
    if is_empty_from(0) || is_comment || header.titles == cells {
        return Ok(());
    }
    if cells.len() <= header.last_column() {
        return Err("it has fewer cells than the header".into());
    }
    if !is_empty_from(header.titles.len()) {
        let advice = "quote a name or a size that has the delimiter in it";
        return Err(format!("it has more cells than the header; {advice}").into());
    }
    let (path, digest) = (cells[header.path], header.digest(&cells, hints));
    // A `type` column may be about something else, and only a file has a checksum.
    let is_folder = header.is_called_folder(&cells) && !matches!(digest, Ok(Some(_)));
    if is_folder || matches!(path, [.., b'/' | b'\\'] | [b'.']) {
        return Ok(());
    }
    let size = header.size.map(|column| cells[column]);
    let size = size.filter(|cell| !cell.is_empty()).map(parse_size);
    let (digest, size) = (digest?, size.transpose()?);
    // A cell of spaces names no file, even if one has that very name.
    let written = if path.is_empty() {
        path
    } else {
        row[header.path]
    };
    let entry = Entry::new(written, size, digest);
    if header.is_gdc && cells[0].len() == UUID_LEN {
        return builder.add_or(entry, &[cells[0], b"/", path].concat());
    }
    builder.add_or(entry, path)
}

/// Sizes are whole, so any mark between groups of three digits separates thousands.
fn parse_size(cell: &[u8]) -> Result<u64, &'static str> {
    const NOT_BYTES: &str = "its size is not a whole number of bytes; \
        a unit or an exponent loses digits, so format the column as a plain number";
    let text = str::from_utf8(cell).map_err(|_| NOT_BYTES)?;
    if let Ok(size) = text.parse() {
        return Ok(size);
    }
    let mut fractions = [".0", ".00", ",0", ",00"].into_iter();
    let whole = fractions.find_map(|fraction| text.strip_suffix(fraction));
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
