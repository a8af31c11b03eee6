//! Each form beside the checksum list, and choosing among entries.

use super::helpers::*;

const S3: &str = r#"{"Contents": [
    {"Key": "sets/v2/big", "ETag": "\"~-3\"", "Size": 20971520},
    {"Key": "sets/v2/sub/", "ETag": "\"~\"", "Size": 0},
    {"Key": "sets/v2/list", "ETag": "\"~\"", "Size": 1},
    {"Key": "sets/v2/sub/a b", "ETag": "\"~\"", "Size": 3, "Owner": {"ID": "x"}},
    {"Key": "sets/v2/odd", "ETag": "\"0x8DC\"", "Size": 4}
], "RequestCharged": null, "Prefix": "sets/v2/"}"#;

#[test]
fn an_s3_listing_loses_its_own_prefix_up_to_the_last_slash() {
    let whole = ["big 20971520 ETag:~-3", "sub/a b 3 ETag:~", "odd 4"];
    assert_eq!(entries("list", S3), whole);
    let list = read_as(&options("list"), S3).unwrap();
    assert_eq!(list.find(b"odd"), Some(2));
    assert_eq!(list.find(b"sets/v2/odd"), None);
    assert_eq!(list.total_size, Some(20_971_527));
    assert!(!list.has_checksums());

    let unfinished_name = S3.replace(r#""Prefix": "sets/v2/""#, r#""Prefix": "sets/v2""#);
    assert_eq!(paths("list", &unfinished_name)[0], "v2/big");
    for (prefix, first) in [("sets", "v2/big"), ("", "sets/v2/big")] {
        let options = Options {
            strip_prefix: Some(prefix),
            ..options("list")
        };
        assert!(chosen(&options, S3).unwrap()[0].starts_with(first));
    }
}

#[test]
fn a_listing_that_admits_to_being_partial_is_refused() {
    for (more, saying) in [
        (r#""NextToken": "secret""#, "cut short"),
        (r#""IsTruncated": true"#, "cut short"),
        (r#""CommonPrefixes": [{"Prefix": "a/"}]"#, "--delimiter"),
    ] {
        assert_refused(
            "list",
            &S3.replace(r#""RequestCharged": null"#, more),
            saying,
        );
    }
    assert_refused(
        "list",
        r#"{"RequestCharged": null, "Prefix": "a/"}"#,
        "no files",
    );
    for length in 1..S3.len() {
        assert_refused("list", &S3[..length], "cut short");
    }
}

#[test]
fn rclone_gives_its_strongest_hash() {
    let list = r#"[
{"Path":"d","Name":"d","Size":-1,"IsDir":true},
{"Path":"d/a","Size":3,"IsDir":false,"Hashes":{"crc32":"352441c2","md5":"~","sha256":"@"}},
{"Path":"b","Size":3,"IsDir":false,"Hashes":{"md5":"~","sha1":""}},
{"Path":"c","Size":5,"IsDir":false,"Hashes":{"quickxor":"00"}},
{"Path":"doc","Size":-1,"IsDir":false}]"#;
    let whole = ["d/a 3 sha256:@", "b 3 md5:~", "c 5", "doc -"];
    assert_eq!(entries("list", list), whole);
    assert_eq!(entries("list", &list.replace(":3,", ":3.0,")), whole);
    assert_refused("list", &list.replace(":3,", ":3.5,"), "its size");
    assert_refused("list", &list.replace('@', "0"), "line 3: a sha256");
}

#[test]
fn gcloud_gives_md5_or_crc32c_of_the_live_objects() {
    let list = r#"[
{"bucket": "b", "name": "a", "size": 9, "crc32c_hash": "AAAAAA==", "noncurrent_time": "2026"},
{"bucket": "b", "name": "a", "size": 3, "crc32c_hash": "Nks/tw==", "md5_hash": "kAFQmDzST7DWlj99KOF/cg=="},
{"bucket": "b", "name": "composite", "size": 3, "crc32c_hash": "Nks/tw=="},
{"bucket": "b", "name": "raw", "size": "3", "crc32c": "Nks/tw==", "md5Hash": "kAFQmDzST7DWlj99KOF/cg=="},
{"bucket": "b", "name": "folder/", "size": 0},
{"bucket": "b", "name": "zipped", "size": 3, "crc32c_hash": "Nks/tw==", "content_encoding": "gzip"}]"#;
    let whole = [
        "a 3 md5:~",
        "composite 3 crc32c:364b3fb7",
        "raw 3 md5:~",
        "zipped -",
    ];
    assert_eq!(entries("list", list), whole);
}

#[test]
fn a_hugging_face_tree_gives_the_lfs_hash_or_else_the_blob_hash() {
    let blob = "1".repeat(40);
    let tree = r#"{"format_version": 1, "files": {"a": {"size": 3, "blob_id": "ID"},
        "b": {"size": 9, "blob_id": "ID", "lfs_sha256": "@", "lfs_size": 9, "xet_hash": "x"}}}"#;
    let tree = tree.replace("ID", &blob);
    let whole = [format!("a 3 git blob:{blob}"), "b 9 sha256:@".into()];
    assert_eq!(entries("list", &tree), whole);
    assert_refused("list", &tree.replace(": 1,", ": 2,"), "format_version");
}

#[test]
fn an_image_manifest_names_blobs_as_its_store_does() {
    let other = "0".repeat(64);
    let image = format!(
        r#"{{"schemaVersion": 2, "config": {{"digest": "sha256:{other}", "size": 2}},
            "layers": [{{"mediaType": "TYPE", "digest": "sha256:@", "size": 3}}]}}"#
    );
    for (media_type, folder) in [
        ("application/vnd.oci.image.layer.v1.tar", "blobs/sha256/"),
        ("application/vnd.ollama.image.model", "blobs/sha256-"),
    ] {
        let whole = [
            format!("{folder}@ 3 sha256:@"),
            format!("{folder}{other} 2 sha256:{other}"),
        ];
        assert_eq!(entries("latest", &image.replace("TYPE", media_type)), whole);
    }
    assert_refused("latest", &image.replace('@', "../secret"), "64 hex digits");
}

