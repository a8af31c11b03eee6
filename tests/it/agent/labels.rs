//! `readyLabel` and `taint: none`, under the chart's own admission policy.

use std::path::Path;
use std::process::Command;

use super::*;

const LABEL: &str = "ready.nodegate.dev/data";

fn label_of<'a>(node: &'a NodeState, key: &str) -> Option<&'a str> {
    node["metadata"]["labels"][key].as_str()
}

fn await_label(node: &Node, key: &str, value: Option<&str>) {
    node.await_state(&format!("{key} to be {value:?}"), |node| {
        label_of(node, key) == value
    });
}

fn admin(node: &Node, words: &[&str]) -> Output {
    nodegate()
        .env("KUBECONFIG", node.cluster.kubeconfig())
        .args(words)
        .arg(&node.name)
        .run()
}

#[test]
fn the_label_and_the_taint_change_places_in_one_write_each_way() {
    let check = Switch::failing();
    let node = gated(check.gate_with(json!({"readyLabel": "v2", "mode": "continuous"})));
    let history = node.record();
    let _agent = Agent::on(&node).start();
    await_waiting(&node);

    check.pass();
    assert_eq!(label_of(&await_released(&node), LABEL), Some("v2"));
    check.fail();
    node.await_taint(HOLD);
    check.pass();
    await_label(&node, LABEL, Some("v2"));
    history.always("labelled exactly while open", |node| {
        label_of(node, LABEL).is_some() == node.taints().is_empty()
    });
}

#[test]
fn a_gate_with_no_taint_shows_its_label_everywhere_and_cleanup_removes_it() {
    let check = Switch::failing();
    let gate = check.gate_with(json!({"taint": "none", "readyLabel": true}));
    let node = Node::builder()
        .gate("data", gate)
        .label("theirs", "1")
        .create();
    let history = node.record();
    let agent = Agent::on(&node).listen().start();
    let metric = |value| {
        let line = format!("nodegate_gate_labelled{{gate=\"data\"}} {value}\n");
        assert_says(&agent.http_get("/metrics").1, &line);
    };
    await_waiting(&node);
    metric(0);
    admin(&node, &["status"]).exits(1).says("holds no taint");

    check.pass();
    assert_eq!(label_of(&await_released(&node), LABEL), Some("true"));
    metric(1);
    let served: Value = serde_json::from_str(&agent.http_get("/status").1).unwrap();
    let listed = admin(&node, &["status", "-o", "json"]).succeeds().json();
    for report in [served, listed] {
        assert_eq!(report["gates"][0]["readyLabel"], "true", "{report}");
    }
    admin(&node, &["status"]).says(&format!("{LABEL}=true"));
    history.always("no taint", |node| node.taints().is_empty());

    agent.kill();
    admin(&node, &["cleanup"])
        .succeeds()
        .says(&format!("removed label {LABEL}"));
    assert_eq!(node.get()["metadata"]["labels"], json!({"theirs": "1"}));
}

#[test]
fn a_pools_own_label_stays_through_the_hold_and_goes_with_a_release_on_a_timeout() {
    let check = Switch::failing();
    let fields = |timeout| json!({"readyLabel": true, "timeout": timeout, "onTimeout": "release"});
    let node = Node::builder()
        .gated("data", check.gate_with(fields("1h")))
        .label(LABEL, "true")
        .create();
    let history = node.record();
    let _agent = Agent::on(&node).start();
    await_waiting(&node);
    check.await_attempts(5);

    node.set_gate("data", check.gate_with(fields("1ms")));
    node.await_reason("data", "ReleasedOnTimeout");
    history.always("labelled exactly while held", |node| {
        label_of(node, LABEL).is_some() == node.has_taint(TAINT)
    });
}

#[test]
fn a_dry_run_says_that_it_would_label_and_does_not() {
    let check = Switch::passing();
    let node = gated(check.gate_with(json!({"readyLabel": true})));
    let before = node.get();
    let agent = Agent::on(&node).arg("--dry-run").listen().start();
    assert_says(&agent.await_log("would remove"), &format!("{LABEL}=true"));
    eventually("the dry run to end", || {
        agent.http_get("/status").1.contains("Released")
    });
    assert_eq!(node.get(), before);
}

