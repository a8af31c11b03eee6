//! Reads a JSON document one member at a time, so that memory does not grow with it.
//!
//! This follows the brackets and commas. serde_json reads each key and value, from a window.

use std::io::{self, Read};

use serde::de::{Deserialize, DeserializeOwned, IgnoredAny};
use serde_json::Deserializer;
use serde_json::error::Category;

/// Of a key, or of a value that is read whole. One that is skipped may have any length.
const LONGEST: usize = 64 * 1024;
const REFILL: usize = 2 * LONGEST;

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

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        match error.classify() {
            Category::Io => Self::Io(error.into()),
            Category::Syntax => Self::Invalid,
            Category::Data => Self::Unexpected,
            Category::Eof => Self::CutShort,
        }
    }
}

pub struct Json<R> {
    text: R,
    deepest: usize,
    window: Window,
    /// The bracket that will close each array and object that has been entered.
    open: Vec<u8>,
    is_first_member: bool,
}

#[derive(Default)]
struct Window {
    bytes: Vec<u8>,
    /// How many of them have been read.
    at: usize,
    lines_before: usize,
    has_the_end: bool,
}

impl<R: Read> Json<R> {
    pub fn new(text: R, deepest: usize) -> Self {
        Self {
            text,
            deepest,
            window: Window::default(),
            open: Vec::new(),
            is_first_member: false,
        }
    }

    /// Goes into an array or an object, and gives whether it is an object.
    pub fn enter(&mut self) -> Result<bool, Error> {
        let is_object = self.take(b'{')?;
        if !is_object && !self.take(b'[')? {
            return self.skip().and(Err(Error::Unexpected));
        }
        self.open.push(if is_object { b'}' } else { b']' });
        self.is_first_member = true;
        (self.open.len() <= self.deepest)
            .then_some(is_object)
            .ok_or(Error::TooDeep)
    }

    /// The next key, which is empty in an array. Its value must be read, skipped or entered.
    pub fn next(&mut self) -> Result<Option<String>, Error> {
        let closer = *self.open.last().expect("something has been entered");
        let is_first = std::mem::take(&mut self.is_first_member);
        if self.take(closer)? {
            self.open.pop();
            return Ok(None);
        }
        match (is_first || self.take(b',')?, closer) {
            (false, _) => Err(Error::Invalid),
            (true, b']') => Ok(Some(String::new())),
            (true, _) => match (self.read()?, self.take(b':')?) {
                (key, true) => Ok(Some(key)),
                (_, false) => Err(Error::Invalid),
            },
        }
    }

    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let rest = self.rest()?;
        let mut values = Deserializer::from_slice(&rest[..rest.len().min(LONGEST)]).into_iter();
        let value = match values.next().ok_or(Error::CutShort)? {
            Err(error) if error.is_eof() && rest.len() > LONGEST => return Err(Error::TooLong),
            value => value?,
        };
        self.window.at += values.byte_offset();
        Ok(value)
    }

    pub fn skip(&mut self) -> Result<(), Error> {
        if let [b'[' | b'{', ..] = self.rest()? {
            self.enter()?;
            while self.next()?.is_some() {
                self.skip()?;
            }
            return Ok(());
        }
        match self.read() {
            Err(Error::TooLong) => {
                let mut rest = &self.window.bytes[self.window.at..];
                let text = Read::chain(&mut rest, &mut self.text);
                IgnoredAny::deserialize(&mut Deserializer::from_reader(text))?;
                self.window.at = self.window.bytes.len() - rest.len();
                Ok(())
            }
            other => other.map(|IgnoredAny| ()),
        }
    }

    /// Fails if anything follows the document.
    pub fn end(&mut self) -> Result<(), Error> {
        self.rest()?.is_empty().then_some(()).ok_or(Error::Invalid)
    }

    pub fn line(&self) -> u64 {
        self.window.lines() as u64 + 1
    }

    /// Passes over `mark` if it comes next.
    fn take(&mut self, mark: u8) -> Result<bool, Error> {
        let is_next = *self.rest()?.first().ok_or(Error::CutShort)? == mark;
        self.window.at += usize::from(is_next);
        Ok(is_next)
    }

    /// What follows any white space: more than [`LONGEST`] bytes, or else all that is left.
    fn rest(&mut self) -> Result<&[u8], Error> {
        let window = &mut self.window;
        loop {
            let left = window.bytes[window.at..].trim_ascii_start().len();
            window.at = window.bytes.len() - left;
            if left > LONGEST || window.has_the_end {
                return Ok(&window.bytes[window.at..]);
            }
            window.lines_before = window.lines();
            window.bytes.drain(..std::mem::take(&mut window.at));
            let more = self
                .text
                .by_ref()
                .take(REFILL as u64)
                .read_to_end(&mut window.bytes);
            window.has_the_end = more.map_err(Error::Io)? < REFILL;
        }
    }
}

impl Window {
    fn lines(&self) -> usize {
        self.lines_before + memchr::memchr_iter(b'\n', &self.bytes[..self.at]).count()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    fn value(rng: &mut Rng, depth: u32) -> Value {
        let members = 0..rng.usize(..5);
        match rng.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => json!([null, true, -1.5e30, rng.u64(..)])[rng.usize(..4)].take(),
            1 => "\\\"\n\u{e9}]},".repeat(rng.usize(..3)).into(),
            // Some run past the end of the window.
            2 => "\\a".repeat(rng.usize(..LONGEST) >> rng.u32(..9)).into(),
            3 => members.map(|_| value(rng, depth - 1)).collect(),
            _ => Value::from_iter(members.map(|key| (key.to_string(), value(rng, depth - 1)))),
        }
    }

    /// Gives the line on which the text ends.
    fn skip_all(text: &[u8]) -> Result<u64, Error> {
        let mut json = Json::new(text, 9);
        json.skip()?;
        json.end().map(|()| json.line())
    }

    #[test]
    fn it_takes_for_json_what_serde_json_does() {
        for seed in 0..150 {
            let rng = &mut Rng::with_seed(seed);
            let mut text = format!("{:#}", json!([value(rng, 3), value(rng, 3)])).into_bytes();
            let lines = text.split(|&byte| byte == b'\n').count() as u64;
            assert_eq!(skip_all(&text).ok(), Some(lines), "seed {seed}");
            match &text[..rng.usize(..text.len())] {
                // serde_json takes some of these for a bad number.
                cut @ [.., b'-' | b'+' | b'.' | b'e'] => assert!(skip_all(cut).is_err()),
                cut => assert!(matches!(skip_all(cut), Err(Error::CutShort)), "seed {seed}"),
            }

            let marks = (0..text.len()).filter(|&at| b"[]{},:\"".contains(&text[at]));
            let at = rng.choice(Vec::from_iter(marks)).unwrap();
            text[at] = *rng.choice(b"[]{},:\" 1").unwrap();
            let is_json = serde_json::from_slice::<IgnoredAny>(&text).is_ok();
            assert_eq!(skip_all(&text).is_ok(), is_json, "seed {seed}");
        }
    }
}
