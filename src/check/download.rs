//! `download`: the receipt is for this source, and its files are whole. The planner starts the work.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::context::Context;
use super::dataset::{Dataset, no_answer};
use super::probe::{Attempt, Probe, ProbeResult, verdict_of};
use super::tools::paths;
use crate::dataset::Meter;
use crate::fs::threads;
use crate::gate::kind::dataset::{self, List};
use crate::gate::kind::task;
use crate::list::receipt::{self, Header, Request};
use crate::model::{Outcome, Progress, Verdict};

/// A running download's progress is one short line.
const PROGRESS_BYTES: usize = 4096;

pub struct Download {
    spec: task::Download,
    context: Context,
    wake: Arc<Notify>,
    /// Only while there is a receipt to go by. Until then, a scan would only slow the download.
    files: Option<Dataset>,
    meter: Meter,
}

/// What the directory says of itself.
struct Found {
    /// The receipt's stamp, or why there is no receipt for this download.
    stamp: Result<String, Verdict>,
    progress: Option<receipt::Progress>,
}

impl Download {
    pub fn new(spec: task::Download, context: &Context, wake: Arc<Notify>) -> Self {
        Self {
            spec,
            context: context.with_no_memory(),
            wake,
            files: None,
            meter: Meter::default(),
        }
    }

    async fn judge(&mut self, attempt: Attempt) -> ProbeResult {
        let Found { stamp, progress } = self.find(attempt).await?;
        let verdict = match stamp {
            Ok(stamp) => self.judge_files(stamp, attempt).await?,
            Err(verdict) => {
                self.files = None;
                verdict
            }
        };
        Ok(match progress {
            Some(progress) if verdict.outcome == Outcome::Fail => self.under_way(progress, verdict),
            _ => verdict,
        })
    }

    async fn judge_files(&mut self, stamp: String, attempt: Attempt) -> ProbeResult {
        let files = self.files.get_or_insert_with(|| {
            let spec = dataset::Dataset {
                path: self.spec.to.clone(),
                list: Some(List::at(receipt::NAME)),
                ..dataset::Dataset::default()
            };
            Dataset::new(spec, &self.context, self.wake.clone())
        });
        let verdict = files.attempt(attempt).await;
        if verdict.outcome == Outcome::Pass && self.find(attempt).await?.stamp? != stamp {
            self.wake.notify_one();
            return Err(Verdict::pending("its receipt has just been replaced"));
        }
        Ok(Verdict {
            stamp: Some(stamp),
            fingerprint: None,
            ..verdict
        })
    }

    async fn find(&self, attempt: Attempt) -> Result<Found, Verdict> {
        let (spec, context) = (self.spec.clone(), self.context.clone());
        let key = format!("download {}", spec.to.display());
        let finding = threads::run(key, move |_| Found {
            stamp: stamp(&spec, &context),
            progress: progress(&spec.to, &context),
        });
        let found = tokio::time::timeout(attempt.timeout, finding).await;
        Ok(found.map_err(|_| no_answer(attempt))??)
    }

    fn under_way(&mut self, found: receipt::Progress, verdict: Verdict) -> Verdict {
        let progress = Progress {
            files_done: found.files_done,
            files_total: Some(found.files_total),
            bytes_done: found.bytes_done,
            bytes_total: Some(found.bytes_total).filter(|total| *total >= found.bytes_done),
            catching_up: false,
        };
        let message = self.meter.describe(progress);
        // A download that resumes jumps from 0 to what it has kept, and that is no rate.
        if found.bytes_done == 0 {
            self.meter = Meter::default();
        }
        let mut activity = DefaultHasher::new();
        (found.files_done, found.bytes_done, found.bytes_read).hash(&mut activity);
        Verdict {
            message,
            progress: Some(progress),
            activity: Some(activity.finish()),
            ..verdict
        }
    }
}

impl Probe for Download {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async move { verdict_of(self.judge(attempt).await) })
    }

    fn keeps_time(&self) -> bool {
        true
    }
}

fn stamp(spec: &task::Download, context: &Context) -> Result<String, Verdict> {
    let path = spec.to.join(receipt::NAME);
    let target = paths::Paths::toward(&path, context)?.trace(&path);
    let opened = (target.map_err(|stop| stop.fault)).and_then(|target| target.open_file());
    let (file, _) = opened.map_err(|fault| match fault.is_missing() {
        true => Verdict::fail("not downloaded yet"),
        false => paths::trouble(&path, fault),
    })?;
    let header = Header::read(&mut BufReader::new(file)).map_err(|error| {
        let outcome = match error {
            receipt::Error::Newer(_) => Outcome::Unusable,
            receipt::Error::Damaged(_) | receipt::Error::Io(_) => Outcome::Fail,
        };
        Verdict::new(outcome, format!("its receipt cannot be read: {error}"))
    })?;
    let sha256 = spec.sha256.map(hex::encode);
    let (from, sha256) = (spec.from.to_string(), sha256.as_deref());
    let request = Request::new(from, &spec.include, &spec.exclude, sha256);
    if header.request == request && spec.has_variant(header.query.as_deref()) {
        return Ok(header.stamp);
    }
    Err(Verdict::fail(
        "what is there was downloaded with another `from`, `include`, `exclude` or `sha256`",
    ))
}

fn progress(to: &Path, context: &Context) -> Option<receipt::Progress> {
    let path = to.join(receipt::PARTIAL).join(receipt::PROGRESS);
    let target = paths::find(&path, context).ok()?;
    serde_json::from_slice(&paths::read(&target, PROGRESS_BYTES).ok()?).ok()
}
