//! The names that downloaders give to what they have not finished.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use sha1::{Digest, Sha1};

use super::format;
use crate::dataset::tree::names_in;
use crate::digest::Scheme;
use crate::fs::resolve::Dir;
use crate::fs::stat::WallTime;

/// Of real files, beside those of weights and archives, which the format checks know.
const EXTENSIONS: &str = "\
    csv tsv json jsonl ndjson txt text xml yaml yml toml ini cfg conf md html htm pdf log sql \
    db sqlite sqlite3 duckdb mdb lmdb sst ldb avro orc feather ipc lance mds beton ffcv \
    tfrecord tfrecords record rec riegeli array_record idx index faiss ann pb pbtxt proto \
    model vocab tiktoken spm pickle joblib dill params weights plan trt caffemodel \
    dat data raw mat nc cdf hdf grib grib2 grb fits root rds rdata dta sav \
    jpg jpeg png gif bmp tif tiff webp avif heic jp2 exr svg ppm pgm dng dcm nii mha nrrd svs \
    wav flac mp3 ogg opus m4a aac mid mp4 m4v mkv mov avi webm mpg mpeg \
    obj ply pcd las laz glb gltf stl usd usdz fbx bag mcap shp dbf gpkg geojson pbf mbtiles \
    fa fasta fna faa fq fastq bam bai sam cram crai vcf bcf tbi bed gff gtf pdb cif sdf a3m h5ad sra \
    warc wet wat br lz lzma lzo snappy zstd bgz iso img qcow2 vmdk vhd sif sqsh squashfs erofs \
    deb rpm apk egg so dll exe wasm py pyc ipynb sh js xls doc ppt pptx epub";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporary<'a> {
    /// aria2's control file. The file beside it is unfinished for as long as it is there.
    Control,
    /// Only a downloader would choose this name.
    Clearly(Becomes<'a>),
    /// An ordinary file can have this name too.
    Maybe,
    /// The same, and a workload is as likely to write one as a downloader is.
    MaybeCommon,
}

/// What a temporary file is renamed to when it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Becomes<'a> {
    File(&'a [u8]),
    /// s5cmd's digits follow the name directly, so the first of them may be part of it: `a.mp4`.
    EitherFile(&'a [u8], &'a [u8]),
    /// The Hugging Face client's first word: a blob's name, or else a hash of a name.
    HubFile(&'a [u8]),
    /// Its name does not tell, or it only records how far the download has come.
    Nothing,
}

impl Temporary<'_> {
    pub fn is_clear(self) -> bool {
        matches!(self, Self::Control | Self::Clearly(_))
    }
}

pub fn classify(name: &[u8]) -> Option<Temporary<'_>> {
    let (stem, extension) = split_extension(name);
    if matches!(extension, b"aria2" | b"aria2__temp") {
        return Some(Temporary::Control);
    }
    if let Some(becomes) = fixed_pattern(name).or_else(|| unmistakable_suffix(name)) {
        return Some(Temporary::Clearly(becomes));
    }
    let random = is_hex_tag(extension) || is_rsyncs(stem, extension) || ends_in_number(name);
    if random || extension == b"partial" {
        return Some(Temporary::Maybe);
    }
    (matches!(extension, b"part" | b"tmp") || is_uuid(name)).then_some(Temporary::MaybeCommon)
}

fn fixed_pattern(name: &[u8]) -> Option<Becomes<'_>> {
    if let Some(rest) = name.strip_prefix(b".azDownload-") {
        // A job's UUID and a dash come before the name.
        let file = rest.get(UUID_LEN + 1..);
        return Some(file.map_or(Becomes::Nothing, Becomes::File));
    }
    let (stem, extension) = split_extension(name);
    let file = match extension {
        b"incomplete" if has_known_extension(stem) => stem,
        b"incomplete" => return stem.split(|&c| c == b'.').next().map(Becomes::HubFile),
        b"lftp-pget-status" => return Some(Becomes::Nothing),
        // Hadoop.
        b"_COPYING_" => stem,
        // gsutil and gcloud storage.
        b"gstmp" | b"gztmp" => stem.strip_suffix(b"_")?,
        b"minio" => stem.strip_suffix(b".part")?,
        // rclone.
        b"partial" if is_hex_tag(split_extension(stem).1) => split_extension(stem).0,
        _ => ollama_blob(name)?,
    };
    Some(Becomes::File(file))
}

