//! MinIO.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::fixture::*;
use super::server::{Fault, Reply, is_for_data};
use crate::support::*;

const KMS: [(&str, &str); 2] = [
    ("x-amz-server-side-encryption", "aws:kms"),
    ("x-amz-server-side-encryption-aws-kms-key-id", "key"),
];

#[test]
fn a_prefix_is_a_folder_with_or_without_its_slash_and_files_get_plain_modes() {
    let (data, to) = (sample(1), To::new());
    let s3 = S3::holding(&data);
    minio().put(&s3.bucket, "v20/other", b"not in v2");
    let strict = ["sh", "-c", "umask 077; exec \"$@\"", "sh"];
    let first = summary(&mut under(&strict, &s3.download_of("v2/", &to)));
    to.is_whole(&data);
    assert_eq!([&first["byChecksum"], &first["bySize"]], [4, 0]);
    let mode = |name| fs::metadata(to.path(name)).unwrap().permissions().mode() & 0o777;
    let modes = ["", "d", "d/b", RECEIPT].map(mode);
    assert_eq!(modes, [0o755, 0o755, 0o644, 0o644]);

    let before = s3.proxy.requests().len();
    assert_eq!(summary(&mut s3.download(&to))["fetchedFiles"], 0);
    assert_eq!(s3.proxy.requests().len(), before);
}

#[test]
fn an_address_that_names_one_object_fetches_and_repairs_it_with_no_right_to_list() {
    let (data, to) = (sample(2), To::new());
    let s3 = S3::holding(&data);
    let denied = Fault::Instead(Reply::new(403, ""));
    let no_listing = move |it: &Request| it.query.contains("list").then(|| denied.clone());
    s3.proxy.spoil(no_listing);
    let one = Files::from([("b".into(), data["d/b"].clone())]);
    for _ in 0..2 {
        summary(&mut s3.download_of("v2/d/b", &to));
        to.is_whole(&one);
        to.write("b", b"damaged");
    }
}

#[test]
fn multipart_uploads_are_proved_whatever_the_sizes_of_their_parts() {
    let (bytes, to) = (noise(3, 11 * MIB), To::new());
    let s3 = S3::holding(&Files::new());
    let cuts: [(&str, &[usize]); 5] = [
        ("one part", &[]),
        ("even", &[5 * MIB, 10 * MIB]),
        ("odd", &[5 * MIB + 4321, 2 * (5 * MIB + 4321)]),
        ("uneven", &[5 * MIB, 10 * MIB + 999]),
        ("large last", &[5 * MIB]),
    ];
    for (name, cuts) in cuts {
        let bounds = [&[0], cuts, &[bytes.len()]].concat();
        let parts: Vec<_> = bounds.windows(2).map(|it| &bytes[it[0]..it[1]]).collect();
        minio().put_parts(&s3.bucket, &format!("v2/{name}"), &[], &parts);
    }
    // A flipped byte shows that the ETag is really compared.
    s3.proxy.spoil_first(1, Fault::Flip);
    let summary = summary(s3.download(&to).arg(PATIENT));
    to.is_whole(&Files::from(cuts.map(|it| (it.0.into(), bytes.clone()))));
    assert_eq!(summary["byChecksum"], 5);
    assert_eq!(summary["fetchedBytes"], 6 * bytes.len());
}

#[test]
fn a_store_that_hides_uneven_parts_is_asked_twice_and_the_proof_is_by_size() {
    let (data, to) = (files(4, [("uneven", 11 * MIB)]), To::new());
    let s3 = S3::holding(&Files::new());
    let (first, rest) = data["uneven"].split_at(5 * MIB + 1);
    minio().put_parts(&s3.bucket, "v2/uneven", &[], &[first, rest]);
    let unknown = Fault::Instead(Reply::new(501, ""));
    let no_parts = move |it: &Request| it.query.contains("partNumber").then(|| unknown.clone());
    s3.proxy.spoil(no_parts);
    let output = s3.download(&to).run().succeeds();
    to.is_whole(&data);
    assert_eq!(output.json()["bySize"], 1);
    assert_eq!(output.json()["fetchedBytes"], 22 * MIB);
    output.says("uneven does not match its ETag");
}