#[test]
fn every_way_to_save_a_table_reads_as_the_clean_one() {
    for text in [
        "path,size,sha256\na,1024,@\n\"d/b, c\",3,@\n",
        "\u{feff}Path;Size (bytes);SHA-256\r\na;1.024;@\r\nd/b, c;3;@\r\n;;\r\n",
        "sep=;\nsha256sum;File Name;Bytes\n@;a;1 024\n@;d/b, c;3,00",
        "filename\tchecksum\tsize\t\ra\tsha256:@\t1,024\t\rd/b, c\t@\t3.0\t\r",
        "Release 2,,\n\n,,\nname , size , hash\n a , 1024 , @\n\n\"d/b, c\",3,@\n",
        "path,size,md5,sha256\na,\"1,024\",~,@\npath,size,md5,sha256\nd/,,,\n\"d/b, c\",3,,@\n",
        "File,,\npath,size,sha256\na,1024,@\n\"d/b, c\",3,@\n",
        "[v2] files,,\nPath,/mnt/data,\npath,size,sha256\na,1024,@\n\"d/b, c\",3,@\n",
        "\u{feff}path,size,sha256\na,1024,@\n\u{feff}path,size,sha256\n\"d/b, c\",3,@\n",
        "File name,Size (B),SHA256 value\na,1024,@\n\"d/b, c\",3,@\n",
        "file,File size in bytes,release tag,Content-SHA256\na,1024,v1,@\n\"d/b, c\",3,v1,@\n",
        "path,size,crc32,sha256\n.,4096,,\na,1024,0,@\nd,4096,,\n\"d/b, c\",3,0,@\n",
        "#TYPE FileHash\r\n\"Algorithm\",\"Hash\",\"Path\",\"Length\",\"PSIsContainer\"\r\n\
         \"SHA256\",\"@\",\"a\",\"1024\",\"False\"\r\n,,\"d\",,\"True\"\r\n\
         \"SHA256\",\"@\",\"d/b, c\",\"3\",\"False\"\r\n",
    ] {
        let whole = ["a 1024 sha256:@", "d/b, c 3 sha256:@"];
        assert_eq!(entries("list.csv", text), whole, "{text:?}");
    }
    assert_eq!(entries("list", "path\na\n"), ["a -"]);
    assert_eq!(entries("list", "Key,ETag\na,~-2\n"), ["a - ETag:~-2"]);
}

#[test]
fn a_table_whose_only_checksum_is_not_supported_needs_verify_size() {
    for (title, name) in [("CRC32", "crc32"), ("sha3_256", "sha3"), ("xxHash", "xxh")] {
        let text = format!("path,size,{title}\na,3,secret\n");
        assert_refused("list", &text, &format!("line 1: its checksums are {name}"));
        let by_size = Options {
            keep: Keep::Sizes,
            ..options("list")
        };
        assert_eq!(summary(&read_as(&by_size, &text).unwrap()), ["a 3"]);
    }
}

