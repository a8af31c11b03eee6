//! One release with one gate, its node, its agent and its kubelet.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::support::*;

pub const GATE: &str = "work";
/// Long enough for an agent to do what it should not.
pub const MOMENT: Duration = Duration::from_millis(1500);

/// The controller would give pods to other tests' DaemonSets, so it has a control plane of its own.
pub fn task_cluster() -> &'static Cluster {
    static SHARED: LazyLock<(Cluster, Process)> = LazyLock::new(|| {
        let cluster = Cluster::with_scheduler();
        let controller = daemon_set_controller(&cluster);
        (cluster, controller)
    });
    &SHARED.0
}

pub fn run(name: &str) -> Value {
    json!({"run": {"image": format!("localhost/{name}:1")}})
}

pub fn pull(name: &str) -> Value {
    json!({"pull": format!("localhost/{name}:1")})
}

pub fn task_labels(node: &NodeState) -> Vec<String> {
    let keys = node["metadata"]["labels"].as_object().unwrap().keys();
    let ids = keys.filter_map(|key| key.strip_prefix("task.nodegate.dev/"));
    ids.map(str::to_owned).collect()
}

pub struct Setup {
    /// The one directory in `hostPaths`.
    pub disk: TempDir,
    pub values: Value,
    pub node: NodeBuilder,
    pool: String,
}

impl Setup {
    /// For a node that has no taint.
    pub fn open() -> Self {
        let (disk, pool) = (tempfile::tempdir().unwrap(), unique("pool"));
        Self {
            values: json!({"hostPaths": [disk.path()], "nodeSelector": {"pool": pool}}),
            node: task_cluster()
                .node()
                .label("pool", &pool)
                .label("kubernetes.io/os", "linux"),
            disk,
            pool,
        }
    }

    pub fn held() -> Self {
        let setup = Self::open();
        Self {
            node: setup.node.taint(&startup_taint(GATE)),
            ..setup
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.disk.path().join(name)
    }

    pub fn start(self, gate: Value) -> Scene {
        self.start_with(gate, |agent, _| agent)
    }

    pub fn start_with(
        mut self,
        gate: Value,
        prepare: impl FnOnce(AgentBuilder, &Proxy) -> AgentBuilder,
    ) -> Scene {
        let cluster = task_cluster();
        self.values["gates"] = json!({GATE: gate});
        let release = cluster.release(&self.values);
        let (node, proxy) = (self.node.create(), Proxy::to(cluster));
        let (kubelet, history) = (Kubelet::idle(cluster, &release.name), node.record());
        let agent = Agent::on(&node)
            .values(self.values.clone())
            .gates(release.gates_file(cluster))
            .through(&proxy)
            .listen();
        Scene {
            agent: prepare(agent, &proxy).start(),
            values: self.values,
            _disk: self.disk,
            pool: self.pool,
            kubelet,
            history,
            release,
            node,
            proxy,
        }
    }
}

pub struct Scene {
    pub agent: Agent,
    pub node: Node,
    pub history: Recorder,
    pub kubelet: Kubelet,
    pub proxy: Proxy,
    pub release: Release,
    pub pool: String,
    values: Value,
    _disk: TempDir,
}

impl Scene {
    pub fn with_checks(checks: Value) -> Self {
        Setup::held().start(json!({"checks": checks}))
    }

    pub fn upgrade(&mut self, edit: impl FnOnce(&mut Value)) {
        edit(&mut self.values);
        self.release.upgrade(task_cluster(), &self.values);
        self.agent
            .set_gates(self.release.gates_file(task_cluster()));
    }

    pub fn edit_gate(&mut self, edit: impl FnOnce(&mut Value)) {
        self.upgrade(|values| edit(&mut values["gates"][GATE]));
    }

    /// The pod at this place, which must be of a task with this image or directory.
    #[track_caller]
    pub fn pod(&self, index: usize, name: &str) -> TaskPod {
        let pod = self.kubelet.await_pod(index);
        let container = pod.container();
        let work = format!("{} {}", container["image"], container["args"]);
        assert!(work.contains(&format!("/{name}")), "{work} is not {name}");
        pod
    }

    /// Asserts that there have been so many pods, and that no other comes.
    #[track_caller]
    pub fn stays_at(&self, pods: usize) {
        consistently("the number of pods", MOMENT, || {
            self.kubelet.pods().len() == pods
        });
    }

    #[track_caller]
    pub fn await_release(&self) {
        self.node.await_reason(GATE, "Released");
        let node = self.node.get();
        assert_eq!((node.taints(), task_labels(&node)), (vec![], vec![]));
        assert!(!self.kubelet.pods().iter().any(TaskPod::exists));
    }

    /// Waits until the agent's own report has `part`. The Node's condition follows at its own pace.
    #[track_caller]
    pub fn await_status(&self, part: &str) {
        eventually_eq(part, || self.shows("/status", part), Ok(()));
    }

    /// Waits for a sample of `nodegate_<name>` whose line has this `end`.
    #[track_caller]
    pub fn await_metric(&self, name: &str, end: &str) {
        let name = format!("nodegate_{name}{{gate=\"{GATE}\"");
        let found = || {
            let (_, page) = self.agent.http_get("/metrics");
            let mut lines = page.lines();
            let is_there = lines.any(|line| line.starts_with(&name) && line.ends_with(end));
            if is_there { Ok(()) } else { Err(page.clone()) }
        };
        eventually_eq(&format!("{name}…{end}"), found, Ok(()));
    }

    fn shows(&self, path: &str, part: &str) -> Result<(), String> {
        let (_, page) = self.agent.http_get(path);
        if page.contains(part) {
            Ok(())
        } else {
            Err(page)
        }
    }

    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.node.events().into_iter();
        let wanted = events.filter(|event| event.reason == reason);
        wanted.map(|event| event.message).collect()
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str, part: &str) {
        eventually(&format!("a {reason} Event with `{part}`"), || {
            self.events(reason).iter().any(|it| it.contains(part))
        });
    }
}