/// Writes the manifest of a two-file dataset, and those of its files that have `arrived`.
fn download(dir: &Path, arrived: &[&str]) {
    let source = tempfile::tempdir().unwrap();
    for name in ["a", "b"] {
        std::fs::write(source.path().join(name), name.repeat(100)).unwrap();
    }
    let sums = Command::new("sha256sum")
        .args(["a", "b"])
        .current_dir(source.path())
        .run();
    std::fs::create_dir_all(dir).unwrap();
    std::fs::write(dir.join("SHA256SUMS"), sums.succeeds().stdout).unwrap();
    for name in arrived {
        std::fs::copy(source.path().join(name), dir.join(name)).unwrap();
    }
}

#[test]
fn v2_is_rolled_out_beside_v1_and_the_scheduler_places_each_pod_on_whole_data() {
    let cluster = Cluster::with_scheduler();
    let disks = tempfile::tempdir().unwrap();
    let gates = |versions: &[&str]| {
        let gate = |version: &&str| {
            let path = disks.path().join("$(NODE_NAME)").join(version);
            let check =
                json!({"dataset": {"path": path, "manifest": "SHA256SUMS"}, "interval": "200ms"});
            let gate = json!({"taint": "none", "readyLabel": true, "mode": "continuous", "checks": [check]});
            (version.to_string(), gate)
        };
        json!({"gates": serde_json::Map::from_iter(versions.iter().map(gate))})
    };
    let key = |version: &str| format!("ready.nodegate.dev/{version}");
    let data = |node: &Node, version: &str| disks.path().join(&node.name).join(version);
    let pod = |version: &str| {
        Pod::unscheduled(&cluster)
            .with(json!({"spec": {"nodeSelector": {key(version): "true"}}}))
            .create()
    };
    let placed = |pod: &Pod| {
        eventually_some("the pod to be placed", || {
            pod.get()["spec"]["nodeName"].as_str().map(str::to_owned)
        })
    };
    let turned_away = |pod: &Pod| {
        eventually("the scheduler to turn the pod away", || {
            text(&pod.get()["status"]["conditions"][0]["message"]).contains("selector")
        });
    };

    let nodes = [(); 3].map(|()| cluster.node().create());
    let agents = nodes.each_ref().map(|node| {
        download(&data(node, "v1"), &["a", "b"]);
        let agent = Agent::on(node).allow_path(disks.path());
        agent.gates(gates(&["v1"])).start()
    });
    for node in &nodes {
        await_label(node, &key("v1"), Some("true"));
    }
    let histories = nodes.each_ref().map(Node::record);

    // v2 is half there on every node. No v2 pod can be placed, and v1 pods still can.
    for (node, agent) in nodes.iter().zip(&agents) {
        download(&data(node, "v2"), &["a"]);
        agent.set_gates(gates(&["v1", "v2"]));
        node.await_message("v2", "Waiting", "1 of 2");
    }
    let mut waiting = vec![pod("v2")];
    turned_away(&waiting[0]);
    placed(&pod("v1"));

    // The scheduler spreads pods, so it would use a node that was labelled too soon.
    let mut running = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        download(&data(node, "v2"), &["b"]);
        await_label(node, &key("v2"), Some("true"));
        waiting.extend([(); 4].map(|()| pod("v2")));
        for pod in waiting.drain(..) {
            let on = placed(&pod);
            assert!(nodes[..=index].iter().any(|whole| whole.name == on), "{on}");
            running.push(pod);
        }
        placed(&pod("v1"));
    }
    for history in &histories {
        history.always("open to v1", |node| {
            node.taints().is_empty() && label_of(node, &key("v1")).is_some()
        });
    }

    for (node, agent) in nodes.iter().zip(&agents) {
        agent.set_gates(gates(&["v2"]));
        await_label(node, &key("v1"), None);
        std::fs::remove_dir_all(data(node, "v1")).unwrap();
        assert_eq!(node.get().reason("v2"), "Released");
    }
    // The scheduler learns of Nodes and of pods on separate watches, so it may lag for a moment.
    eventually("v1 pods to be turned away", || {
        let late = pod("v1");
        eventually_some("the scheduler's decision", || {
            let decision = late.get()["status"]["conditions"][0]["status"].clone();
            decision.as_str().map(|status| status == "False")
        })
    });
    placed(&pod("v2"));
}
