use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use md5::{Digest as _, Md5};

use super::hash::hash;
use super::read::{Opened, Reader};
use crate::dataset::flaw::{Finding, Flaw};
use crate::digest::{Digest, Scheme, Wanted};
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

fn hash_until(
    file: &std::fs::File,
    stat: &Stat,
    wanted: &Wanted,
    carry_on: &(dyn Fn(u64) -> bool + Sync),
) -> Finding {
    hash(
        Opened {
            file,
            stat,
            carry_on,
        },
        wanted,
        &mut Reader::default(),
    )
}

/// Also gives how many bytes were hashed.
fn examine(contents: &[u8], wanted: &Wanted) -> (Finding, u64) {
    let (file, stat) = file_of(contents);
    let hashed = AtomicU64::new(0);
    let finding = hash_until(&file, &stat, wanted, &|bytes| {
        hashed.fetch_add(bytes, Relaxed);
        true
    });
    (finding, hashed.into_inner())
}

#[track_caller]
fn matches_only_when_intact(contents: &[u8], digest: Digest, part_size: Option<u64>) {
    let wanted = Wanted {
        digests: vec![digest],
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
        let (scheme, bytes) = (Scheme::Blake3, hash.as_bytes());
        matches_only_when_intact(contents, Digest::new(scheme, bytes), None);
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
        matches_only_when_intact(contents, Digest::new(scheme, bytes), chosen);
    }
}

#[test]
fn an_etag_that_fits_no_part_size_is_not_read_for() {
    let (scheme, bytes) = (Scheme::ETag { parts: 2 }, &[0; 16]);
    let wanted = Wanted {
        digests: vec![Digest::new(scheme, bytes)],
        ..Wanted::default()
    };
    assert_eq!(examine(b"abc", &wanted), (Flaw::UnknownPartSize.into(), 0));
}

#[test]
fn every_digest_of_a_file_must_match() {
    let (md5, crc) = (Md5::digest(b"abc"), [0; 4]);
    let digests = [(Scheme::Md5, &md5[..]), (Scheme::Crc32c, &crc)];
    let wanted = Wanted {
        digests: digests
            .map(|(scheme, bytes)| Digest::new(scheme, bytes))
            .into(),
        ..Wanted::default()
    };
    let mismatch = Flaw::Mismatch(Scheme::Crc32c).into();
    assert_eq!(examine(b"abc", &wanted), (mismatch, 3));
}

#[test]
fn a_file_that_shrinks_or_a_reader_told_to_stop_gives_no_finding() {
    let contents = noise(32 * MIB);
    for algorithm in [Scheme::Sha256, Scheme::Blake3] {
        let (scheme, bytes) = (algorithm, &[0; 32]);
        let wanted = Wanted {
            digests: vec![Digest::new(scheme, bytes)],
            ..Wanted::default()
        };
        let (file, stat) = file_of(&contents);
        let stopped = hash_until(&file, &stat, &wanted, &|_| false);
        let shrink = |_| file.set_len(10).is_ok();
        let shrunk = hash_until(&file, &stat, &wanted, &shrink);
        assert_eq!([stopped, shrunk], [Finding::Interrupted; 2]);
    }
}