#[test]
fn under_kms_an_etag_is_no_proof_but_a_checksum_is_and_nothing_comes_twice() {
    let sizes = [("small", 99), ("large", 3 * MIB), ("parts", 6 * MIB)];
    let (mut data, to) = (files(5, sizes), To::new());
    let s3 = S3::holding(&Files::new());
    for name in ["small", "large"] {
        minio().put_with(&s3.bucket, &format!("v2/{name}"), &KMS, &data[name]);
    }
    let parts: Vec<_> = data["parts"].chunks(5 * MIB).collect();
    minio().put_parts(&s3.bucket, "v2/parts", &KMS, &parts);
    let bytes = noise(6, 2 * MIB);
    let crc64 = STANDARD.encode(crc_fast::crc64_nvme(&bytes).to_be_bytes());
    let crc32 = STANDARD.encode(crc_fast::crc32_iso_hdlc(&bytes).to_be_bytes());
    let sha = STANDARD.encode(hex::decode(sha256(&bytes)).unwrap());
    for (name, value) in [("crc64nvme", crc64), ("crc32", crc32), ("sha256", sha)] {
        let header = format!("x-amz-checksum-{name}");
        let headers = [KMS[0], KMS[1], (&header, &value)];
        minio().put_with(&s3.bucket, &format!("v2/{name}"), &headers, &bytes);
        data.insert(name.into(), bytes.clone());
    }
    let summary = summary(&mut s3.download(&to));
    to.is_whole(&data);
    assert_eq!([&summary["byChecksum"], &summary["bySize"]], [3, 3]);
    assert_eq!(summary["fetchedBytes"], summary["bytes"]);
    assert!(to.receipt().contains(&sha256(&bytes)));
}

#[test]
fn what_the_aws_cli_uploads_is_proved_by_checksum() {
    let (data, source, to) = (
        files(7, [("big", 17 * MIB), ("x", 5)]),
        To::new(),
        To::new(),
    );
    data.iter().for_each(|(name, it)| source.write(name, it));
    let s3 = S3::holding(&Files::new());
    let mut aws = tool("aws");
    aws.env_clear().env("PATH", "/usr/bin:/bin");
    aws.env("HOME", source.outside())
        .envs(minio().environment());
    aws.args(["s3", "sync"]).arg(source.root());
    aws.arg(format!("s3://{}/v2", s3.bucket)).run().succeeds();
    let summary = summary(&mut s3.download(&to));
    to.is_whole(&data);
    assert_eq!(summary["byChecksum"], 2);
    assert_eq!(summary["fetchedBytes"], summary["bytes"]);
}

#[test]
fn odd_keys_keep_their_names_on_every_page_and_markers_and_receipts_are_no_files() {
    let odd = [
        " spaces ",
        "a+b=c&d",
        "100%25",
        "<x>\"'",
        "caf\u{e9}/\u{6570}",
        "q?x#y",
        "back\\slash",
        "-dash",
        ".hidden",
        "*[{~}]",
        "a.../b",
    ];
    let names = (0..1001).map(|number| format!("many/{number}"));
    let names = names.chain(odd.map(String::from));
    let data: Files = names.map(|name| (name.clone(), name.into())).collect();
    let (s3, to) = (S3::holding(&data), To::new());
    s3.put(&files(8, [("folder/", 0), (RECEIPT, 9)]));
    assert_eq!(summary(&mut s3.download(&to))["byChecksum"], data.len());
    to.is_whole(&data);
}

