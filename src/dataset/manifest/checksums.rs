//! Reads the checksum lists of coreutils, BSD, OpenSSL, `b3sum`, `rclone hashsum` and BagIt.

use std::borrow::Cow;
use std::io::BufRead;

use super::lines::Lines;
use super::{Builder, Entry, Problem, Proof};
use crate::dataset::{Algorithm, Verify};

const MALFORMED: &str = "expected `CHECKSUM  NAME` or `SHA256 (NAME) = CHECKSUM`";
const KNOWN: &str = "md5, sha1, sha256, sha512 or blake3";

pub fn read(reader: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    let mut lines = Lines::new(reader)?;
    let name = &builder.context.file_name;
    let format = Format {
        chosen: builder.context.algorithm,
        named: Algorithm::from_file_name(name),
        bagit: name.trim_start_matches("tag").starts_with("manifest-") && name.ends_with(".txt"),
    };
    let mut line = Vec::new();
    let mut digest = [0; Algorithm::LONGEST_DIGEST];
    while let Some(number) = lines.next(&mut line)? {
        let text = line.trim_ascii_start();
        // A run of NULs is not blank lines: it is the part of a preallocated list yet to come.
        if text.starts_with(b"#") || (text.is_empty() && !lines.zero_terminated) {
            continue;
        }
        let (path, algorithm) = format
            .parse(text, &mut digest)
            .map_err(|cause| Problem::Line(number, cause))?;
        let (proof, digest) = match builder.context.verify {
            Verify::Checksum => (
                Proof::Checksum(algorithm),
                &digest[..algorithm.digest_len()],
            ),
            Verify::Exists => (Proof::Exists, &[][..]),
        };
        builder.add(
            number,
            Entry {
                path: &path,
                proof,
                digest,
            },
        )?;
    }
    Ok(())
}

struct Format {
    /// By the `algorithm` field.
    chosen: Option<Algorithm>,
    /// By the manifest's name.
    named: Option<Algorithm>,
    bagit: bool,
}

struct Fields<'a> {
    tag: Option<&'a [u8]>,
    hex: &'a [u8],
    name: &'a [u8],
}

impl Format {
    fn parse<'a>(
        &self,
        line: &'a [u8],
        digest: &mut [u8],
    ) -> Result<(Cow<'a, [u8]>, Algorithm), String> {
        if line.starts_with(b"{") {
            return Err(
                "it looks like JSON, which is read only from a model's `*.index.json`".into(),
            );
        }
        let (escaped, line) = line
            .strip_prefix(b"\\")
            .map_or((false, line), |rest| (true, rest));
        let fields = self
            .split_plain(line)
            .or_else(|| split_tagged(line))
            .ok_or(MALFORMED)?;
        let algorithm = self.algorithm(&fields)?;
        if !decode_hex(fields.hex, &mut digest[..algorithm.digest_len()]) {
            return Err(format!(
                "a {} checksum is {} hex digits",
                algorithm.name(),
                algorithm.digest_len() * 2
            ));
        }
        let name = if escaped {
            unescape(fields.name)
                .ok_or("its name has an unknown `\\` escape")?
                .into()
        } else if self.bagit {
            percent_decode(fields.name).into()
        } else {
            fields.name.into()
        };
        Ok((name, algorithm))
    }

    /// `HEX  NAME`, `HEX *NAME`, or with one space or a tab between.
    fn split_plain<'a>(&self, line: &'a [u8]) -> Option<Fields<'a>> {
        let (hex, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line)?);
        // No tag is as long as the shortest digest.
        if hex.len() < Algorithm::Md5.digest_len() || !hex.iter().take(8).all(u8::is_ascii_hexdigit)
        {
            return None;
        }
        let name = match &rest[1..] {
            [b'*', name @ ..] => name,
            name if self.bagit => name.trim_ascii_start(),
            [b' ', name @ ..] | name => name,
        };
        Some(Fields {
            tag: None,
            hex,
            name,
        })
    }

    fn algorithm(&self, fields: &Fields) -> Result<Algorithm, String> {
        let tagged = fields
            .tag
            .map(|tag| Algorithm::from_word(tag).ok_or(format!("its tag is not {KNOWN}")));
        match (self.chosen, tagged.transpose()?) {
            (Some(chosen), Some(tagged)) if chosen != tagged => Err(format!(
                "it is tagged {}, but `algorithm` is {}",
                tagged.name(),
                chosen.name()
            )),
            (chosen, tagged) => chosen
                .or(tagged)
                .or(self.named)
                .or_else(|| Algorithm::from_hex_len(fields.hex.len()))
                .ok_or_else(|| format!("its checksum is not as long as one of {KNOWN}")),
        }
    }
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

/// By table: the `hex` crate branches on each digit, which took most of the time to read a list.
fn decode_hex(hex: &[u8], digest: &mut [u8]) -> bool {
    const INVALID: u8 = 0xff;
    static VALUES: [u8; 256] = {
        let mut values = [INVALID; 256];
        let mut value = 0;
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let mut all_bits = 0;
    for (byte, &[high, low]) in digest.iter_mut().zip(hex.as_chunks().0) {
        let (high, low) = (VALUES[usize::from(high)], VALUES[usize::from(low)]);
        all_bits |= high | low;
        *byte = high << 4 | low;
    }
    hex.len() == digest.len() * 2 && all_bits != INVALID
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
