//! Many agents that start together and are released by one marker, as in a scale-up.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::common::table::{self, mib, time};
use crate::common::usage::Usage;
use crate::stage::{GATE, Stage, bare_patch};
use crate::support::*;

struct Cost {
    requests_each: f64,
    anonymous_each: u64,
}

pub fn released_at_once() {
    raise_descriptor_limit();
    let [small, large] = [50, 500].map(fleet);
    let requests = large.requests_each / small.requests_each;
    let memory = large.anonymous_each as f64 / small.anonymous_each as f64;
    let spell = |cost: &Cost| {
        format!(
            "{:.1} requests, {} anonymous",
            cost.requests_each,
            mib(cost.anonymous_each)
        )
    };
    table::row(
        "cost a node, among 500",
        &spell(&large),
        &format!("among 50: {}", spell(&small)),
        &format!("{requests:.2}x, {memory:.2}x"),
        "the same: within 1.1x",
        requests.max(memory) <= 1.1,
    );
}

pub fn raise_descriptor_limit() {
    // Each agent and each bare PATCH costs this process a few descriptors.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}

fn fleet(size: usize) -> Cost {
    let stage = Stage::new();
    let nodes: Vec<_> = (0..size).map(|_| stage.node(&[])).collect();
    let prepared: Vec<_> = nodes.iter().map(|node| stage.agent(node)).collect();
    let before = stage.requests();
    let agents: Vec<_> = prepared.into_iter().map(PreparedAgent::start).collect();
    await_events(&stage, "Waiting", size);
    let began = stage.write_marker();
    let ours = last_release(&stage, size) - began;
    await_events(&stage, "Released", size);
    let anonymous = agents
        .iter()
        .map(|agent| Usage { pid: agent.pid() }.anonymous());
    let [served, throttled] = stage.requests_since(before);
    let cost = Cost {
        requests_each: (served + throttled) as f64 / size as f64,
        anonymous_each: anonymous.sum::<u64>() / size as u64,
    };

    agents.iter().for_each(|agent| agent.kill());
    let bare = bare_patches(&stage, &nodes, &agents);
    table::note(
        &format!("{size} agents: marker to the last taint gone"),
        &time(ours),
        &format!("{size} bare PATCHes at once: {}", time(bare)),
        &format!("{:.2}x its time", ours.div_duration_f64(bare)),
    );
    table::row(
        &format!("{size} agents: requests from start to rest"),
        &format!("{served} served, {throttled} throttled"),
        &format!("{size}"),
        &format!("{:.1} a node", cost.requests_each),
        "at most 10",
        cost.requests_each <= 10.0,
    );
    cost
}

fn bare_patches(stage: &Stage, nodes: &[Node], agents: &[Agent]) -> Duration {
    let all_ready = Barrier::new(nodes.len() + 1);
    std::thread::scope(|scope| {
        for (node, agent) in nodes.iter().zip(agents) {
            node.add_taint(&startup_taint(GATE));
            // A connection of its own, and an open one, as each agent has.
            let user = Api::new(
                stage.cluster.server.clone(),
                &stage.cluster.ca_file(),
                agent.token(),
            );
            user.get("/version");
            let all_ready = &all_ready;
            scope.spawn(move || {
                all_ready.wait();
                bare_patch(&user, node);
            });
        }
        let began = Instant::now();
        all_ready.wait();
        last_release(stage, nodes.len()) - began
    })
}

fn last_release(stage: &Stage, count: usize) -> Instant {
    (0..count).map(|_| stage.next_release()).max().unwrap()
}

/// An Event is the last thing that an agent writes of a change.
pub fn await_events(stage: &Stage, reason: &str, count: usize) {
    let events = format!("/api/v1/namespaces/default/events?fieldSelector=reason={reason}");
    eventually(&format!("{count} {reason} Events"), || {
        // Seldom, so that the listing takes little from what is being measured.
        std::thread::sleep(Duration::from_secs(1));
        stage.cluster.list(&events).len() >= count
    });
}
