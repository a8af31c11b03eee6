//! Names the usual causes of broken YAML, which its parser reports by their symptoms.

use super::{Position, Problem};

const NO_BREAK_SPACE: char = '\u{a0}';
const PASTED_SPACE: &str =
    "this has a no-break space, as pasting from a web page leaves; type a plain space";

/// The cause of a syntax error at `at`, if it is a known one on that line or the one before.
pub fn behind_error(text: &str, at: Position) -> Option<Problem> {
    let lines = (1..).zip(text.lines());
    let mut near = lines.skip(at.line.saturating_sub(2)).take(at.line.min(2));
    near.find_map(|(number, line)| {
        let (offset, message) = in_line(line)?;
        let at = Position {
            line: number,
            column: line[..offset].chars().count() + 1,
        };
        Some(at.problem(format!("not valid YAML or JSON: {message}")))
    })
}

/// An unquoted value that YAML accepts, but only because it took a no-break space for a letter.
pub fn in_plain_text(text: &str) -> Option<&'static str> {
    let misread = text.starts_with(NO_BREAK_SPACE)
        || text.ends_with(NO_BREAK_SPACE)
        || text.contains(":\u{a0}")
        || text.starts_with("-\u{a0}");
    misread.then_some(PASTED_SPACE)
}

fn in_line(line: &str) -> Option<(usize, &'static str)> {
    let content = line.trim_start_matches([' ', '\t']);
    let indent = line.len() - content.len();
    let message = if content.starts_with("```") {
        "this is Markdown's code fence; remove it"
    } else if content.starts_with("//") || content.starts_with("/*") {
        "a comment starts with `#`"
    } else if content.starts_with("{{") {
        "this looks like a template; render it first"
    } else {
        // A comment may have as many as it likes.
        let offset = line.split('#').next()?.find(NO_BREAK_SPACE)?;
        return Some((offset, PASTED_SPACE));
    };
    Some((indent, message))
}
