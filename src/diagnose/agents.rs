//! Nodes that have no working agent, or two.

use jiff::{SignedDuration, Timestamp};

use super::node::GatedNode;
use super::{Cluster, Findings};
use crate::model::Pod;

/// A pod may take this long to become Ready before that is a finding.
const STARTING: SignedDuration = SignedDuration::from_mins(2);

pub fn find(cluster: &Cluster, nodes: &[GatedNode<'_>], findings: &mut Findings) {
    if cluster.releases.as_ref().is_some_and(Vec::is_empty) {
        findings.add(
            "not-installed",
            "cluster".to_owned(),
            format!("no DaemonSet of agents has the label {}", super::install::LABEL),
            "install the chart, or check --context. To judge an install before you make it, run `nodegate doctor --values FILE`",
        );
    }
    for node in nodes {
        if let Some((message, fix)) = missing_agent(node) {
            findings.add("no-agent", node.object(), message, fix);
        }
        let selecting = cluster
            .releases()
            .iter()
            .filter(|release| release.placement.selects(node.node));
        if let [one, other, ..] = selecting.collect::<Vec<_>>()[..] {
            findings.add(
                "two-agents",
                node.object(),
                format!(
                    "{} and {} both select the node, and their agents undo each other's work",
                    one.object(),
                    other.object()
                ),
                "give the two installs nodeSelectors that do not overlap",
            );
        }
    }
}

/// The cause and the fix.
fn missing_agent(node: &GatedNode<'_>) -> Option<(String, String)> {
    let release = node.release?;
    if !node.is_selected() {
        return needs_agent(node).then(|| {
            (
                "the node has a gate or a startup taint, but the agents' nodeSelector or affinity leaves it out".to_owned(),
                "widen the chart's nodeSelector or affinity, or take the gate and the taint off this pool".to_owned(),
            )
        });
    }
    let pod = node.agent_pod();
    if let (None, Some(taint)) = (pod, node.taints_that_bar(&release.placement).next()) {
        return needs_agent(node).then(|| {
            (
                format!("the agent does not tolerate the node's taint {taint}"),
                format!(
                    "add {{key: {}, operator: Exists}} to the chart's tolerations",
                    taint.key
                ),
            )
        });
    }
    let installed = release
        .installed()
        .filter(|installed| installed.pods.is_some())?;
    let (namespace, name) = (&installed.namespace, &installed.name);
    let Some(pod) = pod else {
        return Some((
            "the node has no agent pod".to_owned(),
            format!(
                "look for a refusal by Pod Security or a quota in `kubectl -n {namespace} describe daemonset {name}`"
            ),
        ));
    };
    let trouble = trouble(pod)?;
    let is_new = pod
        .metadata
        .creation_timestamp
        .is_some_and(|created| Timestamp::now().duration_since(created) < STARTING);
    (!is_new || waiting_reason(pod).is_some()).then(|| {
        (
            format!("the agent's pod is {trouble}"),
            format!("read the pod's Events and log in {namespace}. The usual causes are an image that cannot be pulled, a port that is taken, and an API server that is out of reach without apiServer.host"),
        )
    })
}

/// A gate for every node does not count, since the chart's own selector is how its nodes are chosen.
fn needs_agent(node: &GatedNode<'_>) -> bool {
    let file = node.release.and_then(|release| release.gates());
    let is_for_every_node = |name: &String| {
        let mut declared = file.iter().flat_map(|file| &file.gates);
        declared.any(|gate| {
            gate.name == *name && gate.selector().is_ok_and(|selector| selector.is_empty())
        })
    };
    let picked = |name| node.is_selected() || !is_for_every_node(name);
    node.gates.by_name.keys().any(picked)
        || node
            .taints()
            .iter()
            .any(|taint| node.is_removable(taint) && node.added_by(taint).is_none())
}

/// What is wrong with an agent's pod, unless it is Ready.
pub fn trouble(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.conditions.iter();
    if conditions.any(|condition| condition.kind == "Ready" && condition.status == "True") {
        return None;
    }
    Some(match waiting_reason(pod) {
        Some(reason) => format!("not Ready: {reason}"),
        None if pod.status.phase == "Running" => "running, but not Ready".to_owned(),
        None => pod.status.phase.clone(),
    })
}

/// Such as `ImagePullBackOff`. Every pod begins with `ContainerCreating`.
fn waiting_reason(pod: &Pod) -> Option<&str> {
    let waiting = pod
        .status
        .container_statuses
        .iter()
        .filter_map(|container| container.state.waiting.as_ref());
    waiting
        .map(|waiting| waiting.reason.as_str())
        .find(|reason| !["", "ContainerCreating"].contains(reason))
}
