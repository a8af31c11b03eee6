//! The commands that read every Node, on a large cluster.

use std::process::Command;
use std::time::Instant;

use crate::common::table::{self, time};
use crate::stage::GATE;
use crate::support::*;

const NODES: usize = 5000;
const TURNS: usize = 3;

pub fn on_a_large_cluster() {
    let cluster = Cluster::private();
    let release = cluster.release(&json!({"gates": {GATE: {"checks": [{"label": "ready"}]}}}));
    let image = |number: usize| {
        let name = format!("localhost/team/image-{number}");
        json!({"names": [format!("{name}@sha256:{number:064}"), format!("{name}:v1")], "sizeBytes": 1})
    };
    let status = json!({"status": {"images": Vec::from_iter((0..25).map(image))}});
    let join = |_| {
        let node = cluster.node().label("kubernetes.io/os", "linux");
        let node = node.taint(&startup_taint(GATE)).with(status.clone());
        let node = node.create();
        (release.pod_on(&node), node)
    };
    // They go with the control plane, which is quicker than deleting each.
    std::mem::forget(Vec::from_iter((0..NODES).map(join)));

    let median = |command: &mut Command| {
        command.env("KUBECONFIG", cluster.kubeconfig());
        let mut times = [(); TURNS].map(|()| {
            let began = Instant::now();
            // 1 is an answer too: no agent runs on these nodes.
            let status = command.output().unwrap().status;
            assert!(
                matches!(status.code(), Some(0 | 1)),
                "{command:?}: {status}"
            );
            began.elapsed()
        });
        times.sort();
        times[TURNS / 2]
    };
    let kubectl = median(cluster.kubectl().args(["get", "nodes"]));
    for name in ["status", "doctor"] {
        let ours = median(nodegate().arg(name));
        table::note(
            &format!("`{name}` on 5,000 Nodes, each with an agent's pod"),
            &time(ours),
            &format!("`kubectl get nodes`: {}", time(kubectl)),
            &format!("{:.2}x its time", ours.div_duration_f64(kubectl)),
        );
    }
}
