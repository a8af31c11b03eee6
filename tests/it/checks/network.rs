//! `http`, `tcp` and `grpc`, against servers that misbehave on request.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::TcpSocket;

use super::sandbox::Mounts;
use super::*;

const MIB: usize = 1 << 20;

/// Keeps `address` for this test, and has it refuse connections.
fn reserve(address: SocketAddr) -> Option<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    };
    socket.ok().filter(|socket| socket.bind(address).is_ok())
}

/// Listens on a port of `host`, which is reserved on `other`.
fn listen_only_on(host: &str, other: &str) -> (SocketAddr, impl Sized + use<>) {
    eventually_some("a port that is free on both", || {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let twin = reserve(SocketAddr::new(other.parse().unwrap(), address.port()))?;
        Some((address, (listener, twin)))
    })
}

fn get(server: &HttpServer, path: &str, mut fields: Value) -> Value {
    fields["url"] = server.url(path).into();
    json!({"http": fields})
}

#[test]
fn http_passes_on_2xx_or_on_a_listed_status_alone() {
    let server = HttpServer::with(|request| request.path[1..].parse::<u16>().unwrap().into());
    let plain = |path| json!({"http": server.url(path)});
    let listing = |path| get(&server, path, json!({"status": [401, 503]}));
    expect(&[
        (plain("/200"), "Pass", "answered 200"),
        (plain("/299"), "Pass", "answered 299"),
        (plain("/304"), "Fail", "answered 304"),
        (plain("/404"), "Fail", "answered 404"),
        (plain("/503"), "Fail", "answered 503"),
        (listing("/503"), "Pass", "answered 503"),
        (listing("/200"), "Fail", "answered 200"),
    ]);
}

#[test]
fn contains_searches_the_first_mebibyte_of_an_accepted_answer() {
    let server = HttpServer::with(|request| match &*request.path {
        "/just" => Answer::new(200, "x".repeat(MIB - 5) + "ready, and more"),
        "/late" => Answer::new(200, "x".repeat(MIB - 4) + "ready"),
        "/header" => Answer::from(200).header("state", "ready"),
        _ => Answer::new(500, "ready"),
    });
    let ready = |path| get(&server, path, json!({"contains": "ready"}));
    expect(&[
        (ready("/just"), "Pass", ""),
        (ready("/late"), "Fail", "first 1 MiB"),
        (ready("/header"), "Fail", "without the wanted text"),
        (ready("/error"), "Fail", "answered 500"),
    ]);
}

#[test]
fn a_request_carries_its_headers_and_credentials_and_takes_no_proxy() {
    let (server, proxy) = (HttpServer::answering(200), HttpServer::answering(502));
    let url = format!("http://user:word@{}/ready?deep=1", server.address());
    let headers = json!({"Host": "store.example", "X-Node": "n1", "User-Agent": "mine"});
    let mut command = nodegate();
    for name in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
        command.env(name, proxy.url(""));
    }
    expect_with(
        &mut command,
        &[(
            json!({"http": {"url": url, "headers": headers}}),
            "Pass",
            "",
        )],
    );

    let [request] = &server.requests()[..] else {
        panic!("not one request: {:?}", server.requests());
    };
    assert_eq!(
        (&*request.method, &*request.target),
        ("GET", "/ready?deep=1")
    );
    assert_eq!(request.header("host"), Some("store.example"));
    assert_eq!(request.header("x-node"), Some("n1"));
    assert_eq!(request.header("user-agent"), Some("mine"));
    assert_eq!(request.header("authorization"), Some("Basic dXNlcjp3b3Jk"));
    assert_eq!(proxy.hits(), 0);
}

#[test]
fn redirects_are_followed_on_the_same_host_only() {
    let (neighbour, elsewhere) = (HttpServer::answering(204), HttpServer::answering(200));
    let other_port = neighbour.url("/");
    let other_host = format!("http://localhost:{}/", elsewhere.address().port());
    let server = HttpServer::with(move |request| match &*request.path {
        "/relative" => Answer::redirect("busy"),
        "/port" => Answer::redirect(&other_port),
        "/host" => Answer::redirect(&other_host),
        "/no-scheme" => Answer::redirect(&other_host["http:".len()..]),
        "/scheme" => Answer::redirect(&other_port.replace("http", "ftp")),
        "/loop" => Answer::redirect("/loop"),
        "/broken" => Answer::redirect("http://["),
        _ => 503.into(),
    });
    let plain = |path| json!({"http": server.url(path)});
    expect(&[
        (plain("/relative"), "Fail", "answered 503"),
        (plain("/port"), "Pass", "answered 204"),
        (plain("/host"), "Fail", "--allow-host"),
        (plain("/no-scheme"), "Fail", "another host"),
        (plain("/scheme"), "Fail", "less safe"),
        (plain("/loop"), "Fail", "more than 10"),
        (plain("/broken"), "Fail", "not a URL"),
        (
            get(&server, "/host", json!({"status": [302]})),
            "Pass",
            "answered 302",
        ),
    ]);
    assert_eq!(elsewhere.hits(), 0);
}

