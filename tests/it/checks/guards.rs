//! The allow-lists for paths and programs, and what must never be repeated.
//!
//! Loopback is always allowed, so the rules for other addresses have unit tests instead.

use std::os::unix::fs::symlink;

use super::*;

const SECRET: &str = "hunter2";

#[test]
fn a_path_that_leaves_the_allowed_ones_is_refused_whether_or_not_it_exists() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    for name in [
        "allowed/inside",
        "allowed-not/file",
        "outside/file",
        "real/file",
    ] {
        write(at(name), "text");
    }
    for (link, target) in [
        ("allowed/to-inside", at("allowed/inside")),
        ("allowed/to-other-root", "../real/file".into()),
        ("allowed/to-file", at("outside/file")),
        ("allowed/to-nothing", at("outside/nothing")),
        ("allowed/to-directory", "../outside".into()),
        ("linked", at("real")),
    ] {
        symlink(target, at(link)).unwrap();
    }
    let server = HttpServer::answering(200);
    let file = |name| json!({"file": at(name)});
    let https = server.url("/").replace("http", "https");
    let refused = [
        file("outside/file"),
        file("outside/nothing"),
        file("allowed-not/file"),
        file("allowed/../outside/file"),
        file("outside/../allowed/inside"),
        file("nothing/../allowed/inside"),
        file("allowed/to-file"),
        file("allowed/to-nothing"),
        file("allowed/to-directory/file"),
        file("allowed/to-directory/*"),
        file("allowed/*/file"),
        file("*/inside"),
        json!({"file": {"path": at("outside/nothing"), "absent": true}}),
        json!({"file": {"path": at("allowed/to-file"), "contains": "text"}}),
        json!({"mount": at("allowed/to-directory")}),
        json!({"http": {"url": https, "caFile": at("allowed/to-file")}}),
        json!({"anyOf": [file("outside/file")]}),
    ];
    let allowed = [
        "allowed/inside",
        "allowed/to-inside",
        "allowed/to-other-root",
        "linked/file",
    ];
    let mut cases = refused
        .map(|check| (check, "Unusable", "--allow-path (chart value hostPaths)"))
        .to_vec();
    cases.extend(allowed.map(|name| (file(name), "Pass", "")));

    let node = Node::builder().gated("gate", gate_for(&cases)).create();
    let agent = Agent::on(&node)
        .allow_path(at("allowed"))
        .allow_path(at("linked"));
    let agent = agent.listen().start();
    await_verdicts(&agent, &cases);
    node.await_message("gate", "Invalid", "--allow-path");
    assert!(is_held(&node));
}

#[test]
fn with_no_host_path_no_file_can_be_looked_at() {
    let dir = scratch();
    let node = held_by([json!({"file": dir.path()})]);
    let _agent = Agent::on(&node).start();
    node.await_message("gate", "Invalid", "hostPaths");
    assert!(is_held(&node));
}

#[test]
fn a_program_runs_only_by_the_very_path_that_is_allowed() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    symlink("/bin/sh", at("sh")).unwrap();
    symlink("/bin/sh", at("sh2")).unwrap();
    fs::create_dir(at("sub")).unwrap();
    let touching = |program: &Path, trace| json!({"exec": [program, "-c", ": >\"$0\"", at(trace)]});
    let mut cases = vec![(touching(&at("sh"), "allowed"), "Pass", "")];
    for program in [at("sh2"), at("sub/../sh"), "/bin/sh".into()] {
        cases.push((touching(&program, "refused"), "Unusable", "--allow-exec"));
    }
    let node = Node::builder().gated("gate", gate_for(&cases)).create();
    let agent = Agent::on(&node)
        .allow_path(dir.path())
        .arg("--allow-exec")
        .arg(at("sh"));
    let agent = agent.listen().start();
    await_verdicts(&agent, &cases);
    node.await_message("gate", "Invalid", "allow.exec");
    assert!(at("allowed").exists() && !at("refused").exists());
}

