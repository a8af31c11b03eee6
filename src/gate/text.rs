//! Turns the bytes of a file into text, however an editor or a shell saved it.

use std::io::Read;

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Position, Problem};

const NOT_UTF_8: &str = "this is not UTF-8 text; save it as UTF-8";

/// How much to read of a file whose text may have `limit` bytes: a little more than that takes as UTF-16.
pub fn most_encoded_bytes(limit: usize) -> u64 {
    2 * limit as u64 + 4
}

pub fn decode_within(bytes: &[u8], limit: usize) -> Result<String, Problem> {
    if bytes.len() as u64 >= most_encoded_bytes(limit) {
        return Err(super::yaml::too_large(limit));
    }
    // YAML's rule for text with no byte order mark: the first character is ASCII, so in UTF-16 its
    // zero byte shows the order.
    let unmarked = match bytes {
        [_, 0, ..] => Some(UTF_16LE),
        [0, _, ..] => Some(UTF_16BE),
        _ => None,
    };
    let mut decoded = Vec::new();
    DecodeReaderBytesBuilder::new()
        .encoding(unmarked)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
        .read_to_end(&mut decoded)
        .map_err(|error| Problem::general(error.to_string()))?;
    let text = String::from_utf8(decoded).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        end_of(&String::from_utf8_lossy(valid)).problem(NOT_UTF_8)
    })?;
    if text.starts_with('\0') {
        // This is how UTF-32 comes out.
        Err(Problem::general(NOT_UTF_8))
    } else if text.contains(char::REPLACEMENT_CHARACTER) && bytes.contains(&0) {
        Err(Problem::general(
            "this looks like UTF-16, but is damaged; save it as UTF-8",
        ))
    } else {
        Ok(text)
    }
}

fn end_of(text: &str) -> Position {
    Position {
        line: text.matches('\n').count() + 1,
        column: text.chars().rev().take_while(|&c| c != '\n').count() + 1,
    }
}