#[test]
fn a_server_that_is_absent_silent_or_of_another_protocol_fails() {
    let reserved = reserve("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = reserved.local_addr().unwrap();
    let (silent, rude) = (
        HttpServer::answering(Answer::Hang),
        HttpServer::answering(Answer::Close),
    );
    let hasty = |kind: &str, target: String| json!({kind: target, "attemptTimeout": "200ms"});
    expect(&[
        (json!({"tcp": closed}), "Fail", "connection refused"),
        (json!({"grpc": closed}), "Fail", "connection refused"),
        (
            json!({"http": format!("http://{closed}")}),
            "Fail",
            "connection refused",
        ),
        (json!({"http": rude.url("/")}), "Fail", "closed"),
        (json!({"grpc": rude.address()}), "Fail", "no health reply"),
        (
            hasty("http", silent.url("/")),
            "Fail",
            "no answer within 200ms",
        ),
        (
            hasty("grpc", silent.address().to_string()),
            "Fail",
            "no answer within 200ms",
        ),
    ]);
}

#[test]
fn tcp_connects_over_either_family_by_address_or_by_name() {
    let (v4, _sockets) = listen_only_on("127.0.0.1", "::1");
    let (v6, _sockets) = listen_only_on("::1", "127.0.0.1");
    let (dir, mounts) = (scratch(), Mounts::new());
    mounts.run(
        dir.path(),
        "printf '127.0.0.1 store.example\\n' >hosts; mount --bind hosts /etc/hosts
        echo 'hosts: files' >nsswitch; mount --bind nsswitch /etc/nsswitch.conf",
    );
    let by_name = |name, port| json!({"tcp": format!("{name}:{port}")});
    let server = HttpServer::answering(200);
    let url = format!("http://Store.Example:{}", server.address().port());
    expect_with(
        &mut mounts.nodegate(),
        &[
            (json!({"tcp": v4}), "Pass", "connected"),
            (json!({"tcp": {"address": v6}}), "Pass", "connected"),
            (by_name("localhost", v4.port()), "Pass", ""),
            (by_name("localhost", v6.port()), "Pass", ""),
            (by_name("store.example", v4.port()), "Pass", ""),
            (
                by_name("unknown.example", v4.port()),
                "Fail",
                "cannot resolve",
            ),
            (json!({"http": url}), "Pass", ""),
        ],
    );
}

#[test]
fn attempts_at_a_silent_server_leave_no_connection_open() {
    let silent = HttpServer::answering(Answer::Hang);
    let hasty = |kind: &str, target: Value| json!({kind: target, "interval": "50ms", "attemptTimeout": "100ms"});
    let node = held_by([
        hasty("http", json!(silent.url("/"))),
        hasty("grpc", json!(silent.address())),
    ]);
    let agent = Agent::on(&node).start();
    eventually("many attempts", || silent.hits() >= 30);
    node.set_gate("gate", gate_of([json!({"memory": {"minTotal": 1}})]));
    node.await_reason("gate", "Released");

    let established = format!(":{:04X} 01 ", silent.address().port());
    let connections = || {
        fs::read_to_string("/proc/net/tcp")
            .unwrap()
            .matches(&established)
            .count()
    };
    eventually_eq("the open connections", connections, 0);
    assert!(agent.is_running());
}

#[test]
fn the_agent_counts_passes_in_a_row_at_the_nodes_own_address() {
    let seen = AtomicUsize::new(0);
    let server = HttpServer::with(move |_| match seen.fetch_add(1, Ordering::SeqCst) {
        2 => 503.into(),
        _ => 200.into(),
    });
    let url = format!("http://$(NODE_IP):{}/$(NODE_NAME)", server.address().port());
    let node = held_by([json!({"http": url, "interval": "50ms", "successThreshold": 3})]);
    let _agent = Agent::on(&node).start();
    node.await_reason("gate", "Released");
    assert!(server.hits() >= 6);
    assert_eq!(server.requests()[0].path, format!("/{}", node.name));
}
