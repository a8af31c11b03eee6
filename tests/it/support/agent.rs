//! The built agent, run as the chart's ServiceAccount with a token bound to a pod on its Node.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::merge;
use super::node::Node;
use super::pod::Pod;
use super::process::{Process, Run, environment_of, nodegate};
use super::proxy::Proxy;
use super::release::Release;
use super::wait::{PATIENCE, eventually};

#[must_use]
#[derive(Clone)]
pub struct AgentBuilder {
    node: Node,
    values: Value,
    chart_flags: bool,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    launcher: Vec<OsString>,
    gates: Option<String>,
    proxy: Option<String>,
}

impl AgentBuilder {
    /// Chart values, such as `json!({"allow": {"deleteNode": true}})`. They give the agent its
    /// RBAC, its admission policy and its `--allow-*` flags. Each new set costs a second or two.
    pub fn values(mut self, values: Value) -> Self {
        merge(&mut self.values, values);
        self
    }

    /// Leaves out the `--allow-*` flags that the values imply, so that only the agent says no.
    pub fn without_chart_flags(mut self) -> Self {
        self.chart_flags = false;
        self
    }

    /// A flag alone: RBAC and the admission policy do not follow it.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn allow_path(self, dir: impl AsRef<Path>) -> Self {
        self.arg("--allow-path").arg(dir.as_ref())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Starts it through a program that ends by executing its arguments, such as `prlimit`.
    pub fn launcher(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher = words
            .into_iter()
            .map(|word| word.as_ref().to_owned())
            .collect();
        self
    }

    /// A gates file with this text, laid out as a mounted ConfigMap; see [`Agent::set_gates`].
    pub fn gates(mut self, gates: impl ToString) -> Self {
        self.gates = Some(gates.to_string());
        self
    }

    /// Serves the HTTP endpoints on a free port; see [`Agent::http_get`].
    pub fn listen(self) -> Self {
        self.arg("--listen=127.0.0.1:0")
    }

    /// Reaches the API server through `proxy`.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.proxy = Some(proxy.url());
        self
    }

    /// Starts the agent, and waits for nothing.
    pub fn start(self) -> Agent {
        self.prepare().start()
    }

    /// Does all that needs the API server, so that the agent can start while that is stopped.
    pub fn prepare(self) -> PreparedAgent {
        let cluster = &self.node.cluster;
        let mut values = self.values.clone();
        // The chart cannot know what gates need that are not in its values.
        if values.get("gates").is_none() && values["allow"].get("pods").is_none() {
            values["allow"]["pods"] = json!(true);
        }
        let release = cluster.release(&values);
        let (pod, token) = release.pod_on(&self.node);
        let dir = tempfile::tempdir().unwrap();
        let server = match &self.proxy {
            Some(url) => json!({"server": url}),
            None => json!({"server": cluster.server, "certificate-authority": cluster.ca_file()}),
        };
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "agent",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "agent", "user": {"tokenFile": dir.path().join("token")}}],
            "contexts": [{"name": "agent", "context": {"cluster": "local", "user": "agent"}}],
        });
        std::fs::write(dir.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let prepared = PreparedAgent {
            settings: self,
            release,
            pod,
            dir,
        };
        prepared.write_token(&token);
        if let Some(gates) = &prepared.settings.gates {
            prepared.write_gates(gates);
            std::os::unix::fs::symlink("..data/gates.yaml", prepared.gates_file()).unwrap();
        }
        prepared
    }
}

/// An agent's pod, credentials and files.
pub struct PreparedAgent {
    settings: AgentBuilder,
    release: Release,
    pod: Pod,
    dir: TempDir,
}

impl PreparedAgent {
    pub fn start(self) -> Agent {
        Agent {
            process: Arc::new(self.command().start()),
            prepared: self,
        }
    }

