//! The guides' values, followed to the release. Stores, downloads and the DaemonSet controller are
//! real. The kubelet is played, so a `run`'s command runs here, or the test stands in for it.

use std::process::Command;

use super::example::{Example, tolerates};
use super::platforms::ready_pod;
use crate::dataset::fixture::{Data, sha256, shard};
use crate::dataset::stores;
use crate::download::azure::{ACCOUNT, Container};
use crate::support::*;
use crate::tasks::scene::task_cluster;

/// An example's values, installed for one node, with a directory of the test's for /mnt.
struct Followed {
    mnt: Data,
    values: Value,
    /// What the guide says to put in the place of its own names.
    edits: Vec<(String, String)>,
    release: Release,
    node: Node,
    kubelet: Kubelet,
    agent: Agent,
}

impl Followed {
    fn start(example: &Example, edits: &[(&str, &str)], node: NodeBuilder) -> Self {
        Self::start_with(example, &[], edits, node)
    }

    /// `more` are files of values to lay over the example's own.
    fn start_with(
        example: &Example,
        more: &[&str],
        edits: &[(&str, &str)],
        node: NodeBuilder,
    ) -> Self {
        let (mnt, pool, cluster) = (Data::new(), unique("guide"), task_cluster());
        let moved = [("/mnt", mnt.top().to_str().unwrap())];
        let edits = moved.iter().chain(edits);
        let edits = Vec::from_iter(edits.map(|(old, new)| (old.to_string(), new.to_string())));
        let mut values = edited(&example.read("values.yaml"), &edits);
        for file in more {
            merge(&mut values, edited(&example.read(file), &edits));
        }
        values["nodeSelector"] = json!({"guide": pool});
        let release = cluster.release(&values);
        let node = node.label("kubernetes.io/os", "linux");
        let node = node.label("guide", &pool).create();
        let kubelet = Kubelet::idle(cluster, &release.name);
        let agent = Agent::on(&node)
            .values(values.clone())
            .gates(release.gates_file(cluster))
            .listen()
            .start();
        Self {
            mnt,
            values,
            edits,
            release,
            node,
            kubelet,
            agent,
        }
    }

    fn add_values(&mut self, yaml: &str) {
        merge(&mut self.values, edited(yaml, &self.edits));
        self.release.upgrade(task_cluster(), &self.values);
        self.agent
            .set_gates(self.release.gates_file(task_cluster()));
    }

    /// Runs the download of the pod at this place, with these variables.
    fn download<'a>(&self, index: usize, variables: impl IntoIterator<Item = (&'a str, String)>) {
        let pod = self.kubelet.await_pod(index);
        assert_eq!(pod.kind(), "download");
        pod.execute(pod.command().envs(variables));
    }

    fn file(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.mnt.top().join(path)).unwrap()
    }
}

fn edited(yaml: &str, edits: &[(String, String)]) -> Value {
    let edit = |yaml: String, (old, new): &(String, String)| yaml.replace(old, new);
    values_in(&edits.iter().fold(yaml.to_owned(), edit))
}

fn held_in(pool: &str, gate: &str) -> NodeBuilder {
    let node = task_cluster().node().label("pool", pool);
    node.taint(&startup_taint(gate))
}

fn words(pod: &TaskPod) -> Vec<&str> {
    items(&pod.container()["command"])
        .iter()
        .map(text)
        .collect()
}

#[test]
fn a_hugging_face_model_is_downloaded_and_proved() {
    let example = Example::validated("hugging-face");
    let workloads = example.apply("workloads.yaml");
    assert!(!tolerates(
        of_kind(&workloads, "Job"),
        &startup_taint("model")
    ));
    let weights = shard(b"weights");
    let hub = stores::hub(&[("config.json", b"{}"), ("model.safetensors", &weights)]);
    let guide = Followed::start(&example, &[], held_in("inference", "model"));
    guide.download(0, [("HF_ENDPOINT", hub.url(""))]);
    let node = &guide.node;
    node.await_message("model", "Released", "2 files by checksum");
    assert_eq!(guide.file("models/t5/model.safetensors"), weights);
}