#[test]
fn a_table_that_could_be_misread_is_refused_by_line() {
    for (row, saying) in [
        (
            "secret,1.07E+09,@",
            "line 3: its size is not a whole number",
        ),
        ("secret,1.5 GB,@", "its size"),
        ("secret,1.5,@", "its size"),
        ("secret,-1,@", "its size"),
        ("secret,10", "line 3: it has fewer cells"),
        ("secret,1,024,@", "more cells"),
        ("secret,1,ba78", "64 hex digits"),
        (",1,@", "names no file"),
        ("secret,1,@\0\nb,1,@", "NUL byte"),
        ("a,2,@", "another size"),
        (
            &format!("\"{}", "secret\n".repeat(MAX_LINE)),
            "a quote above it",
        ),
    ] {
        assert_refused(
            "list",
            &format!("path,size,sha256\r\na,1,@\r\n{row}"),
            saying,
        );
    }
    assert_refused("list", "name,password\nsecret,secret\n", "no header");
}

#[test]
fn published_checksum_lists_read_as_the_clean_one() {
    let signed = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n# a: 3 bytes\n@  a\n\
        -----BEGIN PGP SIGNATURE-----\n\niQIz\n-----END PGP SIGNATURE-----\n";
    for (name, text) in [
        ("SUMS.asc", signed),
        ("SUMS.asc", &signed.replace('\n', "\r\n")),
        ("a.sha256", "@"),
        ("a.sha256sum", "@ \r\n"),
        ("a.sha256.txt", "@  -\n"),
        ("a.sha256", "SHA2-256(stdin)= @\n"),
        ("a.sha256", "(stdin)= @\n"),
        ("SUMS", "\u{feff}@  a\n\u{feff}@  a\n"),
        ("whirlpool-galaxy.sums", "@  a"),
        ("SM3-Text-to-Query.checksums", "@  a"),
        ("batch.b2", "@  a"),
    ] {
        assert_eq!(entries(name, text), ["a - sha256:@"], "{name}");
    }
    assert_refused("SUMS", signed.split("iQ").next().unwrap(), "cut short");
    assert_refused("SUMS", "@\n", "`NAME.sha256`");

    let text = format!("\u{feff}{SUM}  caf\u{e9}\r\n");
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = text.encode_utf16().flat_map(to_bytes).collect();
        let list = read(&bytes, &options("SUMS"), |_| true).unwrap();
        assert_eq!(summary(&list), ["caf\u{e9} - sha256:@"]);
    }
    let latin = [b"\xef\xbb\xbf", SUM.as_bytes(), b"  caf\xe9"].concat();
    let list = read(&latin, &options("SUMS"), |_| true).unwrap();
    assert_eq!(list.path(0), b"caf\xe9");
}

#[test]
fn no_algorithm_is_guessed_against_the_name_of_the_list() {
    for name in ["B2SUMS", "a.b2", "a.b2sum", "blake2b.txt"] {
        assert_eq!(entries(name, "@@  a"), ["a - blake2b:@@"]);
    }
    for name in ["SHA3-256SUMS", "a.blake2s", "manifest-sha3-256.txt"] {
        assert_refused(name, "@  a", "is not supported");
    }
    assert_refused("SHA512SUMS", "@  a", "128 hex digits");
    assert_refused("SUMS", "BLAKE2b-256 (a) = @", "its tag");
}

#[test]
fn two_checksums_of_a_file_make_one_entry() {
    let list = "SHA256 (a) = @\nMD5 (b) = ~\nMD5 (a) = ~\nSHA256 (a) = @\n";
    assert_eq!(entries("SUMS", list), ["a - sha256:@ md5:~", "b - md5:~"]);
}

#[test]
fn a_prefix_is_a_whole_directory_that_every_entry_must_have() {
    let stripped = |prefix, path: &str| {
        let options = Options {
            strip_prefix: Some(prefix),
            ..options("list")
        };
        chosen(&options, &format!("path\n{path}"))
    };
    for (prefix, path) in [
        ("build", "build/d/a"),
        ("./build/", "./build//d/a"),
        ("/home/ci", "/home/ci/d/a"),
        (r"C:\data", r"C:\data\d\a"),
        ("C:/data/", r"C:\data\d\a"),
    ] {
        assert_eq!(stripped(prefix, path).unwrap(), ["d/a -"], "{path}");
    }
    for path in ["builds/a", "a", "build", "build/../a"] {
        assert!(matches!(stripped("build", path), Err(Problem::Line(2, _))));
    }
}

