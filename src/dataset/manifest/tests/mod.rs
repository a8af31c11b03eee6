//! Manifests as people make them.

mod forms;

use proptest::prelude::*;

use super::*;
use crate::dataset::checksum::Scheme;

const SUM: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const MD5: &str = "900150983cd24fb0d6963f7d28e17f72";

fn context(file_name: &str) -> Context {
    Context {
        file_name: file_name.into(),
        dataset_paths: vec!["/mnt/data".into()],
        own_paths: vec![file_name.into()],
        algorithm: None,
        verify: Verify::Checksum,
        max_entries: MAX_ENTRIES,
        memory_limit: None,
    }
}

/// `@` stands for a SHA-256, and `~` for an MD5.
fn read_as(context: &Context, text: &str) -> Result<Manifest, Problem> {
    Manifest::read(
        text.replace('@', SUM).replace('~', MD5).as_bytes(),
        context,
        &Choice::default(),
    )
}

/// Each entry as `PATH SIZE SCHEME:HEX...`.
fn summary(manifest: &Manifest) -> Vec<String> {
    let describe = |index| {
        let Expected { size, digests } = manifest.expected(index);
        let path = String::from_utf8_lossy(manifest.path(index));
        let size = size.map_or("-".into(), |size| size.to_string());
        let digests = digests.iter().map(|digest| {
            let parts = match digest.scheme {
                Scheme::ETag { parts: parts @ 1.. } => format!("-{parts}"),
                _ => String::new(),
            };
            let (scheme, hex) = (digest.scheme.name(), hex::encode(digest.bytes));
            format!(" {scheme}:{hex}{parts}")
        });
        let text = format!("{path} {size}{}", digests.collect::<String>());
        text.replace(SUM, "@").replace(MD5, "~")
    };
    (0..manifest.len()).map(describe).collect()
}

#[track_caller]
fn entries(file_name: &str, text: &str) -> Vec<String> {
    match read_as(&context(file_name), text) {
        Ok(manifest) => summary(&manifest),
        Err(problem) => panic!("{text:?}: {problem:?}"),
    }
}

#[track_caller]
fn assert_refused(file_name: &str, text: &str, saying: &str) {
    let problem = read_as(&context(file_name), text).map(|manifest| summary(&manifest));
    let message = problem.expect_err(text).describe("it");
    assert!(message.contains(saying), "{text:?}: {message}");
    assert!(!message.contains("secret"), "{message}");
}

fn paths(file_name: &str, text: &str) -> Vec<String> {
    let manifest = read_as(&context(file_name), text)
        .unwrap_or_else(|problem| panic!("{text:?}: {problem:?}"));
    (0..manifest.len())
        .map(|index| String::from_utf8_lossy(manifest.path(index)).into_owned())
        .collect()
}

#[test]
fn every_way_to_write_a_list_reads_as_the_clean_one() {
    let upper = format!("{0}  a\n{0}  d/b c\n", SUM.to_uppercase());
    for text in [
        "@  a\n@  d/b c\n",
        "@ *a\n@ *d/b c\n",
        "@ a\n@\td/b c",
        "@  ./a\n@  .//d/./e/../b c\n",
        "@  /mnt/data/a\n@  /mnt/data/d/b c\n",
        "\u{feff}@  a\r\n@  d/b c\r\n",
        "@  a\r@  d/b c\r",
        "# made on Monday\n\n  @  a\n \t\n@  d/b c\n\n",
        "@  a\0@  d/b c\0",
        "SHA256 (a) = @\nSHA256 (d/b c) = @ \n",
        "SHA256 (a) = @\0SHA256 (d/b c) = @\0",
        "SHA256(a)= @\nSHA2-256(d/b c)= @\n",
        "@  a\n@  ./SUMS\n@  d/b c\n@  ./a\n",
        &upper,
    ] {
        assert_eq!(paths("SUMS", text), ["a", "d/b c"], "{text:?}");
        let manifest = read_as(&context("SUMS"), text).unwrap();
        assert_eq!(summary(&manifest)[1], "d/b c - sha256:@");
        assert_eq!(manifest.find(b"d/b c"), Some(1));
    }
}

#[test]
fn names_are_unescaped_only_where_the_format_says_so() {
    assert_eq!(
        paths("SUMS", "\\@  a\\nb\\\\c\\r\n@  d\\ne%25\n"),
        ["a\nb\\c\r", "d\\ne%25"]
    );
    assert_eq!(
        paths("SUMS", "\\SHA256 (a\\n(1) = b) = @\n"),
        ["a\n(1) = b"]
    );
    assert_eq!(
        paths("SUMS", "@  a\nb\0@   c \0@  *d\0"),
        ["a\nb", " c ", "*d"]
    );
    assert_eq!(
        paths("manifest-sha256.txt", "@ \t data/a%0Ab%25%20\n"),
        ["data/a\nb%%20"]
    );
}

#[test]
fn the_algorithm_comes_from_the_field_the_tag_the_name_and_then_the_length() {
    let proof = |context: &Context, text: &str| {
        let manifest = read_as(context, text).unwrap();
        manifest.expected(0).digests.iter().next().unwrap().scheme
    };
    let blake3 = Scheme::Plain(Algorithm::Blake3);
    assert_eq!(
        proof(
            &Context {
                algorithm: Some(Algorithm::Blake3),
                ..context("SHA256SUMS")
            },
            "@  a"
        ),
        blake3
    );
    assert_eq!(proof(&context("SHA256SUMS"), "BLAKE3 (a) = @"), blake3);
    for name in ["B3SUMS", "data.b3", "blake3sums.txt"] {
        assert_eq!(proof(&context(name), "@  a"), blake3);
    }
    for algorithm in [
        Algorithm::Md5,
        Algorithm::Sha1,
        Algorithm::Sha224,
        Algorithm::Sha256,
        Algorithm::Sha384,
        Algorithm::Sha512,
    ] {
        let line = format!("{}  a", "0".repeat(algorithm.digest_len() * 2));
        assert_eq!(
            proof(&context("list-ab3f"), &line),
            Scheme::Plain(algorithm)
        );
    }
}

