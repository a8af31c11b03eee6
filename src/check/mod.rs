//! Attempts checks: one file per kind, and the runner that repeats them.
//!
//! A probe makes one attempt and knows nothing of intervals or thresholds. To add a kind, declare it
//! in `gate::kind`, write its function like `tcp::attempt` or `label::attempt`, and add a line to [`probe`].

#![allow(
    clippy::result_large_err,
    reason = "the error is a verdict that came early, and no rarer than any other"
)]

mod any_of;
mod condition;
mod csi_driver;
mod daemon_sets;
mod dataset;
mod devices;
mod dns;
mod exec;
mod file;
mod grpc;
mod http;
mod image;
mod label;
mod memory;
mod mount;
mod pod;
mod process;
mod resource;
mod tcp;

mod adapters;
mod context;
mod runner;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

pub use context::Context;
pub use runner::Runner;
pub use tools::children::await_programs;

use crate::gate::Kind;
use crate::human;
use crate::model::Verdict;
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

/// A probe notifies `wake` when another attempt is worth making before its interval is up.
fn probe(kind: &Kind, context: &Context, wake: &Arc<Notify>) -> Box<dyn Probe> {
    match kind.clone() {
        Kind::File(spec) => rationed(file::File::new(spec, context.clone(), wake.clone())),
        Kind::Dataset(spec) => Box::new(dataset::Dataset::new(spec, context, wake.clone())),
        Kind::Http(spec) => http::probe(spec, context),
        Kind::Tcp(spec) => from_async(spec, context, tcp::attempt),
        Kind::Grpc(spec) => from_async(spec, context, grpc::attempt),
        Kind::Dns(spec) => from_async(spec, context, dns::attempt),
        Kind::Exec(spec) => from_async(spec, context, exec::attempt),
        Kind::Mount(spec) => on_thread(spec, context, mount::attempt),
        Kind::Memory(spec) => on_thread(spec, context, memory::attempt),
        Kind::Process(spec) => on_thread(spec, context, process::attempt),
        Kind::Pod(spec) => from_facts(spec, context, pod::attempt),
        Kind::DaemonSets(spec) => Box::new(daemon_sets::DaemonSets::new(spec, context.clone())),
        Kind::Condition(spec) => from_facts(spec, context, condition::attempt),
        Kind::Label(spec) => from_facts(spec, context, label::attempt),
        Kind::Resource(spec) => from_facts(spec, context, resource::attempt),
        Kind::CsiDriver(spec) => from_facts(spec, context, csi_driver::attempt),
        Kind::Image(spec) => from_facts(spec, context, image::attempt),
        Kind::Devices(spec) => from_facts(spec, context, devices::attempt),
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
