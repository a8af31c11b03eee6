//! One file from a plain HTTP server, and what the command itself does.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::fixture::*;
use super::server::{Fault, Reply, Server, is_for_data};
use crate::support::*;

fn serving(bytes: &[u8]) -> Server {
    let bytes = bytes.to_vec();
    Server::start(move |request| Reply::file(request, &bytes, "\"v1\""))
}

#[test]
fn a_file_is_saved_under_its_last_segment_and_its_address_keeps_its_secrets() {
    let (data, to) = (files(1, [("my set.tar", 3 * MIB)]), To::new());
    let server = serving(&data["my set.tar"]);
    let address = server.address();
    let from = format!("http://me:hunter2@{address}/x/my%20set.tar?sig=hunter2");
    server.spoil(|_| Some(Fault::Instead(Reply::new(403, "sig=hunter2"))));
    let refused = to.download(&from).run().exits(1).says("may have expired");
    server.mend();
    let whole = to.download(&from).run().succeeds();
    to.is_whole(&data);
    assert_eq!(whole.json()["bySize"], 1);
    let said = [refused.stdout, refused.stderr, whole.stdout, to.receipt()];
    assert!(!said.concat().contains("hunter2"));
    let requests = server.requests();
    assert!(requests.iter().filter(|it| is_for_data(it)).count() > 1);
    let is_signed = |it: &Request| it.header("authorization") == Some("Basic bWU6aHVudGVyMg==");
    assert!(requests.iter().all(is_signed));
}

#[test]
fn another_query_is_another_file_unless_only_its_signature_differs() {
    let server = Server::start(|request| {
        let id = request.query.split('&').next().unwrap();
        Reply::file(request, id.as_bytes(), "\"same\"")
    });
    let to = To::new();
    for (query, fetched) in [("id=1&sig=a", 1), ("id=1&sig=b", 0), ("id=2&sig=b", 1)] {
        let summary = summary(&mut to.download(&server.url(&format!("/get?{query}"))));
        assert_eq!(summary["fetchedFiles"], fetched);
        to.is_whole(&Files::from([("get".into(), query[..4].into())]));
    }
}

#[test]
fn a_given_sha256_proves_the_file_or_fails_it() {
    let (data, to) = (files(2, [("f", 2 * MIB)]), To::new());
    let (server, right) = (serving(&data["f"]), sha256(&data["f"]));
    let with = |digest: &str| {
        to.download(&server.url("/f"))
            .args(["--sha256", digest, PATIENT])
            .run()
    };
    with(&sha256(b""))
        .exits(1)
        .says(&format!("f has sha256:{right}"));
    to.has(&Files::new());
    with("abc").exits(2).says("64 hex digits");
    server.spoil_first(1, Fault::Flip);
    let summary = with(&right.to_uppercase()).succeeds().json();
    assert_eq!(summary["byChecksum"], 1);
    assert_eq!(summary["fetchedBytes"], 4 * MIB);
    to.is_whole(&data);
}

#[test]
fn servers_with_no_ranges_no_length_or_an_empty_file_all_work() {
    for (size, fault) in [
        (3 * MIB, Fault::Cut),
        (MIB, Fault::NoLength),
        (0, Fault::Slow),
    ] {
        let (data, to) = (files(3, [("f", size)]), To::new());
        let bytes = data["f"].clone();
        let server = match size {
            0 => serving(b""),
            _ => Server::start(move |_| Reply::new(200, bytes.clone())),
        };
        match fault {
            Fault::Cut => server.spoil_first(2, fault),
            _ => server.spoil(move |_| Some(fault.clone())),
        }
        for _ in 0..2 {
            assert_eq!(summary(&mut to.download(&server.url("/f")))["bytes"], size);
            to.is_whole(&data);
            to.write("f", b"damaged");
        }
    }
}

#[test]
fn two_versions_of_a_file_are_never_joined_even_by_a_server_that_ignores_conditions() {
    let versions = [noise(4, 4 * MIB), noise(5, 4 * MIB)];
    let (newest, served, to) = (versions[1].clone(), Mutex::new(0), To::new());
    let server = Server::start(move |request| {
        let mut served = served.lock().unwrap();
        *served += 1;
        let (mut request, version) = (request.clone(), usize::from(*served > 3));
        request.headers.retain(|(name, _)| name != "if-match");
        Reply::file(&request, &versions[version], &format!("\"{version}\""))
    });
    summary(&mut to.download(&server.url("/f")));
    to.is_whole(&Files::from([("f".into(), newest)]));
}

