//! Words names, numbers and faults for the person on call.

use std::time::Duration;

use rustix::io::Errno;

use super::resolve::Fault;

/// Several names must fit in an Event's note of 1,024 bytes.
const LONGEST_NAME: usize = 160;

/// A file's name, safe to print. It is quoted where its ends would be hard to see.
pub fn name(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || (c.is_whitespace() && c != ' ') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        text.push_str(&chunk.invalid().escape_ascii().to_string());
    }
    if text.len() > LONGEST_NAME {
        text.replace_range(..text.ceil_char_boundary(text.len() - LONGEST_NAME), "...");
    }
    if text.contains(' ') {
        format!("\"{text}\"")
    } else {
        text
    }
}

/// `1,024`
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 file`, `2 files`
pub fn files(number: u64) -> String {
    format!(
        "{} file{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// `450 GiB`, `1.5 MiB`
pub fn size(bytes: u64) -> String {
    let (number, unit) = scaled(bytes);
    format!("{number} {unit}")
}

/// `183 of 450 GiB`, `12 MiB of 450 GiB`
pub fn size_of(part: u64, whole: u64) -> String {
    let (number, unit) = scaled(part);
    let part = if unit == scaled(whole).1 {
        number
    } else {
        size(part)
    };
    format!("{part} of {}", size(whole))
}

/// Rounds down, so that a little short does not read as enough.
fn scaled(bytes: u64) -> (String, &'static str) {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    match u128::from(bytes) * 10 / 1024u128.pow(power) {
        tenths if tenths < 100 && tenths % 10 != 0 => {
            (format!("{}.{}", tenths / 10, tenths % 10), unit)
        }
        tenths => ((tenths / 10).to_string(), unit),
    }
}

/// `500ms`, `90s`, `21m`, `1h30m`
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// A sentence on why `subject` could not be reached.
pub fn fault(subject: &str, fault: Fault) -> String {
    match fault {
        Fault::Outside => format!(
            "{subject} is outside the allowed directories once links are resolved: \
             allow its directory with --allow-path (the chart's hostPaths)"
        ),
        Fault::DeletedMount => format!(
            "{subject} is in a directory that was deleted under this pod: \
             restart the pod, and mount a parent that stays (the chart's hostPaths)"
        ),
        _ if fault.is_missing() => format!("{subject} is missing"),
        _ if fault.is_forbidden() => {
            format!(
                "{subject}: permission denied for uid {}; make it readable, or set the chart value readAnyFile",
                rustix::process::geteuid().as_raw()
            )
        }
        Fault::Os(Errno::LOOP) => format!("{subject} is a loop of links"),
        Fault::Os(errno) => format!("{subject} cannot be read: {errno}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(count(20_000_001), "20,000,001");
        assert_eq!(size(0), "0 B");
        assert_eq!(size(1536), "1.5 KiB");
        assert_eq!(size(u64::MAX), "15 EiB");
        assert_eq!(size_of(183 << 30, 450 << 30), "183 of 450 GiB");
        assert_eq!(size_of((4 << 30) - 1, 4 << 30), "3.9 of 4 GiB");
        assert_eq!(size_of(12 << 20, 450 << 30), "12 MiB of 450 GiB");
        assert_eq!(duration(Duration::from_secs(5400)), "1h30m");
    }

    #[test]
    fn names_cannot_drive_a_terminal_or_fill_a_message() {
        assert_eq!(name(b"a\x1b[2J\n\xff"), r"a\u{1b}[2J\n\xff");
        assert_eq!(name("caf\u{e9} ".as_bytes()), "\"caf\u{e9} \"");
        assert!(name("\u{e9}".repeat(5000).as_bytes()).len() <= LONGEST_NAME + 3);
    }
}
