//! `dataset`: a download is complete. The work is in `crate::dataset`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, oneshot};

use super::{Attempt, Context, Probe};
use crate::dataset::{self, Look};
use crate::gate::kind::dataset as declared;
use crate::human;
use crate::model::{Outcome, Progress, Verdict};

pub struct Dataset {
    dataset: dataset::Dataset,
    /// Repeated while the filesystem hangs, so that its answering again is not taken for progress.
    activity: Option<u64>,
}

impl Dataset {
    pub fn new(declared: declared::Dataset, context: &Context, wake: Arc<Notify>) -> Self {
        Self {
            dataset: dataset::Dataset::new(spec(declared, context), move || wake.notify_one()),
            activity: None,
        }
    }

    /// Waits for a look for as long as it advances at least once in each `patience`.
    async fn look(&mut self, urgent: bool, patience: Duration) -> Option<Look> {
        let (reply, mut look) = oneshot::channel();
        self.dataset.look(urgent, |found| drop(reply.send(found)));
        loop {
            let steps = self.dataset.steps();
            match tokio::time::timeout(patience, &mut look).await {
                Ok(look) => return look.ok(),
                Err(_) if self.dataset.steps() == steps => return None,
                Err(_) => {}
            }
        }
    }
}

impl Probe for Dataset {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async move {
            let Some(look) = self.look(attempt.urgent, attempt.timeout).await else {
                let waited = human::duration(attempt.timeout);
                return Verdict {
                    activity: self.activity,
                    ..Verdict::fail(format!("no answer from the filesystem within {waited}"))
                };
            };
            self.activity = Some(look.activity);
            verdict(look)
        })
    }

    fn keeps_time(&self) -> bool {
        true
    }
}

fn spec(declared: declared::Dataset, context: &Context) -> dataset::Spec {
    dataset::Spec {
        path: declared.path,
        marker: declared.marker,
        manifest: declared.manifest,
        manifest_sha256: declared.manifest_sha256,
        algorithm: declared.algorithm,
        verify: match declared.verify {
            declared::Verify::Checksum => dataset::Verify::Checksum,
            declared::Verify::Exists => dataset::Verify::Exists,
        },
        min_files: declared.min_files,
        min_size: declared.min_size,
        quiet_for: declared.quiet_for,
        ignore: declared.ignore,
        allowed_roots: context.allowed_roots().map(<[_]>::to_vec),
    }
}

fn verdict(look: Look) -> Verdict {
    Verdict {
        outcome: match look.outcome {
            dataset::Outcome::Pass => Outcome::Pass,
            dataset::Outcome::Fail => Outcome::Fail,
            dataset::Outcome::Pending => Outcome::Pending,
            dataset::Outcome::Unusable => Outcome::Unusable,
        },
        message: look.message,
        progress: Some(Progress {
            files_done: look.progress.files_done,
            files_total: look.progress.files_total,
            bytes_done: look.progress.bytes_done,
            bytes_total: look.progress.bytes_total,
            catching_up: look.progress.catching_up,
        }),
        activity: Some(look.activity),
        observed: None,
    }
}
