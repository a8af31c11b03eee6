//! Splits a checksum list into lines of bounded length, whatever ends them.

use std::io::BufRead;

use super::{MAX_LINE, Problem};

pub const TOO_LONG: &str = "it is longer than the limit of 16 KiB";

pub struct Lines<R> {
    reader: R,
    /// Written with `-z`: a NUL ends each line, and names are not escaped.
    pub zero_terminated: bool,
    number: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    /// The reader's first buffer must be able to hold a whole line.
    pub fn new(mut reader: R) -> Result<Self, Problem> {
        let start = skip_byte_order_mark(&mut reader)?;
        let zero_terminated = memchr::memchr(0, &start[..start.len().min(MAX_LINE + 1)]).is_some();
        Ok(Self {
            reader,
            zero_terminated,
            number: 0,
            after_carriage_return: false,
        })
    }

    /// Reads the next line into `line`, without its ending, and gives its number.
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<Option<u64>, Problem> {
        line.clear();
        self.number += 1;
        loop {
            let buffer = fill(&mut self.reader)?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(self.number));
            }
            if std::mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n' {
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
                return Err(Problem::Line(self.number, TOO_LONG.into()));
            }
            line.extend_from_slice(&buffer[..taken]);
            self.after_carriage_return = buffer.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(self.number));
            }
        }
    }
}

/// Gives the first buffer of text that follows the mark, if there is one.
pub fn skip_byte_order_mark(reader: &mut impl BufRead) -> Result<&[u8], Problem> {
    match fill(reader)? {
        [0xef, 0xbb, 0xbf, ..] => reader.consume(3),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(Problem::Line(
                1,
                "it is UTF-16; save the list as UTF-8".into(),
            ));
        }
        [0x1f, 0x8b, ..] => {
            return Err(Problem::Line(1, "it is compressed; unpack the list".into()));
        }
        _ => {}
    }
    fill(reader)
}

fn fill(reader: &mut impl BufRead) -> Result<&[u8], Problem> {
    reader
        .fill_buf()
        .map_err(|error| Problem::Unreadable(error.into()))
}
