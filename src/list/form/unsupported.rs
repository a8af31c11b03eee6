//! Names the files that are mistaken for a manifest, and says how to make a list that works.

const S3: &str = "it is the text of `aws s3 ls` or `aws s3api`; \
    use `aws s3api list-objects-v2 --output json`";
const GCS: &str = "it is a listing by gsutil or gcloud that is not read; \
    use `gcloud storage objects list 'gs://BUCKET/DIR/**' --format=json`";
const HUB: &str = "it is an answer of the Hugging Face API; \
    download with `hf download`, and set `huggingFace` in place of `manifest`";
const AZURE: &str = "it is a listing of Azure blobs; use `rclone lsjson -R --hash`";
const STREAM: &str = "it is the JSON of mc or s5cmd; \
    use `aws s3api list-objects-v2` or `rclone lsjson -R --hash`";
pub const JSON: &str = "it is JSON, but not a listing of `aws s3api list-objects-v2`, \
    `rclone lsjson` or `gcloud storage objects list`, an image manifest, or a model's *.index.json";
const HTTP_ERRORS: [&str; 6] = [
    "not found",
    "forbidden",
    "unauthorized",
    "access denied",
    "bad gateway",
    "service unavailable",
];

/// Goes by the first bytes of the text. No list that can be read starts like any of these.
pub fn by_start(head: &[u8]) -> Option<&'static str> {
    let text = head.trim_ascii_start();
    let starts = |with: &[u8]| {
        text.get(..with.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(with))
    };
    let has = |word: &[u8]| memchr::memmem::find(&text[..text.len().min(1024)], word).is_some();
    Some(match head {
        [0x1f, 0x8b, ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => "it is compressed; unpack the list",
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "it is a spreadsheet or a zip archive; save the list as CSV, or unpack it"
        }
        [b'P', b'A', b'R', b'1', ..] => "it is a Parquet file; export it as CSV with a header",
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] | [0, 0, 0xfe, 0xff, ..] => {
            "it looks like UTF-16 with no byte order mark, or UTF-32; save the list as UTF-8"
        }
        _ if starts(b"<") && (has(b"<ListBucketResult") || has(b"<EnumerationResults")) => {
            "it is a store's raw XML listing; \
             use `aws s3api list-objects-v2` or `rclone lsjson -R --hash`"
        }
        _ if starts(b"<") && has(b"<Error>") => {
            "it is a server's XML error, so the list's own download failed; \
             check its address and credentials, and use `curl --fail`"
        }
        _ if starts(b"<?xml") && !has(b"<html") => {
            "it is XML, which is not read; use a checksum list or CSV"
        }
        _ if starts(b"<") => {
            "it is an HTML page, so the list's own download failed; \
             check its address and credentials, and use `curl --fail`"
        }
        _ if starts(b"version https://git-lfs") => {
            "it is a Git LFS pointer; fetch the list itself with `git lfs pull`"
        }
        _ if starts(b"-----BEGIN PGP SIGNATURE") || starts(b"-----BEGIN PGP MESSAGE") => {
            "it is a PGP signature or message; name the list that it signs"
        }
        _ => return None,
    })
}

/// Goes by the first line of a text that is neither a checksum list nor a table.
pub fn by_first_line(line: &[u8]) -> Option<&'static str> {
    let line = String::from_utf8_lossy(line);
    let words: Vec<_> = line.split_whitespace().collect();
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_time = |word: &str| word.split(':').count() == 3 && word.split(':').all(is_number);
    let lower = line.to_ascii_lowercase();
    Some(match words[..] {
        _ if HTTP_ERRORS.iter().any(|error| lower.contains(error)) => {
            "it is a server's error, so the list's own download failed; \
             check its address and credentials, and use `curl --fail`"
        }
        [address, size, _, ..] if address.contains("://") && is_number(size) => {
            "it is TFDS's checksums.tsv, which lists downloads by address and not the prepared \
             files; run `sha256sum` on the prepared directory"
        }
        [id, "*" | "-", _, ..] if id.len() == 10 => {
            "it is the text of `git lfs ls-files`, with its checksums cut short; add `-l`"
        }
        ["PRE" | "CONTENTS" | "Contents:", ..] => S3,
        [_, time, size, _, ..] if is_time(time) && is_number(size) => S3,
        _ if words.iter().any(|word| word.starts_with("gs://")) => GCS,
        ["---"] | ["-", ..] => "it is YAML; list with `--format=json` or `--output json`",
        ["%%%%", ..] => "it is hashdeep's list; use `sha256sum` or `sha256deep`",
        ["Algorithm", "Hash", ..] => {
            "it is PowerShell's table for the screen, which cuts names short; \
             pipe `Get-FileHash` to `Export-Csv`"
        }
        [_, "hash", "of", ..] => "it is certutil's report; use `Get-FileHash` with `Export-Csv`",
        ["total", size] if is_number(size) => "it is the text of `ls -l`; use `sha256sum`",
        [size, _, ..] if is_number(size) && size.len() < 16 => {
            "it starts with a number, as the lists of `cksum`, `du` and `rclone ls` do; \
             use `sha256sum` or `rclone lsjson -R --hash`"
        }
        [first, ..] if first.starts_with(';') => "it is an SFV list; use `sha256sum`",
        [_] | [_, _] if line.contains([',', ';']) => {
            "it looks like CSV, but no header names its columns; add one such as `path,size,sha256`"
        }
        _ => return None,
    })
}

/// Goes by a key at the top of a JSON document, or in an element of an array.
pub fn by_json_key(key: &str) -> Option<&'static str> {
    Some(match key {
        "manifests" => {
            "it is an OCI index; name the manifest of one image, which is under blobs/sha256"
        }
        "Versions" | "DeleteMarkers" => {
            "it lists versions of objects; use `aws s3api list-objects-v2`"
        }
        "destinationBucket" => {
            "it is the manifest of an S3 Inventory; use `aws s3api list-objects-v2`"
        }
        "relpath" => {
            "it is a `.dir` file of DVC, whose MD5s may be of text with other line endings; \
             run `md5sum` or `sha256sum` on the files that `dvc pull` gives"
        }
        "shards" => {
            "it is the index.json of a MosaicML streaming dataset; list its store with \
             `aws s3api list-objects-v2` or `rclone lsjson -R --hash`, or use `sha256sum`"
        }
        "siblings" | "oid" => HUB,
        "properties" => AZURE,
        "key" => STREAM,
        "items" | "url" => GCS,
        "error" | "Error" | "errors" => {
            "it is a server's JSON error, so the list's own download failed; \
             check its address and credentials"
        }
        _ => return None,
    })
}
