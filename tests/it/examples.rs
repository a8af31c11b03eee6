//! Each directory of manifests/examples: the API server accepts it, and an agent can use its gates.

use std::path::PathBuf;

use crate::support::*;

struct Example {
    dir: PathBuf,
    rendered: Vec<Value>,
}

impl Example {
    /// Renders the chart with the example's values, and validates both them and the gates file.
    fn validated(name: &str) -> Self {
        let dir = repo_path("manifests/examples").join(name);
        let chart = helm_template("nodegate", "default")
            .arg("--values")
            .arg(dir.join("values.yaml"))
            .run();
        let example = Self {
            rendered: objects_in(&chart.succeeds().stdout),
            dir,
        };
        assert_no_problems(&example.read("values.yaml"));
        assert_no_problems(example.gates_file());
        example
    }

    fn gates_file(&self) -> &str {
        text(&of_kind(&self.rendered, "ConfigMap")["data"]["gates.yaml"])
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.dir.join(file)).unwrap()
    }

    /// Applies a file as it stands. Nothing runs, since there are no controllers.
    fn apply(&self, file: &str) -> Vec<Value> {
        cluster().apply_yaml(&self.read(file));
        objects_in(&self.read(file))
    }

    /// Installs the chart with the example's values, and runs its agent on `node`.
    fn agent_on(&self, node: &Node) -> Agent {
        // kubectl reads only what has a kind.
        let mut values = objects_in(&format!(
            "apiVersion: v1\nkind: Values\n{}",
            self.read("values.yaml")
        ))
        .remove(0);
        values
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        Agent::on(node)
            .values(values)
            .gates(self.gates_file())
            .start()
    }

    /// Shows that a node with this label is held for its data: neither `Invalid` nor `NotEnforced`.
    fn holds_a_node_labelled(&self, key: &str, value: &str, gate: &str) {
        let node = Node::builder()
            .label(key, value)
            .taint(&startup_taint(gate))
            .create();
        let _agent = self.agent_on(&node);
        node.await_message(gate, "Waiting", "/mnt/");
    }
}

#[track_caller]
fn assert_no_problems(yaml: &str) {
    let report = nodegate()
        .args(["validate", "-o", "json", "-"])
        .run_with_input(yaml)
        .json();
    assert_eq!(report, json!({"valid": true, "problems": []}));
}

fn tolerates(workload: &Value, key: &str) -> bool {
    items(&workload["spec"]["template"]["spec"]["tolerations"])
        .iter()
        .any(|toleration| toleration["key"] == key)
}

#[test]
fn every_example_has_a_test() {
    for entry in std::fs::read_dir(repo_path("manifests/examples")).unwrap() {
        let call = format!("Example::validated({:?})", entry.unwrap().file_name());
        assert!(
            include_str!("examples.rs").contains(&call),
            "no test calls {call}"
        );
    }
}

#[test]
fn the_downloader_tolerates_the_taint_that_keeps_the_worker_off() {
    let example = Example::validated("downloader");
    example.holds_a_node_labelled("pool", "training", "imagenet");
    let workloads = example.apply("workloads.yaml");
    assert!(tolerates(
        of_kind(&workloads, "DaemonSet"),
        &startup_taint("imagenet")
    ));
    assert!(!tolerates(
        of_kind(&workloads, "Job"),
        &startup_taint("imagenet")
    ));
}

#[test]
fn a_node_of_the_karpenter_pool_has_a_gate_for_each_startup_taint() {
    let example = Example::validated("karpenter");
    assert_no_problems(&example.read("nodepool.yaml"));
    let pool = objects_in(&example.read("nodepool.yaml")).remove(0);
    let template = &pool["spec"]["template"];
    let node = Node::builder()
        .with(json!({"metadata": template["metadata"], "spec": {"taints": template["spec"]["startupTaints"]}}))
        .label("karpenter.sh/nodepool", text(&pool["metadata"]["name"]))
        .create();
    let _agent = example.agent_on(&node);
    node.await_message("imagenet", "Waiting", "/mnt/");
    node.await_message("storage", "Waiting", "ebs.csi.aws.com");
}

#[test]
fn on_aks_the_training_pool_waits_and_the_other_pools_are_released() {
    let example = Example::validated("aks");
    example.holds_a_node_labelled("kubernetes.azure.com/agentpool", "training", "imagenet");
    let other = Node::builder()
        .label("kubernetes.azure.com/agentpool", "system")
        .taint(&startup_taint("imagenet"))
        .create();
    let _agent = example.agent_on(&other);
    other.await_no_taint(&startup_taint("imagenet"));
}

#[test]
fn on_eks_the_node_group_waits() {
    Example::validated("eks").holds_a_node_labelled(
        "eks.amazonaws.com/nodegroup",
        "training",
        "imagenet",
    );
}

#[test]
fn on_gke_the_node_pool_waits() {
    Example::validated("gke").holds_a_node_labelled(
        "cloud.google.com/gke-nodepool",
        "training",
        "imagenet",
    );
}

#[test]
fn a_gpu_node_waits() {
    Example::validated("gpu").holds_a_node_labelled("pool", "gpu", "gpu");
}

#[test]
fn the_dedicated_pool_gets_the_taint_that_its_application_tolerates() {
    let example = Example::validated("dedicated-pool");
    let node = Node::builder()
        .label("pool", "ledger")
        .taint(&startup_taint("ledger"))
        .create();
    let _agent = example.agent_on(&node);
    assert_eq!(
        node.await_no_taint(&startup_taint("ledger")).taints(),
        ["kubernetes.io/app=ledger:NoSchedule"]
    );
    assert!(tolerates(
        of_kind(&example.apply("workloads.yaml"), "Deployment"),
        "kubernetes.io/app"
    ));
}

/// Shows that each Job selects the label of a gate that waits on `node`, and tolerates nothing.
fn assert_jobs_wait_for_labels(example: &Example, node: &Node) {
    let _agent = example.agent_on(node);
    let mut jobs = example.apply("workloads.yaml");
    jobs.retain(|object| object["kind"] == "Job");
    assert_eq!(jobs.len(), 2);
    for job in jobs {
        let pod = &job["spec"]["template"]["spec"];
        let key = pod["nodeSelector"].as_object().unwrap().keys().next();
        let gate = key.unwrap().strip_prefix("ready.nodegate.dev/").unwrap();
        node.await_message(gate, "Waiting", "holds no taint");
        assert!(pod["tolerations"].is_null());
    }
}

#[test]
fn in_the_rollout_each_version_has_a_gate_and_none_taints_the_node() {
    let node = Node::builder().label("pool", "training").create();
    assert_jobs_wait_for_labels(&Example::validated("rollout"), &node);
    assert!(node.get().taints().is_empty());
}

#[test]
fn in_the_shared_pool_each_team_waits_for_its_own_label() {
    let node = Node::builder()
        .label("pool", "shared")
        .taint(&startup_taint("disk"))
        .create();
    assert_jobs_wait_for_labels(&Example::validated("shared-pool"), &node);
}
