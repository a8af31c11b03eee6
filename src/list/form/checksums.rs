//! Reads lists with a checksum and a name on each line, as `sha256sum` and its like write them.

use std::borrow::Cow;
use std::io::BufRead;

use super::hints::{Hints, stem};
use super::lines::{BYTE_ORDER_MARK, Lines};
use crate::digest::{Digest, Scheme};
use crate::list::builder::{Builder, Entry};
use crate::list::options::Options;
use crate::list::problem::Problem;

const MALFORMED: &str = "expected `CHECKSUM  NAME` or `SHA256 (NAME) = CHECKSUM`";
const NAMELESS: &str = "it is a checksum with no name; \
    call the list after its file, as `NAME.sha256`, or use `files`";
const SIGNED: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";

/// A line's tag, digest and name.
type Fields<'a> = (Option<&'a [u8]>, &'a [u8], &'a [u8]);

pub fn read(mut lines: Lines<impl BufRead>, builder: &mut Builder) -> Result<(), Problem> {
    let mut format = Format::new(builder.options, lines.zero_terminated)?;
    let (mut armor, mut line) = (Armor::None, Vec::new());
    while lines.next(&mut line)? {
        let mut rest = armor.unwrap(&line);
        while let Some(text) = rest {
            let (first, joined) = split_joined(text);
            let added = format.add(first, builder);
            added.map_err(|problem| problem.at(lines.number))?;
            rest = joined;
        }
    }
    match armor {
        Armor::None => Ok(()),
        _ => {
            let cause = "the list is cut short: it ends before its signature does";
            Err(Problem::Line(lines.number, cause.into()))
        }
    }
}

/// Whether a list that has this line near its top is a checksum list.
pub fn recognises(line: &[u8]) -> bool {
    let text = line.trim_ascii();
    let text = text.strip_prefix(b"\\").unwrap_or(text);
    text == SIGNED
        || split_plain(text, false).is_some()
        || split_tagged(text).is_some_and(|(_, hex, _)| is_hex(hex))
        || split_name_first(text).is_some()
        || without_hash(line).is_some()
}

/// The part of a clearsigned list that is being read. The signature is not verified.
enum Armor {
    None,
    Headers,
    Body,
    Signature,
}

impl Armor {
    /// Gives the line as it was before signing, unless the signer added it.
    fn unwrap<'a>(&mut self, line: &'a [u8]) -> Option<&'a [u8]> {
        *self = match (&*self, line.trim_ascii()) {
            (Self::None, SIGNED) => Self::Headers,
            (Self::None, _) => return Some(line),
            (Self::Headers, b"") => Self::Body,
            (Self::Body, b"-----BEGIN PGP SIGNATURE-----") => Self::Signature,
            (Self::Body, _) => {
                return Some(line.strip_prefix(b"- ").unwrap_or(line).trim_ascii_end());
            }
            (Self::Signature, b"-----END PGP SIGNATURE-----") => Self::None,
            (Self::Headers | Self::Signature, _) => return None,
        };
        None
    }
}

struct Format<'a> {
    hints: Hints,
    is_bag: bool,
    zero_terminated: bool,
    is_first: bool,
    /// For a list called `NAME.sha256`, the file that a digest with no name is of.
    subject: Option<&'a [u8]>,
}

impl<'a> Format<'a> {
    fn new(options: &Options<'a>, zero_terminated: bool) -> Result<Self, Problem> {
        let name = options.file_name;
        let of_payload = name.trim_start_matches("tag");
        let is_bag = of_payload.starts_with("manifest-") && name.ends_with(".txt");
        if is_bag && name != of_payload && !options.choice.has_includes() {
            let cause = "it lists only the bag's metadata, and nothing in `data/`";
            return Err(format!("{cause}; use `manifest: {of_payload}`").into());
        }
        let own_path = options.own_paths.first().and_then(|path| path.to_str());
        // Where the list is a link, it speaks for the file beside the link.
        let own_path = own_path.filter(|path| path.rsplit('/').next() == Some(name));
        let subject = own_path.unwrap_or(name).trim_end_matches(".txt");
        let subject = subject.rsplit_once('.').filter(|(_, extension)| {
            Scheme::from_word(stem(&extension.to_ascii_lowercase()).as_bytes()).is_some()
        });
        Ok(Self {
            hints: Hints::new(options),
            is_bag,
            zero_terminated,
            is_first: true,
            subject: subject.map(|(subject, _)| subject.as_bytes()),
        })
    }

    fn add(&mut self, line: &[u8], builder: &mut Builder) -> Result<(), Problem> {
        let text = line.trim_ascii_start();
        // A run of NULs is not blank lines: it is the part of a preallocated list yet to come.
        if (text.starts_with(b"#") && without_hash(line).is_none())
            || (text.is_empty() && !self.zero_terminated)
        {
            return Ok(());
        }
        let unescaped = text.strip_prefix(b"\\");
        let is_first = std::mem::take(&mut self.is_first);
        let (name, digest) = match self.parse(unescaped.unwrap_or(text), is_first) {
            Ok((name, digest)) => (name, Some(digest)),
            Err(cause) => (without_hash(line).ok_or(cause)?, None),
        };
        let path = &match unescaped {
            Some(_) => (unescape(name).ok_or("its name has an unknown `\\` escape")?).into(),
            None if self.is_bag => percent_decode(name).into(),
            None => Cow::from(name),
        };
        let meant = match &path[..] {
            exact if self.zero_terminated || unescaped.is_some() => exact,
            // `git lfs ls-files -l` marks each file as there, `HEX * NAME`, or not, `HEX - NAME`.
            [b' ', name @ ..] if text.get(64..67) == Some(b" * ") => name.trim_ascii_end(),
            [b'-', b' ', name @ ..] if text.get(64..67) == Some(b" - ") => name.trim_ascii_end(),
            name => name.trim_ascii_end(),
        };
        builder.add_or(Entry::new(path, None, digest), meant)
    }

