//! Finds a place in a YAML string, such as an annotation's value, in the file that holds the string.
//!
//! Indentation and folding change only white space, so the nth other character of the string is the
//! nth of its source, once quotes and escapes are accounted for.

use crate::gate::Position;
use crate::gate::yaml::Node;

/// Where `inner`, a place in the text of `scalar`, is in `outer`.
pub fn locate(inner: Position, scalar: &Node, outer: &str) -> Option<Position> {
    let text = scalar.as_text()?.trim_start_matches('\u{feff}');
    let mut visible = placed(text, Position::START).filter(|(_, c)| is_visible(*c));
    // A place past the end, as of a bracket that is never closed, counts as the last character.
    let index = match visible.clone().position(|(at, _)| at >= inner) {
        Some(index) => index,
        None => visible.by_ref().count().checked_sub(1)?,
    };
    let source = scalar.source?;
    let mut written = placed(outer.get(source.offset..)?, scalar.at);
    if source.quote.is_some() {
        written.next();
    }
    let unescaped = std::iter::from_fn(|| {
        let (at, c) = written.next()?;
        let mut rest = written.by_ref().map(|(_, c)| c);
        let meant = match (source.quote, c) {
            (Some('\''), '\'') => rest.next()?,
            (Some('"'), '\\') => unescape(&mut rest)?,
            _ => c,
        };
        Some((at, meant))
    });
    unescaped
        .filter(|(_, c)| is_visible(*c))
        .nth(index)
        .map(|(at, _)| at)
}

fn is_visible(c: char) -> bool {
    !matches!(c, ' ' | '\t' | '\r' | '\n' | '\u{feff}')
}

fn placed(text: &str, start: Position) -> impl Iterator<Item = (Position, char)> + Clone {
    text.char_indices().scan(start, |next, (offset, c)| {
        let at = *next;
        if c == '\n' || (c == '\r' && !text[offset..].starts_with("\r\n")) {
            (next.line, next.column) = (at.line + 1, 1);
        } else {
            next.column += 1;
        }
        Some((at, c))
    })
}

/// Consumes what follows a backslash. The result is exact only in whether it is visible.
fn unescape(rest: &mut impl Iterator<Item = char>) -> Option<char> {
    let digits = match rest.next()? {
        'n' | 'r' | 't' => return Some(' '),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        other => return Some(other),
    };
    let code = u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok()?;
    // The first half of a JSON surrogate pair stands for the character, and the second for nothing.
    let second_half = (0xdc00..0xe000).contains(&code);
    Some(char::from_u32(code).unwrap_or(if second_half { ' ' } else { '?' }))
}
