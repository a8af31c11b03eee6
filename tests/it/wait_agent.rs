//! `nodegate wait --agent`, against a real agent and against servers that misbehave.

use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

fn wait_for_data(agent: impl ToString) -> Command {
    let mut command = nodegate();
    command.args(["wait", "--gate", "data", "--agent", &agent.to_string()]);
    command
}

#[test]
fn it_rides_out_an_agent_that_is_down_and_a_missing_gate_and_shows_what_it_waits_for() {
    // No other test uses this loopback address, so none can take the port meanwhile.
    let free = TcpListener::bind("127.97.93.1:0").unwrap().local_addr();
    let address = free.unwrap();
    let waiting = wait_for_data(address).start();
    waiting.await_log("cannot reach the agent");

    let node = Node::builder().taint(&startup_taint("data")).create();
    let _agent = Agent::on(&node).arg(format!("--listen={address}")).start();
    waiting.await_log("answered 404: this node has no gates");

    let switch = Switch::failing();
    node.set_gate("data", switch.gate());
    waiting.await_log("answered 503");
    assert!(waiting.is_running());

    switch.pass();
    waiting.wait().succeeds().says("every check passes");
}

#[test]
fn it_needs_no_ca_store_or_cluster_and_uses_no_proxy() {
    let (agent, proxy) = (HttpServer::answering(200), HttpServer::answering(502));
    let mut command = wait_for_data(agent.address());
    for name in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
        command.env(name, proxy.url(""));
    }
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "KUBECONFIG"] {
        command.env(name, "/nonexistent");
    }
    command.env("NODE_NAME", "n1").run().succeeds();
    assert_eq!((agent.hits(), proxy.hits()), (1, 0));
}

#[test]
fn it_reaches_an_agent_over_ipv6() {
    let node = Node::builder()
        .gated("data", json!({"checks": [{"condition": "Ready"}]}))
        .create();
    let agent = Agent::on(&node).arg("--listen=[::1]:0").start();
    wait_for_data(agent.address()).run().succeeds();
}

#[test]
fn only_a_200_ends_it_and_a_timeout_exits_1_with_the_last_answer() {
    let elsewhere = HttpServer::answering(200);
    let answers = [
        (Answer::new(503, "\x1b[2Jno data\n"), " [2Jno data"),
        (Answer::new(204, ""), "answered 204"),
        (Answer::redirect(&elsewhere.url("/")), "answered 30"),
        (Answer::new(500, vec![b'x'; 1 << 20]), "xxx…"),
    ];
    let started = answers.map(|(answer, words)| {
        let agent = HttpServer::answering(answer);
        let waiting = wait_for_data(agent.address()).arg("--timeout=5s").start();
        (agent, waiting, words)
    });
    for (_agent, waiting, words) in started {
        let output = waiting.wait().exits(1).says("timed out after 5s");
        assert!(output.stderr.contains(words), "{}", output.stderr);
        assert!(!output.stdout.contains('\x1b') && output.stderr.len() < 5000);
    }
    assert_eq!(elsewhere.hits(), 0);
}

#[test]
fn an_agent_that_never_answers_does_not_outlast_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = wait_for_data(silent.local_addr().unwrap());
    let output = command.arg("--timeout=200ms").run();
    output.exits(1).says("has not answered");
}

#[test]
fn a_signal_ends_it_with_2() {
    let agent = HttpServer::answering(Answer::new(503, "no data"));
    let waiting = wait_for_data(agent.address()).start();
    waiting.await_log("no data");
    waiting.signal(Signal::TERM);
    waiting.wait().exits(2).says("stopped by a signal");
}

#[test]
fn a_mistake_on_the_command_line_is_named() {
    for (words, cause) in [
        ("--agent 127.0.0.1", "--gate"),
        (
            "--agent 127.0.0.1 --gate a gate.yaml",
            "cannot be used with",
        ),
        ("--agent 127.0.0.1 --gate a/../healthz", "--gate: "),
        ("--agent $(HOST_IP) --gate a", "was not expanded"),
        ("--agent= --gate a", "write it like"),
        ("--agent 127.0.0.1 --gate a --timeout 30", "has no unit"),
        ("--agent 127.0.0.1 --gate a --timeout 0", "longer than 0s"),
        ("--timeout 1s gate.yaml", "--timeout"),
        ("--gate a", "<FILE>"),
    ] {
        let output = nodegate().arg("wait").args(words.split(' ')).run();
        output.exits(2).says(cause);
    }
}
