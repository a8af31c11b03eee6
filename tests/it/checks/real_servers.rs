//! `http` and `grpc` against etcd and kube-apiserver, over IPv4 and IPv6.

use std::net::{SocketAddr, TcpListener};

use super::*;

/// One port on IPv4 and IPv6. It is below the ephemeral range, so no client takes it meanwhile.
pub fn free_addresses() -> [SocketAddr; 2] {
    eventually_some("a free port", || {
        let port = fastrand::u16(10_000..20_000);
        let free = |host| TcpListener::bind((host, port)).ok()?.local_addr().ok();
        Some([free("127.0.0.1")?, free("::1")?])
    })
}

/// An etcd with its data in `dir`, serving clients at `urls`.
fn etcd(dir: &Path, urls: &[String], flags: &[&str]) -> Process {
    let urls = urls.join(",");
    let etcd = tool("etcd")
        .current_dir(dir)
        .args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--listen-peer-urls=unix://peer:1",
        ])
        .args([
            "--initial-advertise-peer-urls=unix://peer:1",
            "--initial-cluster=default=unix://peer:1",
        ])
        .args([
            "--listen-client-urls",
            &urls,
            "--advertise-client-urls",
            &urls,
        ])
        .args(flags)
        .start();
    etcd.await_log("ready to serve client requests");
    etcd
}

#[track_caller]
fn wait_until(checks: impl IntoIterator<Item = Value>) {
    let gate = gate_of(checks).to_string();
    nodegate()
        .args(["wait", "-"])
        .run_with_input(&gate)
        .succeeds();
}

/// Makes `NAME.crt` and `NAME.key` for both loopback addresses. Unless `options` name a CA it is
/// self-signed, and then marked as a CA itself, as openssl does by default.
fn certificate(dir: &Path, name: &str, options: &[&str]) {
    tool("openssl")
        .current_dir(dir)
        .args([
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
        ])
        .args([
            "-subj",
            &format!("/CN={name}"),
            "-addext",
            "subjectAltName=IP:127.0.0.1,IP:::1",
        ])
        .args([
            "-keyout",
            &format!("{name}.key"),
            "-out",
            &format!("{name}.crt"),
        ])
        .args(options)
        .run()
        .succeeds();
}

