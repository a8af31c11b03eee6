//! The loop: wait for a change, make a plan, do what it says.

mod actor;
mod dry_run;
mod events;
mod gates;
mod gates_file;
mod http;
mod log;
mod metrics;
mod signals;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;
use tracing_appender::non_blocking::ErrorCounter;

pub use log::{Log, LogFormat};
pub use signals::Signals;

use crate::check::{Context, Runner};
use crate::cluster::{Access, Api, ConnectError, Observer};
use crate::fs::resources::{BOOT_ID, boot_id};
use crate::gate::Allow;
use crate::model::{Action, ApiError, Facts, Node, Passes, Plan, Report};
use crate::plan::{History, Inputs, Now, plan};
use actor::Actor;
use gates::GateCache;
use gates_file::Loaded;
use http::Status;

/// How long a conflict waits for the watch to bring the newer Node, before it is read again.
const WATCH_LAG: Duration = Duration::from_millis(500);
/// How long it then waits for that reading.
const READ_AGAIN: Duration = Duration::from_secs(5);

pub struct Settings {
    pub node_name: String,
    pub access: Access,
    pub gates_file: Option<PathBuf>,
    pub annotation_prefix: String,
    pub allow: Allow,
    pub listen: Option<SocketAddr>,
    pub task_namespace: Option<String>,
    pub dry_run: bool,
    pub dropped_log_lines: ErrorCounter,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("cannot listen on {0}: {1}; choose another address with --listen (chart value port)")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
}

/// Returns on SIGTERM or SIGINT.
pub async fn run(settings: Settings) -> Result<(), StartError> {
    let signals = Signals::install().map_err(StartError::Signals)?;
    let hangups = signals.hangups();
    // Wherever the agent is, it is dropped there: it has nothing to save.
    tokio::select! {
        signal = signals.termination() => {
            let name = signal_hook::low_level::signal_name(signal);
            tracing::info!("stopping on {}", name.unwrap_or("a signal"));
        }
        Err(error) = serve(settings, hangups) => return Err(error),
    }
    Ok(())
}

async fn serve(
    settings: Settings,
    hangups: Arc<tokio::sync::Notify>,
) -> Result<Infallible, StartError> {
    let api = Api::new(settings.access).await?;
    let observer = Observer::start(api.clone(), &settings.node_name);
    let status = watch::Sender::new(Status::default());
    if let Some(address) = settings.listen {
        http::serve(
            address,
            status.subscribe(),
            api.clone(),
            settings.dropped_log_lines,
        )
        .await
        .map_err(|error| StartError::Listen(address, error))?;
    }
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        node = settings.node_name,
        dry_run = settings.dry_run,
        "started"
    );
    let allow = Arc::new(settings.allow);
    let context = Context::new(Some(allow.clone()), observer.facts()).with_api(Some(api.clone()));
    let mut agent = Agent {
        file: gates_file::follow(settings.gates_file, hangups).await,
        gates: GateCache::new(settings.annotation_prefix, context.clone()),
        runner: Runner::new(context),
        actor: Actor::new(api, settings.dry_run),
        facts: observer.facts(),
        history: History::default(),
        kernel_boot: kernel_boot(),
        task_namespace: settings.task_namespace,
        dry_run: settings.dry_run,
        node_missing: false,
        node_name: settings.node_name,
        observer,
        allow,
        status,
    };
    loop {
        agent.step().await;
    }
}

fn kernel_boot() -> Option<String> {
    let id = boot_id().inspect_err(|error| {
        tracing::warn!(
            "cannot read {BOOT_ID}, so `boot` gates are checked again at each start: {error}"
        );
    });
    id.ok().filter(|id| !id.is_empty())
}

struct Agent {
    node_name: String,
    allow: Arc<Allow>,
    observer: Observer,
    facts: watch::Receiver<Facts>,
    file: watch::Receiver<Arc<Loaded>>,
    gates: GateCache,
    runner: Runner,
    history: History,
    actor: Actor,
    status: watch::Sender<Status>,
    kernel_boot: Option<String>,
    task_namespace: Option<String>,
    dry_run: bool,
    node_missing: bool,
}

impl Agent {
    async fn step(&mut self) {
        let facts = self.actor.view(self.facts.borrow_and_update().clone());
        let plan = self.plan(&facts);
        self.runner.run(&plan.runs);
        self.observer.set_interest(plan.interest);
        self.publish(&facts, plan.report, plan.passes);

        if let Some(node) = &facts.node {
            self.actor.announce(node, plan.events);
            if let Some(action) = plan.action {
                return self.act(&action, node).await;
            }
        }
        self.status.send_modify(|status| status.busy_since = None);
        tokio::select! {
            Ok(()) = self.facts.changed() => {}
            Ok(()) = self.file.changed() => {}
            () = self.runner.attempted() => {}
            Some(()) = sleep_until(plan.wake) => {}
        }
    }

    fn plan(&mut self, facts: &Facts) -> Plan {
        let file = self.file.borrow_and_update().clone();
        let Some(node) = &facts.node else {
            return Plan::default();
        };
        let gates = self.gates.resolve(node, &file, &self.allow);
        let inputs = Inputs {
            gates,
            facts,
            verdicts: &self.runner.verdicts(),
            allow: &self.allow,
            kernel_boot: self.kernel_boot.as_deref(),
            task_namespace: self.task_namespace.as_deref(),
            dry_run: self.dry_run,
        };
        plan(
            inputs,
            &mut self.history,
            Now {
                instant: Instant::now(),
                wall: Timestamp::now(),
            },
        )
    }

    fn publish(&mut self, facts: &Facts, report: Report, passes: Option<Passes>) {
        let missing = facts.node.is_none() && (facts.in_touch.is_ok() || self.node_missing);
        if missing && !self.node_missing {
            tracing::warn!(
                "the Node {} does not exist; waiting for it to register",
                self.node_name
            );
        }
        self.node_missing = missing;
        self.observer
            .set_at_rest(facts.node.is_some() && report.ready);
        self.status.send_modify(|status| {
            let node_read = status.node_read || facts.node.is_some();
            *status = Status {
                node_read,
                report,
                passes,
                busy_since: Some(Instant::now()),
            };
        });
    }

    async fn act(&mut self, action: &Action, node: &Arc<Node>) {
        let mut done = self.actor.act(action, node, &self.observer).await;
        if let Err(error) = &done
            && error.is_stale()
            && self.proves_unchanged(node).await
        {
            done = Err(ApiError::Refused(error.to_string()));
        }
        self.actor.log(action, node, &done);
        self.history
            .record(action, node, &done, Instant::now(), fastrand::f64());
    }

    /// After a conflict, waits for facts newer than `stale`. True if a fresh reading has none.
    async fn proves_unchanged(&mut self, stale: &Node) -> bool {
        let moved = |facts: &Facts| {
            facts.node.as_ref().is_none_or(|node| {
                node.metadata.resource_version != stale.metadata.resource_version
            })
        };
        let in_time = tokio::time::timeout(WATCH_LAG, self.facts.wait_for(moved))
            .await
            .is_ok();
        // A watch that knows it is broken is already on its way back, at its own pace.
        if in_time || self.facts.borrow().in_touch.is_err() {
            return false;
        }
        self.observer.resync();
        let read = self.facts.wait_for(|facts| facts.in_touch.is_ok());
        matches!(tokio::time::timeout(READ_AGAIN, read).await, Ok(Ok(facts)) if !moved(&facts))
    }
}

async fn sleep_until(moment: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(moment?.into()).await;
    Some(())
}
