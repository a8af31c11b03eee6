//! `dns`, against CoreDNS.

use std::net::UdpSocket;

use super::real_servers::free_addresses;
use super::*;

fn asking(server: impl ToString, name: &str) -> Value {
    json!({"dns": {"name": name, "server": server.to_string()}})
}

#[test]
fn a_name_passes_only_with_an_address_from_that_server() {
    let dir = scratch();
    let [v4, v6] = free_addresses();
    let port = v4.port();
    // Too many for a datagram, so the reply is truncated.
    let many: String = (1..100)
        .map(|host| format!("many A 127.0.1.{host}\n"))
        .collect();
    let zone = "$ORIGIN cluster.test.\n@ 60 SOA ns admin 1 60 60 60 60\n\
        four A 127.0.0.1\nsix AAAA ::1\nalias CNAME four\ntext TXT hello\n";
    write(dir.path().join("zone"), zone.to_owned() + &many);
    let corefile = format!(
        "cluster.test:{port} {{\n bind 127.0.0.1 ::1\n file zone\n}}\n\
         broken.test:{port} {{\n bind 127.0.0.1 ::1\n template ANY ANY {{\n rcode SERVFAIL\n }}\n}}\n"
    );
    write(dir.path().join("Corefile"), corefile);
    let coredns = tool("coredns").current_dir(dir.path()).start();
    coredns.await_log("CoreDNS-");
    expect(&[
        (asking(v4, "four.cluster.test"), "Pass", "has an address"),
        (asking(v6, "four.cluster.test."), "Pass", ""),
        (
            asking(format!("localhost:{port}"), "six.cluster.test"),
            "Pass",
            "",
        ),
        (asking(v4, "alias.cluster.test"), "Pass", ""),
        (asking(v4, "many.cluster.test"), "Pass", ""),
        (asking(v4, "text.cluster.test"), "Fail", "no address"),
        (asking(v4, "missing.cluster.test"), "Fail", "NXDOMAIN"),
        (asking(v4, "a.broken.test"), "Fail", "SERVFAIL"),
        // It is in /etc/hosts, which is not asked.
        (asking(v4, "localhost"), "Fail", "REFUSED"),
    ]);
    coredns.kill();
    expect(&[(
        asking(v4, "four.cluster.test"),
        "Fail",
        "connection refused",
    )]);
}

#[test]
fn a_lost_question_is_sent_again_and_an_echo_is_no_answer() {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let check = asking(server.local_addr().unwrap(), "a.test");
    server.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut question = [0; 512];
            server.recv(&mut question).unwrap();
            let (length, client) = server.recv_from(&mut question).unwrap();
            server.send_to(b"", client).unwrap();
            server.send_to(&question[..length], client).unwrap();
        });
        expect(&[(check, "Fail", "not a DNS reply")]);
    });
}
