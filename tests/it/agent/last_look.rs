//! Checks that never pass together release nothing, and a release never opens the node in front of
//! a `continuous` gate that has yet to pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::dataset::fixture::wait_for;

/// Two checks that are never true together. The server is healthy only while the flag is absent,
/// and keeps its first answer back until the test lets it go.
struct Seesaw {
    dir: tempfile::TempDir,
    server: HttpServer,
    looked: Arc<AtomicBool>,
    may_answer: Arc<AtomicBool>,
}

impl Seesaw {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [looked, may_answer] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (flag, has_looked, go) = (dir.path().join("flag"), looked.clone(), may_answer.clone());
        let server = HttpServer::with(move |_| {
            let status = if flag.exists() { 503 } else { 200 };
            has_looked.store(true, SeqCst);
            eventually("leave to answer", || go.load(SeqCst));
            status.into()
        });
        Self {
            dir,
            server,
            looked,
            may_answer,
        }
    }

    fn gate(&self) -> Value {
        json!({"checks": [
            {"http": self.server.url("/"), "interval": "1h", "attemptTimeout": "5m"},
            {"file": self.dir.path().join("flag"), "name": "flag", "interval": "100ms"},
        ]})
    }

    /// Makes the flag while the first request is open. `await_flag` returns once it has been seen.
    fn tip(&self, await_flag: impl FnOnce()) {
        eventually("the first request", || self.looked.load(SeqCst));
        std::fs::write(self.dir.path().join("flag"), "").unwrap();
        await_flag();
        self.may_answer.store(true, SeqCst);
    }
}

#[test]
fn a_slow_pass_from_before_another_check_passed_releases_nothing() {
    let seesaw = Seesaw::new();
    let node = gated(seesaw.gate());
    let history = node.record();
    let agent = Agent::on(&node)
        .allow_path(seesaw.dir.path())
        .listen()
        .start();
    seesaw.tip(|| {
        eventually("the flag to be seen", || {
            agent.http_get("/status").1.contains("\"Pass\"")
        })
    });

    eventually("a decision", || {
        seesaw.server.hits() > 1 || !node.get().has_taint(TAINT)
    });
    assert_never_released(&history);
    await_waiting(&node);
    assert_never_released(&history);
}

#[test]
fn a_slow_pass_from_before_another_check_passed_does_not_end_wait() {
    let seesaw = Seesaw::new();
    let waiting = wait_for(&seesaw.gate());
    seesaw.tip(|| drop(waiting.await_log("Pass")));

    eventually("a decision", || {
        waiting.logs().contains("503") || !waiting.is_running()
    });
    assert!(waiting.is_running(), "{}", waiting.logs());
}

#[test]
fn one_write_swaps_the_startup_taint_for_the_hold_of_a_failing_continuous_gate() {
    let (first, health) = (Switch::failing(), Switch::failing());
    let patient = json!({"http": health.url(), "interval": "100ms", "failureThreshold": 1000});
    let node = Node::builder()
        .gated("first", first.gate())
        .gate("data", json!({"mode": "continuous", "checks": [patient]}))
        .create();
    let history = node.record();
    let _agent = Agent::on(&node).start();
    node.await_message("data", "NotEnforced", "503");

    first.pass();
    node.await_reason("first", "Released");
    history.always("the node has one taint", |node| node.taints().len() == 1);
    assert!(node.get().has_taint(HOLD));
    health.pass();
    assert!(await_released(&node).taints().is_empty());
}

#[test]
fn a_release_waits_while_a_continuous_gate_has_no_verdict() {
    let (first, health) = (Switch::passing(), Arc::new(AtomicBool::new(false)));
    let may_answer = health.clone();
    let server = HttpServer::with(move |_| {
        eventually("leave to answer", || may_answer.load(SeqCst));
        200.into()
    });
    let slow = json!({"http": server.url("/"), "attemptTimeout": "5m"});
    let node = Node::builder()
        .gated("data", first.gate())
        .gate("health", json!({"mode": "continuous", "checks": [slow]}))
        .create();
    let history = node.record();
    let _agent = Agent::on(&node).start();

    node.await_state("a decision", |node| {
        ["Blocked", "Released"].contains(&&*node.reason("data"))
    });
    assert_never_released(&history);
    node.await_message("data", "Blocked", "gate health");
    health.store(true, SeqCst);
    assert!(await_released(&node).taints().is_empty());
}
