use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::release::{Installed, Release};
use super::*;
use crate::gate::file::GatesFile;
use crate::gate::taint::{STARTUP_PREFIX, STATUS_PREFIX};
use crate::model::{Node, Pod};
use crate::validate::autoscalers::ClusterAutoscaler;
use crate::validate::install::Agent;
use crate::validate::read_values;

const NOTHING: [&str; 0] = [];

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// With `NoSchedule` taints, each as `KEY` or `KEY=VALUE`.
fn node(name: &str, taints: &[&str]) -> Node {
    let taint = |text: &&str| {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        json!({"key": key, "value": value, "effect": "NoSchedule"})
    };
    object(json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}},
        "spec": {"taints": Vec::from_iter(taints.iter().map(taint))},
    }))
}

fn startup() -> String {
    format!("{STARTUP_PREFIX}a")
}

/// What these values would make of a cluster with these nodes.
fn planned(values: &str, nodes: Vec<Node>) -> Cluster {
    Cluster {
        nodes: Some(nodes),
        releases: Some(vec![Release::Planned(read_values(values).unwrap())]),
        ..Cluster::default()
    }
}

/// Each finding's id and subject.
fn found(cluster: &Cluster) -> Vec<String> {
    let name = |joined: &Joined| format!("{} {}", joined.finding.id, joined.finding.subject);
    doctor(cluster).iter().map(name).collect()
}

#[test]
fn one_fault_of_many_nodes_is_one_finding_with_them_all() {
    let nodes = ["n1", "n2"].map(|name| node(name, &[&startup()]));
    let [finding] = doctor(&planned("gates: {}", nodes.into()))
        .try_into()
        .unwrap();
    let cause = format!("no gate removes the taint {}:NoSchedule", startup());
    assert_eq!(
        json!(finding),
        json!({
            "id": "ungated-taint", "subject": "node/n1", "objects": ["node/n1", "node/n2"],
            "cause": cause, "message": cause, "fix": finding.finding.fix,
        })
    );
}

#[test]
fn a_warning_keeps_its_parts_whatever_its_text_holds() {
    let values = "gates: {a: {checks: [file: /a; NodePool's]}}";
    let findings = doctor(&planned(values, vec![node("n1", &[&startup()])]));
    let [
        Joined {
            finding, warning, ..
        },
    ] = findings.try_into().unwrap();
    assert_eq!((finding.id, warning), ("gate-warning", Some("not-allowed")));
    assert_eq!(finding.subject.to_string(), "gate/a");
    assert_eq!(finding.fix, "add a parent of it to hostPaths");
}

#[test]
fn a_gate_in_an_annotation_gets_no_right_that_the_values_leave_open() {
    let mut annotated = node("n1", &[&startup()]);
    let gate = "checks: [pod: {namespace: data, daemonSet: cache}]";
    let annotations = &mut annotated.metadata.annotations;
    annotations.insert("gate.nodegate.dev/a".into(), gate.into());
    let with = |values| found(&planned(values, vec![annotated.clone()]));
    assert_eq!(with("gates: {}"), ["gate-warning gate/a"]);
    assert_eq!(with("allow: {pods: true}"), NOTHING);
}

#[test]
fn a_held_node_without_the_ready_label_shows_that_its_pool_does_not_put_it_on() {
    let with = |fields: &str, held: &Node| {
        let values = format!("gates: {{a: {{checks: [label: a], readyLabel: v1, {fields}}}}}");
        let mut cluster = planned(&values, vec![held.clone()]);
        cluster.autoscalers.cluster_autoscaler = Some(ClusterAutoscaler::unseen());
        found(&cluster)
    };
    let replace = "timeout: 10m, onTimeout: replace";
    for taint in [startup(), format!("{STATUS_PREFIX}a=nodegate")] {
        let mut held = node("n1", &[&taint]);
        for fields in [replace, "mode: continuous"] {
            assert_eq!(with(fields, &held), ["label-only-in-tag gate/a"]);
        }
        assert_eq!(with("", &held), NOTHING);
        held.metadata
            .labels
            .insert("ready.nodegate.dev/a".into(), "v1".into());
        assert_eq!(with(replace, &held), NOTHING);
    }
}

#[test]
fn the_taint_that_holds_a_node_again_is_its_gates_whatever_value_the_gate_names() {
    let values =
        "gates: {a: {taint: 'nodegate.dev/a=new:NoSchedule', mode: boot, checks: [label: a]}}";
    let held = node("n1", &["nodegate.dev/a=nodegate"]);
    let cluster = planned(values, vec![held.clone()]);
    assert_eq!(found(&cluster), NOTHING);
    assert_eq!(cluster.explain(&held, None).taints[0].owner, "gate a");
}

#[test]
fn values_with_tasks_have_no_finding_although_no_task_has_its_id_yet() {
    let cluster = planned(
        "gates: {a: {checks: [pull: a]}}",
        vec![node("n1", &[&startup()])],
    );
    assert_eq!(found(&cluster), NOTHING);
    let nodes = cluster.nodes.as_ref().unwrap();
    assert!(GatedNode::new(&nodes[0], &cluster).gates.by_name["a"].is_ok());
}

const TASK: &str = "a-pull-1";