#[test]
fn globs_choose_as_a_datasets_do() {
    let data = files(9, [("a.json", 1), ("onnx/b.json", 2), ("w.bin", 3)]);
    let (s3, to) = (S3::holding(&data), To::new());
    summary(
        s3.download(&to)
            .args(["--include=*.json", "--exclude=onnx/"]),
    );
    to.is_whole(&files(9, [("a.json", 1)]));
    let mut other_weights = s3.download(&to);
    other_weights.args(["--include=*.json", "--include=*.safetensors"]);
    other_weights.run().exits(1).says("they are `*.bin` files");
}

#[test]
fn what_cannot_work_fails_before_any_data_and_names_no_secret() {
    let (s3, to) = (S3::holding(&sample(10)), To::new());
    let fails = |command: &mut std::process::Command, cause| {
        let output = command.run().exits(1).says(cause);
        assert!(text(&output.json()["error"]).contains(cause));
        assert!(!format!("{output:?}").contains("hunter2"));
    };
    fails(
        &mut s3.download_of("v3", &to),
        "there are no files at s3://",
    );
    fails(s3.download(&to).arg("--include=z"), "has 4 files, but");
    let digest = format!("--sha256={}", sha256(b""));
    fails(s3.download(&to).arg(digest), "is for one file");
    fails(
        s3.download(&to).env("AWS_SECRET_ACCESS_KEY", "hunter2"),
        "(403 SignatureDoesNotMatch); tried AWS_ACCESS_KEY_ID",
    );
    fails(s3.download(&to).arg("--anonymous"), "tried no credentials");
    let mut elsewhere = to.download("s3://no-such-bucket/v2");
    fails(&mut elsewhere, "AWS_ACCESS_KEY_ID is not set");
    elsewhere.envs(minio().environment());
    fails(&mut elsewhere, "does not exist (404 NoSuchBucket)");
    let denied = Fault::Instead(Reply::new(403, ""));
    s3.proxy
        .spoil(move |it| (it.method == "HEAD").then(|| denied.clone()));
    fails(&mut s3.download_of("v2/a", &to), "no permission to read");
    fails(
        s3.download(&to)
            .env("AWS_ENDPOINT_URL", s3.proxy.address().to_string()),
        "endpoint",
    );
    assert!(!s3.proxy.requests().iter().any(is_for_data));
    assert_eq!(fs::read_dir(to.root()).unwrap().count(), 0);
}

#[test]
fn a_public_bucket_is_read_with_no_credentials() {
    let (data, to) = (files(11, [("parts", 11 * MIB)]), To::new());
    let s3 = S3::holding(&Files::new());
    let parts: Vec<_> = data["parts"].chunks(5 * MIB + 1).collect();
    minio().put_parts(&s3.bucket, "v2/parts", &[], &parts);
    let bucket = format!("arn:aws:s3:::{}", s3.bucket);
    let policy = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [bucket, format!("{bucket}/*")],
    }]});
    let target = format!("{}?policy=", s3.bucket);
    minio().request("PUT", &target, &[], policy.to_string().as_bytes());
    let summary = summary(s3.download(&to).arg("--anonymous"));
    to.is_whole(&data);
    assert_eq!(summary["byChecksum"], 1);
    let is_signed = |it: &Request| it.header("authorization").is_some() || it.query.contains("Amz");
    assert!(!s3.proxy.requests().iter().any(is_signed));
}

#[test]
fn a_bucket_in_another_region_is_found_and_a_key_may_end_in_a_newline() {
    let (data, to) = (sample(12), To::new());
    let s3 = S3::holding(&data);
    s3.proxy.spoil(|request| {
        let moved = Reply::new(301, "").header("x-amz-bucket-region", "us-east-1");
        let is_there = request.header("authorization")?.contains("/us-east-1/");
        (!is_there).then_some(Fault::Instead(moved))
    });
    let mut download = s3.download(&to);
    download.env("AWS_REGION", "eu-west-3");
    let [_, (name, key), ..] = minio().environment();
    summary(download.env(name, key + "\n"));
    to.is_whole(&data);
}
