//! Numbers and text as messages show them.

use std::error::Error;
use std::time::Duration;

use jiff::SignedDuration;

use crate::gate::AGENT;

/// As a gate spells it: `1h30m`.
pub fn duration(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}").replace(' ', "")
}

pub fn bytes(bytes: u64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes} B"),
        Some(rank) => format!(
            "{:.1} {}",
            bytes as f64 / 1024f64.powi(rank as i32),
            units[rank as usize - 1]
        ),
    }
}

/// A condition's message where it stands alone, in an Event or the log.
pub fn about(gate: &str, message: &str) -> String {
    match gate {
        AGENT => message.to_owned(),
        _ => format!("gate {gate}: {message}"),
    }
}

/// One line of at most `longest` bytes, with nothing that a terminal would act on.
pub fn line(text: &str, longest: usize) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let mut line: String = text
        .chars()
        .map(|c| {
            if c.is_control() || reorders(c) {
                ' '
            } else {
                c
            }
        })
        .collect();
    if line.len() > longest {
        line.truncate(line.floor_char_boundary(longest.saturating_sub('…'.len_utf8())));
        line.push('…');
    }
    line
}

/// The innermost cause, which is the one that tells: `connection refused`.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    let mut text = innermost
        .split(" (os error")
        .next()
        .unwrap_or_default()
        .to_owned();
    if innermost.contains("(os error")
        && let Some(first) = text.get_mut(..1)
    {
        first.make_ascii_lowercase();
    }
    text
}
