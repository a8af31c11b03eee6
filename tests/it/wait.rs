//! `nodegate wait`.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::dataset::fixture::*;
use crate::support::*;

fn with(mut gate: Value, fields: Value) -> Value {
    merge(&mut gate, fields);
    gate
}

#[test]
fn it_prints_plain_lines_and_ends_when_every_gate_passes() {
    let data = Data::new();
    let gate = |name: &str| json!({"checks": [{"file": data.path(name), "name": name}]});
    let waiting = wait_for(&json!({"gates": {"first": gate("a"), "second": gate("b")}}));
    waiting.await_log("first: a");
    waiting.await_log("second: b");
    data.write("a", "");
    assert!(waiting.await_log("Pass").contains("first: a"));
    assert!(waiting.is_running());
    data.write("b", "");
    let output = waiting.wait().succeeds().says("every check passes");
    assert_eq!(output.stdout.lines().count(), 5, "{output:?}");
    assert!(!output.stdout.contains(['\x1b', '\r']));
}

#[test]
fn it_draws_a_bar_on_a_terminal() {
    let data = Data::new();
    data.write("a", "a");
    data.write(
        "../gate",
        data.gate(&data.list(&[("a", b"a"), ("b", b"b")]))
            .to_string(),
    );
    let command = format!("exec '{}' wait gate", nodegate().get_program().display());
    let terminal = Command::new("script")
        .args(["-qefc", &command, "/dev/null"])
        .env("TERM", "xterm")
        .current_dir(data.top())
        .start();
    eventually("a bar", || {
        terminal.stdout().contains(" 50%") && terminal.stdout().contains('█')
    });
    data.write("b", "b");
    terminal.wait().succeeds().says("2 of 2 files verified");
}

#[test]
fn a_timeout_fails_it_whatever_on_timeout_says() {
    let data = Data::new();
    for on_timeout in ["hold", "release", "deleteNode"] {
        let gate = with(
            data.gate(&json!({"marker": "_SUCCESS"})),
            json!({"timeout": "1s", "onTimeout": on_timeout}),
        );
        let output = wait_for(&gate).wait().exits(1);
        assert!(
            output.stderr.contains("timed out after 1s")
                && output.stderr.contains("_SUCCESS is missing"),
            "{output:?}"
        );
    }
}

#[test]
fn a_timeout_does_not_wait_for_a_long_interval_and_looks_once_more_first() {
    let server = HttpServer::answering(503);
    let gate = json!({"checks": [{"http": server.url("/"), "interval": "1h"}], "timeout": "2s"});
    wait_for(&gate).wait().exits(1);
    let ready = AtomicBool::new(false);
    server.answer_with(move |_| {
        if ready.swap(true, Ordering::SeqCst) {
            200
        } else {
            503
        }
        .into()
    });
    wait_for(&with(gate, json!({"timeout": "5s"})))
        .wait()
        .succeeds();
}

#[test]
fn paused_timeouts_do_not_end_it() {
    let data = Data::new();
    let gate = with(
        data.gate(&json!({"marker": "_SUCCESS"})),
        json!({"timeout": "1s"}),
    );
    let waiting = wait_for(&json!({"pauseTimeouts": true, "gates": {"data": gate}}));
    consistently("it waits", Duration::from_secs(3), || waiting.is_running());
    data.write("_SUCCESS", "");
    waiting.wait().succeeds();
}

#[test]
fn it_does_not_time_out_while_a_dataset_is_being_verified() {
    let data = Data::new();
    std::fs::File::create(data.path("a"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    let waiting = wait_for(&with(
        data.gate(&data.list(&[("a", b"a")])),
        json!({"timeout": "1s"}),
    ));
    waiting.await_log("verifying a");
    consistently("it waits", Duration::from_secs(2), || waiting.is_running());
    data.remove("a");
    waiting.wait().exits(1).says("timed out");
}

#[test]
fn stall_timeout_ends_it_only_once_the_download_stops() {
    let data = Data::new();
    let mut file = std::fs::File::create(data.path("a.incomplete")).unwrap();
    let waiting = wait_for(&with(
        data.gate(&json!({"marker": "_SUCCESS"})),
        json!({"stallTimeout": "3s"}),
    ));
    consistently("it waits", Duration::from_secs(5), || {
        file.write_all(b"more").is_ok() && waiting.is_running()
    });
    let stopped = Instant::now();
    waiting.wait().exits(1).says("made no progress for 3s");
    assert!(stopped.elapsed() > Duration::from_secs(2));
}

#[test]
fn an_earlier_pass_is_looked_at_again_when_the_last_check_passes() {
    let data = Data::new();
    let server = HttpServer::answering(200);
    let gate =
        json!({"checks": [{"http": server.url("/"), "interval": "1h"}, {"file": data.path("a")}]});
    let waiting = wait_for(&gate);
    waiting.await_log("Pass");
    server.answer(503);
    data.write("a", "");
    waiting.await_log("503");
    assert!(waiting.is_running());
}

#[test]
fn it_honours_the_success_threshold() {
    let server = HttpServer::answering(200);
    wait_for(
        &json!({"checks": [{"http": server.url("/"), "interval": "50ms", "successThreshold": 4}]}),
    )
    .wait()
    .succeeds();
    assert!(server.requests().len() >= 4);
}

#[test]
fn a_gate_that_cannot_be_used_exits_with_2() {
    wait_for(&json!({"checks": []})).wait().exits(2);
    wait_for(&json!({"checks": [{"exec": ["/dev/null"]}]}))
        .wait()
        .exits(2)
        .says("cannot be used");
}

/// Exiting with a code shows a handler, without which PID 1 would ignore the signal.
#[test]
fn a_signal_ends_it_with_2_even_in_the_middle_of_hashing() {
    let data = Data::new();
    std::fs::File::create(data.path("a"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    for signal in [Signal::TERM, Signal::INT] {
        let waiting = data.wait(&data.list(&[("a", b"a")]));
        waiting.await_log("verifying a");
        waiting.signal(signal);
        waiting.wait().exits(2).says("stopped by a signal");
    }
}

#[test]
fn a_signal_ends_it_while_it_waits_for_its_input() {
    let data = Data::new();
    Command::new("mkfifo")
        .arg(data.path("gate"))
        .run()
        .succeeds();
    let waiting = nodegate().arg("wait").arg(data.path("gate")).start();
    // Opening one end of a FIFO returns once the other is open.
    let _writer = std::fs::File::create(data.path("gate")).unwrap();
    waiting.signal(Signal::TERM);
    waiting.wait().exits(2);
}

#[test]
fn a_timeout_ends_it_even_before_the_node_has_been_read() {
    let node = Node::builder().create();
    let proxy = Proxy::to(cluster());
    proxy.add(Rule::on(|_| true).answer(503));
    let prepared = Agent::on(&node).through(&proxy).prepare();
    let agent = prepared.command();
    nodegate()
        .args(["wait", "-"])
        .envs(environment_of(&agent))
        .run_with_input("{checks: [label: a], timeout: 1s}")
        .exits(2)
        .says("timed out before the Node could be read");
}
