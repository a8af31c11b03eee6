//! `daemonSets`.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::cluster::about;
use super::*;

fn allowed() -> Value {
    json!({"allow": {"daemonSets": true}})
}

/// Creates a DaemonSet with the label `app=NAME`, whose pods have these fields.
fn create(cluster: &Cluster, namespace: &str, name: &str, mut pod: Value) {
    pod["containers"] = json!([{"name": "main", "image": "localhost/never-pulled"}]);
    let labels = json!({"app": name});
    cluster.create(&json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }));
}

fn tolerant() -> Value {
    json!({"tolerations": [{"key": startup_taint("gate"), "operator": "Exists"}]})
}

fn ready_pod(node: &Node, namespace: &str, name: &str) -> Pod {
    let pod = Pod::on(node).namespace(namespace).daemon_set(name).create();
    pod.set_ready(true);
    pod
}

fn is_list(request: &Request) -> bool {
    request.path.ends_with("/daemonsets")
}

#[test]
fn it_waits_for_each_that_can_come_and_passes_over_the_rest() {
    let [ours, also, theirs] = [(); 3].map(|()| cluster().namespace(json!({})));
    let check = json!({"namespaces": [ours, also], "except": [format!("{ours}/excepted")]});
    let node = Node::builder()
        .gated("gate", gate_of([json!({"daemonSets": check})]))
        // Another gate's taint, even a broken gate's, will come off.
        .gated("other", "checks: []")
        .taint("node.kubernetes.io/not-ready:NoSchedule")
        .create();
    let mut elsewhere = tolerant();
    elsewhere["nodeSelector"] = json!({"pool": "other"});
    for (namespace, name, pod) in [
        (&ours, "cni", tolerant()),
        (&also, "cni", tolerant()),
        (&theirs, "cni", tolerant()),
        (&ours, "excepted", tolerant()),
        (&ours, "elsewhere", elsewhere),
        (&ours, "intolerant", json!({})),
    ] {
        create(cluster(), namespace, name, pod);
    }
    let agent = Agent::on(&node).values(allowed()).start();
    let advice = format!(
        "{ours}/cni (it must tolerate {}:NoSchedule)",
        startup_taint("other")
    );
    assert!(
        node.await_message("gate", "Waiting", &advice)
            .message
            .contains("0 of 2 Ready")
    );
    let _first = ready_pod(&node, &ours, "cni");
    let second = Pod::on(&node).namespace(&also).daemon_set("cni").create();
    agent.await_log(&format!(
        "1 of 2 Ready: {also}/cni ({} is not Ready)",
        second.name
    ));
    assert!(is_held(&node));
    second.set_ready(true);
    node.await_reason("gate", "Released");
}

#[test]
fn with_a_selector_one_must_belong_and_a_missing_toleration_is_named() {
    let namespace = cluster().namespace(json!({}));
    let node = held_by([never()]);
    create(cluster(), &namespace, "intolerant", json!({}));
    create(
        cluster(),
        &namespace,
        "elsewhere",
        json!({"nodeSelector": {"pool": "other"}}),
    );
    create(cluster(), &namespace, "ready", tolerant());
    let _pod = ready_pod(&node, &namespace, "ready");
    let selecting =
        |selector| json!({"daemonSets": {"namespaces": [namespace], "selector": selector}});
    let cases = [
        (
            selecting("app=intolerant"),
            "Fail",
            "it must tolerate startup-taint",
        ),
        (selecting("app=elsewhere"), "Fail", "belongs on this node"),
        (selecting("app=mistyped"), "Fail", "no DaemonSet matches"),
        (selecting("app in (ready, elsewhere)"), "Pass", "1 Ready"),
        (
            json!({"daemonSets": {"namespaces": [namespace]}}),
            "Pass",
            "1 passed over",
        ),
    ];
    node.set_gate("gate", gate_for(&cases));
    let agent = Agent::on(&node).values(allowed()).listen().start();
    await_verdicts(&agent, &cases);
    expect_with(&mut about(&node), &cases);
}

