//! Warnings: gates that are valid, but will not do what their author expects.

use std::path::Path;

use url::Host;

use crate::gate::file::SELECTOR;
use crate::gate::kind::dataset::Dataset;
use crate::gate::yaml::Node;
use crate::gate::{Allow, Gate, Kind, OnTimeout, Position, Problem, Taint};

/// The label by which a selector picks the nodes of a Karpenter NodePool.
const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// What the rest of the file says about where a gate will run.
#[derive(Default)]
pub struct Setting {
    pub node_pool: Option<NodePool>,
    pub chart: Option<Chart>,
}

pub struct NodePool {
    pub startup_taints: Vec<Taint>,
    pub taints: Vec<Taint>,
}

pub struct Chart {
    pub allow: Allow,
    pub host_pid: bool,
    pub sees_pods: bool,
}

/// Where a field's value is, or else where the map begins.
pub fn place(tree: &Node, field: &str) -> Position {
    tree.get(field).unwrap_or(tree).at
}

pub fn warnings(gate: &Gate, tree: &Node, setting: &Setting) -> Vec<Problem> {
    let mut found = Vec::new();
    let mut warn = |field, message: Option<String>| {
        found.extend(message.map(|message| place(tree, field).problem(message)));
    };
    let never_times_out = gate.timeout.or(gate.stall_timeout).is_none();
    warn(
        "onTimeout",
        (gate.on_timeout != OnTimeout::Hold && never_times_out).then(|| {
            "onTimeout: has no effect without `timeout` or `stallTimeout`; add one".into()
        }),
    );
    let under_karpenter =
        setting.node_pool.is_some() || tree.find(&[SELECTOR, NODE_POOL_LABEL]).is_some();
    warn(
        "addTaints",
        (under_karpenter && !gate.add_taints.is_empty()).then(|| {
            "addTaints: Karpenter plans without knowing these, so it starts nodes for pods that cannot run on them; use the NodePool's own `taints`".into()
        }),
    );
    if let Some(pool) = &setting.node_pool {
        warn("taint", missing_from(pool, gate));
    }
    if let Some(Chart { allow, .. }) = &setting.chart {
        let field = if allow.may_remove(&gate.taint.key) {
            "addTaints"
        } else {
            "taint"
        };
        warn(
            field,
            allow.admit(gate).err().map(|problem| problem.message),
        );
        warn(
            "onTimeout",
            (gate.on_timeout == OnTimeout::DeleteNode && !allow.delete_node).then(|| {
                "onTimeout: `deleteNode` acts as `hold` unless allow.deleteNode is true".into()
            }),
        );
    }
    let written = tree.get("checks").map_or(&[][..], Node::items);
    for (check, node) in gate.checks.iter().zip(written) {
        for kind in check.kind.leaves() {
            let mut messages = Vec::new();
            if let Kind::Dataset(dataset) = kind {
                messages.extend([
                    unmarked_index(dataset),
                    nested_index(dataset),
                    too_long_quiet(dataset, gate),
                ]);
            }
            messages.extend(setting.chart.iter().map(|chart| out_of_reach(kind, chart)));
            found.extend(messages.into_iter().flatten().map(|m| node.at.problem(m)));
        }
    }
    found
}

fn missing_from(pool: &NodePool, gate: &Gate) -> Option<String> {
    let among = |taints: &[Taint]| taints.iter().any(|taint| gate.taint.matches(taint));
    let taint = &gate.taint;
    if among(&pool.startup_taints) {
        None
    } else if among(&pool.taints) {
        Some(format!(
            "the taint {taint} is in the NodePool's `taints`, so Karpenter starts nodes only for pods that tolerate it; move it to `startupTaints`"
        ))
    } else {
        Some(format!(
            "the taint {taint} is missing from the NodePool's `startupTaints`, so new nodes take pods at once; add it there"
        ))
    }
}

fn unmarked_index(dataset: &Dataset) -> Option<String> {
    let manifest = dataset.manifest.as_ref()?.to_string_lossy();
    (manifest.ends_with(".index.json") && dataset.marker.is_none()).then(|| {
        "dataset: a model's index lists its weights only, not its tokenizer or config; add a `marker` that the downloader writes last".into()
    })
}

fn nested_index(dataset: &Dataset) -> Option<String> {
    let manifest = dataset.path.join(dataset.manifest.as_ref()?);
    let folder = manifest.parent()?;
    let nested = folder != dataset.path && folder.starts_with(&dataset.path);
    (nested && manifest.to_string_lossy().ends_with(".index.json")).then(|| {
        format!(
            "dataset: shards are looked for in `path`, not beside their index; set `path` to {}",
            folder.display()
        )
    })
}

fn too_long_quiet(dataset: &Dataset, gate: &Gate) -> Option<String> {
    let quiet = dataset.quiet_for?;
    let limits = [
        ("timeout", gate.timeout),
        ("stallTimeout", gate.stall_timeout),
    ];
    let (name, _) = limits
        .into_iter()
        .find(|(_, limit)| limit.is_some_and(|limit| limit <= quiet))?;
    Some(format!(
        "dataset: `{name}` runs out before `quietFor` can pass; make it the longer one"
    ))
}

fn out_of_reach(kind: &Kind, chart: &Chart) -> Option<String> {
    let unseen = |path: &Path| {
        let reachable = chart.allow.paths.iter().any(|root| path.starts_with(root));
        (!reachable).then(|| {
            format!(
                "the agent cannot look at {}; add a parent of it to hostPaths",
                path.display()
            )
        })
    };
    let unlisted = |host: &Host| {
        let allowed = match host {
            // What a name resolves to is known only on the node.
            Host::Domain(name) => name == "localhost" || !chart.allow.hosts.is_empty(),
            Host::Ipv4(address) => chart.allow.may_connect(None, (*address).into(), &[]),
            Host::Ipv6(address) => chart.allow.may_connect(None, (*address).into(), &[]),
        };
        (!allowed).then(|| format!("unless {host} is the node itself, add it to allow.hosts"))
    };
    match kind {
        Kind::File(file) => unseen(&file.path),
        Kind::Dataset(dataset) => {
            unseen(&dataset.path).or_else(|| unseen(&dataset.path.join(dataset.manifest.as_ref()?)))
        }
        Kind::Mount(mount) => unseen(&mount.path),
        Kind::Http(http) => {
            unlisted(&http.url.host()?.to_owned()).or_else(|| unseen(http.ca_file.as_ref()?))
        }
        Kind::Tcp(address) => unlisted(&address.host),
        Kind::Grpc(grpc) => unlisted(&grpc.address.host),
        Kind::Process(_) if !chart.host_pid => {
            Some("process: the agent sees none unless hostPID is true".into())
        }
        Kind::Pod(_) if !chart.sees_pods => {
            Some("pod: the agent sees none unless allow.pods is true".into())
        }
        Kind::Exec(exec) if !chart.allow.exec.contains(&exec.program) => Some(format!(
            "exec: add {} to allow.exec",
            exec.program.display()
        )),
        _ => None,
    }
}
