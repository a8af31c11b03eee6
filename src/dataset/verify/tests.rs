use std::io::{Cursor, Write};

use md5::{Digest as _, Md5};

use super::etag::part_sizes;
use super::file::{Finding, Flaw, Wanted, verify};
use super::format::{self, Defect, Format};
use super::read::Reader;
use crate::dataset::checksum::{Algorithm, Digest, Scheme};
use crate::fs::stat::Stat;

const MIB: u64 = 1 << 20;

/// Bytes that do not repeat, made quickly in a debug build too.
fn noise(length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

fn file_of(contents: &[u8]) -> (std::fs::File, Stat) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents).unwrap();
    let stat = Stat::of(&file).unwrap();
    (file, stat)
}

/// Also gives how many bytes were hashed.
fn examine(contents: &[u8], wanted: &Wanted) -> (Finding, u64) {
    let (file, stat) = file_of(contents);
    let mut hashed = 0;
    let finding = verify(&file, &stat, wanted, &mut Reader::default(), |bytes| {
        hashed += bytes;
        true
    });
    (finding, hashed)
}

#[track_caller]
fn matches_only_when_intact(contents: &[u8], digest: Digest, part_size: Option<u64>) {
    let wanted = Wanted {
        digests: &[digest],
        part_size,
        ..Wanted::default()
    };
    let once = contents.len() as u64;
    assert_eq!(examine(contents, &wanted), (Finding::Whole, once));
    for at in [0, contents.len() - 1] {
        let mut damaged = contents.to_vec();
        damaged[at] ^= 1;
        let mismatch = Flaw::Mismatch(digest.scheme).into();
        assert_eq!(examine(&damaged, &wanted), (mismatch, once));
    }
}

#[test]
fn each_scheme_agrees_with_its_own_tool() {
    use Algorithm::*;
    // Of `123456789`, from coreutils and `git hash-object`. The CRC is the standard's check value.
    for (scheme, hex) in [
        (Scheme::Plain(Md5), "25f9e794323b453885f5181f1b624d0b"),
        (
            Scheme::ETag { parts: 0 },
            "25f9e794323b453885f5181f1b624d0b",
        ),
        (
            Scheme::Plain(Sha1),
            "f7c3bc1d808e04732adf679965ccc34ca7ae3441",
        ),
        (
            Scheme::Plain(Sha224),
            "9b3e61bf29f17c75572fae2e86e17809a4513d07c8a18152acf34521",
        ),
        (
            Scheme::Plain(Sha256),
            "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
        ),
        (
            Scheme::Plain(Sha384),
            "eb455d56d2c1a69de64e832011f3393d45f3fa31d6842f21af92d2fe469c499da5e3179847334a18479c8d1dedea1be3",
        ),
        (
            Scheme::Plain(Sha512),
            "d9e6762dd1c8eaf6d61b3c6192fc408d4d6d5f1176d0c29169bc24e71c3f274ad27fcd5811b313d681f7e55ec02d73d499c95455b6b5bb503acf574fba8ffe85",
        ),
        (
            Scheme::Plain(Blake2b),
            "f5ab8bafa6f2f72b431188ac38ae2de7bb618fb3d38b6cbf639defcdd5e10a86b22fccff571da37e42b23b80b657ee4d936478f582280a87d6dbb1da73f5c47d",
        ),
        (Scheme::GitBlob, "e2e107ac61ac259b87c544f6e7a4eb03422c6c21"),
        (Scheme::Crc32c, "e3069283"),
    ] {
        let bytes = &hex::decode(hex).unwrap();
        assert_eq!(bytes.len(), scheme.digest_len());
        matches_only_when_intact(b"123456789", Digest { scheme, bytes }, None);
    }
}

#[test]
fn a_blake3_file_hashed_in_pieces_has_the_hash_of_the_whole() {
    let contents = noise(56 * MIB);
    for size in [
        MIB,
        16 * MIB,
        16 * MIB + 1,
        24 * MIB - 1,
        33 * MIB,
        56 * MIB,
    ] {
        let contents = &contents[..size as usize];
        let hash = blake3::hash(contents);
        let (scheme, bytes) = (Scheme::Plain(Algorithm::Blake3), hash.as_bytes());
        matches_only_when_intact(contents, Digest { scheme, bytes }, None);
    }
}

#[test]
fn a_multipart_etag_is_matched_in_one_read_whichever_part_size_fits() {
    let contents = noise(21 * MIB);
    for (size, part, chosen) in [
        (100, 8 * MIB, None),
        (9 * MIB, 5 * MIB, None),
        (9 * MIB, 8 * MIB, None),
        (16 * MIB, 8 * MIB, None),
        (21 * MIB, 5 * MIB, None),
        (21 * MIB, 5 * MIB, Some(8 * MIB)),
        (21 * MIB, 6 * MIB, None),
        (21 * MIB, 7_654_321, Some(7_654_321)),
    ] {
        let contents = &contents[..size as usize];
        let digests: Vec<u8> = contents
            .chunks(part as usize)
            .flat_map(Md5::digest)
            .collect();
        let parts = size.div_ceil(part) as u16;
        let (scheme, bytes) = (Scheme::ETag { parts }, &Md5::digest(digests));
        matches_only_when_intact(contents, Digest { scheme, bytes }, chosen);
    }
}

