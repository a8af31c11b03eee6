//! Attempts checks: one file per kind, and the runner that repeats them.
//!
//! A probe makes one attempt and knows nothing of intervals or thresholds. To add a kind, declare it
//! in `gate::kind`, write its function like `tcp::attempt` or `label::attempt`, and add a line to [`probe`].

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

mod adapters;
mod runner;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};

pub use runner::Runner;
pub use tools::children::await_programs;

use crate::fs::resources;
use crate::gate::{Allow, Kind};
use crate::human;
use crate::model::{Facts, Verdict};
use adapters::{from_async, from_facts, on_thread, rationed};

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
        tools::boot::note();
        // Raises the limit before any check opens a file.
        resources::descriptor_limit();
        Self { allow, facts }
    }

    fn allowed_roots(&self) -> Option<&[PathBuf]> {
        self.allow.as_deref().map(|allow| &allow.paths[..])
    }
}

/// A probe notifies `wake` when another attempt is worth making before its interval is up.
fn probe(kind: &Kind, context: &Context, wake: &Arc<Notify>) -> Box<dyn Probe> {
    match kind.clone() {
        Kind::File(spec) => rationed(file::File::new(spec, context.clone(), wake.clone())),
        Kind::Dataset(spec) => Box::new(dataset::Dataset::new(spec, context, wake.clone())),
        Kind::Http(spec) => http::probe(spec, context),
        Kind::Tcp(spec) => from_async(spec, context, tcp::attempt),
        Kind::Grpc(spec) => from_async(spec, context, grpc::attempt),
        Kind::Exec(spec) => from_async(spec, context, exec::attempt),
        Kind::Mount(spec) => on_thread(spec, context, mount::attempt),
        Kind::Memory(spec) => on_thread(spec, context, memory::attempt),
        Kind::Process(spec) => on_thread(spec, context, process::attempt),
        Kind::Pod(spec) => from_facts(spec, context, pod::attempt),
        Kind::Condition(spec) => from_facts(spec, context, condition::attempt),
        Kind::Label(spec) => from_facts(spec, context, label::attempt),
        Kind::Resource(spec) => from_facts(spec, context, resource::attempt),
        Kind::CsiDriver(spec) => from_facts(spec, context, csi_driver::attempt),
        Kind::AnyOf(members) => Box::new(any_of::AnyOf::new(&members, context, wake)),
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

/// Both sides are verdicts. `Err` only lets a probe return early with `?`.
type ProbeResult = Result<Verdict, Verdict>;

fn verdict_of(result: ProbeResult) -> Verdict {
    result.unwrap_or_else(|early| early)
}
