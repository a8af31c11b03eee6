//! Each directory of manifests/examples: the API server accepts it, and an agent can use its gates.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::chart::mutation::mutating_cluster;
use crate::dataset::fixture::{Data, sha256, shard, wait_for};
use crate::dataset::stores::{self, Bucket};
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
            .arg(MUTATING_POLICIES)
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
        Agent::on(node)
            .values(values_in(&self.read("values.yaml")))
            .gates(self.gates_file())
            .listen()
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

    /// Runs the command of the worker's init container, and shows that it waits for the gate.
    fn makes_its_worker_wait(&self, key: &str) {
        let node = Node::builder()
            .label(key, "training")
            .taint(&startup_taint("imagenet"))
            .create();
        let agent = self.agent_on(&node);
        node.await_message("imagenet", "Waiting", "/mnt/");
        let workloads = self.apply("workloads.yaml");
        let pod = &of_kind(&workloads, "Job")["spec"]["template"]["spec"];
        assert_eq!(pod["nodeSelector"][key], "training");
        let address = agent.address().to_string();
        let args = items(&pod["initContainers"][0]["args"]).iter();
        let args = args.map(|arg| text(arg).replace("$(NODE_IP)", &address));
        nodegate().args(args).start().await_log("/mnt/");
    }

    /// Runs the example's own download script, with `mnt` for /mnt and with these variables, and
    /// shows that its gate waits before and passes after. Gives the pass's message.
    fn downloads(&self, gate: &str, mnt: &Path, variables: &[(&str, &str)]) -> Output {
        let moved = |text: &str| text.replace("/mnt/", &format!("{}/", mnt.display()));
        let workloads = self.apply("workloads.yaml");
        let downloader = of_kind(&workloads, "DaemonSet");
        assert!(tolerates(downloader, &startup_taint(gate)));
        assert!(!tolerates(of_kind(&workloads, "Job"), &startup_taint(gate)));

        let file = values_in(&moved(self.gates_file()));
        let waiting = wait_for(&json!({"checks": file["gates"][gate]["checks"]}));
        waiting.await_log("Fail");

        let container = &downloader["spec"]["template"]["spec"]["initContainers"][0];
        let words: Vec<_> = items(&container["command"]).iter().map(text).collect();
        let mut script = stores::isolated(Command::new(words[0]), mnt);
        for variable in items(&container["env"]) {
            script.env(text(&variable["name"]), moved(text(&variable["value"])));
        }
        let programs = ["aws", "hf", "curl"].map(|name| PathBuf::from(tool(name).get_program()));
        let folders = programs.iter().filter_map(|program| program.parent());
        let folders = folders.chain(["/usr/bin", "/bin"].map(Path::new));
        script.env("PATH", std::env::join_paths(folders).unwrap());
        script.envs(variables.iter().copied()).args(&words[1..]);
        script.run().succeeds();
        waiting.wait().succeeds()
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
    example.makes_its_worker_wait("kubernetes.azure.com/agentpool");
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
    Example::validated("gke").makes_its_worker_wait("cloud.google.com/gke-nodepool");
}

#[test]
fn a_gpu_node_waits_for_its_device_plugin_and_all_its_gpus() {
    let example = Example::validated("gpu");
    let node = Node::builder()
        .label("pool", "gpu")
        .taint(&startup_taint("gpu"))
        .create();
    let _agent = example.agent_on(&node);
    node.await_message("gpu", "Waiting", "no such pod");
    let _plugin = ready_pod(&node, "gpu-operator", "nvidia-device-plugin-daemonset");
    let allocate = |gpus| node.patch_status(json!({"allocatable": {"nvidia.com/gpu": gpus}}));
    allocate("7");
    node.await_message("gpu", "Waiting", "7 allocatable");
    allocate("8");
    node.await_reason("gpu", "Released");

    let operator = values_in(&example.read("gpu-operator.yaml"));
    for pod in [
        &operator["daemonsets"],
        &operator["node-feature-discovery"]["worker"],
    ] {
        let workload = json!({"spec": {"template": {"spec": pod}}});
        assert!(tolerates(&workload, &startup_taint("gpu")));
    }
}