/// `sha256-HEX` from `sha256-HEX-partial` or `sha256-HEX-partial-3`.
fn ollama_blob(name: &[u8]) -> Option<&[u8]> {
    name.strip_prefix(b"sha256-")?;
    let numberless = &name[..name.len() - trailing_digits(name)];
    (numberless.strip_suffix(b"-partial-")).or_else(|| name.strip_suffix(b"-partial"))
}

/// A random suffix that no person would choose.
fn unmistakable_suffix(name: &[u8]) -> Option<Becomes<'_>> {
    let (stem, tag) = split_extension(name);
    let capital = tag.iter().any(u8::is_ascii_uppercase);
    // The AWS CLI.
    let is_mixed = capital && tag.iter().any(u8::is_ascii_lowercase);
    let is_date = tag.iter().all(u8::is_ascii_digit) && starts_with_date(tag);
    if is_hex_tag(tag) && (is_mixed || (has_known_extension(stem) && !is_date)) {
        return Some(Becomes::File(stem));
    }
    // `.a.tar.SHA256` has rsync's shape too.
    if capital
        && is_rsyncs(stem, tag)
        && Scheme::from_word(tag).is_none()
        && has_known_extension(&stem[1..])
    {
        return Some(Becomes::File(&stem[1..]));
    }
    // s5cmd. The extension may end in one digit of its own.
    let digits = trailing_digits(name);
    let (file, number) = name.split_at(name.len() - digits);
    let random = (8..=11).contains(&digits) && ends_in_number(name) && !starts_with_date(number);
    let longer = name.get(..=file.len())?;
    (random && (has_known_extension(file) || has_known_extension(longer)))
        .then_some(Becomes::EitherFile(file, longer))
}

/// After one, a random suffix can only be a downloader's. By shape alone, `reads.SRR12345678` would
/// be s5cmd's name for a file `reads.SRR`.
fn has_known_extension(name: &[u8]) -> bool {
    let (_, extension) = split_extension(name);
    let is_it = |known: &str| known.as_bytes().eq_ignore_ascii_case(extension);
    !extension.is_empty() && (format::is_binary(name) || EXTENSIONS.split(' ').any(is_it))
}

fn is_hex_tag(tag: &[u8]) -> bool {
    tag.len() == 8 && tag.iter().all(u8::is_ascii_hexdigit)
}

/// `.NAME.Xy3kQz`
fn is_rsyncs(stem: &[u8], tag: &[u8]) -> bool {
    stem.starts_with(b".") && tag.len() == 6 && tag.iter().all(u8::is_ascii_alphanumeric)
}

/// s5cmd appends a random 32-bit number, which nearly always has 8 to 10 digits.
fn ends_in_number(name: &[u8]) -> bool {
    let digits = trailing_digits(name);
    let tail = &name[name.len() - digits.min(10)..];
    digits < name.len() && tail.iter().skip_while(|&&digit| digit == b'0').count() >= 8
}

/// `20240101`, as in `dump.sql20240101`. A random number seldom does.
fn starts_with_date(number: &[u8]) -> bool {
    let [b'2', b'0', decade, _, month, _, day, _, ..] = *number else {
        return false;
    };
    decade <= b'4' && month <= b'1' && day <= b'3'
}

const UUID_LEN: usize = 36;

/// As MinIO's client names a file while it downloads.
fn is_uuid(name: &[u8]) -> bool {
    let fits = |(at, c): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *c == b'-',
        _ => c.is_ascii_hexdigit(),
    };
    name.len() == UUID_LEN && name.iter().enumerate().all(fits)
}

fn trailing_digits(name: &[u8]) -> usize {
    name.iter().rev().take_while(|c| c.is_ascii_digit()).count()
}

fn split_extension(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().rposition(|&byte| byte == b'.') {
        Some(dot) if dot > 0 => (&name[..dot], &name[dot + 1..]),
        _ => (name, b""),
    }
}

