//! Reads the files that a command is given.

use std::io::Read;
use std::path::Path;

use crate::gate::{Problem, text};
use crate::human;

pub fn display_name(file: &Path) -> String {
    if file == Path::new("-") {
        "standard input".to_owned()
    } else {
        file.display().to_string()
    }
}

/// The text of a file, or of standard input for `-`. It stops reading soon after `limit` bytes of it.
pub fn read_text(file: &Path, limit: usize) -> Result<String, Problem> {
    text::decode_within(&read_bytes(file, limit)?, limit)
}

/// As `read_text`, before it is decoded.
pub fn read_bytes(file: &Path, limit: usize) -> Result<Vec<u8>, Problem> {
    let cannot_read = |error: std::io::Error| {
        Problem::general(format!("cannot be read: {}", human::cause(&error)))
    };
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(file).map_err(cannot_read)?)
    };
    let mut bytes = Vec::new();
    source
        .take(text::most_encoded_bytes(limit))
        .read_to_end(&mut bytes)
        .map_err(cannot_read)?;
    Ok(bytes)
}
