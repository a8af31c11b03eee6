//! One directory of manifests/examples.

use std::path::PathBuf;

use crate::support::*;

pub struct Example {
    dir: PathBuf,
    rendered: Vec<Value>,
}

impl Example {
    /// Renders the chart with the example's values, and validates both them and the gates file.
    pub fn validated(name: &str) -> Self {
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

    pub fn gates_file(&self) -> &str {
        text(&of_kind(&self.rendered, "ConfigMap")["data"]["gates.yaml"])
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.dir.join(file)).unwrap()
    }

    /// Applies a file as it stands. Nothing runs, since there are no controllers.
    pub fn apply(&self, file: &str) -> Vec<Value> {
        cluster().apply_yaml(&self.read(file));
        objects_in(&self.read(file))
    }

    /// Installs the chart with the example's values, and runs its agent on `node`.
    pub fn agent_on(&self, node: &Node) -> Agent {
        Agent::on(node)
            .values(values_in(&self.read("values.yaml")))
            .gates(self.gates_file())
            .listen()
            .start()
    }

    /// Shows that a node with this label is held for its data: neither `Invalid` nor `NotEnforced`.
    pub fn holds_a_node_labelled(&self, key: &str, value: &str, gate: &str) {
        let node = Node::builder()
            .label(key, value)
            .taint(&startup_taint(gate))
            .create();
        let _agent = self.agent_on(&node);
        node.await_message(gate, "Waiting", "/mnt/");
    }

    /// Runs the command of the worker's init container.
    pub fn start_worker(&self, agent: &Agent) -> Process {
        let workloads = self.apply("workloads.yaml");
        let pod = &of_kind(&workloads, "Job")["spec"]["template"]["spec"];
        let address = agent.address().to_string();
        let args = items(&pod["initContainers"][0]["args"]).iter();
        let args = args.map(|arg| text(arg).replace("$(NODE_IP)", &address));
        nodegate().args(args).start()
    }

    /// There are two Jobs. Each selects one label, and tolerates nothing.
    pub fn labels_that_jobs_select(&self) -> [String; 2] {
        let mut jobs = self.apply("workloads.yaml");
        jobs.retain(|object| object["kind"] == "Job");
        <[Value; 2]>::try_from(jobs).unwrap().map(|job| {
            let pod = &job["spec"]["template"]["spec"];
            assert!(pod["tolerations"].is_null());
            let mut keys = pod["nodeSelector"].as_object().unwrap().keys();
            keys.next().unwrap().clone()
        })
    }
}

#[track_caller]
pub fn assert_no_problems(yaml: &str) {
    let report = nodegate()
        .args(["validate", "-o", "json", "-"])
        .run_with_input(yaml)
        .json();
    assert_eq!(report, json!({"valid": true, "problems": []}));
}

pub fn tolerates(workload: &Value, key: &str) -> bool {
    items(&workload["spec"]["template"]["spec"]["tolerations"])
        .iter()
        .any(|toleration| toleration["key"] == key)
}
