//! Splits the lines of a table into cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::list::path::{MAX_LINE, TOO_LONG};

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
