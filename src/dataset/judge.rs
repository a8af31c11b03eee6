//! Decides from the evidence whether a dataset is complete, and says why not. No I/O.

use std::time::Duration;

use super::ledger::{Group, State, Tally};
use super::manifest::{Manifest, Problem};
use super::survey::{Newest, Survey};
use super::verify::Flaw;
use super::{Outcome, Spec};
use crate::fs::resolve::{Fault, as_bytes};
use crate::fs::stat::WallTime;
use crate::human;

/// `quietFor` where nothing else shows that the last file has stopped growing.
const DEFAULT_QUIET: Duration = Duration::from_secs(10);
/// How long a name that only might be temporary counts as unfinished: longer than most stalls.
const LATELY: Duration = Duration::from_secs(30);
/// More reasons than this would crowd out the other checks on the Node.
const MAX_REASONS: usize = 3;

pub struct Evidence<'a> {
    pub spec: &'a Spec,
    pub survey: &'a Survey,
    pub marker: Option<Result<(), Fault>>,
    pub manifest: Option<Result<(&'a Manifest, Tally), &'a Problem>>,
    pub ages: Ages,
    /// How long the hashers have been stuck, once that is too long.
    pub stuck_for: Option<Duration>,
}

/// Tells how long ago something changed. Sweeps bound the answer, as the clock that stamped the
/// file may be a server's, or may have been set since.
#[derive(Clone, Copy)]
pub struct Ages {
    pub now: WallTime,
    /// Nothing has been seen to change for this long.
    pub at_least: Duration,
    /// Something was seen to change within this long.
    pub newest_at_most: Duration,
}

impl Ages {
    fn of(&self, ctime: WallTime) -> Duration {
        self.now.since(ctime).max(self.at_least)
    }
}

#[derive(Default)]
pub struct Judgement {
    /// In the order to tell them, each with the outcome that it alone would give.
    reasons: Vec<(Outcome, String)>,
    /// How soon a reason lapses if nothing changes.
    pub lapses_in: Option<Duration>,
}

pub fn judge(evidence: &Evidence) -> Judgement {
    let Evidence { spec, survey, .. } = evidence;
    let mut judgement = Judgement::default();
    let manifest = evidence
        .manifest
        .and_then(Result::ok)
        .map(|(manifest, _)| manifest);
    let checksummed = manifest.is_some_and(Manifest::has_checksums);
    let counts = spec.min_files.is_some() || spec.min_size.is_some();

    match evidence.manifest {
        Some(Ok((manifest, tally))) => judgement.listed_files(manifest, &tally, evidence.stuck_for),
        Some(Err(problem)) => judgement.manifest_problem(spec, problem),
        None => {}
    }
    if let (Some(marker), Some(Err(fault))) = (&spec.marker, evidence.marker) {
        judgement.fault(
            &format!("the marker {}", human::name(as_bytes(marker))),
            fault,
        );
    }
    judgement.minimums(spec, survey);
    // Until the manifest can be read, there is no telling whether the rest will matter.
    if matches!(evidence.manifest, Some(Err(_))) {
        return judgement;
    }
    let quiet_for = spec.quiet_for.unwrap_or_else(|| {
        let proved = spec.marker.is_some() || manifest.is_some_and(Manifest::proves_lengths);
        if proved {
            Duration::ZERO
        } else {
            DEFAULT_QUIET
        }
    });
    if let Some((path, fault)) = &survey.fault
        && (!checksummed || counts || !quiet_for.is_zero())
    {
        judgement.fault(&name_in_dataset(path), *fault);
    }
    if !checksummed {
        judgement.unfinished_files(evidence);
    }
    // While anything else fails, that the files are changing goes without saying.
    if judgement.outcome() != Outcome::Fail {
        judgement.quiet(evidence, quiet_for);
    }
    judgement
}

impl Judgement {
    pub fn outcome(&self) -> Outcome {
        [Outcome::Unusable, Outcome::Fail, Outcome::Pending]
            .into_iter()
            .find(|worst| self.reasons.iter().any(|(outcome, _)| outcome == worst))
            .unwrap_or(Outcome::Pass)
    }