#[test]
fn the_part_size_of_a_very_large_upload_is_found() {
    let size = 300_000 * MIB + 5;
    for part in [32 * MIB, 31 * MIB, size / 10_000 + 1] {
        let parts = size.div_ceil(part) as u16;
        assert!(part_sizes(size, parts, None).contains(&part), "{part}");
    }
    assert!(part_sizes(u64::MAX, 2, Some(0)).len() < 2);
}

#[test]
fn what_is_wrong_by_its_size_alone_is_not_read() {
    let digest = |scheme| Digest {
        scheme,
        bytes: &[0; 16],
    };
    for (size, scheme, flaw) in [
        (4, Scheme::Plain(Algorithm::Md5), Flaw::WrongSize),
        (3, Scheme::ETag { parts: 2 }, Flaw::UnknownPartSize),
    ] {
        let wanted = Wanted {
            size: Some(size),
            digests: &[digest(scheme)],
            ..Wanted::default()
        };
        assert_eq!(examine(b"abc", &wanted), (flaw.into(), 0));
    }
}

#[test]
fn every_digest_of_a_file_must_match() {
    let (md5, crc) = (Md5::digest(b"abc"), [0; 4]);
    let digests = [
        (Scheme::Plain(Algorithm::Md5), &md5[..]),
        (Scheme::Crc32c, &crc),
    ];
    let wanted = Wanted {
        digests: &digests.map(|(scheme, bytes)| Digest { scheme, bytes }),
        ..Wanted::default()
    };
    let mismatch = Flaw::Mismatch(Scheme::Crc32c).into();
    assert_eq!(examine(b"abc", &wanted), (mismatch, 3));
}

#[test]
fn a_file_that_shrinks_or_a_reader_told_to_stop_gives_no_finding() {
    let contents = noise(32 * MIB);
    for algorithm in [Algorithm::Sha256, Algorithm::Blake3] {
        let (scheme, bytes) = (Scheme::Plain(algorithm), &[0; 32]);
        let wanted = Wanted {
            digests: &[Digest { scheme, bytes }],
            ..Wanted::default()
        };
        let (file, stat) = file_of(&contents);
        let stopped = verify(&file, &stat, &wanted, &mut Reader::default(), |_| false);
        let shrink = |_| file.set_len(10).is_ok();
        let shrunk = verify(&file, &stat, &wanted, &mut Reader::default(), shrink);
        assert_eq!([stopped, shrunk], [Finding::Interrupted; 2]);
    }
}

fn inspect(name: &str, contents: &[u8]) -> Result<(), Flaw> {
    format::check(
        Cursor::new(contents),
        name.as_bytes(),
        contents.len() as u64,
    )
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/fuzz/format/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn a_sample_of_each_format_passes_whole_and_fails_cut_at_any_byte() {
    for name in [
        "model.safetensors",
        "model.gguf",
        "big-endian.gguf",
        "vocabulary.gguf",
        "table.parquet",
        "arrays.npz",
        "nested.zip",
        "zip64.zip",
    ] {
        let whole = sample(name);
        assert_eq!(inspect(name, &whole), Ok(()), "{name}");
        for length in 0..whole.len() {
            assert!(
                inspect(name, &whole[..length]).is_err(),
                "{name} at {length}"
            );
        }
    }
}

#[test]
fn contents_tell_the_format_only_where_the_name_allows_it() {
    let (zip, gguf) = (sample("arrays.npz"), sample("model.gguf"));
    let no_footer = Err(Defect::NoFooter(Format::Zip).into());
    assert_eq!(inspect("pytorch_model.bin", &zip[..100]), no_footer);
    assert_eq!(inspect("a.b/MODEL.PT", &zip[..100]), no_footer);
    let short = Err(Defect::ShorterThanHeader.into());
    assert_eq!(inspect("v1.2/blob", &gguf[..100]), short);
    for (name, contents) in [
        ("a.zip.001", &zip[..100]),
        ("a.gguf.part1of2", &gguf[..100]),
        ("._model.safetensors", b"\0\x05\x16\x07"),
        ("genes", b"PAR1,chrX,10001\n"),
        ("README", b"GGUF files go here"),
        ("index.html", b"<!DOCTYPE html>"),
        ("__init__.py", b""),
        ("tokens.bin", b"<\0\0\0"),
    ] {
        assert_eq!(inspect(name, contents), Ok(()), "{name}");
    }
}

#[test]
fn a_safetensors_header_may_have_long_metadata_but_not_long_names_or_deep_nesting() {
    let with_header = |header: String| {
        let length = (header.len() as u64).to_le_bytes();
        inspect("a.safetensors", &[&length, header.as_bytes()].concat())
    };
    let (long, deep) = (r#"[\\\""#.repeat(20_000), "[".repeat(100));
    let metadata = format!(r#"{{"__metadata__": {{"notes": "{long}"}}}}"#);
    assert_eq!(with_header(metadata), Ok(()));
    for header in [
        format!(r#"{{"{long}": 1}}"#),
        format!(r#"{{"a": "{long}"}}"#),
        format!(r#"{{"a": {{"{long}": 1}}}}"#),
        format!(r#"{{"__metadata__": {deep}"#),
    ] {
        assert_eq!(with_header(header), Err(Defect::HeaderPastLimit.into()));
    }
}

#[test]
fn a_gguf_header_with_absurd_counts_is_refused() {
    let whole = sample("model.gguf");
    // The number of tensors, the number of keys, and the first key's length.
    for at in [8, 16, 24] {
        let mut damaged = whole.clone();
        damaged[at..at + 8].fill(0xff);
        assert!(inspect("a.gguf", &damaged).is_err());
    }
}
