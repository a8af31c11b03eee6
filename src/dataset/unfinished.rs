//! The names that downloaders give to what they have not finished.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// Only a downloader would choose this name.
    Surely,
    /// An ordinary file can have this name too, so it counts only while it has changed lately.
    Maybe,
}

pub fn file(name: &[u8]) -> Option<Unfinished> {
    let (stem, extension) = split_extension(name);
    let is_hex_tag = |tag: &[u8]| tag.len() == 8 && tag.iter().all(u8::is_ascii_hexdigit);
    let surely = match extension {
        // The Hugging Face client, aria2, Hadoop.
        b"incomplete" | b"aria2" | b"aria2__temp" | b"_COPYING_" => true,
        // gsutil and gcloud storage.
        b"gstmp" | b"gztmp" => stem.ends_with(b"_"),
        // rclone.
        b"partial" => is_hex_tag(split_extension(stem).1),
        _ => false,
    };
    if surely || name.starts_with(b".azDownload-") {
        return Some(Unfinished::Surely);
    }
    let aws = is_hex_tag(extension);
    let rsync = stem.starts_with(b".")
        && extension.len() == 6
        && extension.iter().all(u8::is_ascii_alphanumeric);
    (aws || rsync || extension == b"partial" || has_random_number(name))
        .then_some(Unfinished::Maybe)
}

/// Spark's and rsync's staging directories.
pub fn directory(name: &[u8]) -> bool {
    name == b"_temporary" || name == b".~tmp~"
}

/// s5cmd appends a random 32-bit number, which nearly always has 8 to 10 digits.
fn has_random_number(name: &[u8]) -> bool {
    let digits = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let tail = &name[name.len() - digits.min(10)..];
    digits < name.len() && tail.iter().skip_while(|&&digit| digit == b'0').count() >= 8
}

fn split_extension(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().rposition(|&byte| byte == b'.') {
        Some(dot) if dot > 0 => (&name[..dot], &name[dot + 1..]),
        _ => (name, b""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_sorted_into_sure_doubtful_and_ordinary() {
        let surely = "a.bin_.gstmp a_.gztmp .azDownload-1f-a.bin a.bin.0a1b2c3d.partial \
                      9f.incomplete a.bin.aria2 a.bin._COPYING_";
        let maybe = "a.bin.6eF5b2Ca .a.bin.Xy3kQz a.bin2596996162 a.partial logs.20240101";
        let ordinary = "a.bin .config a.lock model.safetensors part-00000012 00123456789 \
                        a.pickle incomplete .gitattributes _SUCCESS";
        for (names, expected) in [
            (surely, Some(Unfinished::Surely)),
            (maybe, Some(Unfinished::Maybe)),
            (ordinary, None),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(file(name.as_bytes()), expected, "{name}");
            }
        }
    }
}