#[test]
fn a_bad_line_is_named_by_number_and_cause_but_never_quoted() {
    let other = format!("{}  a", "0".repeat(64));
    for (line, cause) in [
        ("root:secret:0:0", "expected"),
        (&SUM[..40], "expected"),
        ("@", "expected"),
        ("{\"secret\": 1}", "expected"),
        ("@  ", "names no file"),
        ("@0  secret", "not as long as"),
        (&format!("{}z  secret", &SUM[1..]), "64 hex digits"),
        ("SECRET (a) = @", "its tag"),
        ("MD5 (secret) = @", "32 hex digits"),
        ("UNSUPPORTED  secret", "expected"),
        ("@  ../secret", "leaves"),
        ("@  a/../../secret", "leaves"),
        ("@  /mnt/database/secret", "leaves"),
        ("\\@  secret\\q", "escape"),
        (&other, "another checksum"),
    ] {
        match read_as(&context("SUMS"), &format!("@  a\r\n\r\n{line}")).err() {
            Some(Problem::Line(3, why)) => assert!(
                why.contains(cause) && !why.to_lowercase().contains("secret"),
                "{why}"
            ),
            other => panic!("{line}: {other:?}"),
        }
    }
}

#[test]
fn a_list_that_is_empty_or_half_filled_is_refused() {
    for text in ["", "\n# nothing\n", "@  SUMS\n"] {
        assert_eq!(read_as(&context("SUMS"), text).err(), Some(Problem::Empty));
    }
    for text in ["@  a\n@  b\n\0\0\0\0", "@  a\0\0\0\0"] {
        assert!(matches!(
            read_as(&context("SUMS"), text),
            Err(Problem::Line(..))
        ));
    }
}

#[test]
fn the_entry_limit_admits_that_many_and_no_more() {
    let context = Context {
        max_entries: 2,
        ..context("SUMS")
    };
    assert_eq!(read_as(&context, "@  a\n@  b\n").unwrap().len(), 2);
    assert_eq!(
        read_as(&context, "@  a\n@  b\n@  c\n").err(),
        Some(Problem::TooManyEntries { limit: 2 })
    );
}

#[test]
fn the_memory_limit_admits_as_many_entries_as_its_refusal_says() {
    let context = Context {
        memory_limit: Some(24 << 20),
        ..context("SUMS")
    };
    let list = |entries: u64| {
        (0..entries)
            .map(|n| format!("@  {n}\n"))
            .collect::<String>()
    };
    // Other tests' manifests draw on the same allowance, a step of 64 KiB each.
    let slack = 8_000;
    let Err(Problem::OutOfMemory { entries, .. }) = read_as(&context, &list(20_000)) else {
        panic!("it fitted")
    };
    assert!((16_000 - slack..16_000).contains(&entries), "{entries}");
    assert!(read_as(&context, &list(entries - slack)).is_ok());
}

#[test]
fn an_index_gives_each_shard_once() {
    let index = r#"{"metadata": {"total_size": 9}, "weight_map": {"a": "1.safetensors", "b": "2.bin", "c": "1.safetensors"}}"#;
    assert_eq!(
        paths("model.safetensors.index.json", &format!("\u{feff}{index}")),
        ["1.safetensors", "2.bin"]
    );
    let manifest = read_as(&context("m.index.json"), index).unwrap();
    assert!(manifest.is_index());
    assert_eq!(
        entries("weights.json", index),
        ["1.safetensors -", "2.bin -"]
    );
}

#[test]
fn a_bad_index_is_named_by_line_and_cause_but_never_quoted() {
    for (rest, cause) in [
        (r#""weight_map": {"a": "secret""#, "cut short"),
        (r#""weight_map": "secret"}"#, "weight_map"),
        (r#""weight_map": {"a": "../secret"}}"#, "leaves"),
        (r#""weight_map": {"a": "b"}} secret"#, "not valid JSON"),
        (
            &format!(r#""{}": 1}}"#, r#"secret\""#.repeat(MAX_LINE)),
            "16 KiB",
        ),
        (&r#""a":{"#.repeat(1_000_000), "nested deeper"),
    ] {
        match read_as(&context("m.index.json"), &format!("{{\n{rest}")).err() {
            Some(Problem::Line(2, why)) => {
                assert!(why.contains(cause) && !why.contains("secret"), "{why}")
            }
            other => panic!("{cause}: {other:?}"),
        }
    }
    assert_eq!(
        read_as(&context("m.index.json"), "{}").err(),
        Some(Problem::Empty)
    );
}

proptest! {
    #[test]
    fn no_list_crashes_the_reader_or_yields_a_path_that_leaves(
        text in r"(\\?(@|SHA256)[ \t*(]{1,3}[a./\\)%0 ]{0,8}(\) = @)?[\n\r\x00]){0,3}"
    ) {
        if let Ok(manifest) = read_as(&context("SUMS"), &text) {
            for index in 0..manifest.len() {
                let mut parts = manifest.path(index).split(|&byte| byte == b'/');
                prop_assert!(parts.all(|part| !matches!(part, b"" | b"." | b"..")));
            }
        }
    }
}
