//! `run` and `pull`. The planner judges them by their pods, so a probe only follows `progressFrom`.

use std::path::PathBuf;
use std::time::Instant;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;

use super::context::Context;
use super::probe::{Attempt, Probe, ProbeResult, verdict_of};
use crate::dataset;
use crate::fs::threads;
use crate::gate::kind::task::node_label_key;
use crate::model::Verdict;

/// After a walk, the next waits this many times as long as it took.
const REST: u32 = 20;

pub struct Task {
    label: String,
    progress_from: Vec<PathBuf>,
    context: Context,
    /// A task, so that a walk which outlasts one attempt serves the next.
    walking: Option<JoinHandle<Walk>>,
    last: Option<Walk>,
}

struct Walk {
    activity: Result<u64, Verdict>,
    began: Instant,
    rests_until: Instant,
}

impl Task {
    pub fn new(id: Option<String>, progress_from: Vec<PathBuf>, context: &Context) -> Self {
        Self {
            label: node_label_key(&id.unwrap_or_default()),
            progress_from,
            context: context.clone(),
            walking: None,
            last: None,
        }
    }

    async fn look(&mut self, attempt: Attempt) -> ProbeResult {
        if !self.context.is_agent() {
            return Err(Verdict::unusable(
                "only the agent knows whether this task is done; ask it with `nodegate wait --agent`",
            ));
        }
        let mut verdict = Verdict::pending("its pod has not been seen");
        if self.progress_from.is_empty() || !self.is_at_work() {
            return Ok(verdict);
        }
        let is_due = |last: &Walk| attempt.urgent || last.rests_until <= Instant::now();
        if self.walking.is_none() && self.last.as_ref().is_none_or(is_due) {
            let walk = walk(self.progress_from.clone(), self.context.clone());
            self.walking = Some(tokio::spawn(walk));
        }
        if let Some(walking) = &mut self.walking {
            let Ok(walked) = tokio::time::timeout(attempt.timeout, walking).await else {
                return Ok(verdict);
            };
            (self.last, self.walking) = (walked.ok(), None);
        }
        if let Some(last) = &self.last {
            (verdict.activity, verdict.observed) = (Some(last.activity.clone()?), Some(last.began));
        }
        Ok(verdict)
    }

    fn is_at_work(&self) -> bool {
        let facts = self.context.facts.borrow();
        (facts.node.as_ref()).is_some_and(|node| node.metadata.labels.contains_key(&self.label))
    }
}

impl Probe for Task {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async move { verdict_of(self.look(attempt).await) })
    }

    fn keeps_time(&self) -> bool {
        true
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.walking.iter().for_each(JoinHandle::abort);
    }
}

async fn walk(paths: Vec<PathBuf>, context: Context) -> Walk {
    let began = Instant::now();
    let key = format!("progressFrom {paths:?}");
    let walked = threads::run(key, move |_| {
        dataset::activity(paths, context.allowed_roots())
    })
    .await;
    Walk {
        activity: walked.unwrap_or_else(|shortage| Err(shortage.into())),
        began,
        rests_until: began + began.elapsed() * (1 + REST),
    }
}