#[test]
fn globs_choose_as_the_downloaders_flags_do() {
    let choose = |include, exclude, text| chosen(&choosing(include, exclude), text);
    let list = "path\na.json\nd/b.json\nonnx/c.json\nd/e.bin\n";
    let json = choose(&["*.json"], &["onnx/"], list);
    assert_eq!(json.unwrap(), ["a.json -", "d/b.json -"]);
    assert_eq!(choose(&["sub/*"], &[], S3).unwrap(), ["sub/a b 3 ETag:~"]);
    assert_eq!(choose(&["*.gguf"], &[], list), Err(Problem::NothingChosen));
}

#[test]
fn a_form_that_is_not_read_is_named_with_what_to_do() {
    for (text, saying) in [
        ("\n<!DOCTYPE html><html>secret", "HTML page"),
        ("<?xml?><Error><Code>secret", "XML error"),
        ("<?xml?><ListBucketResult>", "raw XML listing"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("PK\x03\x04secret", "save the list as CSV"),
        ("a\0b\0c\0d\0", "UTF-16"),
        ("2026-01-02 03:04:05   1024 secret", "aws s3api"),
        ("  1024  2026-01-02T03:04:05Z  gs://b/secret", "gcloud"),
        ("404 page not found", "own download failed"),
        ("Entry not found", "own download failed"),
        ("4038471504 1024 secret", "cksum"),
        ("\nAlgorithm   Hash    Path\n---", "Export-Csv"),
        ("secret,1024,@", "no header"),
        ("https://example.com/secret\t1024\t@\tsecret", "TFDS"),
        ("4d7a214614 * secret", "add `-l`"),
        (r#"[{"md5": "~", "relpath": "secret"}]"#, "DVC"),
        (
            r#"{"shards": [{"raw_data": {"basename": "secret"}}], "version": 2}"#,
            "MosaicML",
        ),
        (r#"{"secret": 1}"#, "it is JSON, but not"),
        (r#"{"layers": 12}"#, "it is JSON, but not"),
        (
            r#"[{"name": "secret", "size": 1, "sha256": "@"}]"#,
            "it is JSON, but not",
        ),
        (r#"{"schemaVersion": 2, "manifests": []}"#, "OCI index"),
        (r#"{"Versions": [], "Prefix": ""}"#, "versions of objects"),
        (r#"{"key": "secret"} {"key": "b"}"#, "s5cmd"),
        (r#"[{"name": "secret", "properties": {}}]"#, "Azure"),
        (
            r#"[{"path": "secret", "oid": "1", "size": 1}]"#,
            "huggingFace",
        ),
    ] {
        assert_refused("list", text, saying);
    }
}

#[test]
fn an_entry_of_a_listing_takes_under_200_bytes() {
    let object = |n| {
        format!(r#"{{"Key":"sets/imagenet/v2/train/n{n:08}/{n:012}.JPEG","ETag":"~-2","Size":9}}"#)
    };
    let objects: Vec<_> = (0..1000).map(object).collect();
    let list = format!(
        r#"{{"Contents":[{}],"Prefix":"sets/imagenet/v2/"}}"#,
        objects.join(",")
    );
    let list = read_as(&options("list"), &list).unwrap();
    assert_eq!(list.len(), 1000);
    assert!(list.memory() / 1000 < 200);
}

#[test]
fn a_listing_of_rclone_with_folders_and_nothing_in_them_names_the_missing_flag() {
    let list = r#"[{"Path":"a","Size":1,"IsDir":false},{"Path":"train","Size":-1,"IsDir":true}]"#;
    assert_refused("list", list, "-R");
    assert!(chosen(&choosing(&["*a"], &[]), list).is_err());
    for without_the_folder in [choosing(&["a"], &[]), choosing(&[], &["train/"])] {
        assert_eq!(chosen(&without_the_folder, list).unwrap(), ["a 1"]);
    }
    assert_eq!(
        entries("list", &list.replace("\"a\"", "\"d/a\"")),
        ["d/a 1"]
    );
}

#[test]
fn a_row_with_a_checksum_is_a_file_whatever_its_type() {
    let table = "path,type,sha256\na,folder,@\nd,folder,\ne,dir,-\n";
    assert_eq!(entries("list", table), ["a - sha256:@"]);
}

#[test]
fn globs_for_weights_must_choose_some() {
    let list = "path\nconfig.json\ntraining_args.bin\nonnx/model.onnx\n";
    let guide = choosing(&["*.json", "*.safetensors", "*.bin"], &[]);
    let message = chosen(&guide, list).unwrap_err().describe("it");
    assert!(message.contains("`*.safetensors`") && message.contains("`*.onnx`"));
    assert!(chosen(&guide, &format!("{list}model.bin\n")).is_ok());
    assert!(chosen(&guide, "path\ntokenizer.json\n").is_ok());
    assert!(chosen(&choosing(&["*.json"], &[]), list).is_ok());
}

#[test]
fn an_object_that_is_unpacked_on_download_is_not_much_smaller_than_it_is_packed() {
    for (packed, least) in [(20, 0), (31, 1), (800_000, 698_976)] {
        let object = r#""bucket": "b", "name": "a", "content_encoding": "gzip""#;
        let list = read_as(
            &options("list"),
            &format!(r#"[{{{object}, "size": {packed}}}]"#),
        );
        assert_eq!(list.unwrap().expected(0).min_size, least);
    }
}

#[test]
fn a_repository_that_uses_sha256_has_longer_blob_ids() {
    let tree = r#"{"format_version": 1, "files": {"a": {"size": 3, "blob_id": "@"}}}"#;
    let list = read_as(&options("list"), tree).unwrap();
    let digest = list.expected(0).digests().next().unwrap();
    assert_eq!(digest.scheme, Scheme::GitBlobSha256);
}

#[test]
fn an_image_may_have_ten_thousand_layers_and_not_one_more() {
    let image = |layers, config| {
        let layers = vec![r#"{"digest": "sha256:@"}"#; layers].join(",");
        format!(r#"{{{config} "layers": [{layers}]}}"#)
    };
    for config in ["", r#""config": {"digest": "sha256:@"},"#] {
        assert_eq!(entries("list", &image(10_000, config)).len(), 1);
        let refused = chosen(&options("list"), &image(10_001, config));
        assert!(refused.unwrap_err().describe("it").contains("10000 layers"));
    }
}

#[test]
fn only_white_space_may_follow_json() {
    let list = r#"[{"Path": "a", "Size": 3}]"#;
    assert_eq!(entries("list", &format!("{list} \r\n")), ["a 3"]);
    for rest in ["null", " tru", "1", "[", "\"", "]", ","] {
        assert_refused("list", &format!("{list}{rest}"), "JSON");
    }
}

#[test]
fn a_json_value_may_be_long_only_where_it_is_not_needed() {
    let long = "a".repeat(100_000);
    let listing = format!(r#"{{"Note": "{long}", "Contents": [{{"Key": "a", "Size": null}}]}}"#);
    assert_eq!(entries("list", &listing), ["a -"]);
    assert_refused("list", &format!(r#"[{{"Path": "{long}"}}]"#), "16 KiB");
    let title = format!(
        r#""org.opencontainers.image.title": "{}""#,
        &long[..=MAX_LINE]
    );
    let layer = format!(r#"{{"digest": "sha256:@", "annotations": {{{title}}}}}"#);
    assert_refused("list", &format!(r#"{{"layers": [{layer}, 7"#), "16 KiB");
}

#[test]
fn a_receipt_keeps_each_chosen_files_metadata_for_as_long_as_it_holds() {
    let stored = include_str!("../receipt/format-1");
    let inodes = |include, boot_id| {
        let options = Options {
            boot_id,
            ..choosing(&[include], &[])
        };
        let files = read_as(&options, stored).unwrap().receipt.unwrap();
        Vec::from_iter(
            files
                .iter()
                .map(|(_, metadata)| metadata.map(|it| it.inode)),
        )
    };
    assert_eq!(inodes("*", "5d1c"), [Some(131), Some(132)]);
    assert_eq!(inodes("b/*", "5d1c"), [Some(132)]);
    assert_eq!(inodes("*", "another"), [None, None]);

    let options = Options {
        boot_id: "5d1c",
        strip_prefix: Some("b"),
        ..choosing(&["a.txt"], &[])
    };
    let list = read_as(&options, &stored.replace("\ta.txt", "\tb/a.txt")).unwrap();
    assert_eq!((list.len(), list.path(0)), (1, &b"a.txt"[..]));
    assert_eq!(list.receipt.unwrap()[0].1.unwrap().inode, 131);
}
