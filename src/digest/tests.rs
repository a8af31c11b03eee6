use md5::{Digest as _, Md5};

use super::*;

const MIB: u64 = 1 << 20;

fn parse(text: &str) -> Option<Digest> {
    let (tag, hex) = text.split_once(':')?;
    match SCHEMES.iter().find(|row| row.0.tag() == tag)?.0 {
        Scheme::ETag { .. } => Digest::etag(hex.as_bytes()),
        scheme => Digest::hex(scheme, hex.as_bytes()).ok(),
    }
}

#[test]
fn each_scheme_agrees_with_its_own_tool() {
    // Of `123456789`, from coreutils and git. The CRCs are their standards' check values.
    for text in [
        "md5:25f9e794323b453885f5181f1b624d0b",
        "etag:25f9e794323b453885f5181f1b624d0b",
        "etag:5927c5d64d94a5786f90003aa26d0159-1",
        "sha1:f7c3bc1d808e04732adf679965ccc34ca7ae3441",
        "sha224:9b3e61bf29f17c75572fae2e86e17809a4513d07c8a18152acf34521",
        "sha256:15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
        "sha384:eb455d56d2c1a69de64e832011f3393d45f3fa31d6842f21af92d2fe469c499da5e3179847334a18479c8d1dedea1be3",
        "sha512:d9e6762dd1c8eaf6d61b3c6192fc408d4d6d5f1176d0c29169bc24e71c3f274ad27fcd5811b313d681f7e55ec02d73d499c95455b6b5bb503acf574fba8ffe85",
        "blake2b:f5ab8bafa6f2f72b431188ac38ae2de7bb618fb3d38b6cbf639defcdd5e10a86b22fccff571da37e42b23b80b657ee4d936478f582280a87d6dbb1da73f5c47d",
        "git-sha1:e2e107ac61ac259b87c544f6e7a4eb03422c6c21",
        "git-sha256:7f50e40d8f5a6d87ebeb1408ac69a16634401f3f31e4b8f0f071aed262d22036",
        "crc32:cbf43926",
        "crc32c:e3069283",
        "crc64nvme:ae8b14860a799888",
    ] {
        let expected = parse(text).expect(text);
        let hash = |rest: &[u8]| {
            let mut hasher = Hasher::new(expected.scheme, 9, None).unwrap();
            hasher.update(b"1234");
            hasher.update(rest);
            hasher
        };
        assert_eq!(hash(b"56789").finish().to_string(), text);
        assert!(hash(b"56789").matches(expected.bytes()));
        assert!(!hash(b"56780").matches(expected.bytes()));
    }
}

#[test]
fn an_upload_from_the_s3_console_matches_its_etag() {
    let contents = vec![7; 40 * MIB as usize];
    let digests: Vec<u8> = contents.chunks(17_179_870).flat_map(Md5::digest).collect();
    let mut hasher = Hasher::new(Scheme::ETag { parts: 3 }, 40 * MIB, None).unwrap();
    contents.chunks(1_000_003).for_each(|it| hasher.update(it));
    assert!(hasher.matches(&Md5::digest(digests)));
}

#[test]
fn the_part_size_of_a_very_large_upload_is_found() {
    let size = 300_000 * MIB + 5;
    for part in [32 * MIB, 31 * MIB, size / 10_000 + 1] {
        let parts = size.div_ceil(part) as u16;
        assert!(part_sizes(size, parts, None).contains(&part), "{part}");
    }
    assert!(part_sizes(u64::MAX, 2, Some(0)).len() < 2);
    assert!(Hasher::new(Scheme::ETag { parts: 2 }, 3, None).is_none());
}
