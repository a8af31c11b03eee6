//! Reads a JSON document one member at a time, so that memory does not grow with it.

use std::io::{self, ErrorKind, Read, Take};

use serde::de::DeserializeOwned;
use struson::reader::{JsonReader, JsonStreamReader, ReaderError, ReaderSettings, ValueType};
use struson::serde::DeserializerError;

/// Of a key, or of a value that is read whole. One that is skipped may have any length.
const LONGEST: u64 = 64 * 1024;

/// None has the parser's own words, which quote the text.
pub enum Error {
    TooLong,
    TooDeep,
    CutShort,
    Invalid,
    /// It is valid JSON of another shape.
    Unexpected,
    Io(io::Error),
}

impl From<ReaderError> for Error {
    fn from(error: ReaderError) -> Self {
        match error {
            ReaderError::IoError { error, .. } => match error.kind() {
                ErrorKind::FileTooLarge => Self::TooLong,
                ErrorKind::UnexpectedEof => Self::CutShort,
                ErrorKind::InvalidData => Self::Invalid,
                _ => Self::Io(error),
            },
            ReaderError::MaxNestingDepthExceeded { .. } => Self::TooDeep,
            ReaderError::SyntaxError(_) => Self::Invalid,
            _ => Self::Unexpected,
        }
    }
}

pub struct Json<R: Read> {
    parser: JsonStreamReader<Allowance<R>>,
    /// The arrays and objects that have been entered.
    open: Vec<ValueType>,
}

impl<R: Read> Json<R> {
    pub fn new(text: R, deepest: u32) -> Self {
        let settings = ReaderSettings {
            max_nesting_depth: Some(deepest),
            track_path: false,
            allow_multiple_top_level: true,
            ..ReaderSettings::default()
        };
        let text = Allowance {
            text: text.take(LONGEST),
            may_end: false,
        };
        let parser = JsonStreamReader::new_custom(text, settings);
        let open = Vec::new();
        Self { parser, open }
    }

    /// Goes into an array or an object, and gives whether it is an object.
    pub fn enter(&mut self) -> Result<bool, Error> {
        let kind = self.allow(LONGEST).peek()?;
        match kind {
            ValueType::Array => self.parser.begin_array()?,
            _ => self.parser.begin_object()?,
        }
        self.open.push(kind);
        Ok(kind == ValueType::Object)
    }

    /// The next key, which is empty in an array. Its value must be read, skipped or entered.
    pub fn next(&mut self) -> Result<Option<String>, Error> {
        match (self.allow(LONGEST).has_next()?, self.open.last()) {
            (true, Some(ValueType::Object)) => return Ok(Some(self.parser.next_name_owned()?)),
            (true, _) => return Ok(Some(String::new())),
            (false, Some(ValueType::Object)) => self.parser.end_object()?,
            (false, _) => self.parser.end_array()?,
        }
        self.open.pop();
        Ok(None)
    }

    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        match self.allow(LONGEST).deserialize_next() {
            Ok(value) => Ok(value),
            Err(DeserializerError::ReaderError(error)) => Err(error.into()),
            Err(_) => Err(Error::Unexpected),
        }
    }

    pub fn skip(&mut self) -> Result<(), Error> {
        Ok(self.allow(u64::MAX).skip_value()?)
    }

    /// Fails if anything follows the document.
    pub fn end(&mut self) -> Result<(), Error> {
        self.parser.reader_mut().may_end = true;
        let has_more = self.allow(LONGEST).has_next()?;
        (!has_more).then_some(()).ok_or(Error::Invalid)
    }

    pub fn line(&self) -> u64 {
        let position = self.parser.current_position(false).line_pos;
        position.map_or(0, |position| position.line) + 1
    }

    fn allow(&mut self, bytes: u64) -> &mut impl JsonReader {
        self.parser.reader_mut().text.set_limit(bytes);
        &mut self.parser
    }
}

/// Fails where the allowance or the text runs out, so that the two can be told from bad syntax.
struct Allowance<R> {
    text: Take<R>,
    may_end: bool,
}

impl<R: Read> Read for Allowance<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.text.read(buffer)? {
            0 if self.text.limit() == 0 => Err(ErrorKind::FileTooLarge.into()),
            0 if !self.may_end => Err(ErrorKind::UnexpectedEof.into()),
            read => Ok(read),
        }
    }
}