/// An install whose gate `a` has one task, which the agent on `n1` has asked for.
fn with_task(other_check: &str, change: impl FnOnce(&mut Installed)) -> Cluster {
    let container = json!({"image": "nodegate", "args": ["agent"]});
    let pod = json!({"containers": [container], "tolerations": [{"operator": "Exists"}]});
    let agents = json!({"metadata": {"namespace": "ns", "name": "nodegate"}, "spec": {"template": {"spec": pod}}});
    let file = format!("gates: {{a: {{checks: [pull: {{image: a, id: {TASK}}}, {other_check}]}}}}");
    let mut installed = Installed {
        agent: Agent::of(&object(agents), &[]).unwrap(),
        file: Some(GatesFile::parse(&file)),
        pods: None,
        task_pods: Some([].into()),
        refusals: [].into(),
    };
    change(&mut installed);
    let mut asking = node("n1", &[&startup()]);
    asking
        .metadata
        .labels
        .insert(format!("task.nodegate.dev/{TASK}"), String::new());
    let metadata = json!({"namespace": "ns", "name": TASK, "uid": "uid", "labels": {"nodegate.dev/task": TASK}});
    Cluster {
        nodes: Some(vec![asking]),
        releases: Some(vec![Release::Installed(installed)]),
        daemon_sets: Some(vec![object(json!({"metadata": metadata}))]),
        ..Cluster::default()
    }
}

#[test]
fn a_released_node_shows_that_its_pool_lacks_the_ready_label_only_if_its_agent_saw_it_join() {
    let with = |agent_started: &str, pool_label: Option<&str>| {
        let mut cluster = with_task("", |it| {
            let gates = "gates: {a: {checks: [label: a], readyLabel: v1, mode: continuous}}";
            let agent = object(json!({"metadata": {"creationTimestamp": agent_started}}));
            it.file = Some(GatesFile::parse(gates));
            it.pods = Some([("n1".into(), agent)].into());
        });
        let record = json!({
            "phase": "passed", "digest": "0", "taint": startup(), "began": "2026-01-02T00:00:00Z",
            "label": "v1", "poolLabel": pool_label,
        });
        let state = json!({"version": 1, "gates": {"a": record}}).to_string();
        let mut released = node("n1", &[]);
        released.metadata.annotations = [("nodegate.dev/state".into(), state)].into();
        cluster.nodes = Some(vec![released]);
        cluster.autoscalers.cluster_autoscaler = Some(ClusterAutoscaler::unseen());
        found(&cluster).contains(&"label-only-in-tag gate/a".into())
    };
    assert!(with("2026-01-01T00:00:00Z", None));
    assert!(!with("2026-01-01T00:00:00Z", Some("v1")));
    assert!(!with("2026-01-03T00:00:00Z", None));
}

#[test]
fn a_task_is_found_when_it_has_no_daemon_set_or_that_can_make_no_pod_for_the_node() {
    let mut cluster = with_task("", |_| {});
    assert_eq!(found(&cluster), NOTHING);
    let elsewhere = json!({"template": {"spec": {"nodeSelector": {"pool": "other"}}}});
    cluster.daemon_sets.as_mut().unwrap()[0].spec = object(elsewhere);
    assert_eq!(found(&cluster), ["stuck-task node/n1"]);
    cluster.daemon_sets = Some(Vec::new());
    assert_eq!(found(&cluster), ["missing-task gate/a"]);
    cluster.daemon_sets = None;
    assert_eq!(found(&cluster), NOTHING);

    let refused = with_task("", |it| {
        it.refusals = [("uid".into(), "no quota".into())].into()
    });
    assert!(
        doctor(&refused)[0]
            .finding
            .cause
            .ends_with("cannot be created: no quota")
    );
}

#[test]
fn a_task_that_fails_is_found_and_one_that_runs_is_only_shown() {
    let with_state = |state: Value| {
        let pod: Pod = object(json!({
            "metadata": {"namespace": "ns", "name": "p", "labels": {"nodegate.dev/task": TASK}},
            "status": {"initContainerStatuses": [{"name": "task", "state": state, "restartCount": 2}]},
        }));
        with_task("", |it| {
            it.task_pods = Some([("n1".into(), vec![pod])].into())
        })
    };
    let running = with_state(json!({"running": {}}));
    let explanation = running.explain(&running.nodes.as_ref().unwrap()[0], None);
    assert!(explanation.findings.is_empty());
    assert_eq!(
        json!(explanation.tasks),
        json!([{"id": TASK, "message": "running", "pod": "ns/p", "command": "kubectl -n ns logs p -c task"}])
    );
    for (state, cause, fix) in [
        (
            json!({"terminated": {"exitCode": 3, "message": "no room"}}),
            "exited with 3: no room",
            "logs",
        ),
        (
            json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            "for memory",
            "`resources`",
        ),
        (
            json!({"waiting": {"reason": "ErrImagePull"}}),
            "cannot be pulled",
            "describe pods",
        ),
    ] {
        let [Joined { finding, .. }] = doctor(&with_state(state)).try_into().unwrap();
        assert!(
            finding.cause.contains(cause) && finding.fix.contains(fix),
            "{finding}"
        );
    }
}

#[test]
fn a_tasks_daemon_set_is_not_one_that_a_gate_keeps_out() {
    let cluster = with_task("daemonSets: {selector: '!tier'}", |_| {});
    assert_eq!(found(&cluster), ["missing-daemonset gate/a"]);
}