    /// The reasons for the outcome, and no lesser ones.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        let worst = self.outcome();
        let reasons = self
            .reasons
            .iter()
            .filter(move |(outcome, _)| *outcome == worst);
        reasons.map(|(_, reason)| reason.as_str()).take(MAX_REASONS)
    }

    pub fn fail(&mut self, reason: String) {
        self.reasons.push((Outcome::Fail, reason));
    }

    pub fn fault(&mut self, subject: &str, fault: Fault) {
        let outcome = if fault.is_forbidden() {
            Outcome::Unusable
        } else {
            Outcome::Fail
        };
        self.reasons.push((outcome, fault.describe(subject)));
    }

    fn listed_files(&mut self, manifest: &Manifest, tally: &Tally, stuck_for: Option<Duration>) {
        for (outcome, group) in [
            (Outcome::Unusable, tally.forbidden),
            (Outcome::Fail, tally.flawed),
            (Outcome::Fail, tally.missing),
            (Outcome::Fail, tally.changing),
            (Outcome::Pending, tally.unverified),
        ] {
            self.reasons
                .extend(describe(manifest, group).map(|reason| (outcome, reason)));
        }
        // Otherwise it would be pending for ever, and no timeout would apply.
        if let (Some(stuck_for), Some((index, _))) = (stuck_for, tally.unverified.first) {
            let (name, time) = (
                human::name(manifest.entry(index).path),
                human::rough_duration(stuck_for),
            );
            self.fail(format!(
                "{name} cannot be verified: no read has returned for {time}"
            ));
        }
    }

    fn manifest_problem(&mut self, spec: &Spec, problem: &Problem) {
        let name = human::name(spec.manifest.as_deref().map_or(&[], as_bytes));
        let subject = format!("the manifest {name}");
        let (outcome, rest) = match problem {
            Problem::Unreadable(fault) => return self.fault(&subject, *fault),
            Problem::Line(number, cause) => (Outcome::Fail, format!(", line {number}: {cause}")),
            Problem::Empty => (Outcome::Fail, " lists no files".into()),
            Problem::NotAFile => (Outcome::Fail, " is not a regular file".into()),
            Problem::Changing => (Outcome::Fail, " is still being written".into()),
            Problem::NotThePinnedOne => (
                Outcome::Fail,
                " does not match manifestSha256: it is unfinished, or another version".into(),
            ),
            Problem::TooManyEntries { limit } => (
                Outcome::Unusable,
                format!(
                    " has more than the limit of {} entries",
                    human::count(*limit)
                ),
            ),
            Problem::OutOfMemory { entries, limit } => {
                let (entries, limit) = (human::count(*entries), human::size(*limit));
                let advice = "raise it (the chart's resources)";
                (
                    Outcome::Unusable,
                    format!(
                        " has more than the {entries} entries that fit the memory limit of {limit}: {advice}"
                    ),
                )
            }
        };
        self.reasons.push((outcome, subject + &rest));
    }

    fn minimums(&mut self, spec: &Spec, survey: &Survey) {
        if let Some(least) = spec.min_files.filter(|&least| survey.files < least) {
            let aside = match (&spec.marker, &spec.manifest) {
                (None, None) => "",
                _ => " (a marker or manifest does not count)",
            };
            self.fail(format!(
                "{} short of minFiles{aside}",
                human::files(least - survey.files)
            ));
        }
        if let Some(least) = spec.min_size.filter(|&least| survey.bytes < least) {
            self.fail(format!(
                "{} short of minSize",
                human::size(least - survey.bytes)
            ));
        }
    }

    fn unfinished_files(&mut self, evidence: &Evidence) {
        let Evidence {
            spec, survey, ages, ..
        } = evidence;
        if let Some((path, _)) = survey.newest_unfinished.get() {
            return self.fail(format!(
                "{} shows an unfinished download",
                human::name(path)
            ));
        }
        let age = |ctime| ages.of(ctime);
        self.wait(
            &survey.newest_maybe_unfinished,
            age,
            LATELY,
            "may be a downloader's temporary file, and ",
        );
        if spec.quiet_for.is_none() {
            self.wait(
                &survey.newest_with_holes,
                age,
                DEFAULT_QUIET,
                "may have holes yet to be filled, and ",
            );
        }
    }

    fn quiet(&mut self, evidence: &Evidence, quiet_for: Duration) {
        let ages = evidence.ages;
        self.wait(
            &evidence.survey.newest,
            |ctime| ages.of(ctime).min(ages.newest_at_most),
            quiet_for,
            "",
        );
    }

    /// Fails until `newest` has been left alone for `period`. The words do not count down, so
    /// that they are not news at every look.
    fn wait(
        &mut self,
        newest: &Newest,
        age: impl Fn(WallTime) -> Duration,
        period: Duration,
        why: &str,
    ) {
        let Some((path, ctime)) = newest.get() else {
            return;
        };
        let left = period.saturating_sub(age(ctime));
        if !left.is_zero() {
            self.lapses_in = self.lapses_in.max(Some(left));
            let (name, period) = (name_in_dataset(path), human::rough_duration(period));
            self.fail(format!("{name} {why}has not yet been quiet for {period}"));
        }
    }
}

fn name_in_dataset(path: &[u8]) -> String {
    if path.is_empty() {
        "the directory".into()
    } else {
        human::name(path)
    }
}

/// Names the first file of a group, and counts the others.
fn describe(manifest: &Manifest, group: Group) -> Option<String> {
    let (index, state) = group.first?;
    let entry = manifest.entry(index);
    let name = human::name(entry.path);
    let first = match (state, entry.proof) {
        (State::Verified, _) => return None,
        (State::Missing, _) if entry.path.trim_ascii() != entry.path => {
            format!("{name} is missing, and the manifest has white space at an end of its name")
        }
        (State::Missing, _) => Fault::MISSING.describe(&name),
        (State::Unreachable(fault) | State::Flawed(Flaw::Unreadable(fault)), _) => {
            fault.describe(&name)
        }
        (State::NotAFile, _) => format!("{name} is not a regular file"),
        (State::Unverified, _) => format!("verifying {name}"),
        (State::Changing, _) => format!("{name} is still being written"),
        (State::Flawed(flaw), _) => flaw.describe(&name),
    };
    Some(match group.files - 1 {
        0 => first,
        others => format!("{first} (and {} more)", human::count(others)),
    })
}
