//! A real etcd and kube-apiserver, run by `scripts/control-plane`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use serde_json::{Value, json};

use super::api::Api;
use super::node::NodeBuilder;
use super::process::{Run, repo_path, tool};
use super::release::Release;

/// The control plane that all tests share. It starts on first use.
pub fn cluster() -> &'static Cluster {
    static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::private);
    &SHARED
}

/// A name that no other test has. None is the beginning of another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:05}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A handle on a control plane. It derefs to an [`Api`] with an administrator's rights.
#[derive(Clone)]
pub struct Cluster {
    admin: Api,
    dir: PathBuf,
    supervisor: Arc<Mutex<Supervisor>>,
    releases: Arc<Mutex<HashMap<String, Arc<OnceLock<Release>>>>>,
}

impl Cluster {
    /// A control plane for one test, until its last handle is dropped. It costs seconds of CPU.
    pub fn private() -> Self {
        Self::launch(&[])
    }

    /// As `private`, with the real scheduler.
    pub fn with_scheduler() -> Self {
        Self::launch(&["--scheduler"])
    }

    /// As `private`, with MutatingAdmissionPolicy turned on.
    pub fn with_mutating_policies() -> Self {
        Self::launch(&["--mutating-policies"])
    }

    /// As `private`, with one more flag for the API server.
    pub fn with_api_server_flag(flag: &str) -> Self {
        Self::launch(&[flag])
    }

    fn launch(arguments: &[&str]) -> Self {
        // In a group of its own, it survives whatever kills the tests, and cleans up after them.
        let mut child = Command::new(repo_path("scripts/control-plane"))
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .expect("run scripts/control-plane");
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut supervisor = Supervisor { child, replies };
        let dir = PathBuf::from(supervisor.reply());
        let read = |name| std::fs::read_to_string(dir.join(name)).unwrap();
        let admin = Api::new(read("server"), &dir.join("ca.crt"), read("token"));
        Self {
            admin,
            dir,
            supervisor: Arc::new(Mutex::new(supervisor)),
            releases: Arc::default(),
        }
    }

    /// Kills the API server of a private control plane. etcd keeps the data.
    pub fn stop(&self) {
        self.supervisor.lock().unwrap().command("stop");
    }

    /// Starts the API server again at the same address, and waits until it is ready.
    pub fn restart(&self) {
        self.stop();
        self.supervisor.lock().unwrap().command("start");
    }

    /// An administrator's kubeconfig, with one context, `local`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The API as the kubelet of the Node named `joining`.
    pub fn as_kubelet(&self) -> Api {
        self.with_token(&format!("kubelet-{}", self.token))
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.join("ca.crt")
    }

    pub fn kubectl(&self) -> Command {
        let mut command = tool("kubectl");
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.dir.join("kubectl-cache"));
        command
    }

    /// Applies any number of YAML documents. For one object, `apply` is quicker.
    #[track_caller]
    pub fn apply_yaml(&self, yaml: &str) {
        self.kubectl()
            .args(["apply", "--server-side", "--filename=-"])
            .run_with_input(yaml)
            .succeeds();
    }

    /// Creates a namespace with these labels, and returns its unique name.
    pub fn namespace(&self, labels: Value) -> String {
        let name = unique("namespace");
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        name
    }

    /// Begins a Node in this control plane.
    pub fn node(&self) -> NodeBuilder {
        NodeBuilder::new(self)
    }

    /// The chart installed with these values. Tests that ask for the same values share it.
    pub fn release(&self, values: &Value) -> Release {
        let slot = self
            .releases
            .lock()
            .unwrap()
            .entry(values.to_string())
            .or_default()
            .clone();
        slot.get_or_init(|| Release::install(self, values)).clone()
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}

struct Supervisor {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Supervisor {
    fn command(&mut self, command: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{command}").unwrap();
        self.reply();
    }

    fn reply(&mut self) -> String {
        let line = (&mut self.replies).lines().next();
        line.expect("scripts/control-plane failed; its reason is printed above")
            .unwrap()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Waiting closes its standard input first, which is what ends it.
        let _ = self.child.wait();
    }
}
