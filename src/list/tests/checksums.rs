//! Checksum lists, a model's index, and the limits.

use super::helpers::*;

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
        let list = read_as(&options("SUMS"), text).unwrap();
        assert_eq!(summary(&list)[1], "d/b c - sha256:@");
        assert_eq!(list.find(b"d/b c"), Some(1));
    }
}

#[test]
fn names_are_unescaped_only_where_the_format_says_so() {
    assert_eq!(
        entries_beside(
            &["a\nb\\c\r", r"d\ne%25"],
            "\\@  a\\nb\\\\c\\r\n@  d\\ne%25\n"
        ),
        ["a\nb\\c\r - sha256:@", r"d\ne%25 - sha256:@"]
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
    let proof = |options: &Options, text: &str| {
        let list = read_as(options, text).unwrap();
        list.expected(0).digests().next().unwrap().scheme
    };
    let blake3 = Scheme::Blake3;
    assert_eq!(
        proof(
            &Options {
                algorithm: Some(Scheme::Blake3),
                ..options("SHA256SUMS")
            },
            "@  a"
        ),
        blake3
    );
    assert_eq!(proof(&options("SHA256SUMS"), "BLAKE3 (a) = @"), blake3);
    for name in ["B3SUMS", "data.b3", "blake3sums.txt"] {
        assert_eq!(proof(&options(name), "@  a"), blake3);
    }
    for algorithm in [
        Scheme::Md5,
        Scheme::Sha1,
        Scheme::Sha224,
        Scheme::Sha256,
        Scheme::Sha384,
        Scheme::Sha512,
    ] {
        let line = format!("{}  a", "0".repeat(algorithm.digest_len() * 2));
        assert_eq!(proof(&options("list-ab3f"), &line), algorithm);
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
        match read_as(&options("SUMS"), &format!("@  a\r\n\r\n{line}")).err() {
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
        assert_eq!(read_as(&options("SUMS"), text).err(), Some(Problem::Empty));
    }
    for text in ["@  a\n@  b\n\0\0\0\0", "@  a\0\0\0\0"] {
        assert!(matches!(
            read_as(&options("SUMS"), text),
            Err(Problem::Line(..))
        ));
    }
}

#[test]
fn the_entry_limit_admits_that_many_and_no_more() {
    let options = Options {
        max_entries: Some(2),
        ..options("SUMS")
    };
    assert_eq!(read_as(&options, "@  a\n@  b\n").unwrap().len(), 2);
    assert_eq!(
        read_as(&options, "@  a\n@  b\n@  c\n").err(),
        Some(Problem::TooManyEntries { limit: 2 })
    );
}

#[test]
fn the_memory_limit_admits_as_many_entries_as_its_refusal_says() {
    let options = Options {
        reserve: Some(&|bytes| {
            if bytes > 100_000 {
                Err(1 << 20)
            } else {
                Ok(())
            }
        }),
        ..options("SUMS")
    };
    let list = |entries: u64| {
        (0..entries)
            .map(|n| format!("@  {n}\n"))
            .collect::<String>()
    };
    let Err(Problem::OutOfMemory { entries, .. }) = read_as(&options, &list(2000)) else {
        panic!("it fitted")
    };
    assert!((700..800).contains(&entries), "{entries}");
    assert!(read_as(&options, &list(entries)).is_ok());
    assert!(read_as(&options, &list(entries + 1)).is_err());
}

#[test]
fn an_index_gives_each_shard_once() {
    let index = r#"{"metadata": {"total_size": 9}, "weight_map": {"a": "1.safetensors", "b": "2.bin", "c": "1.safetensors"}}"#;
    assert_eq!(
        paths("model.safetensors.index.json", &format!("\u{feff}{index}")),
        ["1.safetensors", "2.bin"]
    );
    let list = read_as(&options("m.index.json"), index).unwrap();
    assert!(list.is_index);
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
        match read_as(&options("m.index.json"), &format!("{{\n{rest}")).err() {
            Some(Problem::Line(2, why)) => {
                assert!(why.contains(cause) && !why.contains("secret"), "{why}")
            }
            other => panic!("{cause}: {other:?}"),
        }
    }
    assert_eq!(
        read_as(&options("m.index.json"), "{}").err(),
        Some(Problem::Empty)
    );
}

#[test]
fn a_name_decides_the_algorithm_only_when_it_can_mean_nothing_else() {
    for name in [
        "shards-b3.txt",
        "b3",
        "b3-shards.sha256",
        "b2_b3.sums",
        "md5-collisions.txt",
        "SHA256SUMS.blake3-benchmarks",
    ] {
        assert_eq!(entries(name, "@  a"), ["a - sha256:@"], "{name}");
    }
    assert_eq!(entries("shards-b2.txt", "@@  a"), ["a - sha512:@@"]);
    assert_eq!(entries("blake3-train.txt", "@  a"), ["a - blake3:@"]);
}

#[test]
fn a_bags_tag_manifest_is_refused_with_the_list_to_use() {
    let (name, text) = ("tagmanifest-md5.txt", "~  bagit.txt\n");
    assert_refused(name, text, "use `manifest: manifest-md5.txt`");
    let only_metadata = Options {
        file_name: name,
        ..choosing(&["*.txt"], &[])
    };
    assert_eq!(chosen(&only_metadata, text).unwrap(), ["bagit.txt - md5:~"]);
}

#[test]
fn lists_that_were_joined_with_their_byte_order_marks_read_as_one() {
    for text in [
        "\u{feff}@  a\n\u{feff}@  b",
        "\u{feff}@  a\u{feff}@  b\n",
        "\u{feff}\u{feff}@  a\r\n\u{feff}\u{feff}@  b\r\n\u{feff}",
        "\u{feff}@  a\u{feff}SHA256 (b) = @",
    ] {
        assert_eq!(paths("SUMS", text), ["a", "b"], "{text:?}");
    }
    assert_eq!(paths("SUMS", "@  a\u{feff}b"), ["a\u{feff}b"]);
}

#[test]
fn a_file_that_rclone_has_no_hash_for_goes_by_its_name() {
    let blank = " ".repeat(32);
    let text = format!("{blank}  big one\n~  a\n{blank}  #2\n{blank}  ~  b\n");
    let whole = ["big one -", "a - md5:~", "#2 -", "b - md5:~"];
    assert_eq!(entries("list.md5", &text), whole);
    assert_refused("list.md5", "~  a\n    secret\n", "line 2");
}

#[test]
fn a_registry_of_pooch_has_the_name_first() {
    let text = "# data\na.csv @\nd/b md5:~ https://example.com/b\n\"c d\" sha256:@\n\
        0123456789abcdef0.nc @\n";
    let whole = [
        "a.csv - sha256:@",
        "d/b - md5:~",
        "c d - sha256:@",
        "0123456789abcdef0.nc - sha256:@",
    ];
    assert_eq!(entries("registry.txt", text), whole);
    assert_refused("registry.txt", "secret xxh128:~", "its tag");
    assert_refused("settings", "secret: @", "line 1");
}
