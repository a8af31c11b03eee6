//! `dataset`: a download is complete. The work is in `crate::dataset`.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, oneshot};

use super::{Attempt, Context, Probe};
use crate::dataset::{Ledger, Monitor, Request};
use crate::fs::Shortage;
use crate::gate::kind::dataset::Dataset as Spec;
use crate::human;
use crate::model::Verdict;

pub struct Dataset {
    spec: Spec,
    context: Context,
    wake: Arc<Notify>,
    /// Taken now, while the check that this one replaces still runs. Empty once it is handed on.
    inherited: Vec<Arc<Ledger>>,
    /// Started by the first attempt that can get a thread.
    monitor: Option<Monitor>,
    /// Repeated while the filesystem hangs, so that its answering again is not taken for progress.
    activity: Option<u64>,
}

impl Dataset {
    pub fn new(spec: Spec, context: &Context, wake: Arc<Notify>) -> Self {
        Self {
            inherited: context.memory.inherit(&spec),
            spec,
            context: context.clone(),
            wake,
            monitor: None,
            activity: None,
        }
    }

    fn monitor(&mut self) -> Result<&Monitor, Shortage> {
        let monitor = match self.monitor.take() {
            Some(monitor) => monitor,
            None => {
                let roots = self.context.allowed_roots().map(<[_]>::to_vec);
                let (spec, memory) = (self.spec.clone(), self.context.memory.clone());
                let wake = self.wake.clone();
                let wake = move || wake.notify_one();
                let monitor = Monitor::start(spec, roots, memory, self.inherited.clone(), wake)?;
                self.inherited.clear();
                monitor
            }
        };
        Ok(self.monitor.insert(monitor))
    }
}

impl Probe for Dataset {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async move {
            let mut verdict = match self.monitor() {
                Ok(monitor) => ask(monitor, attempt).await,
                Err(shortage) => shortage.into(),
            };
            self.activity = verdict.activity.or(self.activity);
            verdict.activity = self.activity;
            verdict
        })
    }

    fn keeps_time(&self) -> bool {
        true
    }
}

/// Waits for the verdict as long as the scan advances at least once in each attempt timeout.
async fn ask(monitor: &Monitor, attempt: Attempt) -> Verdict {
    let request = Request {
        urgent: attempt.urgent,
        released: attempt.released,
    };
    let (reply, mut verdict) = oneshot::channel();
    monitor.attempt(request, |found| drop(reply.send(found)));
    loop {
        let steps = monitor.steps();
        match tokio::time::timeout(attempt.timeout, &mut verdict).await {
            Ok(Ok(verdict)) => return verdict,
            Err(_) if monitor.steps() != steps => {}
            _ => break,
        }
    }
    no_answer(attempt)
}

pub fn no_answer(attempt: Attempt) -> Verdict {
    let waited = human::duration(attempt.timeout);
    Verdict::fail(format!("no answer from the filesystem within {waited}"))
}
