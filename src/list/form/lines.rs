//! Splits a list into lines of bounded length, whatever ends them, and a table's lines into cells.

use std::io::BufRead;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::list::path::{MAX_LINE, TOO_LONG};
use crate::list::problem::Problem;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<R> {
    reader: R,
    /// Written with `-z`: a NUL ends each line, and names are not escaped.
    pub zero_terminated: bool,
    /// Of the line that was read last.
    pub number: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    /// `head` is the start of the text, and has room for a whole line.
    pub fn new(reader: R, head: &[u8]) -> Self {
        Self {
            reader,
            zero_terminated: memchr::memchr(0, &head[..head.len().min(MAX_LINE + 1)]).is_some(),
            number: 0,
            after_carriage_return: false,
        }
    }

    /// Reads the next line into `line`, without its ending. False if there is none.
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool, Problem> {
        line.clear();
        loop {
            let buffer = self.reader.fill_buf().map_err(Problem::unreadable)?;
            if buffer.is_empty() && line.is_empty() {
                return Ok(false);
            }
            if std::mem::take(&mut self.after_carriage_return) && buffer.starts_with(b"\n") {
                self.reader.consume(1);
                continue;
            }
            let end = if self.zero_terminated {
                memchr::memchr(0, buffer)
            } else {
                memchr::memchr2(b'\n', b'\r', buffer)
            };
            let taken = end.unwrap_or(buffer.len());
            if line.len() + taken > MAX_LINE {
                return Err(Problem::Line(self.number + 1, TOO_LONG.into()));
            }
            line.extend_from_slice(&buffer[..taken]);
            let is_whole = end.is_some() || buffer.is_empty();
            self.after_carriage_return = buffer.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            if is_whole {
                // Where lists were joined with `cat`, each has brought its byte order mark.
                while line.starts_with(BYTE_ORDER_MARK) {
                    line.drain(..BYTE_ORDER_MARK.len());
                }
                self.number += 1;
                return Ok(true);
            }
        }
    }
}

/// Takes a line at a time, so that a quote that is never closed cannot make a row of the whole file.
pub struct Rows {
    parser: Reader,
    /// The row's cells, end to end, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of those two the row has filled so far.
    filled: (usize, usize),
}

impl Rows {
    pub fn new(delimiter: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            text: vec![0; MAX_LINE + 1],
            ends: vec![0; MAX_LINE + 1],
            filled: (0, 0),
        }
    }

    /// Gives the cells of the row that this line ends, if it ends one.
    pub fn push(&mut self, line: &[u8]) -> Result<Option<Vec<&[u8]>>, String> {
        let (bytes, cells) = self.filled;
        let (text, ends) = (&mut self.text[bytes..], &mut self.ends[cells..]);
        let (result, _, more_bytes, more_cells) =
            self.parser.read_record(&[line, b"\n"].concat(), text, ends);
        self.filled = (bytes + more_bytes, cells + more_cells);
        match result {
            ReadRecordResult::InputEmpty => Ok(None),
            ReadRecordResult::Record => {
                let (mut start, (_, cells)) = (0, std::mem::take(&mut self.filled));
                let cell = |&end: &usize| &self.text[std::mem::replace(&mut start, end)..end];
                Ok(Some(self.ends[..cells].iter().map(cell).collect()))
            }
            _ => Err(format!("{TOO_LONG}; a quote above it may not be closed")),
        }
    }

    pub fn is_in_quote(&self) -> bool {
        self.filled != (0, 0)
    }
}
