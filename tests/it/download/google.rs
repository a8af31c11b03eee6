//! Google Cloud Storage, as its XML API's reference describes it. Its makers publish no emulator for that API.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::fixture::*;
use super::server::{Fault, Reply, Server};
use crate::support::*;

/// Serves `gs://bucket/v2`, two keys to a page. It takes keys that real stores refuse.
pub fn google(files: &Files) -> Server {
    let files = files.clone();
    Server::start(move |request| {
        let path = percent_decode_str(&request.path).decode_utf8().unwrap();
        if path == "/bucket" {
            return page(&files, request);
        }
        let name = path.strip_prefix("/bucket/v2/");
        let Some(bytes) = name.and_then(|name| files.get(name)) else {
            return Reply::new(404, "<Error><Code>NoSuchKey</Code></Error>");
        };
        let crc = STANDARD.encode(crc_fast::crc32_iscsi(bytes).to_be_bytes());
        let reply = Reply::file(request, bytes, &etag(bytes));
        let saved_as = "attachment; filename=\"caf\u{e9}\"";
        let reply = reply.header("content-disposition", saved_as);
        reply.header("x-goog-hash", &format!("crc32c={crc}"))
    })
}

/// A composite object's ETag is no MD5.
fn etag(bytes: &[u8]) -> String {
    format!("\"{}\"", &sha256(bytes)[..32])
}

fn page(files: &Files, request: &Request) -> Reply {
    let mut pairs = request.query.split('&');
    let token = pairs.find_map(|pair| pair.strip_prefix("continuation-token="));
    let first = token.map_or(0, |token| token.parse().unwrap());
    let mut xml = String::new();
    for (name, bytes) in files.iter().skip(first).take(2) {
        let (key, size, etag) = (quick_xml::escape::escape(name), bytes.len(), etag(bytes));
        xml += &format!(
            "<Contents><Key>v2/{key}</Key><Generation>1</Generation><Size>{size}</Size>\
             <LastModified>2026-01-01T00:00:00.000Z</LastModified><ETag>{etag}</ETag></Contents>"
        );
    }
    if first + 2 < files.len() {
        let next = first + 2;
        xml += &format!("<NextContinuationToken>{next}</NextContinuationToken>");
    }
    Reply::new(200, format!("<ListBucketResult>{xml}</ListBucketResult>"))
}

fn download(server: &Server, to: &To) -> Command {
    let mut command = to.download("gs://bucket/v2");
    command.env("GOOGLE_BASE_URL", server.url(""));
    command.env("GOOGLE_BEARER_TOKEN", "dummy");
    command
}

#[test]
fn objects_are_proved_by_their_crc32c() {
    let (data, to) = (sample(1), To::new());
    let server = google(&data);
    server.spoil_first(3, Fault::Flip);
    let summary = summary(download(&server, &to).arg(PATIENT));
    to.is_whole(&data);
    assert_eq!(summary["byChecksum"], 4);
    assert!(summary["fetchedBytes"].as_u64() > summary["bytes"].as_u64());
}

#[test]
fn keys_that_would_leave_the_directory_or_clash_are_refused_by_name_and_can_be_left_out() {
    for (key, cause) in [
        ("../escaped", "`..`"),
        ("x/../../escaped", "`..`"),
        ("/escaped", "is empty"),
        ("d", "d/b needs a directory"),
    ] {
        let (data, to) = (files(2, [("d/b", 5), (key, 5)]), To::new());
        let server = google(&data);
        let refused = download(&server, &to).run().exits(1);
        refused.says(&format!("{key} cannot be a file")).says(cause);
        to.has(&Files::new());
        summary(download(&server, &to).args(["--exclude=*escaped", "--exclude=d"]));
        to.is_whole(&files(2, [("d/b", 5)]));
        assert_eq!(std::fs::read_dir(to.outside()).unwrap().count(), 1);
    }
}

#[test]
fn a_key_that_is_quoted_twice_is_not_repeated() {
    let key = json!(json!({"private_key": "hunter2"}).to_string()).to_string();
    let to = To::new();
    let mut download = to.download("gs://bucket/v2");
    let output = download.env("GOOGLE_SERVICE_ACCOUNT_KEY", key).run();
    let output = output
        .exits(1)
        .says("cannot use GOOGLE_SERVICE_ACCOUNT_KEY");
    assert!(!(output.stdout + &output.stderr).contains("hunter2"));
}
