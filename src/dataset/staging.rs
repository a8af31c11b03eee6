//! `progressFrom`: places outside the dataset whose changes show that the work goes on.

use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::Timestamp;

use super::control::Control;
use super::location::Location;
use super::schedule::{CHEAP_SCAN, IDLE};
use super::walk::summary::{Group, Summary};
use super::walk::{Ignore, Mode, Walk};
use crate::fs::resolve::{Dir, Fault, Resolver, as_bytes};
use crate::gate::kind::dataset::Dataset;
use crate::human;
use crate::model::{Outcome, Verdict};

#[derive(Default)]
pub struct Staging {
    /// One for each path.
    found: Vec<Result<Summary, Fault>>,
    /// Until when that may stand in for another walk.
    rests_until: Option<Instant>,
}

impl Staging {
    /// Adds what the paths show to the message and the activity of a dataset that is waiting.
    pub fn add_to(
        &mut self,
        mut verdict: Verdict,
        spec: &Dataset,
        allowed_roots: Option<&[PathBuf]>,
        urgent: bool,
        control: &Control,
    ) -> Verdict {
        if matches!(verdict.outcome, Outcome::Pass | Outcome::Unusable) {
            return verdict;
        }
        let began = Instant::now();
        if urgent || self.rests_until.is_none_or(|end| end <= began) {
            let summarise = |path: &PathBuf| summarise(path, allowed_roots, control);
            self.found = spec.progress_from.iter().map(summarise).collect();
            let names: u64 = self.found.iter().flatten().map(|found| found.names).sum();
            self.rests_until = (names > CHEAP_SCAN).then(|| began + IDLE.after(began.elapsed()));
        }
        for (path, found) in spec.progress_from.iter().zip(&self.found) {
            let name = human::name(as_bytes(path));
            let said = match found {
                Ok(summary) => {
                    let activity = verdict.activity.unwrap_or_default();
                    verdict.activity = Some(activity.wrapping_add(summary.activity));
                    describe(&name, summary)
                }
                Err(fault) if fault.is_missing() => format!("nothing is at {name}"),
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
fn summarise(
    path: &Path,
    allowed_roots: Option<&[PathBuf]>,
    control: &Control,
) -> Result<Summary, Fault> {
    let target = Resolver::within(allowed_roots, path).resolve(&Dir::filesystem_root()?, path)?;
    if target.name.is_some() {
        let mut summary = Summary {
            arrived: target.stat.bytes_filled(),
            ..Summary::default()
        };
        summary.note(b"", &target.stat);
        return Ok(summary);
    }
    let spec = Dataset {
        path: path.into(),
        ..Dataset::default()
    };
    let walk = Walk {
        location: &Location::find(&spec, allowed_roots)?,
        ignore: &Ignore::new(&[]),
        results: None,
        mode: Mode::MetadataOnly,
        inspected: None,
        watcher: None,
        control,
    };
    let (summary, _) = walk.run();
    match &summary.fault {
        Some((inside, fault)) if inside.is_empty() || fault.is_exhausted() => Err(*fault),
        _ => Ok(summary),
    }
}

/// Gives a time of day and not an age, so that the words are not news at every attempt.
fn describe(name: &str, summary: &Summary) -> String {
    let mut words = format!("{name} has {}", human::size(summary.arrived));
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
