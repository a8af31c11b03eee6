//! The agent's `/healthz`, `/readyz`, `/status` and `/metrics`.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::dataset::fixture::Data;
use crate::support::*;

fn metrics(agent: &Agent) -> String {
    let (code, page) = agent.http_get("/metrics");
    assert_eq!(code, 200);
    page
}

fn value(agent: &Agent, series: &str) -> Option<f64> {
    let page = metrics(agent);
    let found = page
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.map(|value| value.parse().unwrap())
}

#[track_caller]
fn await_value(agent: &Agent, series: &str, expected: f64) {
    eventually_eq(series, || value(agent, series), Some(expected));
}

fn status(agent: &Agent) -> Value {
    serde_json::from_str(&agent.http_get("/status").1).unwrap()
}

fn connect(agent: &Agent) -> TcpStream {
    let stream = TcpStream::connect(agent.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn waiting_node() -> Node {
    Node::builder()
        .gated("data", json!({"checks": [{"label": "ready"}]}))
        .create()
}

#[test]
fn it_is_healthy_with_no_api_server_and_ready_once_it_has_read_a_node_that_still_waits() {
    let (node, proxy) = (waiting_node(), Proxy::to(cluster()));
    proxy.go_down();
    let agent = Agent::on(&node).through(&proxy).listen().start();
    let unanswered = r#"nodegate_api_requests_total{verb="list",code="none"}"#;
    eventually("a failed call", || value(&agent, unanswered).is_some());
    assert_eq!(agent.http_get("/healthz").0, 200);
    assert_eq!(agent.http_get("/readyz").0, 503);
    assert_eq!(status(&agent), json!({"ready": false, "gates": []}));

    proxy.come_up();
    node.await_reason("data", "Waiting");
    assert_eq!(agent.http_get("/readyz").0, 200);
    proxy.go_down();
    eventually("the outage to be seen", || {
        status(&agent)["gates"][0]["checks"][0]["verdict"] == "Pending"
    });
    assert_eq!(agent.http_get("/healthz").0, 200);
    assert_eq!(agent.http_get("/readyz").0, 200);
}

#[test]
fn status_says_what_the_condition_says_and_each_verdict() {
    let node = waiting_node();
    let agent = Agent::on(&node).listen().start();
    let waiting = node.await_reason("data", "Waiting");
    let since = &waiting.object["lastTransitionTime"];
    eventually("the condition's time", || {
        status(&agent)["gates"][0]["since"] == *since
    });
    let report = status(&agent);
    let why = text(&report["gates"][0]["checks"][0]["message"]);
    assert!(
        !why.is_empty() && waiting.message.ends_with(why),
        "{report}"
    );
    let gate = json!({
        "node": node.name, "name": "data", "reason": "Waiting", "since": since, "message": waiting.message,
        "checks": [{"name": "label ready", "verdict": "Fail", "message": why}],
    });
    assert_eq!(report, json!({"ready": false, "gates": [gate]}));
    node.label("ready", "yes");
    eventually("ready", || status(&agent)["ready"] == true);
    assert_eq!(status(&agent)["gates"][0]["checks"][0]["verdict"], "Pass");
}

#[test]
fn metrics_follow_a_download_and_pass_promtool() {
    let data = Data::new();
    let mut gate = data.gate(&data.list(&[("a", b"123"), ("b", b"45")]));
    gate["checks"][0]["name"] = r#"é "x" \"#.into();
    gate["checks"][0]["dataset"]["minSize"] = 5.into();
    // So that its check runs on after the release.
    gate["mode"] = "continuous".into();
    let labels = r#"gate="data",check="é \"x\" \\""#;
    let dataset = |unit, state| format!(r#"nodegate_dataset_{unit}{{{labels},state="{state}"}}"#);
    let state = |reason| format!(r#"nodegate_gate_state{{gate="data",reason="{reason}"}}"#);
    let (passing, wait) = (
        format!("nodegate_check_passing{{{labels}}}"),
        r#"nodegate_gate_wait_seconds{gate="data"}"#,
    );
    data.write("a", "123");
    let node = Node::builder()
        .gated("data", gate)
        .taint(&startup_taint("forgotten"))
        .create();
    let agent = Agent::on(&node).allow_path(data.top()).listen().start();

    node.await_reason("data", "Waiting");
    for (series, expected) in [
        (dataset("files", "done"), 1.0),
        (dataset("files", "total"), 2.0),
        (dataset("bytes", "done"), 3.0),
        (dataset("bytes", "total"), 5.0),
        (state("Waiting"), 1.0),
        (state("Released"), 0.0),
        (passing.clone(), 0.0),
        ("nodegate_ungated_taints".into(), 1.0),
        (
            format!(
                r#"nodegate_build_info{{version="{}"}}"#,
                env!("CARGO_PKG_VERSION")
            ),
            1.0,
        ),
    ] {
        await_value(&agent, &series, expected);
    }
    assert!(
        value(
            &agent,
            &format!("nodegate_check_duration_seconds{{{labels}}}")
        ) > Some(0.0)
    );
    assert!(
        value(
            &agent,
            r#"nodegate_api_requests_total{verb="patch",code="200"}"#
        ) >= Some(1.0)
    );
    let waited = value(&agent, wait).unwrap();
    eventually("the wait to grow", || value(&agent, wait) > Some(waited));
    let judged = tool("promtool")
        .args(["check", "metrics"])
        .run_with_input(&metrics(&agent))
        .succeeds();
    assert_eq!(judged.stderr, "");

    data.write("b", "45");
    await_value(&agent, &state("Released"), 1.0);
    await_value(&agent, &dataset("bytes", "done"), 5.0);
    assert_eq!(value(&agent, &state("Waiting")), Some(0.0));
    assert_eq!(value(&agent, &passing), Some(1.0));
    assert!(value(&agent, wait) > Some(waited));
    assert_eq!(value(&agent, wait), value(&agent, wait));
}

#[test]
fn series_go_with_their_check_and_their_gate() {
    let node = waiting_node();
    let agent = Agent::on(&node).listen().start();
    await_value(
        &agent,
        r#"nodegate_check_passing{gate="data",check="label ready"}"#,
        0.0,
    );
    node.set_gate("data", json!({"checks": [{"label": "other"}]}));
    await_value(
        &agent,
        r#"nodegate_check_passing{gate="data",check="label other"}"#,
        0.0,
    );
    assert!(!metrics(&agent).contains("label ready"));
    node.remove_gate("data");
    eventually("the gate's series to go", || {
        !metrics(&agent).contains("gate=\"")
    });
}

#[test]
fn the_alerts_and_the_manual_name_what_the_agent_serves() {
    let node = waiting_node();
    let agent = Agent::on(&node).gates("gates: [").listen().start();
    await_value(
        &agent,
        r#"nodegate_gate_state{gate="agent",reason="Invalid"}"#,
        1.0,
    );
    let page = metrics(&agent);
    let read = |path| std::fs::read_to_string(repo_path(path)).unwrap();
    let names = |text: &str| -> std::collections::BTreeSet<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words
            .filter(|word| word.starts_with("nodegate_"))
            .map(str::to_owned)
            .collect()
    };
    assert_eq!(names(&read("docs/metrics.md")), names(&page));

    let alerts = helm_template("nodegate", "nodegate-system")
        .args([
            "--set=prometheusRule.enabled=true",
            "--show-only=templates/alerts.yaml",
        ])
        .run()
        .succeeds()
        .stdout;
    assert!(names(&alerts).is_subset(&names(&page)), "{alerts}");
    let matchers = alerts.split("reason=~\"").skip(1);
    let reasons: Vec<&str> = matchers
        .flat_map(|rest| rest.split('"').next().unwrap().split('|'))
        .collect();
    assert!(!reasons.is_empty());
    for reason in reasons {
        assert!(page.contains(&format!("reason=\"{reason}\"")), "{reason}");
    }
}

#[test]
fn other_requests_get_a_short_answer() {
    let node = waiting_node();
    let agent = Agent::on(&node).listen().start();
    for (request, answer) in [
        ("GET /other HTTP/1.1", "404"),
        ("POST /status HTTP/1.1", "405"),
        ("HEAD /metrics?a=b HTTP/1.0", "200"),
        ("hello", "400"),
    ] {
        let (mut stream, mut reply) = (connect(&agent), String::new());
        stream
            .write_all(format!("{request}\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(answer), "{request}: {reply}");
        assert!(reply.len() < 300, "{reply}");
    }
}

#[test]
fn slow_and_endless_requests_are_cut_off_and_delay_neither_a_probe_nor_a_release() {
    let node = waiting_node();
    let agent = Agent::on(&node).listen().start();
    node.await_reason("data", "Waiting");
    let slow: Vec<TcpStream> = (0..200)
        .map(|_| {
            let mut stream = connect(&agent);
            stream
                .write_all(b"GET /metrics HTTP/1.1\r\nSlow: ")
                .unwrap();
            stream
        })
        .collect();
    let is_timeout = |error: &std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
    for head in [
        "GET /status HTTP/1.1\r\nEndless: ",
        "GET /status HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n",
    ] {
        let mut stream = connect(&agent);
        stream.write_all(head.as_bytes()).unwrap();
        // Far more than the sockets' buffers can swallow.
        let refusal = (0..1024).find_map(|_| stream.write_all(&[b'a'; 1 << 16]).err());
        assert!(refusal.is_some_and(|error| !is_timeout(&error)), "{head}");
    }
    assert_eq!(agent.http_get("/healthz").0, 200);
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", agent.pid()))
        .unwrap()
        .count();
    assert!(descriptors < 100, "{descriptors} descriptors are open");

    node.label("ready", "yes");
    node.await_reason("data", "Released");
    for mut stream in slow {
        assert!(
            !stream
                .read_to_end(&mut Vec::new())
                .is_err_and(|error| is_timeout(&error))
        );
    }
}
