//! Turns the bytes of a file into text, however an editor or a shell saved it.

use super::{Position, Problem};

/// How much to read of a file whose text may have `limit` bytes: a little more than that takes as UTF-16.
pub fn most_encoded_bytes(limit: usize) -> u64 {
    2 * limit as u64 + 4
}

pub fn decode_within(bytes: &[u8], limit: usize) -> Result<String, Problem> {
    if bytes.len() as u64 >= most_encoded_bytes(limit) {
        return Err(super::yaml::too_large(limit));
    }
    decode(bytes)
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => {
            Err(Problem::general("this is not UTF-8 text; save it as UTF-8"))
        }
        // Without a byte order mark, YAML's first character is ASCII and its zero byte gives the order away.
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }
}

fn utf8(bytes: &[u8]) -> Result<String, Problem> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        let at = Position {
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        };
        at.problem("this is not UTF-8 text; save it as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let damaged = || Problem::general("this looks like UTF-16, but is damaged; save it as UTF-8");
    let (pairs, []) = bytes.as_chunks() else {
        return Err(damaged());
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .map_err(|_| damaged())
}