/// Also creates the namespace.
fn ready_pod(node: &Node, namespace: &str, daemon_set: &str) -> Pod {
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
    node.cluster.apply_yaml(&object.to_string());
    let pod = Pod::on(node).namespace(namespace).daemon_set(daemon_set);
    let pod = pod.create();
    pod.set_ready(true);
    pod
}

#[test]
fn a_node_of_any_pool_is_tainted_as_it_joins_and_its_daemon_set_tolerates_that() {
    let example = Example::validated("any-pool");
    let cluster = mutating_cluster();
    let running = cluster.node().label("pool", "builds").create();
    let _installed = example.agent_on(&running);
    let taint = startup_taint("cache");
    let node = eventually_some("the policy to taint a new Node", || {
        let node = cluster.node().label("pool", "builds");
        let node = node.label("kubernetes.io/os", "linux").create();
        node.get().has_taint(&taint).then_some(node)
    });
    let _agent = example.agent_on(&node);
    node.await_message("cache", "Waiting", "no such pod");
    let _pod = ready_pod(&node, "cache", "image-cache");
    node.await_no_taint(&taint);
    assert!(running.get().taints().is_empty());

    let labels = json!({"app": "image-cache"});
    let pod = json!({"containers": [{"name": "main", "image": "localhost/never-pulled"}]});
    let daemon_set = json!({
        "metadata": {"name": "image-cache"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let path = "/apis/apps/v1/namespaces/cache/daemonsets?dryRun=All";
    eventually("the policy to add the toleration", || {
        tolerates(&cluster.send("POST", path, &daemon_set).succeeds(), &taint)
    });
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

#[test]
fn the_hugging_face_download_is_proved_by_the_clients_own_list() {
    let example = Example::validated("hugging-face");
    example.holds_a_node_labelled("pool", "inference", "model");
    let hub = stores::hub(&[
        ("config.json", b"{}"),
        ("model.safetensors", &shard(b"weights")),
        ("spiece.model", b"pieces"),
        ("tf_model.h5", b"not wanted"),
    ]);
    let endpoint = [("HF_ENDPOINT", &*hub.url(""))];
    let passed = example.downloads("model", Data::new().top(), &endpoint);
    passed.says("3 of 3 files verified");
}

#[test]
fn the_s3_download_is_proved_by_its_listing() {
    let example = Example::validated("s3");
    example.holds_a_node_labelled("pool", "training", "corpus");
    let source = Data::new();
    source.write("a.txt", "a");
    source.write("sub/b.txt", "b");
    let bucket = Bucket::holding(&source);
    let endpoint = format!("http://{}", stores::s3_address());
    let variables = [("BUCKET", &*bucket.0), ("AWS_ENDPOINT_URL", &endpoint)];
    let passed = example.downloads("corpus", Data::new().top(), &variables);
    passed.says("2 of 2 files verified");
}

#[test]
fn the_tarball_is_proved_by_the_checksums_baked_into_it() {
    let example = Example::validated("tarball");
    example.holds_a_node_labelled("pool", "training", "images");
    let source = Data::new();
    source.write("cat.jpg", "cat");
    source.write("SHA256SUMS", format!("{}  ./cat.jpg\n", sha256(b"cat")));
    let mut bake = Command::new("tar");
    bake.args(["-czf", "../images.tar.gz", "."]);
    bake.current_dir(source.root()).run().succeeds();
    let tarball = std::fs::read(source.top().join("images.tar.gz")).unwrap();
    let server = HttpServer::answering(Answer::new(200, tarball));
    let mnt = Data::new();
    let passed = example.downloads(
        "images",
        mnt.top(),
        &[("URL", &server.url("/images.tar.gz"))],
    );
    passed.says("1 of 1 file");
    assert!(mnt.path("images/index.txt").exists());
}
