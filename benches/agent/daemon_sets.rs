//! What agents that wait for `daemonSets: all` cost the API server, while the DaemonSets' status
//! keeps changing, as it does in a scale-up. `BENCH_DIVISOR` shrinks the fleets for a trial.

use std::time::{Duration, Instant};

use crate::common::table::{self, mib};
use crate::common::usage::Usage;
use crate::fleet::{await_events, raise_descriptor_limit};
use crate::stage::{GATE, Stage};
use crate::support::*;

const DAEMON_SETS: usize = 100;
/// A fleet starts over the mean life of a watch. Agents that started together would renew their
/// watches together, and the count would depend on where the window falls.
const STARTING: Duration = Duration::from_millis(40_500);
/// Four periods of the agent's list, and three of its watches.
const WINDOW: Duration = Duration::from_secs(120);
/// A small fleet's figure is rough, because each agent lists only a few times.
const MOST_GROWTH: f64 = 1.2;

/// For one node.
struct Load {
    requests_a_minute: f64,
    /// Of all nodes, in the whole window.
    throttled: u64,
    list_bytes_a_minute: f64,
    anonymous: u64,
}

pub fn load_while_waiting() {
    raise_descriptor_limit();
    let divisor = std::env::var("BENCH_DIVISOR").map_or(1, |text| text.parse().unwrap());
    let sizes = [50usize, 500].map(|size| size.div_ceil(divisor));
    let [small, large] = sizes.map(measure);
    let spell = |load: &Load| {
        format!(
            "{:.1} requests and {} of lists a minute, {} anonymous, {} throttled",
            load.requests_a_minute,
            mib(load.list_bytes_a_minute as u64),
            mib(load.anonymous),
            load.throttled
        )
    };
    let requests = large.requests_a_minute / small.requests_a_minute;
    let bytes = large.list_bytes_a_minute / small.list_bytes_a_minute;
    table::row(
        &format!(
            "a node that waits for {DAEMON_SETS} DaemonSets, among {}",
            sizes[1]
        ),
        &spell(&large),
        &format!("among {}: {}", sizes[0], spell(&small)),
        &format!("{requests:.2}x, {bytes:.2}x"),
        &format!("the same: within {MOST_GROWTH}x"),
        requests.max(bytes) <= MOST_GROWTH,
    );
}

fn measure(size: usize) -> Load {
    let stage = Stage::new();
    let cluster = &stage.cluster;
    let sets = Vec::from_iter((0..DAEMON_SETS).map(|index| cluster.apply(&daemon_set(index))));
    let gate = json!({"checks": [{"daemonSets": "all"}]});
    let nodes =
        Vec::from_iter((0..size).map(|_| cluster.node().gated(GATE, gate.clone()).create()));
    let values = json!({"allow": {"daemonSets": true}});
    let prepare = |node| Agent::on(node).values(values.clone()).prepare();
    let prepared = Vec::from_iter(nodes.iter().map(prepare));
    let start = |prepared: PreparedAgent| {
        std::thread::sleep(STARTING / size as u32);
        prepared.start()
    };
    let agents = Vec::from_iter(prepared.into_iter().map(start));
    await_events(&stage, "Waiting", size);

    let (requests_before, bytes_before, began) =
        (stage.requests(), listed_bytes(&stage), Instant::now());
    // One change of status for each node, spread over the window.
    for (change, set) in sets.iter().cycle().take(size).enumerate() {
        let status = json!({"status": {"desiredNumberScheduled": change + 1}});
        cluster.patch(&format!("{set}/status"), status);
        let next = began + WINDOW * (change as u32 + 1) / size as u32;
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    let [served, throttled] = stage.requests_since(requests_before);
    let bytes = listed_bytes(&stage) - bytes_before;
    let node_minutes = size as f64 * began.elapsed().as_secs_f64() / 60.0;
    let anonymous = agents
        .iter()
        .map(|agent| Usage { pid: agent.pid() }.anonymous());
    Load {
        requests_a_minute: (served + throttled) as f64 / node_minutes,
        throttled,
        list_bytes_a_minute: bytes / node_minutes,
        anonymous: anonymous.sum::<u64>() / size as u64,
    }
}

/// By the API server's own count.
fn listed_bytes(stage: &Stage) -> f64 {
    let metrics = stage.cluster.get("/metrics");
    let wanted = [
        "apiserver_response_sizes_sum{",
        r#"resource="daemonsets""#,
        r#"verb="LIST""#,
    ];
    let lines = text(&metrics)
        .lines()
        .filter(|line| wanted.iter().all(|part| line.contains(part)));
    lines
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// With twenty variables, to be about the size of a real one.
fn daemon_set(index: usize) -> Value {
    let name = format!("set{index}");
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "x".repeat(40)});
    let container = json!({"name": "main", "image": "localhost/never-pulled", "env": Vec::from_iter((0..20).map(variable))});
    let pod = json!({"tolerations": [{"operator": "Exists"}], "containers": [container]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}},
    })
}
