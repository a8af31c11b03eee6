//! An agent that is short of descriptors, threads or memory, or whose log nobody reads.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::sandbox::Mounts;
use super::*;

/// A gates file of `gates` gates, `g0` and so on, each with 64 of this check.
fn many(gates: usize, mode: &str, check: Value) -> Value {
    let checks = (0..64).map(|index| {
        let mut check = check.clone();
        check["name"] = format!("c{index}").into();
        check
    });
    let mut gate = gate_of(checks);
    gate["mode"] = mode.into();
    let gates = (0..gates).map(|index| (format!("g{index}"), gate.clone()));
    json!({"gates": serde_json::Map::from_iter(gates)})
}

#[test]
fn more_healthy_checks_than_descriptors_never_taint_a_node() {
    let server = HttpServer::with(|_| {
        std::thread::sleep(Duration::from_millis(200));
        200.into()
    });
    let node = Node::builder().create();
    let history = node.record();
    let check = json!({"http": server.url("/"), "interval": "50ms", "failureThreshold": 1});
    let agent = Agent::on(&node)
        .launcher(["prlimit", "--nofile=256:256"])
        .gates(many(5, "continuous", check))
        .listen()
        .start();
    eventually("four rounds of attempts", || server.hits() > 4 * 320);
    assert_eq!(agent.http_get("/healthz").0, 200);
    history.always("no taint is on", |node| node.taints().is_empty());
}

#[test]
fn with_no_descriptor_left_every_kind_says_so_and_none_fails() {
    let dir = scratch();
    write(dir.path().join("marker"), "");
    let server = HttpServer::answering(200);
    let address = server.address().to_string();
    let checks = [
        json!({"file": dir.path().join("marker")}),
        json!({"http": server.url("/")}),
        json!({"tcp": address}),
        json!({"exec": ["/bin/true"]}),
        json!({"process": "nodegate"}),
        json!({"grpc": address}),
        json!({"mount": dir.path()}),
    ];
    let node = held_by(checks.into_iter().chain([never()]));
    let agent = Agent::on(&node)
        .allow_path(dir.path())
        .arg("--allow-exec=/bin/true")
        .listen()
        .start();
    await_verdicts(
        &agent,
        &[0; 5].map(|_| (json!("a healthy check"), "Pass", "")),
    );
    node.await_reason("gate", "Waiting");

    let limit = |current| {
        let limit = Rlimit {
            current: Some(current),
            maximum: Some(1024),
        };
        prlimit(Pid::from_raw(agent.pid() as i32), Resource::Nofile, limit).unwrap();
    };
    limit(3);
    let message = agent.await_log("out of file descriptors");
    assert!(message.contains("ulimit"), "{message}");
    let hits = server.hits();
    consistently("nothing can be reached", Duration::from_secs(3), || {
        server.hits() <= hits + 2
    });
    limit(1024);
    await_verdicts(
        &agent,
        &[0; 5].map(|_| (json!("a healthy check"), "Pass", "")),
    );
    for blame in ["too many open files", "not running"] {
        let logs = agent.logs();
        let mut about_the_gate = logs.lines().filter(|line| line.contains("gate gate:"));
        assert!(!about_the_gate.any(|line| line.contains(blame)), "{logs}");
    }
}

#[test]
fn with_no_thread_to_be_had_a_check_is_unusable() {
    let dir = scratch();
    // No thread can get a stack of this size.
    let mut starved = nodegate();
    starved.env("RUST_MIN_STACK", (1u64 << 60).to_string());
    let checks = [
        json!({"file": dir.path()}),
        json!({"mount": dir.path()}),
        json!({"exec": ["/bin/true"]}),
        json!({"process": "nodegate"}),
        json!({"memory": {"minTotal": 1}}),
    ];
    expect_with(
        &mut starved,
        &checks.map(|check| (check, "Unusable", "cannot start a thread")),
    );
}

#[test]
fn a_program_that_is_killed_for_lack_of_memory_is_unusable() {
    // Only root can set a memory limit, so each program counts its own death, as the kernel would.
    let (dir, mounts) = (scratch(), Mounts::new());
    mounts.run(
        dir.path(),
        "echo oom_kill 0 >vmstat; mount --bind vmstat /proc/vmstat",
    );
    for (script, outcome, message) in [
        ("kill -KILL $$", "Fail", "signal 9"),
        ("echo oom_kill 1 >/proc/vmstat; exit 3", "Fail", "with 3"),
        (
            "echo oom_kill 2 >/proc/vmstat; kill -KILL $$",
            "Unusable",
            "out of memory",
        ),
    ] {
        let check = json!({"exec": ["/bin/sh", "-c", script]});
        expect_with(&mut mounts.nodegate(), &[(check, outcome, message)]);
    }
}

#[test]
fn searching_many_slow_bodies_fits_in_a_small_part_of_the_charts_memory() {
    const BODY: usize = 1_000_000;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(256) {
            std::thread::spawn(move || {
                let _ = stream.read(&mut [0; 4096]);
                let length = BODY + "ready".len();
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n"
                )?;
                stream.write_all(&vec![b'x'; BODY])?;
                stream.write_all(b"rea")?;
                std::thread::sleep(Duration::from_secs(2));
                stream.write_all(b"dy")
            });
        }
    });
    let node = (0..4)
        .fold(Node::builder(), |node, index| {
            node.taint(&startup_taint(&format!("g{index}")))
        })
        .create();
    let check = json!({"http": {"url": url, "contains": "ready"}, "interval": "1h"});
    let mut gates = many(4, "startup", check);
    // With no release, there is no last look to ask for a body again.
    for gate in gates["gates"].as_object_mut().unwrap().values_mut() {
        gate["checks"][63] = never();
    }
    let agent = Agent::on(&node).gates(gates).listen().start();
    eventually_eq(
        "the checks that pass",
        || agent.http_get("/status").1.matches(r#""Pass""#).count(),
        252,
    );
    let peak = process_figure(agent.pid(), "VmHWM") / 1024;
    assert!(peak < 128, "{peak} MiB");
}

#[test]
fn a_log_that_nobody_reads_stops_no_release_no_probe_and_no_exit() {
    let dir = scratch();
    let pipe = dir.path().join("log");
    rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    let unread = rustix::fs::open(
        &pipe,
        OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .unwrap();
    while rustix::io::write(&unread, &[b'x'; 4096]).is_ok() {}
    // No other test uses this loopback address, so none can take the port meanwhile.
    let address = TcpListener::bind("127.97.93.2:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let get = |path: &str| {
        let url = format!("http://{address}{path}");
        tool("curl")
            .args(["--silent", "--max-time", "20", &url])
            .run()
            .stdout
    };

    let check = Switch::failing();
    let node = Node::builder().gated("gate", check.gate()).create();
    let agent = Agent::on(&node)
        .launcher([
            "sh",
            "-c",
            r#"exec "$@" >"$0" 2>&1"#,
            pipe.to_str().unwrap(),
        ])
        .env("RUST_LOG", "trace")
        .arg(format!("--listen={address}"))
        .start();
    eventually("lines to be dropped", || {
        let metrics = get("/metrics");
        let mut counts = metrics
            .lines()
            .filter_map(|line| line.strip_prefix("nodegate_log_lines_dropped_total "));
        counts.any(|count| count != "0")
    });
    check.pass();
    node.await_reason("gate", "Released");
    assert_eq!(get("/healthz"), "ok\n");
    agent.signal(Signal::TERM);
    agent.wait().succeeds();
}
