//! Reads the checksum lists of coreutils, BSD, OpenSSL, `b3sum`, `rclone hashsum` and BagIt.

use std::borrow::Cow;
use std::io::BufRead;

use super::builder::{Builder, Listed};
use super::digest::{Decoded, Hints};
use super::lines::Lines;
use super::{Context, Problem};
use crate::dataset::checksum::{Algorithm, Scheme};

const MALFORMED: &str = "expected `CHECKSUM  NAME` or `SHA256 (NAME) = CHECKSUM`";
const SIGNED: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";

pub fn read(mut lines: Lines<impl BufRead>, builder: &mut Builder) -> Result<(), Problem> {
    let format = Format::new(builder.context);
    let mut armor = Armor::None;
    let mut line = Vec::new();
    let mut is_first = true;
    while let Some(number) = lines.next(&mut line)? {
        let Some(text) = armor.unwrap(line.trim_ascii_start()) else {
            continue;
        };
        // A run of NULs is not blank lines: it is the part of a preallocated list yet to come.
        if text.starts_with(b"#") || (text.is_empty() && !lines.zero_terminated) {
            continue;
        }
        let (path, digest) = format
            .parse(text, std::mem::take(&mut is_first))
            .map_err(|cause| Problem::Line(number, cause))?;
        let listed = Listed {
            path: &path,
            size: None,
            digest: Some(digest.digest()),
        };
        builder.add_from_text(number, listed)?;
    }
    match armor {
        Armor::None => Ok(()),
        _ => Err(Problem::Line(
            lines.number,
            "the list is cut short: it ends before its signature does".into(),
        )),
    }
}

/// Whether a list that has this line near its top is a checksum list.
pub fn recognises(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let line = line.strip_prefix(b"\\").unwrap_or(line);
    let is_tagged = |fields: Fields| fields.hex.iter().all(u8::is_ascii_hexdigit);
    line == SIGNED
        || split_plain(line, false).is_some()
        || split_tagged(line).is_some_and(is_tagged)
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
        *self = match (&*self, line.trim_ascii_end()) {
            (Self::None, SIGNED) => Self::Headers,
            (Self::None, _) => return Some(line),
            (Self::Headers, b"") => Self::Body,
            (Self::Body, b"-----BEGIN PGP SIGNATURE-----") => Self::Signature,
            (Self::Body, text) => return Some(text.strip_prefix(b"- ").unwrap_or(text)),
            (Self::Signature, b"-----END PGP SIGNATURE-----") => Self::None,
            (Self::Headers | Self::Signature, _) => return None,
        };
        None
    }
}

struct Format {
    hints: Hints,
    bagit: bool,
    /// For a list called `NAME.sha256`, the file that a digest with no name is of.
    subject: Option<Vec<u8>>,
}

struct Fields<'a> {
    tag: Option<&'a [u8]>,
    hex: &'a [u8],
    name: &'a [u8],
}

impl Format {
    fn new(context: &Context) -> Self {
        let name = &context.file_name;
        let hints = Hints::new(context);
        let own_path = context.own_paths.first().and_then(|path| path.to_str());
        // Where the list is a link, it speaks for the file beside the link.
        let own_path = own_path.filter(|path| path.rsplit('/').next() == Some(name));
        let subject = own_path.unwrap_or(name).trim_end_matches(".txt");
        let subject = subject.rsplit_once('.').filter(|(_, extension)| {
            Algorithm::from_file_name(extension).is_some() || *extension == "b2"
        });
        Self {
            hints,
            bagit: name.trim_start_matches("tag").starts_with("manifest-")
                && name.ends_with(".txt"),
            subject: subject.map(|(subject, _)| subject.into()),
        }
    }

    fn parse<'a>(
        &'a self,
        line: &'a [u8],
        is_first: bool,
    ) -> Result<(Cow<'a, [u8]>, Decoded), String> {
        let (escaped, line) = line
            .strip_prefix(b"\\")
            .map_or((false, line), |rest| (true, rest));
        let fields = match (is_first.then(|| split_bare(line)).flatten(), &self.subject) {
            (Some((tag, hex)), Some(name)) => Fields { tag, hex, name },
            (Some((_, hex)), None) if hex == line.trim_ascii_end() => {
                return Err("it is a checksum with no name; \
                     call the list after its file, as `NAME.sha256`, or use `files`"
                    .into());
            }
            _ => split_plain(line, self.bagit)
                .or_else(|| split_tagged(line))
                .ok_or(MALFORMED)?,
        };
        let algorithm = self.hints.algorithm(fields.tag, fields.hex.len())?;
        let digest = Decoded::hex(Scheme::Plain(algorithm), fields.hex)?;
        let name = if escaped {
            unescape(fields.name)
                .ok_or("its name has an unknown `\\` escape")?
                .into()
        } else if self.bagit {
            percent_decode(fields.name).into()
        } else {
            fields.name.into()
        };
        Ok((name, digest))
    }
}

/// `HEX` alone. For a file that was hashed from a pipe, `HEX  -` or OpenSSL's `TAG(stdin)= HEX`.
fn split_bare(line: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    if let Some(Fields { tag, hex, name }) = split_tagged(line) {
        let tag = tag.filter(|tag| !tag.is_empty());
        return matches!(name, b"stdin" | b"-").then_some((tag, hex));
    }
    let digits = line.iter().take_while(|byte| byte.is_ascii_hexdigit());
    let (hex, rest) = line.split_at(digits.count());
    let is_bare = matches!(rest.trim_ascii(), b"" | b"-" | b"*-");
    (is_bare && Algorithm::from_hex_len(hex.len()).is_some()).then_some((None, hex))
}

/// `HEX  NAME`, `HEX *NAME`, or with one space or a tab between.
fn split_plain(line: &[u8], bagit: bool) -> Option<Fields<'_>> {
    let (hex, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line)?);
    // No tag is as long as the shortest digest.
    if hex.len() < Algorithm::Md5.digest_len() || !hex.iter().take(8).all(u8::is_ascii_hexdigit) {
        return None;
    }
    let name = match &rest[1..] {
        [b'*', name @ ..] => name,
        name if bagit => name.trim_ascii_start(),
        [b' ', name @ ..] | name => name,
    };
    Some(Fields {
        tag: None,
        hex,
        name,
    })
}

/// `TAG (NAME) = HEX`, or OpenSSL's `TAG(NAME)= HEX`.
fn split_tagged(line: &[u8]) -> Option<Fields<'_>> {
    let (tag, rest) = line.split_at(memchr::memchr(b'(', line)?);
    let (name, rest) = rest.split_at(memchr::memrchr(b')', rest)?);
    let hex = rest[1..]
        .trim_ascii_start()
        .strip_prefix(b"=")?
        .trim_ascii();
    Some(Fields {
        tag: Some(tag.trim_ascii_end()),
        hex,
        name: &name[1..],
    })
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