#[test]
fn they_are_listed_seldom_never_watched_and_afresh_before_a_release() {
    let namespace = cluster().namespace(json!({}));
    let check = json!({"daemonSets": {"namespaces": [namespace]}, "interval": "50ms"});
    create(cluster(), &namespace, "early", tolerant());
    let node = held_by([check]);
    let proxy = Proxy::to(cluster());
    let agent = Agent::on(&node)
        .values(allowed())
        .through(&proxy)
        .listen()
        .start();
    await_verdict(&agent, "Fail", "/early (no pod on this node)");
    consistently("one list", Duration::from_secs(2), || {
        proxy.matching(is_list).len() == 1
    });

    // The list that the agent has would let the node go.
    create(cluster(), &namespace, "late", tolerant());
    let _early = ready_pod(&node, &namespace, "early");
    await_verdict(&agent, "Fail", "1 of 2 Ready");
    assert!(is_held(&node));

    let lists = proxy.matching(is_list).len();
    cluster().delete(&format!(
        "/apis/apps/v1/namespaces/{namespace}/daemonsets/late"
    ));
    node.await_reason("gate", "Released");
    let lists = &proxy.matching(is_list)[lists - 1..];
    assert!(lists[1].at - lists[0].at >= Duration::from_secs(24));
    assert!(lists[1].query.contains("resourceVersion=0"), "{lists:?}");
    assert!(
        lists.len() <= 3 && !lists.iter().any(|list| list.is_watch()),
        "{lists:?}"
    );
}

#[test]
fn beside_a_quicker_member_of_any_of_they_are_not_listed_at_every_attempt() {
    let quicker = Switch::passing();
    let any_of = json!({"anyOf": [{"daemonSets": {"selector": "app=none"}}, {"http": quicker.url()}], "interval": "50ms"});
    let node = held_by([any_of, never()]);
    let proxy = Proxy::to(cluster());
    proxy.add(Rule::on(is_list).before(|_| std::thread::sleep(Duration::from_secs(1))));
    let _agent = Agent::on(&node).values(allowed()).through(&proxy).start();
    quicker.await_attempts(10);
    let lists = proxy.matching(is_list).len();
    assert!(lists <= 2, "{lists} lists");
}

#[test]
fn a_daemon_set_that_is_deleted_does_not_hold_a_running_node_again() {
    let namespace = cluster().namespace(json!({}));
    create(cluster(), &namespace, "old", tolerant());
    let check = json!({"daemonSets": {"namespaces": [namespace]}, "interval": "50ms", "failureThreshold": 1});
    let node = Node::builder()
        .gated("gate", json!({"mode": "continuous", "checks": [check]}))
        .create();
    let pod = ready_pod(&node, &namespace, "old");
    let agent = Agent::on(&node).values(allowed()).listen().start();
    node.await_reason("gate", "Released");
    await_verdict(&agent, "Pass", "1 Ready");
    let history = node.record();
    cluster().delete(&format!(
        "/apis/apps/v1/namespaces/{namespace}/daemonsets/old"
    ));
    pod.terminate();
    await_verdict(&agent, "Pass", "0 Ready");
    history.always("no taint is on", |node| node.taints().is_empty());
}

#[test]
fn a_list_that_fails_is_no_verdict_and_a_missing_right_is_named() {
    let node = held_by([json!({"daemonSets": "all"})]);
    let proxy = Proxy::to(cluster());
    let outage = proxy.add(Rule::on(is_list).answer(500));
    let agent = Agent::on(&node).through(&proxy).listen().start();
    await_verdict(&agent, "Pending", "injected by the test");
    outage.remove();
    node.await_message("gate", "Invalid", "allow.daemonSets");
    assert!(is_held(&node));
}

const KEYS: [&str; 3] = ["a", "b", "example.com/c"];
const VALUES: [&str; 4] = ["1", "20", "x", ""];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

