//! `progressFrom`: places outside the dataset whose changes show that the work goes on.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use super::context::Context;
use super::guess::{Group, Summary};
use super::scan::{Plan, scan};
use super::schedule::{CHEAP_SCAN, IDLE};
use super::source::Location;
use crate::fs::resolve::{Fault, as_bytes};
use crate::gate::kind::dataset::Dataset;
use crate::human;
use crate::model::{Outcome, Verdict};

/// A number that changes with anything under `paths`. It blocks, and fails with an `Unusable` verdict.
#[allow(clippy::result_large_err, reason = "it is the caller's verdict")]
pub fn activity(paths: Vec<PathBuf>, allowed_roots: Option<&[PathBuf]>) -> Result<u64, Verdict> {
    let mut context = Context::default();
    context.spec.progress_from = paths;
    context.allowed_roots = allowed_roots.map(Vec::from);
    match Staging::default().add_to(Verdict::fail(""), &context, true) {
        verdict if verdict.outcome == Outcome::Unusable => Err(verdict),
        verdict => Ok(verdict.activity.unwrap_or_default()),
    }
}

#[derive(Default)]
pub struct Staging {
    /// One for each path.
    found: Vec<Result<Summary, Fault>>,
    /// Until when that may stand in for another walk.
    rests_until: Option<Instant>,
}

impl Staging {
    /// Adds what the paths show to the message and the activity of a check that is waiting.
    pub fn add_to(&mut self, mut verdict: Verdict, context: &Context, urgent: bool) -> Verdict {
        let (paths, began) = (&context.spec.progress_from, Instant::now());
        if urgent || self.rests_until.is_none_or(|end| end <= began) {
            self.found = paths.iter().map(|path| summarise(path, context)).collect();
            let names: u64 = self.found.iter().flatten().map(|found| found.names).sum();
            self.rests_until = (names > CHEAP_SCAN).then(|| began + IDLE.after(began.elapsed()));
        }
        for (path, found) in paths.iter().zip(&self.found) {
            let name = human::name(as_bytes(path));
            let said = match found {
                Ok(summary) => {
                    let activity = verdict.activity.unwrap_or_default();
                    verdict.activity = Some(activity.wrapping_add(summary.activity));
                    describe(&name, summary)
                }
                Err(fault) if fault.is_missing() => format!("nothing is at {name}"),
                Err(Fault::Private) => Fault::Private.describe(&name),
                // Progress that cannot be seen must not run out the stall timeout.
                Err(fault) if fault.is_forbidden() || fault.is_exhausted() => {
                    return fault.verdict(&format!("progressFrom {name}"));
                }
                Err(fault) => fault.describe(&name),
            };
            verdict.message += &format!("; {said}");
        }
        verdict
    }
}

/// Of one file, or of everything under a directory.
fn summarise(path: &Path, check: &Context) -> Result<Summary, Fault> {
    let target = check.resolve(path)?;
    if target.name.is_some() {
        let mut summary = Summary::default();
        summary.arrived += target.stat.bytes_filled();
        summary.note(b"", &target.stat);
        return Ok(summary);
    }
    let mut context = Context {
        spec: Dataset::default(),
        ..check.clone()
    };
    context.spec.path = path.into();
    let summary = scan(&Plan {
        // It was there a moment ago.
        location: &Location::find(&Arc::new(context)).or(Err(Fault::MISSING))?,
        verifier: None,
        inspector: None,
        watcher: None,
        is_routine: false,
    });
    match &summary.fault {
        Some((inside, fault)) if inside.is_empty() || fault.is_exhausted() => Err(*fault),
        _ => Ok(summary),
    }
}

/// Gives a time of day and not an age, so that the words are not news at every attempt.
fn describe(name: &str, summary: &Summary) -> String {
    let mut words = format!("{name} has {}", human::size(summary.arrived.0));
    if summary.fault.is_some() {
        words += " that can be read";
    }
    if let Some((_, ctime)) = summary.groups[Group::All].newest()
        && let Ok(changed) = Timestamp::from_nanosecond(ctime.0.into())
    {
        words += &format!(" and last changed at {changed:.0}");
    }
    words
}