#[test]
fn etcd_is_healthy_by_http_and_by_grpc() {
    let dir = scratch();
    let addresses = free_addresses();
    let _etcd = etcd(
        dir.path(),
        &addresses.map(|address| format!("http://{address}")),
        &[],
    );
    wait_until(addresses.map(|address| json!({"grpc": address})));
    for address in addresses {
        let health =
            |text| json!({"http": {"url": format!("http://{address}/health"), "contains": text}});
        let unknown = json!({"grpc": {"address": address, "service": "unknown"}});
        expect(&[
            (json!({"grpc": address}), "Pass", "SERVING"),
            (
                json!({"grpc": format!("localhost:{}", address.port())}),
                "Pass",
                "SERVING",
            ),
            (unknown, "Fail", "does not know this service"),
            (health(r#""health":"true""#), "Pass", "answered 200"),
            (
                health(r#""health":"false""#),
                "Fail",
                "without the wanted text",
            ),
            (
                json!({"http": format!("http://{address}/nothing")}),
                "Fail",
                "answered 404",
            ),
            (
                json!({"http": {"url": format!("https://{address}/health"), "insecureSkipVerify": true}}),
                "Fail",
                "",
            ),
        ]);
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_as_its_own_ca_for_its_own_names() {
    let dir = scratch();
    certificate(dir.path(), "server", &[]);
    certificate(dir.path(), "other", &[]);
    let addresses = free_addresses();
    let urls = addresses.map(|address| format!("https://{address}"));
    let _etcd = etcd(
        dir.path(),
        &urls,
        &["--cert-file=server.crt", "--key-file=server.key"],
    );
    let trusting = |url: &str, ca| json!({"http": {"url": format!("{url}/health"), "caFile": dir.path().join(ca)}});
    wait_until(urls.each_ref().map(|url| trusting(url, "server.crt")));
    let by_name = format!("https://localhost:{}", addresses[0].port());
    expect(&[
        (trusting(&urls[0], "other.crt"), "Fail", "not trusted"),
        (
            trusting(&by_name, "server.crt"),
            "Fail",
            "not valid for name",
        ),
        (
            trusting(&urls[0], "server.key"),
            "Fail",
            "no PEM certificate",
        ),
        (trusting(&urls[0], "missing.crt"), "Fail", "does not exist"),
        (json!({"grpc": addresses[0]}), "Fail", "plaintext gRPC"),
    ]);
}

#[test]
fn grpc_over_tls_verifies_the_server_unless_told_not_to() {
    let dir = scratch();
    certificate(dir.path(), "server", &[]);
    certificate(dir.path(), "other", &[]);
    let [address, plain] = [free_addresses()[0], free_addresses()[1]];
    let urls = [
        format!("https://{address}"),
        format!("http://{plain}"),
        "unixs://tls:1".into(),
    ];
    let _etcd = etcd(
        dir.path(),
        &urls,
        &["--cert-file=server.crt", "--key-file=server.key"],
    );
    let over_tls = |address: SocketAddr, mut fields: Value| {
        merge(&mut fields, json!({"address": address, "tls": true}));
        json!({"grpc": fields})
    };
    let trusting = |ca| json!({"caFile": dir.path().join(ca)});
    wait_until([over_tls(address, trusting("server.crt"))]);
    let mut by_socket = trusting("server.crt");
    by_socket["socket"] = json!(dir.path().join("tls:1"));
    expect(&[
        (
            over_tls(address, json!({"insecureSkipVerify": true})),
            "Pass",
            "SERVING",
        ),
        (over_tls(address, by_socket), "Pass", "SERVING"),
        (
            over_tls(address, trusting("other.crt")),
            "Fail",
            "not trusted",
        ),
        (over_tls(plain, trusting("server.crt")), "Fail", ""),
        (json!({"grpc": address}), "Fail", "`tls: true`"),
    ]);
}

#[test]
fn http_and_grpc_reach_a_unix_socket_only_if_its_exact_path_is_allowed() {
    let dir = scratch();
    let _etcd = etcd(dir.path(), &["unix://etcd:1".into()], &[]);
    let at = |name| dir.path().join(name);
    std::os::unix::fs::symlink("etcd:1", at("alias")).unwrap();
    drop(std::os::unix::net::UnixListener::bind(at("stale")).unwrap());
    // The URL's host is not looked up.
    let http = |name| json!({"http": {"url": "http://etcd.invalid/health", "socket": at(name), "contains": "true"}});
    let grpc = |name| json!({"grpc": {"socket": at(name)}});
    let cases = [
        (http("etcd:1"), "Pass", "answered 200"),
        (grpc("etcd:1"), "Pass", "SERVING"),
        (http("stale"), "Fail", "connection refused"),
        (grpc("missing"), "Fail", "does not exist"),
        (http("alias"), "Unusable", "--allow-socket"),
        (grpc("alias"), "Unusable", "allow.sockets"),
    ];
    let node = Node::builder().gated("gate", gate_for(&cases)).create();
    let agent = Agent::on(&node)
        .values(json!({"allow": {"sockets": (["etcd:1", "stale", "missing"].map(at))}}))
        .allow_path(dir.path())
        .listen()
        .start();
    await_verdicts(&agent, &cases);
}

/// What holds for an API server at `url`, whose certificate comes from `ca_file`.
fn expect_api_server(url: &str, ca_file: &Path, token: &str) {
    let get = |path, mut fields: Value| {
        fields["url"] = format!("{url}{path}").into();
        json!({"http": fields})
    };
    let bearer = json!({"Authorization": format!("Bearer {token}")});
    let mut without_store = nodegate();
    without_store.env("SSL_CERT_FILE", "/dev/null");
    expect_with(
        &mut without_store,
        &[
            (
                get("/livez", json!({"caFile": ca_file, "contains": "ok"})),
                "Pass",
                "",
            ),
            (
                get("/livez", json!({"insecureSkipVerify": true})),
                "Pass",
                "",
            ),
            (get("/livez", json!({})), "Unusable", "`caFile`"),
            (
                get("/api", json!({"caFile": ca_file})),
                "Fail",
                "answered 403",
            ),
            (
                get("/api", json!({"caFile": ca_file, "headers": bearer})),
                "Pass",
                "",
            ),
            (json!({"http": url.replace("https", "http")}), "Fail", ""),
        ],
    );
    let dir = scratch();
    certificate(dir.path(), "other", &[]);
    for (store, verdict, part) in [
        (ca_file, "Pass", ""),
        (
            &dir.path().join("other.crt"),
            "Fail",
            "give its CA as `caFile`",
        ),
    ] {
        let case = (get("/livez", json!({})), verdict, part);
        expect_with(nodegate().env("SSL_CERT_FILE", store), &[case]);
    }
}

#[test]
fn the_api_server_is_trusted_by_its_own_ca_over_ipv4() {
    expect_api_server(&cluster().server, &cluster().ca_file(), &cluster().token);
}

#[test]
fn the_api_server_is_trusted_by_its_own_ca_over_ipv6() {
    let dir = scratch();
    certificate(dir.path(), "ca", &[]);
    let leaf = [
        "-CA",
        "ca.crt",
        "-CAkey",
        "ca.key",
        "-addext",
        "basicConstraints=CA:FALSE",
    ];
    certificate(dir.path(), "server", &leaf);
    write(
        dir.path().join("tokens.csv"),
        "token,admin,1,system:masters",
    );
    tool("openssl")
        .current_dir(dir.path())
        .args("ecparam -name prime256v1 -genkey -noout -out sa.key".split(' '))
        .run()
        .succeeds();
    let _etcd = etcd(dir.path(), &["unix://etcd:1".into()], &[]);
    let [_, address] = free_addresses();
    let _api_server = tool("kube-apiserver")
        .current_dir(dir.path())
        .args([
            "--etcd-servers=unix://etcd:1",
            "--bind-address=::1",
            "--advertise-address=::1",
        ])
        .arg(format!("--secure-port={}", address.port()))
        .args([
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
        ])
        .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
        .args([
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
        ])
        .args([
            "--service-account-issuer=nodegate",
            "--endpoint-reconciler-type=none",
        ])
        .arg("--service-cluster-ip-range=2001:db8::/112")
        .start();
    let (url, ca_file) = (format!("https://{address}"), dir.path().join("ca.crt"));
    wait_until([json!({"http": {"url": format!("{url}/readyz"), "caFile": ca_file}})]);
    expect_api_server(&url, &ca_file, "token");
}