impl Becomes<'_> {
    /// Whether a later attempt has finished the file in `dir` since `ctime`.
    pub fn is_newer_than(self, ctime: WallTime, dir: &Arc<Dir>) -> bool {
        let newer = |name: &[u8]| {
            let stat = dir.stat(name);
            stat.is_ok_and(|stat| stat.is_file() && stat.ctime > ctime)
        };
        match self {
            Self::File(name) => newer(name),
            Self::EitherFile(one, other) => newer(one) || newer(other),
            Self::HubFile(word) => newer(word) || hub_record(word, dir).is_some_and(|n| newer(&n)),
            Self::Nothing => false,
        }
    }
}

/// In a local directory, the Hugging Face client writes `NAME.metadata` when a file is complete,
/// and names the temporary file beside it after the SHA-1 of that name.
fn hub_record(hash: &[u8], dir: &Arc<Dir>) -> Option<Vec<u8>> {
    let hash: [u8; 20] = URL_SAFE.decode(hash).ok()?.try_into().ok()?;
    let mut names = names_in(dir).ok()?;
    names.find(|name| name.ends_with(b".metadata") && Sha1::digest(name) == hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clearly_temporary_name_tells_what_it_was_to_become() {
        for (name, file) in [
            ("a.bin_.gstmp", "a.bin"),
            ("a_.gztmp", "a"),
            (".azDownload-6f1c0d52-8a7e-4b3c-9d10-2e5f7a9b1c3d-a", "a"),
            ("a.bin.0a1b2c3d.partial", "a.bin"),
            ("a.bin._COPYING_", "a.bin"),
            ("a.parquet.798f10CA", "a.parquet"),
            ("a.parquet.798F10CA", "a.parquet"),
            ("a.parquet.798f10ca", "a.parquet"),
            ("a.parquet.79831042", "a.parquet"),
            ("part-3.798f10CA", "part-3"),
            ("a.parquet2596996162", "a.parquet"),
            ("a.mp42596996162", "a.mp4"),
            ("a.h5259699616", "a.h5"),
            (".a.bin.Xy3kQz", "a.bin"),
            ("a.part.minio", "a"),
            ("sha256-9f86-partial", "sha256-9f86"),
            ("sha256-9f86-partial-3", "sha256-9f86"),
            ("a.bin.incomplete", "a.bin"),
            ("n01.JPEG2596996162", "n01.JPEG"),
            ("9f86.1a2b3c4d.incomplete", "9f86"),
        ] {
            let becomes = match classify(name.as_bytes()) {
                Some(Temporary::Clearly(Becomes::File(one) | Becomes::HubFile(one))) => [one; 2],
                Some(Temporary::Clearly(Becomes::EitherFile(one, other))) => [one, other],
                other => panic!("{name} is {other:?}"),
            };
            assert!(becomes.contains(&file.as_bytes()), "{name}");
        }
    }

    #[test]
    fn names_that_people_choose_are_never_clearly_temporary() {
        let maybe = "a.partial app.log.20240101 chunk.1a2b3c4d part-1700000000 .env.sample \
                     chunk.1A2B3C4D .bashrc.Backup .env.local.sample \
                     dump.sql20240101 data.v1700000000 events.tfevents.1700000000 \
                     reads.SRR12345678 train.sh.po12345678 events.1700000000.ip1723124015 \
                     ._data.tar.SHA256 .env.prod.Backup";
        let common = "a.part a.tmp 6f1c0d52-8a7e-4b3c-9d10-2e5f7a9b1c3d";
        let ordinary = "a.bin .config a.lock model.safetensors part-00000012 00123456789 \
                        a.pickle incomplete .gitattributes _SUCCESS a.part00000001 sha256-9f86 \
                        6f1c0d52-8a7e-4b3c-9d10-2e5f7a9b1c3d.jpg";
        for (names, expected) in [
            (maybe, Some(Temporary::Maybe)),
            (common, Some(Temporary::MaybeCommon)),
            (ordinary, None),
            ("a.bin.aria2", Some(Temporary::Control)),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(classify(name.as_bytes()), expected, "{name}");
            }
        }
    }
}