    /// The whole command line and environment, for a test that must run it in its own way.
    pub fn command(&self) -> Command {
        let settings = &self.settings;
        let mut command = nodegate();
        if let [program, words @ ..] = &settings.launcher[..] {
            let binary = std::mem::replace(&mut command, Command::new(program));
            command.env_clear().envs(environment_of(&binary));
            command.args(words).arg(binary.get_program());
        }
        command
            .arg("agent")
            .env("NODE_NAME", &settings.node.name)
            .env("KUBECONFIG", self.dir.path().join("kubeconfig"));
        command.args(self.release.args().filter(|arg| {
            arg.starts_with("--task-") || (settings.chart_flags && arg.starts_with("--allow-"))
        }));
        if settings.gates.is_some() {
            command.arg("--gates").arg(self.gates_file());
        }
        command
            .args(&settings.args)
            .envs(settings.env.iter().cloned());
        command
    }

    fn gates_file(&self) -> PathBuf {
        self.dir.path().join("config/gates.yaml")
    }

    fn write_gates(&self, gates: &str) {
        let config = self.dir.path().join("config");
        let version = super::unique("..version");
        std::fs::create_dir_all(config.join(&version)).unwrap();
        std::fs::write(config.join(&version).join("gates.yaml"), gates).unwrap();
        std::os::unix::fs::symlink(version, config.join("..data_tmp")).unwrap();
        std::fs::rename(config.join("..data_tmp"), config.join("..data")).unwrap();
    }

    fn write_token(&self, token: &str) {
        std::fs::write(self.dir.path().join("token.new"), token).unwrap();
        std::fs::rename(
            self.dir.path().join("token.new"),
            self.dir.path().join("token"),
        )
        .unwrap();
    }
}

/// A running agent, killed on drop. It derefs to its [`Process`], for logs, signals and its exit.
#[must_use = "dropping an Agent kills it"]
pub struct Agent {
    process: Arc<Process>,
    prepared: PreparedAgent,
}

impl Agent {
    /// Begins an agent for `node`, under the chart's default values.
    pub fn on(node: &Node) -> AgentBuilder {
        AgentBuilder {
            node: node.clone(),
            values: json!({}),
            chart_flags: true,
            args: Vec::new(),
            env: Vec::new(),
            launcher: Vec::new(),
            gates: None,
            proxy: None,
        }
    }

    /// The present process, for a proxy rule that kills or signals it.
    pub fn process(&self) -> Arc<Process> {
        self.process.clone()
    }

    /// Kills it with SIGKILL if it still runs, and starts it again with empty logs.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Arc::new(self.prepared.command().start());
    }

    pub fn gates_file(&self) -> PathBuf {
        self.prepared.gates_file()
    }

    /// Replaces the gates file as a kubelet does, by swapping the `..data` link.
    pub fn set_gates(&self, gates: impl ToString) {
        self.prepared.write_gates(&gates.to_string());
    }

    /// The pod that it stands for.
    pub fn pod(&self) -> &Pod {
        &self.prepared.pod
    }

    pub fn token(&self) -> String {
        std::fs::read_to_string(self.prepared.dir.path().join("token")).unwrap()
    }

    /// Replaces the token file, and waits until the API server refuses the old token (about 10 s).
    pub fn rotate_token(&mut self) {
        let node = &self.prepared.settings.node;
        let old = node.cluster.with_token(&self.token());
        let (pod, token) = self.prepared.release.pod_on(node);
        self.prepared.write_token(&token);
        // A token dies with the pod that it is bound to.
        self.prepared.pod = pod;
        eventually("the old token to be refused", || {
            old.send("GET", "/version", &Value::Null).status == 401
        });
    }

    /// Where `--listen` is serving, once it is.
    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        let line = self.await_log("listening");
        let address = line
            .rsplit_once("address")
            .map_or("", |(_, rest)| rest.trim_start_matches(['=', '"', ':']));
        address
            .split([' ', '"'])
            .next()
            .unwrap()
            .parse()
            .expect("an address in the log line")
    }

    /// The status and body of one of the agent's HTTP endpoints.
    #[track_caller]
    pub fn http_get(&self, path: &str) -> (u16, String) {
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE);
        let url = format!("http://127.0.0.1:{}{path}", self.address().port());
        let response = client
            .build()
            .unwrap()
            .get(url)
            .send()
            .expect("reach the agent");
        (response.status().as_u16(), response.text().unwrap())
    }
}

impl Deref for Agent {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // A proxy rule may hold on to the process.
        self.process.kill();
    }
}