fn pick<'a>(rng: &mut Rng, options: &[&'a str]) -> &'a str {
    options[rng.usize(..options.len())]
}

fn up_to(most: usize, rng: &mut Rng, mut one: impl FnMut(&mut Rng) -> Value) -> Vec<Value> {
    (0..rng.usize(..=most)).map(|_| one(rng)).collect()
}

fn requirement(rng: &mut Rng) -> Value {
    let operator = pick(rng, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let values = match operator {
        "In" | "NotIn" => vec![pick(rng, &VALUES), pick(rng, &VALUES)],
        "Gt" | "Lt" => vec![pick(rng, &["1", "3", "20"])],
        _ => Vec::new(),
    };
    json!({"key": pick(rng, &KEYS), "operator": operator, "values": values})
}

fn toleration(rng: &mut Rng) -> Value {
    let mut toleration = match rng.u8(..6) {
        0 => json!({"operator": "Exists"}),
        1 => json!({"key": pick(rng, &KEYS), "value": pick(rng, &VALUES)}),
        2 => json!({"key": pick(rng, &KEYS), "operator": "Equal", "value": pick(rng, &VALUES)}),
        _ => json!({"key": pick(rng, &KEYS), "operator": "Exists"}),
    };
    if rng.bool() {
        toleration["effect"] = pick(rng, &EFFECTS).into();
    }
    toleration
}

fn placement(rng: &mut Rng, nodes: &[&str]) -> Value {
    let mut pod = json!({"tolerations": up_to(4, rng, toleration)});
    if rng.u8(..5) == 0 {
        pod["nodeSelector"] = json!({pick(rng, &KEYS): pick(rng, &VALUES)});
    }
    if rng.u8(..20) == 0 {
        pod["nodeName"] = pick(rng, nodes).into();
    }
    let terms = up_to(3, rng, |rng| {
        let by_name = |rng: &mut Rng| json!({"key": "metadata.name", "operator": pick(rng, &["In", "NotIn", "NotIn"]), "values": [pick(rng, nodes)]});
        json!({"matchExpressions": up_to(2, rng, requirement), "matchFields": up_to(1, rng, by_name)})
    });
    if !terms.is_empty() {
        let required = json!({"nodeSelectorTerms": terms});
        pod["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    }
    pod
}

#[test]
fn what_belongs_on_a_node_is_what_the_real_controller_puts_there() {
    const SETS: usize = 64;
    let (cluster, rng) = (Cluster::private(), &mut Rng::with_seed(1));
    let nodes = [(); 10].map(|()| {
        let mut node = cluster.node();
        for key in KEYS {
            if rng.u8(..4) > 0 {
                node = node.label(key, pick(rng, &VALUES));
            }
            if rng.u8(..3) == 0 {
                let taint = format!("{key}={}:{}", pick(rng, &VALUES), pick(rng, &EFFECTS));
                node = node.taint(&taint);
            }
        }
        node.create()
    });
    let names = nodes.each_ref().map(|node| &*node.name);
    for set in 0..SETS {
        create(
            &cluster,
            "default",
            &format!("set{set}"),
            placement(rng, &names),
        );
    }
    let controller = daemon_set_controller(&cluster);
    let placed = eventually_some("the controller to make every pod", || {
        let sets = cluster.list("/apis/apps/v1/daemonsets");
        let wanted = sets.iter().map(|set| {
            set["status"]["observedGeneration"].as_u64()?;
            set["status"]["desiredNumberScheduled"].as_u64()
        });
        let wanted = wanted.sum::<Option<u64>>()?;
        let pods = cluster.list("/api/v1/pods");
        let placed = BTreeSet::from_iter(pods.iter().map(|pod| {
            let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            let node = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
            (text(&pod["metadata"]["labels"]["app"]).to_owned(), text(node).to_owned())
        }));
        (placed.len() as u64 == wanted).then_some(placed)
    });
    controller.kill();
    let pairs = SETS * nodes.len();
    assert!(
        (pairs / 5..pairs * 4 / 5).contains(&placed.len()),
        "{}",
        placed.len()
    );

    for node in &nodes {
        // The same must belong while the node is still joining.
        let joining = [
            "node.kubernetes.io/not-ready",
            "node.cloudprovider.kubernetes.io/uninitialized",
            "karpenter.sh/unregistered",
            &startup_taint("gate"),
        ];
        joining.iter().for_each(|key| node.add_taint(key));
        let cases = Vec::from_iter((0..SETS).map(|set| {
            let belongs = placed.contains(&(format!("set{set}"), node.name.clone()));
            let part = if belongs {
                "0 of 1 Ready"
            } else {
                "belongs on this node"
            };
            (
                json!({"daemonSets": {"selector": format!("app=set{set}")}}),
                "Fail",
                part,
            )
        }));
        expect_with(&mut about(node), &cases);
    }
}

#[test]
fn the_status_taint_of_a_node_that_is_being_replaced_does_not_make_it_pass() {
    for key in [startup_taint("gate"), "readiness.k8s.io/gate".to_owned()] {
        let namespace = cluster().namespace(json!({}));
        let tolerations = json!({"tolerations": [{"key": key, "operator": "Exists"}]});
        create(cluster(), &namespace, "cni", tolerations);
        let mut gate = gate_of([json!({"daemonSets": {"namespaces": [namespace]}})]);
        merge(
            &mut gate,
            json!({"taint": key, "timeout": "500ms", "onTimeout": "replace", "maxReplacementsPerHour": "unlimited"}),
        );
        let node = Node::builder().gate("gate", gate).taint(&key).create();
        let _agent = Agent::on(&node).values(allowed()).start();

        let state = node.await_state("a verdict on the swapped taint", |node| {
            let told = node.gate("gate");
            told.is_some_and(|told| {
                told.reason == "Released" || told.message.contains("must tolerate status-taint")
            })
        });
        assert_eq!(state.reason("gate"), "TimedOut", "{key}");
        let _pod = ready_pod(&node, &namespace, "cni");
        node.await_reason("gate", "Released");
    }
}

#[test]
fn neither_a_gate_that_is_yet_to_come_nor_an_autoscalers_removal_makes_it_pass() {
    let namespace = cluster().namespace(json!({}));
    create(cluster(), &namespace, "cni", tolerant());
    let gate = gate_of([json!({"daemonSets": {"namespaces": [namespace]}})]);
    let node = Node::builder()
        .gated("gate", gate)
        .taint(&startup_taint("late"))
        .taint("ToBeDeletedByClusterAutoscaler:NoSchedule")
        .taint("karpenter.sh/disrupted:NoSchedule")
        .create();
    let _agent = Agent::on(&node).values(allowed()).start();
    node.await_message("gate", "Waiting", "cni");
}

#[test]
fn it_waits_for_one_behind_another_agents_startup_taint_and_never_for_a_task() {
    let namespace = cluster().namespace(json!({}));
    let check = json!({"daemonSets": {"namespaces": [namespace]}});
    let node = Node::builder()
        .gated("gate", gate_of([check]))
        .taint("node.cilium.io/agent-not-ready=true:NoExecute")
        .create();
    create(cluster(), &namespace, "logs", tolerant());
    create(cluster(), &namespace, "task", tolerant());
    cluster().patch(
        &format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/task"),
        json!({"metadata": {"labels": {"nodegate.dev/task": "gate-run-1"}}}),
    );
    let _agent = Agent::on(&node).values(allowed()).start();

    let cause = format!(
        "0 of 1 Ready: {namespace}/logs (no pod on this node until the taint node.cilium.io"
    );
    node.await_message("gate", "Waiting", &cause);
    node.remove_taint("node.cilium.io/agent-not-ready");
    let _pod = ready_pod(&node, &namespace, "logs");
    node.await_reason("gate", "Released");
}