#[test]
fn a_prefix_of_s3_is_downloaded_under_the_role_that_the_values_name() {
    let example = Example::validated("s3");
    let workloads = example.apply("workloads.yaml");
    assert!(!tolerates(
        of_kind(&workloads, "Job"),
        &startup_taint("corpus")
    ));
    let bucket = minio().bucket();
    minio().put(&bucket, "sets/v2/sub/a.txt", b"a");
    let edits = [("my-bucket", &*bucket)];
    let guide = Followed::start(&example, &edits, held_in("training", "corpus"));
    guide.download(0, minio().environment());
    guide
        .node
        .await_message("corpus", "Released", "by checksum");
    assert_eq!(guide.file("data/corpus/sub/a.txt"), b"a");

    let pod = guide.kubelet.await_pod(0).object;
    let (namespace, name) = (
        &guide.release.name,
        text(&pod["spec"]["serviceAccountName"]),
    );
    let account = task_cluster().get(&format!(
        "/api/v1/namespaces/{namespace}/serviceaccounts/{name}"
    ));
    assert_eq!(name, format!("{namespace}-tasks"));
    assert!(account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].is_string());
}

#[test]
fn on_aks_the_node_opens_on_its_timeout_and_its_worker_waits_for_the_bake() {
    let (example, container) = (Example::validated("aks"), Container::new());
    container.upload("cat.jpg", b"cat");
    let source = format!("{ACCOUNT}.blob.core.windows.net/{}/", container.name);
    let edits = [
        ("acct.blob.core.windows.net/sets/", &*source),
        ("timeout: 12m", "timeout: 2s"),
        // The test's directory is no mount point.
        ("- mount:", "- file:"),
    ];
    let node = task_cluster().node().taint(&startup_taint("imagenet"));
    let node = node.label("kubernetes.azure.com/agentpool", "training");
    let guide = Followed::start(&example, &edits, node);
    guide.node.await_reason("imagenet", "ReleasedOnTimeout");
    let worker = example.start_worker(&guide.agent);

    for pod in [0, 1].map(|index| guide.kubelet.await_pod(index)) {
        assert_eq!(
            pod.object["metadata"]["labels"]["azure.workload.identity/use"],
            "true"
        );
        match pod.kind() {
            "pull" => pod.succeed(),
            _ => pod.execute(pod.command().envs(container.environment())),
        }
    }
    let bake = guide.kubelet.await_pod(2);
    assert_eq!(words(&bake)[0], "bake");
    assert_eq!(guide.file("data/raw/cat.jpg"), b"cat");
    assert!(worker.is_running());
    bake.succeed();
    worker.wait().succeeds();
    guide.node.await_reason("imagenet", "Released");
}

#[test]
fn both_images_are_pulled_at_once() {
    let example = Example::validated("pull-images");
    let guide = Followed::start(&example, &[], held_in("inference", "images"));
    let pods = [0, 1].map(|index| guide.kubelet.await_pod(index));
    let mut images = pods.each_ref().map(|pod| text(&pod.container()["image"]));
    images.sort();
    assert_eq!(
        images,
        [
            "registry.example.com/server:12",
            "registry.example.com/sidecar:4"
        ]
    );
    pods.iter().for_each(TaskPod::succeed);
    guide.node.await_reason("images", "Released");
}

