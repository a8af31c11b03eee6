//! What tasks add to an agent's time and requests. The DaemonSet controller and the scheduler are
//! the real ones, and the kubelet is played.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::common::table::{self, time};
use crate::common::usage::Usage;
use crate::fleet::{await_events, raise_descriptor_limit};
use crate::latency::{self, SETTLE, percentiles};
use crate::stage::{GATE, Stage, bare_patch};
use crate::support::*;

const AT_REST: Duration = Duration::from_secs(120);
/// Nodes join so far apart. 500 at one moment are more than an API server on two cores can serve.
const BETWEEN_NODES: Duration = Duration::from_millis(125);
/// A node's first check passes once so many more have joined.
const WAITS_FOR: usize = 8;

/// A release whose gate waits for one check, and then runs tasks one after another.
struct Install {
    stage: Stage,
    values: Value,
    release: Release,
    _controller: Process,
}

impl Install {
    fn with_tasks(count: usize) -> Self {
        Self::after(|_| json!({"label": "go"}), count)
    }

    fn after(first: fn(&Stage) -> Value, count: usize) -> Self {
        let stage = Stage::on(Cluster::with_scheduler());
        let run = |number| json!({"run": {"image": format!("localhost/step-{number}:1")}});
        let checks = Value::from_iter([first(&stage)].into_iter().chain((0..count).map(run)));
        let values =
            json!({"hostPaths": [stage.marker().parent()], "gates": {GATE: {"checks": checks}}});
        Self {
            release: stage.cluster.release(&values),
            _controller: daemon_set_controller(&stage.cluster),
            values,
            stage,
        }
    }

    fn node(&self) -> (Node, PreparedAgent) {
        let cluster = &self.stage.cluster;
        let node = cluster
            .node()
            .label("kubernetes.io/os", "linux")
            .taint(&startup_taint(GATE))
            .create();
        let agent = Agent::on(&node)
            .values(self.values.clone())
            .gates(self.release.gates_file(cluster));
        (node, agent.listen().prepare())
    }

    /// Takes `size` new nodes from their agents' start to rest, and counts the requests of each.
    fn scale_up(&self, size: usize) -> (Vec<Node>, Vec<Agent>, f64) {
        let _kubelet = Kubelet::playing(&self.stage.cluster, &self.release.name, |pod| {
            pod.start();
            pod.succeed();
        });
        let (nodes, prepared): (Vec<_>, Vec<_>) = (0..size).map(|_| self.node()).unzip();
        let before = self.stage.requests();
        let (mut prepared, mut agents) = (prepared.into_iter(), Vec::new());
        for turn in 0..size + WAITS_FOR {
            agents.extend(prepared.next().map(PreparedAgent::start));
            if let Some(earlier) = turn.checked_sub(WAITS_FOR) {
                nodes[earlier].label("go", "true");
            }
            sleep(BETWEEN_NODES);
        }
        for _ in 0..size {
            self.stage.next_release();
        }
        await_events(&self.stage, "Released", size);
        let requests: u64 = self.stage.requests_since(before).iter().sum();
        (nodes, agents, requests as f64 / size as f64)
    }
}

pub fn latencies() {
    let install = Install::after(Stage::marker_check, 1);
    let stage = &install.stage;
    let kubelet = Kubelet::idle(&stage.cluster, &install.release.name);
    let [to_label, to_unlabel, to_release, patch] = percentiles(latency::ROUNDS, || {
        let ((node, agent), earlier_pods) = (install.node(), kubelet.pods().len());
        let (history, agent) = (node.record(), agent.start());
        node.await_event("Waiting");
        kubelet.set_slow_to_remove(true);

        sleep(SETTLE);
        let began = stage.write_marker();
        let pod = kubelet.await_pod(earlier_pods);
        pod.start();
        sleep(SETTLE);
        pod.succeed();
        let ready = Instant::now();
        sleep(SETTLE);
        eventually("the pod to be deleted", || {
            stage.cluster.get(&pod.path())["metadata"]["deletionTimestamp"].is_string()
        });
        sleep(SETTLE);
        kubelet.set_slow_to_remove(false);
        let gone = Instant::now();
        let to_release = stage.next_release() - gone;
        node.await_event("Released");
        agent.kill();
        stage.remove_marker();

        let versions = history.timed_versions();
        let mut labelled = versions.iter().skip_while(|(_, node)| !has_task(node));
        let label_on = labelled.next().unwrap().0;
        let label_off = labelled.find(|(_, node)| !has_task(node)).unwrap().0;

        let user = stage.cluster.with_token(&agent.token());
        node.add_taint(&startup_taint(GATE));
        sleep(SETTLE);
        let sent = Instant::now();
        bare_patch(&user, &node);
        let patch = stage.next_release() - sent;
        [label_on - began, label_off - ready, to_release, patch]
    });
    for (work, ours) in [
        (
            "the check above a task passes to the task's label",
            to_label,
        ),
        ("a task's pod Ready to its label gone", to_unlabel),
        ("a task's pod gone to taint gone", to_release),
    ] {
        latency::beside_a_patch(work, ours, patch);
    }
}

fn has_task(node: &NodeState) -> bool {
    let labels = node["metadata"]["labels"].as_object();
    let mut keys = labels.into_iter().flat_map(|labels| labels.keys());
    keys.any(|key| key.starts_with("task.nodegate.dev/"))
}

pub fn requests() {
    let (small, large) = (50, 500);
    raise_descriptor_limit();
    let each = |tasks, size| Install::with_tasks(tasks).scale_up(size).2;
    let (none, one) = (each(0, small), each(1, small));
    for (tasks, requests) in [(1, one), (3, each(3, small))] {
        let more = (requests - none) / f64::from(tasks);
        table::row(
            &format!("requests a node, from start to rest; tasks: {tasks}"),
            &format!("{requests:.1}"),
            &format!("with no task: {none:.1}"),
            &format!("{more:.1} more a task"),
            "at most 4",
            more <= 4.0,
        );
    }
    let among_many = each(1, large);
    table::row(
        &format!("requests a node with one task, among {large}"),
        &format!("{among_many:.1}"),
        &format!("among {small}: {one:.1}"),
        &format!("{:.2}x", among_many / one),
        "the same: within 1.1x",
        among_many / one <= 1.1,
    );
}

pub fn at_rest() {
    let install = Install::with_tasks(3);
    let (nodes, agents, _) = install.scale_up(1);
    let (history, usage) = (
        nodes[0].record(),
        Usage {
            pid: agents[0].pid(),
        },
    );
    let cpu = usage.cpu_time();
    sleep(AT_REST);
    let cpu = usage.cpu_time() - cpu;
    let writes = history.versions().len() - 1;
    let pods = (install.stage.cluster).list("/api/v1/pods?labelSelector=nodegate.dev/task");
    let percent = 100.0 * cpu.div_duration_f64(AT_REST);
    table::row(
        &format!("at rest after three tasks, for {} s", AT_REST.as_secs()),
        &format!("{} of CPU", time(cpu)),
        "",
        &format!(
            "{} pods, {writes} writes, {percent:.4}% of a core",
            pods.len()
        ),
        "none, none, under 0.01%",
        pods.is_empty() && writes == 0 && percent < 0.01,
    );
}
