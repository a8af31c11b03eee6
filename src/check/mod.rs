//! Attempts checks: one file per kind, and the runner that repeats them.
//!
//! A probe makes one attempt and knows nothing of intervals or thresholds. To add a kind, declare it
//! in `gate::kind`, copy a small probe such as `tcp` or `label`, and add its arm to [`probe`].

mod any_of;
mod condition;
mod csi_driver;
mod dataset;
mod exec;
mod file;
mod grpc;
mod http;
mod label;
mod memory;
mod mount;
mod pod;
mod process;
mod resource;
mod tcp;

mod runner;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};

pub use runner::Runner;
pub use tools::children::await_programs;

use crate::fs::threads;
use crate::gate::{Allow, Kind};
use crate::human;
use crate::model::{Facts, Verdict};
use tools::cluster::FromFacts;

pub trait Probe: Send {
    /// May be dropped at any await, and asked for again.
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict>;

    /// Whether it honours `Attempt::timeout` itself. Others are cut off when that is up.
    fn keeps_time(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub timeout: Duration,
    /// A decision waits for this one, so no earlier work may stand in for it.
    pub urgent: bool,
    /// The gate has released the node, so nothing waits for a pass.
    pub released: bool,
}

/// What every probe may use.
#[derive(Clone)]
pub struct Context {
    /// `None` on the command line, where people run their own gates with their own rights.
    allow: Option<Arc<Allow>>,
    facts: watch::Receiver<Facts>,
}

impl Context {
    pub fn new(allow: Option<Arc<Allow>>, facts: watch::Receiver<Facts>) -> Self {
        Self { allow, facts }
    }

    fn allowed_roots(&self) -> Option<&[PathBuf]> {
        self.allow.as_deref().map(|allow| &allow.paths[..])
    }
}

/// A probe notifies `wake` when another attempt is worth making before its interval is up.
fn probe(kind: &Kind, context: &Context, wake: &Arc<Notify>) -> Box<dyn Probe> {
    let context = context.clone();
    match kind.clone() {
        Kind::File(spec) => Box::new(file::File::new(spec, context, wake.clone())),
        Kind::Dataset(spec) => Box::new(dataset::Dataset::new(spec, &context, wake.clone())),
        Kind::Http(spec) => Box::new(http::Http { spec, context }),
        Kind::Tcp(spec) => Box::new(tcp::Tcp {
            address: spec.address,
            context,
        }),
        Kind::Grpc(spec) => Box::new(grpc::Grpc { spec, context }),
        Kind::Exec(spec) => Box::new(exec::Exec { spec, context }),
        Kind::Mount(spec) => Box::new(mount::Mount { spec, context }),
        Kind::Memory(spec) => Box::new(memory::Memory { spec }),
        Kind::Process(spec) => Box::new(process::Process { name: spec.name }),
        Kind::Pod(spec) => Box::new(FromFacts::new(spec, context, pod::judge)),
        Kind::Condition(spec) => Box::new(FromFacts::new(spec, context, condition::judge)),
        Kind::Label(spec) => Box::new(FromFacts::new(spec.selector, context, label::judge)),
        Kind::Resource(spec) => Box::new(FromFacts::new(spec, context, resource::judge)),
        Kind::CsiDriver(spec) => Box::new(FromFacts::new(spec.name, context, |name, facts| {
            csi_driver::judge(name, facts)
        })),
        Kind::AnyOf(members) => Box::new(any_of::AnyOf::new(&members, &context, wake)),
    }
}

async fn attempt_in_time(probe: &mut dyn Probe, attempt: Attempt) -> Verdict {
    if probe.keeps_time() {
        return probe.attempt(attempt).await;
    }
    let timed_out = |_| {
        Verdict::fail(format!(
            "no answer within {}",
            human::duration(attempt.timeout)
        ))
    };
    tokio::time::timeout(attempt.timeout, probe.attempt(attempt))
        .await
        .unwrap_or_else(timed_out)
}

/// Lets a probe leave early with `?`: either way, what it has is a verdict.
type Judged = Result<Verdict, Verdict>;

/// Makes an attempt that may hang, on a thread. `key` is as for [`threads::run`].
async fn on_thread(key: String, attempt: impl FnOnce() -> Judged + Send + 'static) -> Verdict {
    let finished = threads::run(key, |_| settle(attempt())).await;
    finished.unwrap_or_else(Verdict::from)
}

fn settle(judged: Judged) -> Verdict {
    judged.unwrap_or_else(|early| early)
}