    fn parse<'b>(&'b self, line: &'b [u8], is_first: bool) -> Result<(&'b [u8], Digest), String> {
        let decode = |(tag, hex, name): Fields<'b>| {
            let algorithm = self.hints.algorithm(tag, hex.len())?;
            Ok((name, Digest::hex(algorithm, hex)?))
        };
        match (is_first.then(|| split_bare(line)).flatten(), self.subject) {
            (Some((tag, hex, _)), Some(name)) => decode((tag, hex, name)),
            (Some((_, hex, _)), None) if hex == line.trim_ascii_end() => Err(NAMELESS.into()),
            _ => (split_plain(line, self.is_bag).or_else(|| split_tagged(line)))
                .map_or_else(|| Err(MALFORMED.into()), decode)
                .or_else(|cause| split_name_first(line).map_or(Err(cause), decode)),
        }
    }
}

fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

/// Where `cat` has joined a list to one that had no last line ending, only a mark parts them.
fn split_joined(line: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut marks = memchr::memchr_iter(BYTE_ORDER_MARK[0], line);
    let split = marks.find_map(|at| {
        let rest = line[at..].strip_prefix(BYTE_ORDER_MARK)?;
        recognises(rest).then_some((&line[..at], Some(rest)))
    });
    split.unwrap_or((line, None))
}

/// `rclone hashsum` leaves the digest's place blank for a file that has none.
fn without_hash(line: &[u8]) -> Option<&[u8]> {
    let (blank, name) = line.split_at(line.iter().position(|&byte| byte != b' ')?);
    Scheme::from_hex_len(blank.len().checked_sub(2)?).map(|_| name)
}

/// `HEX` alone. For a file that was hashed from a pipe, `HEX  -` or OpenSSL's `TAG(stdin)= HEX`.
fn split_bare(line: &[u8]) -> Option<Fields<'_>> {
    if let Some((tag, hex, name)) = split_tagged(line) {
        let tag = tag.filter(|tag| !tag.is_empty());
        return matches!(name, b"stdin" | b"-").then_some((tag, hex, name));
    }
    let digits = line.iter().take_while(|byte| byte.is_ascii_hexdigit());
    let (hex, name) = line.split_at(digits.count());
    let is_bare = matches!(name.trim_ascii(), b"" | b"-" | b"*-");
    (is_bare && Scheme::from_hex_len(hex.len()).is_some()).then_some((None, hex, name))
}

/// `HEX  NAME`, `HEX *NAME`, or with one space or a tab between.
fn split_plain(line: &[u8], is_bag: bool) -> Option<Fields<'_>> {
    let (hex, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line)?);
    // No tag is as long as the shortest digest.
    if hex.len() < Scheme::Md5.digest_len() || !is_hex(&hex[..8]) {
        return None;
    }
    let name = match &rest[1..] {
        [b'*', name @ ..] => name,
        name if is_bag => name.trim_ascii_start(),
        [b' ', name @ ..] | name => name,
    };
    Some((None, hex, name))
}

/// Pooch's `NAME HEX` or `NAME TAG:HEX`. The name may be in quotes, and an address may follow.
fn split_name_first(line: &[u8]) -> Option<Fields<'_>> {
    let line = str::from_utf8(line).ok()?;
    let (name, rest) = match line.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split_once(&line[..1])?,
        None => line.split_once([' ', '\t'])?,
    };
    let mut words = rest.split_whitespace();
    let digest = words.next()?;
    let (tag, hex) = (digest.split_once(':')).map_or((None, digest), |(tag, hex)| (Some(tag), hex));
    let is_digest = is_hex(hex.as_bytes()) && Scheme::from_hex_len(hex.len()).is_some();
    // `checksum: HEX` is a title or a setting, and `https://…` is no file.
    let is_name = !name.ends_with([':', '=', ',', ';']) && !name.contains("://");
    (is_digest && is_name && words.all(|word| word.contains(':')))
        .then(|| (tag.map(str::as_bytes), hex.as_bytes(), name.as_bytes()))
}

/// `TAG (NAME) = HEX`, or OpenSSL's `TAG(NAME)= HEX`.
fn split_tagged(line: &[u8]) -> Option<Fields<'_>> {
    let (tag, rest) = line.split_at(memchr::memchr(b'(', line)?);
    let (name, rest) = rest.split_at(memchr::memrchr(b')', rest)?);
    let hex = rest[1..].trim_ascii().strip_prefix(b"=")?.trim_ascii();
    Some((Some(tag.trim_ascii_end()), hex, &name[1..]))
}

fn unescape(name: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = name.iter();
    let mut plain = Vec::new();
    while let Some(&byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b'\\' => b'\\',
                b'n' => b'\n',
                b'r' => b'\r',
                _ => return None,
            },
            _ => byte,
        });
    }
    Some(plain)
}

/// BagIt encodes these three and nothing else.
fn percent_decode(mut name: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(name.len());
    loop {
        let (byte, rest) = match name {
            [b'%', b'0', b'A' | b'a', rest @ ..] => (b'\n', rest),
            [b'%', b'0', b'D' | b'd', rest @ ..] => (b'\r', rest),
            [b'%', b'2', b'5', rest @ ..] => (b'%', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return plain,
        };
        plain.push(byte);
        name = rest;
    }
}