#[test]
fn a_request_that_is_silent_for_twenty_seconds_is_made_again() {
    let data = files(6, [("f", 1000)]);
    let begun = [Fault::Silence, Fault::Stall].map(|fault| {
        let (server, to) = (serving(&data["f"]), To::new());
        server.spoil_first(1, fault);
        (to.download(&server.url("/f")).start(), server, to)
    });
    for (download, _server, to) in begun {
        download.wait().succeeds().says("0 of 1 file, ");
        to.is_whole(&data);
    }
}

#[test]
fn the_wait_that_a_server_or_the_hub_asks_for_is_honoured() {
    for (name, value) in [("retry-after", "2"), ("ratelimit", "\"resolvers\";r=0;t=2")] {
        let (server, to, times) = (serving(b"x"), To::new(), Arc::new(Mutex::new(Vec::new())));
        let asked = times.clone();
        server.spoil(move |_| {
            let mut asked = asked.lock().unwrap();
            asked.push(Instant::now());
            let busy = Reply::new(429, "").header(name, value);
            (asked.len() == 1).then_some(Fault::Instead(busy))
        });
        summary(&mut to.download(&server.url("/f")));
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(2), "{name}");
    }
}

#[test]
fn max_rate_is_never_exceeded() {
    let (server, to, start) = (serving(&noise(7, 3 * MIB)), To::new(), Instant::now());
    summary(to.download(&server.url("/f")).arg("--max-rate=2Mi"));
    assert!(start.elapsed() >= Duration::from_millis(1400));
}

#[test]
fn an_address_that_nothing_listens_on_fails_soon() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let from = format!("http://{}/f?hunter2", closed.local_addr().unwrap());
    let output = To::new().download(&from).run().exits(1);
    let output = output.says("cannot connect to 127.0.0.1: connection refused");
    assert!(!output.stderr.contains("hunter2"));
}

#[test]
fn bad_usage_and_a_signal_exit_with_2() {
    let to = To::new();
    let output = to.download("s3://key:hunter2@bucket").run().exits(2);
    assert!(!output.says("FROM: ").stderr.contains("hunter2"));
    let server = serving(b"x");
    server.spoil_first(1, Fault::Silence);
    let download = to.download(&server.url("/f")).start();
    eventually("a request", || server.requests().iter().any(is_for_data));
    download.signal(Signal::TERM);
    download.wait().exits(2).says("stopped by a signal");
}

#[test]
fn the_summary_says_what_the_proof_was() {
    let (server, to) = (serving(b"x"), To::new());
    let mut download = nodegate();
    download
        .args(["download", &server.url("/f")])
        .arg(to.root());
    let proof = "is whole: 1 file, 1 B, 0 proved by checksum, 1 only by size and version; ";
    for work in ["fetched 1 file (1 B) in ", "nothing to fetch"] {
        download.run().succeeds().says(&format!("{proof}{work}"));
    }
}

#[test]
fn a_range_that_runs_to_the_end_and_mirrors_with_their_own_etags_both_work() {
    let data = files(8, [("f", 2 * MIB + 5)]);
    let (bytes, copy, served) = (data["f"].clone(), data["f"].clone(), Mutex::new(0));
    let generous = Server::start(move |request| {
        let mut request = request.clone();
        for (_, range) in request.headers.iter_mut().filter(|it| it.0 == "range") {
            *range = format!("{}-{}", range.split('-').next().unwrap(), bytes.len() - 1);
        }
        Reply::file(&request, &bytes, "\"v\"")
    });
    let mirrors = Server::start(move |request| {
        let mut served = served.lock().unwrap();
        *served += 1;
        Reply::file(request, &copy, &format!("\"{served}\""))
    });
    for server in [generous, mirrors] {
        let to = To::new();
        summary(&mut to.download(&server.url("/f")));
        to.is_whole(&data);
    }
}

#[test]
fn a_body_that_ends_with_its_connection_is_held_to_the_size_that_was_listed() {
    let server = Server::start(|it| Reply::new(200, vec![0; if is_for_data(it) { 4 } else { 9 }]));
    server.spoil_first(usize::MAX, Fault::NoLength);
    let to = To::new();
    to.download(&server.url("/f")).run().exits(1);
    to.has(&Files::new());
}

#[test]
fn a_journal_that_is_another_name_of_a_file_outside_is_not_written_to() {
    let (server, to, outside) = (serving(b"x"), To::new(), To::new());
    outside.write("f", b"mine");
    std::fs::create_dir_all(to.path(PARTIAL)).unwrap();
    std::fs::hard_link(outside.path("f"), to.path(PARTIAL).join("journal")).unwrap();
    summary(&mut to.download(&server.url("/f")));
    assert_eq!(outside.files()["f"], b"mine");
}