#[test]
fn a_header_that_cannot_be_sent_is_refused_without_being_repeated() {
    let server = HttpServer::answering(200);
    for (headers, why) in [
        (
            format!(r#"{{Token: "{SECRET}\r\nExtra: 1"}}"#),
            "`token` has a line break",
        ),
        (
            format!(r#"{{Token: "{SECRET}\n"}}"#),
            "`token` has a line break",
        ),
        (format!("{{Token: [{SECRET}]}}"), "headers: expected"),
        (format!("'Token: {SECRET}'"), "headers: expected"),
        (format!("{{'Token: {SECRET}'}}"), "not a header's name"),
    ] {
        let gate = format!(
            "checks: [http: {{url: '{}', headers: {headers}}}]",
            server.url("/")
        );
        let output = nodegate().args(["check", "-"]).run_with_input(&gate);
        let output = output.exits(2).says(why);
        assert!(!(output.stdout + &output.stderr).contains(SECRET), "{gate}");
    }
    assert_eq!(server.hits(), 0);
}

#[test]
fn no_message_log_event_or_metric_repeats_contents_or_credentials() {
    let dir = scratch();
    let file = dir.path().join("file");
    write(&file, SECRET);
    write(
        dir.path().join("bad.pem"),
        format!("-----BEGIN {SECRET}-----\n{SECRET}\n"),
    );
    let server = HttpServer::with(|request| match &*request.path {
        "/away" => {
            let ourselves = request
                .header("host")
                .unwrap()
                .replace("127.0.0.1", "localhost");
            Answer::redirect(&format!("http://{ourselves}/{SECRET}"))
        }
        "/along" => Answer::redirect(&format!("/error?{SECRET}")),
        "/garbled" => Answer::from(200).header(&format!("{SECRET} ("), SECRET),
        "/error" => Answer::new(500, SECRET).header("reason", SECRET),
        _ => Answer::new(200, SECRET),
    });
    let get = |path, wanted| {
        let url = format!("http://user:{SECRET}@{}{path}?{SECRET}", server.address());
        json!({"http": {"url": url, "headers": {"Token": SECRET}, "contains": wanted}})
    };
    let https = server.url("/").replace("http", "https");
    let print = ["/bin/sh", "-c", "cat \"$0\"; cat \"$0\" >&2; exit 1"];
    let cases = [
        (
            json!({"file": {"path": file, "contains": SECRET}}),
            "Pass",
            "",
        ),
        (
            json!({"file": {"path": file, "contains": "other"}}),
            "Fail",
            "not contain",
        ),
        (
            json!({"dataset": {"path": dir.path(), "manifest": "file"}}),
            "Fail",
            "line 1",
        ),
        (
            json!({"http": {"url": https, "caFile": dir.path().join("bad.pem")}}),
            "Fail",
            "PEM",
        ),
        (
            json!({"exec": [print[0], print[1], print[2], file, SECRET]}),
            "Fail",
            "exited",
        ),
        (get("/", SECRET), "Pass", ""),
        (get("/", "other"), "Fail", "without the wanted text"),
        (get("/away", "other"), "Fail", "another host"),
        (get("/along", "other"), "Fail", "answered 500"),
        (get("/garbled", "other"), "Fail", "header"),
        (json!({"grpc": server.address()}), "Fail", "gRPC"),
    ];
    // From the file, so that the Node itself has no reason to hold the secret.
    let mut gate = gate_for(&cases);
    gate["timeout"] = "1s".into();
    let node = Node::builder().taint(&startup_taint("gate")).create();
    let agent = Agent::on(&node)
        .gates(json!({"gates": {"gate": gate}}))
        .allow_path(dir.path())
        .arg("--allow-exec=/bin/sh")
        .env("RUST_LOG", "trace")
        .listen()
        .start();
    await_verdicts(&agent, &cases);
    node.await_event("TimedOut");

    let metrics = agent.http_get("/metrics").1;
    assert!(metrics.contains("nodegate_check_passing{"), "{metrics}");
    let by_hand = expect(&cases);
    for said in [
        metrics,
        agent.http_get("/status").1,
        agent.logs(),
        node.get().to_string(),
        format!("{:?}", node.events()),
        by_hand.stdout + &by_hand.stderr,
    ] {
        // The second is how the URL's credentials travel.
        let leaks = |line: &&str| line.contains(SECRET) || line.contains("dXNlcjpodW50ZXIy");
        assert_eq!(said.lines().find(leaks), None);
    }
}
