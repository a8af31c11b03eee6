//! The harness's own parts, where a fault would make other tests pass for the wrong reason.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use crate::support::*;

/// A request through the proxy as an administrator, which gives up after `patience`.
fn through(
    proxy: &Proxy,
    method: &str,
    path: &str,
    patience: Duration,
) -> reqwest::Result<reqwest::blocking::Response> {
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(patience)
        .build()?;
    let request = client
        .request(method.parse().unwrap(), proxy.url() + path)
        .bearer_auth(&cluster().token);
    request.send()
}

#[test]
fn the_proxy_applies_each_fault_and_records_every_request() {
    let node = Node::builder().create();
    let proxy = Proxy::to(cluster());
    let send = |method| through(&proxy, method, &node.path(), PATIENCE);

    let other = node.clone();
    proxy.add(
        Rule::on(|_| true)
            .times(1)
            .before(move |_| other.add_taint("theirs")),
    );
    assert!(NodeState(send("GET").unwrap().json().unwrap()).has_taint("theirs"));

    proxy.add(
        Rule::on(|_| true)
            .skip(1)
            .times(1)
            .answer_retry_after(429, 7),
    );
    assert_eq!(send("GET").unwrap().status(), 200);
    assert_eq!(send("GET").unwrap().headers()["retry-after"], "7");

    proxy.go_down();
    assert!(send("DELETE").is_err());
    proxy.come_up();

    let hang = proxy.add(Rule::on(Request::is_write).hang());
    assert!(
        through(&proxy, "DELETE", &node.path(), Duration::from_secs(2))
            .unwrap_err()
            .is_timeout()
    );
    hang.await_hits(1);
    hang.remove();
    assert!(node.exists());

    proxy.add(Rule::on(Request::is_write).drop_reply());
    assert!(send("DELETE").is_err());
    assert!(!node.exists());

    let statuses: Vec<_> = proxy
        .requests()
        .iter()
        .map(|exchange| exchange.status)
        .collect();
    assert_eq!(
        statuses,
        [Some(200), Some(200), Some(429), None, None, Some(200)]
    );
}

#[test]
fn a_silenced_watch_stays_open_and_misses_what_a_recorder_sees() {
    let node = Node::builder().create();
    let (proxy, recorder) = (Proxy::to(cluster()), node.record());
    let path = format!(
        "/api/v1/nodes?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{}",
        node.name
    );
    let mut watch = BufReader::new(through(&proxy, "GET", &path, Duration::from_secs(5)).unwrap());
    assert!(
        (&mut watch)
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .contains("ADDED")
    );

    proxy.silence_watches();
    node.add_taint("brief");
    node.remove_taint("brief");
    let error = watch.read(&mut [0]).unwrap_err();
    assert!(format!("{error:?}").contains("TimedOut"), "{error:?}");
    assert_eq!(
        recorder
            .versions()
            .iter()
            .map(|node| node.has_taint("brief"))
            .collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[test]
fn a_private_control_plane_keeps_its_data_over_a_restart_and_leaves_nothing_behind() {
    let private = Cluster::private();
    let node = private.node().create();
    private.restart();
    assert!(node.exists());

    let dir = private.kubeconfig().parent().unwrap().to_owned();
    let working_in_dir = || {
        let directories = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|entry| entry.path().join("cwd").read_link());
        directories
            .filter(|cwd| cwd.to_string_lossy().starts_with(dir.to_str().unwrap()))
            .count()
    };
    assert!(working_in_dir() >= 2);
    drop((node, private));
    assert_eq!((working_in_dir(), dir.exists()), (0, false));
}
