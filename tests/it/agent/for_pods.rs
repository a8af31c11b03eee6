//! `GET /gates/NAME`: what the agent tells a pod that waits for a gate.

use tempfile::NamedTempFile;

use super::*;

/// A machine whose boot ID a test can change, while the Node keeps the one that it has.
struct Kernel(NamedTempFile);

impl Kernel {
    fn booted_as(id: &str) -> Self {
        let kernel = Self(NamedTempFile::new().unwrap());
        kernel.boot_as(id);
        kernel
    }

    fn boot_as(&self, id: &str) {
        std::fs::write(&self.0, format!("{id}\n")).unwrap();
    }

    fn agent(&self, node: &Node) -> AgentBuilder {
        let script = r#"mount --bind "$0" /proc/sys/kernel/random/boot_id; exec "$@""#;
        let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script];
        let file = self.0.path().to_str().unwrap();
        let agent = Agent::on(node).env("PATH", "/usr/bin:/bin").listen();
        agent.launcher(launcher.into_iter().chain([file]))
    }
}

fn boot_id(node: &Node) -> String {
    text(&node.get()["status"]["nodeInfo"]["bootID"]).to_owned()
}

/// Waits for this answer about the gate `data`. A 200 on the way to any other is a failure.
#[track_caller]
fn await_first(agent: &Agent, code: u16, words: &str) {
    eventually(&format!("{code} with {words:?}"), || {
        let (seen, body) = agent.http_get("/gates/data");
        assert!(seen != 200 || code == 200, "200 before {words:?}");
        seen == code && body.contains(words)
    });
}

#[track_caller]
fn await_code(agent: &Agent, code: u16) {
    eventually_eq("the answer", || agent.http_get("/gates/data").0, code);
}

#[test]
fn it_answers_503_with_the_reason_until_the_checks_pass_and_404_for_no_such_gate() {
    let switch = Switch::failing();
    let (node, proxy) = (gated(switch.gate()), Proxy::to(cluster()));
    proxy.go_down();
    let agent = Agent::on(&node).through(&proxy).listen().start();
    await_first(&agent, 503, "the Node has not been read");
    assert_eq!(agent.http_get("/gates/other").0, 503);

    proxy.come_up();
    await_first(&agent, 503, "answered 503");
    let (code, body) = agent.http_get("/gates/other");
    assert_eq!(code, 404);
    assert_says(&body, "only: data");

    switch.pass();
    await_first(&agent, 200, "ok");
    await_released(&node);
    node.set_gate("data", json!({"checks": [{"label": "absent"}]}));
    await_code(&agent, 503);
    node.remove_gate("data");
    await_first(&agent, 404, "no gates");
}

#[test]
fn a_release_by_hand_or_on_a_timeout_is_no_pass() {
    for on_timeout in ["hold", "release"] {
        let switch = Switch::failing();
        let node = gated(switch.gate_with(json!({"timeout": "1s", "onTimeout": on_timeout})));
        let mut agent = Agent::on(&node).listen().start();
        let words = if on_timeout == "hold" {
            node.await_reason("data", "TimedOut");
            node.remove_taint(TAINT);
            "released by hand"
        } else {
            "released on a timeout"
        };
        await_first(&agent, 503, words);
        agent.restart();
        await_first(&agent, 503, "answered 503");
        switch.pass();
        await_first(&agent, 200, "ok");
    }
}

#[test]
fn a_startup_gate_stays_passed_through_a_restart_and_a_reboot() {
    let switch = Switch::passing();
    let (node, kernel) = (gated(switch.gate()), Kernel::booted_as("first"));
    let mut agent = kernel.agent(&node).start();
    await_released(&node);
    switch.fail();
    let attempts = switch.attempts();

    kernel.boot_as("second");
    agent.restart();
    await_first(&agent, 200, "ok");
    assert_eq!(switch.attempts(), attempts);
}

#[test]
fn a_reboot_counts_before_the_kubelet_reports_it_and_a_restart_does_not() {
    let switch = Switch::passing();
    let node = gated(switch.gate_with(json!({"mode": "boot"})));
    let kernel = Kernel::booted_as(&boot_id(&node));
    let mut agent = kernel.agent(&node).start();
    await_released(&node);
    switch.fail();
    agent.restart();
    await_first(&agent, 200, "ok");

    let history = node.record();
    kernel.boot_as("second");
    agent.restart();
    await_first(&agent, 503, "answered 503");
    assert_says(&agent.http_get("/gates/data").1, "since the machine booted");
    switch.pass();
    await_first(&agent, 200, "ok");
    history.always("holds follow the Node", |node| node.taints().is_empty());

    switch.fail();
    node.patch_status(json!({"nodeInfo": {"bootID": "second"}}));
    node.await_taint(HOLD);
    await_first(&agent, 503, "held again after a reboot");
    switch.pass();
    await_first(&agent, 200, "ok");
}

#[test]
fn a_continuous_gate_is_not_passed_while_it_holds_the_node_again() {
    let switch = Switch::passing();
    let node = gated(switch.gate_with(json!({"mode": "continuous"})));
    let agent = Agent::on(&node).listen().start();
    await_released(&node);
    await_first(&agent, 200, "ok");
    switch.fail();
    node.await_taint(HOLD);
    await_first(&agent, 503, "held for a failing check");
    switch.pass();
    await_first(&agent, 200, "ok");
}

#[test]
fn a_pass_that_the_first_release_recorded_counts_only_in_the_same_boot() {
    let node = upgrade::restore("passed");
    let (kernel, proxy) = (Kernel::booted_as(&boot_id(&node)), Proxy::to(cluster()));
    let mut agent = kernel.agent(&node).through(&proxy).start();
    await_first(&agent, 200, "ok");

    kernel.boot_as("second");
    agent.restart();
    await_first(&agent, 503, "label ready");
    node.label("ready", "yes");
    await_first(&agent, 200, "ok");
    assert!(proxy.writes().is_empty(), "{:?}", proxy.writes());
}
