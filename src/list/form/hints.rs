//! Decides which algorithm made a list's digests.

use crate::digest::Scheme;
use crate::list::options::Options;

pub const KNOWN: &str = "md5, sha1, sha224, sha256, sha384, sha512, blake2b or blake3";
/// Algorithms that are not supported, and whose digests are as long as those of one that is.
pub const LOOKALIKES: [&str; 10] = [
    "sha3",
    "blake2s",
    "keccak",
    "md4",
    "ripemd160",
    "rmd160",
    "sm3",
    "whirlpool",
    "xxh128",
    "xxh3",
];

/// What is known of a list's algorithm before any entry is read.
pub struct Hints {
    /// By the `algorithm` field.
    chosen: Option<Scheme>,
    named: Named,
}

/// What the list's name says.
#[derive(Clone, Copy)]
enum Named {
    /// As in `SHA512SUMS`, which can mean nothing else.
    Surely(Scheme),
    /// As in `md5-collisions.txt`. It yields to the length of another algorithm's digests.
    Perhaps(Scheme),
    Unsupported(&'static str),
    Nothing,
}

impl Hints {
    pub fn new(options: &Options) -> Self {
        Self {
            chosen: options.algorithm,
            named: Named::by(&options.file_name.to_ascii_lowercase()),
        }
    }

    /// Goes by the `algorithm` field, the entry's tag, the list's name, and last the length.
    pub fn algorithm(&self, tag: Option<&[u8]>, digits: usize) -> Result<Scheme, String> {
        let tagged =
            tag.map(|tag| Scheme::from_word(tag).ok_or_else(|| format!("its tag is not {KNOWN}")));
        match (self.chosen, tagged.transpose()?, self.named) {
            (Some(chosen), Some(tagged), _) if chosen != tagged => Err(format!(
                "it is tagged {}, but `algorithm` is {}",
                tagged.name(),
                chosen.name()
            )),
            (Some(it), ..) | (_, Some(it), _) | (.., Named::Surely(it)) => Ok(it),
            (.., Named::Unsupported(named)) => Err(format!(
                "the list is named for {named}, which is not supported; \
                 use a list of {KNOWN}, or set `algorithm` if the name misleads"
            )),
            (.., Named::Perhaps(it)) if it.digest_len() * 2 == digits => Ok(it),
            (.., Named::Perhaps(it)) => Ok(Scheme::from_hex_len(digits).unwrap_or(it)),
            (.., Named::Nothing) => Scheme::from_hex_len(digits)
                .ok_or_else(|| format!("its checksum is not as long as one of {KNOWN}")),
        }
    }
}

impl Named {
    fn by(name: &str) -> Self {
        let words = || name.rsplit(|c: char| !c.is_ascii_alphanumeric());
        let extension = name.rsplit_once('.').map(|(_, extension)| extension);
        let named = words().filter_map(|word| {
            let algorithm = Scheme::from_word(stem(word).as_bytes())?;
            match word {
                _ if stem(word) != word => Some(Self::Surely(algorithm)),
                // These more often name a batch or a Backblaze bucket.
                "b2" | "b3" if extension != Some(word) => None,
                _ => Some(Self::Perhaps(algorithm)),
            }
        });
        // Only the last word that says something counts: `whirlpool-galaxy.sums` is of a galaxy.
        let last_word = words().map(stem).find(|word| {
            !matches!(*word, "check" | "txt" | "asc") && word.contains(char::is_alphabetic)
        });
        let lookalike = LOOKALIKES.into_iter().find(|it| Some(*it) == last_word);
        (named.min_by_key(|named| matches!(named, Self::Perhaps(_))))
            .or(lookalike.map(Self::Unsupported))
            .unwrap_or(Self::Nothing)
    }
}

/// A word of a list's name, without the `sums` of `sha256sums`.
pub fn stem(word: &str) -> &str {
    word.trim_end_matches("sums").trim_end_matches("sum")
}
