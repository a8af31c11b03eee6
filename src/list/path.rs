//! Turns a path as a list gives it into the path of a file in the dataset.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::options::Options;

/// Far above `PATH_MAX` with a digest and escapes, and small enough to buffer.
pub const MAX_LINE: usize = 16 * 1024;
pub const TOO_LONG: &str = "it is longer than the limit of 16 KiB";
const LEAVES: &str =
    "its path leaves the dataset; list files relative to `path`, or set `stripPrefix`";

/// Writes `listed` to `clean`, without its prefix and with no `.`, `..` or empty part.
pub fn clean(listed: &[u8], options: &Options, clean: &mut Vec<u8>) -> Result<(), &'static str> {
    if listed.len() > MAX_LINE {
        return Err(TOO_LONG);
    }
    if memchr::memchr(0, listed).is_some() {
        return Err("its path has a NUL byte");
    }
    let mut rest = listed;
    if let Some(prefix) = options.strip_prefix.filter(|prefix| !prefix.is_empty()) {
        rest = strip_prefix(listed, prefix.as_bytes())
            .ok_or("its path does not start with `stripPrefix`")?;
    }
    if rest.starts_with(b"/") {
        let absolute = Path::new(OsStr::from_bytes(rest));
        let mut roots = options.dataset_paths.iter();
        let inside = roots.find_map(|root| absolute.strip_prefix(root).ok());
        rest = inside.ok_or(LEAVES)?.as_os_str().as_bytes();
    }
    clean.clear();
    for part in rest.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if clean.is_empty() => return Err(LEAVES),
            b".." => clean.truncate(memchr::memrchr(b'/', clean).unwrap_or(0)),
            _ => {
                if !clean.is_empty() {
                    clean.push(b'/');
                }
                clean.extend_from_slice(part);
            }
        }
    }
    if clean.is_empty() {
        return Err("it names no file");
    }
    Ok(())
}

/// A path's folder, with its last `/` if it has one, and its name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

/// The prefix is a directory, written with either kind of slash.
fn strip_prefix<'a>(path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let is_slash = |byte: &u8| matches!(byte, b'/' | b'\\');
    let is_name = |part: &&[u8]| !matches!(*part, b"" | b".");
    let mut taken = 0;
    let parts = path.split(is_slash).inspect(|part| taken += part.len() + 1);
    let mut names = parts.filter(is_name);
    let mut wanted = prefix.split(is_slash).filter(is_name);
    if !wanted.all(|name| names.next() == Some(name)) {
        return None;
    }
    let rest = path.get(taken..).unwrap_or_default();
    Some(&rest[rest.iter().take_while(|byte| **byte == b'/').count()..])
}
