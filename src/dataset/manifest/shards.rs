//! Reads the shards out of a model's `*.index.json`, without holding the whole document.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, Read};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::error::Category;

use super::lines::{TOO_LONG, skip_byte_order_mark};
use super::{Builder, Entry, MAX_LINE, Problem, Proof};

pub fn read(mut reader: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    skip_byte_order_mark(&mut reader)?;
    let state = State {
        line: Cell::new(1),
        problem: Cell::new(None),
    };
    let bounded = Bounded {
        reader,
        state: &state,
        run: 0,
        escaped: false,
    };
    let mut json = serde_json::Deserializer::from_reader(bounded);
    let document = Object {
        builder,
        state: &state,
        is_weight_map: false,
    };
    document
        .deserialize(&mut json)
        .and_then(|()| json.end())
        .map_err(|error| {
            // serde's own messages quote the text.
            let cause = match error.classify() {
                _ if let Some(problem) = state.problem.take() => return problem,
                Category::Io => return Problem::Unreadable(io::Error::from(error).into()),
                Category::Eof => "the JSON is cut short",
                Category::Syntax => "it is not valid JSON",
                Category::Data => "expected a `weight_map` from tensors to file names",
            };
            Problem::Line(state.line.get(), cause.into())
        })
}

/// What serde has no way to pass along.
struct State {
    line: Cell<u64>,
    problem: Cell<Option<Problem>>,
}

/// The document, or its `weight_map`.
struct Object<'a, 'b> {
    builder: &'a mut Builder<'b>,
    state: &'a State,
    is_weight_map: bool,
}

impl<'de> DeserializeSeed<'de> for Object<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self {
            builder,
            state,
            is_weight_map,
        } = self;
        while let Some(key) = map.next_key::<String>()? {
            if is_weight_map {
                let shard: String = map.next_value()?;
                let proof = if shard.ends_with(".safetensors") {
                    Proof::HeaderLength
                } else {
                    Proof::Exists
                };
                let entry = Entry {
                    path: shard.as_bytes(),
                    proof,
                    digest: &[],
                };
                if let Err(problem) = builder.add(state.line.get(), entry) {
                    state.problem.set(Some(problem));
                    return Err(de::Error::custom("refused"));
                }
            } else if key == "weight_map" {
                map.next_value_seed(Object {
                    builder,
                    state,
                    is_weight_map: true,
                })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Counts lines, and stops a string from growing without end in serde's buffer.
///
/// An index may be one long line, so the line limit applies to what lies between two quotes.
struct Bounded<'a, R> {
    reader: R,
    state: &'a State,
    run: usize,
    escaped: bool,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        for &byte in &buffer[..read] {
            self.run = if byte == b'"' && !self.escaped {
                0
            } else {
                self.run + 1
            };
            self.escaped = byte == b'\\' && !self.escaped;
            self.state
                .line
                .update(|line| line + u64::from(byte == b'\n'));
            if self.run > MAX_LINE {
                self.state
                    .problem
                    .set(Some(Problem::Line(self.state.line.get(), TOO_LONG.into())));
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        Ok(read)
    }
}