#[test]
fn a_gpu_node_waits_for_its_device_plugin_all_its_gpus_and_their_test() {
    let example = Example::validated("gpu");
    let class = json!({"metadata": {"name": "nvidia"}, "handler": "nvidia"});
    task_cluster()
        .send("POST", "/apis/node.k8s.io/v1/runtimeclasses", &class)
        .succeeds();
    let guide = Followed::start(&example, &[], held_in("gpu", "gpu"));
    let node = &guide.node;
    node.await_message("gpu", "Waiting", "no such pod");
    let _plugin = ready_pod(node, "gpu-operator", "nvidia-device-plugin-daemonset");
    let allocate = |gpus| node.patch_status(json!({"allocatable": {"nvidia.com/gpu": gpus}}));
    allocate("7");
    node.await_message("gpu", "Waiting", "7 allocatable");
    assert!(guide.kubelet.pods().is_empty());
    allocate("8");
    let test = guide.kubelet.await_pod(0);
    assert_eq!(test.container()["resources"], json!({}));
    test.fail(1, "", 1);
    node.await_message("gpu", "Waiting", "exited with 1");
    test.succeed();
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

#[test]
fn what_rclone_fetches_is_proved_by_the_checksums_in_the_source() {
    let (example, bucket) = (Example::validated("own-downloader"), minio().bucket());
    minio().put(&bucket, "imagenet/cat.jpg", b"cat");
    let list = format!("{}  cat.jpg\n", sha256(b"cat"));
    minio().put(&bucket, "imagenet/SHA256SUMS", list.as_bytes());
    let edits = [("my-bucket", &*bucket)];
    let guide = Followed::start(&example, &edits, held_in("training", "imagenet"));
    let pod = guide.kubelet.await_pod(0);
    let mut rclone = stores::isolated(tool(words(&pod)[0]), guide.mnt.top());
    rclone.args(&words(&pod)[1..]).envs(minio().environment());
    pod.execute(rclone.env("RCLONE_S3_ENDPOINT", format!("http://{}", minio().address)));
    guide
        .node
        .await_message("imagenet", "Released", "1 file by checksum");
}

#[test]
fn a_running_node_gets_both_versions_and_then_frees_the_first() {
    let (example, bucket) = (Example::validated("rollout"), minio().bucket());
    minio().put(&bucket, "imagenet/v1/a", b"1");
    minio().put(&bucket, "imagenet/v2/a", b"2");
    let node = task_cluster().node().label("pool", "training");
    let mut guide = Followed::start(&example, &[("my-bucket", &bucket)], node);
    let history = guide.node.record();
    (0..2).for_each(|index| guide.download(index, minio().environment()));
    for label in example.labels_that_jobs_select() {
        let has_it = |node: &NodeState| node["metadata"]["labels"][&label] == "true";
        guide.node.await_state(&label, has_it);
    }

    guide.add_values(&example.read("retire.yaml"));
    let pod = guide.kubelet.await_pod(2);
    pod.execute(Command::new(words(&pod)[0]).args(&words(&pod)[1..]));
    guide.node.await_reason("free-v1", "Released");
    assert!(!guide.mnt.top().join("data/imagenet-v1").exists());
    assert_eq!(guide.file("data/imagenet-v2/a"), b"2");
    history.always("no taint", |node| node.taints().is_empty());
}

#[test]
fn in_an_autoscaled_pool_a_new_node_waits_for_both_versions_but_not_for_a_retired_one() {
    let (example, bucket) = (Example::validated("rollout"), minio().bucket());
    minio().put(&bucket, "imagenet/v2/a", b"2");
    let (edits, node) = ([("my-bucket", &*bucket)], held_in("training", "data"));
    let mut guide = Followed::start_with(&example, &["autoscaled.yaml"], &edits, node);
    let pods = [0, 1].map(|index| guide.kubelet.await_pod(index));
    let second = pods
        .iter()
        .position(|pod| pod.id().starts_with("imagenet-v2"));
    guide.download(second.unwrap(), minio().environment());
    let has_v2 =
        |node: &NodeState| node["metadata"]["labels"]["ready.nodegate.dev/imagenet-v2"] == "true";
    assert!(
        guide
            .node
            .await_state("v2's label", has_v2)
            .has_taint(&startup_taint("data"))
    );

    guide.add_values(&example.read("retire.yaml"));
    guide.node.await_no_taint(&startup_taint("data"));
    let mut wait = task_cluster().kubectl();
    wait.args(["wait", "node", &guide.node.name, "--timeout", "2h"]);
    wait.args(["--for", "condition=nodegate.dev/imagenet-v2"])
        .run()
        .succeeds();
}
