//! Tells from a list's first lines which form it has, and reads it as that.

mod checksums;
mod header;
mod hints;
mod json;
mod lines;
mod objects;
mod oci;
mod receipt;
mod table;
mod unsupported;

use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::builder::Builder;
use super::entries::List;
use super::options::Options;
use super::path::MAX_LINE;
use super::problem::Problem;
use super::receipt::MAGIC;
use super::spellings::Spellings;
use header::Header;
use lines::Lines;

const HEAD: usize = 4 * MAX_LINE;
/// How many lines of titles and notes may stand above a table's header.
const MAX_TITLES: usize = 20;

impl List {
    /// Whatever comes of it, read again for as long as [`Spellings::look`] says so.
    pub fn read(
        bytes: impl Read,
        options: &Options,
        spellings: &mut Spellings,
    ) -> Result<Self, Problem> {
        let mut builder = Builder::new(options, spellings);
        // A byte order mark selects UTF-16. Other bytes pass through, as names need not be UTF-8.
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let mut head = Vec::new();
        let read = text.by_ref().take(HEAD as u64).read_to_end(&mut head);
        read.map_err(Problem::unreadable)?;
        let text = BufReader::with_capacity(HEAD, head.as_slice().chain(text));
        if head.starts_with(MAGIC.as_bytes()) {
            receipt::read(text, &mut builder)?;
        } else if let Some(form) = unsupported::by_start(&head) {
            return Err(Problem::Line(1, form.into()));
        } else if json::recognises(&head, options.file_name) {
            json::read(text, &mut builder)?;
        } else if let Some((header, number)) = find_header(&head)? {
            let mut lines = Lines::new(text, &head);
            while lines.number < number && lines.next(&mut Vec::new())? {}
            table::read(lines, &header, &mut builder)?;
        } else {
            checksums::read(Lines::new(text, &head), &mut builder)?;
        }
        builder.finish()
    }
}

/// A table's header, and the number of its line. `None` for what may be a checksum list.
fn find_header(head: &[u8]) -> Result<Option<(Header, u64)>, Problem> {
    let (mut lines, mut line) = (Lines::new(head, head), Vec::new());
    let (mut titles, mut other_form, mut names_only) = (0, None, None);
    while titles <= MAX_TITLES && lines.next(&mut line)? {
        let (text, number) = (line.trim_ascii(), lines.number);
        if text.is_empty() || text.starts_with(b"#") {
            continue;
        }
        if checksums::recognises(&line) {
            // Where it is not the first line, the reader names the first that is wrong.
            break;
        }
        if let Some(header) = Header::parse(&line) {
            if lines.zero_terminated {
                return Err(Problem::from("the table has a NUL byte in it").at(number));
            }
            if header.describes_files() {
                return Ok(Some((header, number)));
            }
            // It may be a title, such as `File,,`, above the real header.
            names_only.get_or_insert((header, number));
        }
        if titles == 0 {
            other_form = unsupported::by_first_line(text).map(|it| Problem::from(it).at(number));
        }
        titles += 1;
    }
    match (names_only, other_form) {
        (None, Some(problem)) => Err(problem),
        (header, _) => Ok(header),
    }
}
