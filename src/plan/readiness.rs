//! When checks count as passing together, and when they have taken too long.
//!
//! The agent and `nodegate wait` both decide by these rules.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::gate::{Check, Gate};
use crate::model::{Outcome, Standing};

/// The checks of one gate, and how each stands in the gate's present run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks<'a> {
    gate: &'a str,
    declared: &'a [Check],
    standings: &'a [Option<Standing>],
}

/// An order to attempt one check again, because its verdict is too old to decide by.
#[derive(Clone, Debug, PartialEq)]
pub struct Recheck {
    pub gate: String,
    /// The check's place in the gate.
    pub check: usize,
    /// The new verdict must be observed at or after this instant.
    pub after: Instant,
}

/// Those of `rechecks` that are for `gate`, as the runner takes them.
pub fn looks(gate: &str, rechecks: &[Recheck]) -> BTreeMap<usize, Instant> {
    let mut looks = BTreeMap::new();
    for recheck in rechecks.iter().filter(|recheck| recheck.gate == gate) {
        let look = looks.entry(recheck.check).or_insert(recheck.after);
        *look = recheck.after.max(*look);
    }
    looks
}

impl<'a> Checks<'a> {
    /// `standings` is in the gate's order, and may be empty before the first attempt.
    pub fn new(gate: &'a Gate, standings: &'a [Option<Standing>]) -> Self {
        Self {
            gate: &gate.name,
            declared: &gate.checks,
            standings,
        }
    }

    /// Each check with its standing, which is `None` until it has been attempted.
    pub fn iter(self) -> impl Iterator<Item = (&'a Check, Option<&'a Standing>)> {
        let standing = move |index: usize| self.standings.get(index)?.as_ref();
        let checks = self.declared.iter().enumerate();
        checks.map(move |(index, check)| (check, standing(index)))
    }

    pub fn lack_a_verdict(self) -> bool {
        self.iter().any(|(_, standing)| standing.is_none())
    }

    /// Whether some check has this outcome. One that has not been attempted is `Pending`.
    pub fn any(self, outcome: Outcome) -> bool {
        self.iter().any(|(_, standing)| {
            standing.map_or(Outcome::Pending, |standing| standing.verdict.outcome) == outcome
        })
    }

    /// When the last of the checks came to pass, if all of them do. No checks is never a pass.
    pub fn passing_since(self) -> Option<Instant> {
        let each: Option<Vec<Instant>> = self
            .iter()
            .map(|(_, standing)| standing?.passing_since)
            .collect();
        each?.into_iter().max()
    }

    /// When some check last newly passed or showed activity.
    pub fn last_progress(self) -> Option<Instant> {
        self.iter()
            .filter_map(|(_, standing)| standing?.progressed)
            .max()
    }

    /// The attempts that it takes for every verdict to be from `moment` or later.
    ///
    /// `facts_changed` is when the cluster last changed: a check that reads it must be newer than that too.
    pub fn rechecks_since(self, moment: Instant, facts_changed: Instant) -> Vec<Recheck> {
        self.rechecks(|_| moment, facts_changed)
    }

    fn rechecks(
        self,
        needed: impl Fn(Option<&Standing>) -> Instant,
        facts_changed: Instant,
    ) -> Vec<Recheck> {
        let recheck = |(index, (check, standing)): (usize, (&Check, Option<&Standing>))| {
            let moment = needed(standing);
            let too_old = standing.is_none_or(|standing| standing.observed < moment);
            let outdated = check.kind.reads_cluster()
                && standing.is_none_or(|standing| standing.finished < facts_changed);
            Some(Recheck {
                gate: self.gate.to_owned(),
                check: index,
                after: (too_old.then_some(moment)).max(outdated.then_some(facts_changed))?,
            })
        };
        self.iter().enumerate().filter_map(recheck).collect()
    }
}

/// The last look: the attempts that it takes to show that passing checks pass *together*.
///
/// An attempt sees the world at some moment between its start and its end. So a pass counts only if
/// it was observed after every other check was already passing, and after `not_before`, which is
/// when any other obstacle ended. Once this returns nothing, every check has been seen to pass both
/// before and after one common moment.
pub fn last_look(
    gates: &[Checks<'_>],
    not_before: Instant,
    facts_changed: Instant,
) -> Vec<Recheck> {
    let mut passes: Vec<Instant> = gates
        .iter()
        .flat_map(|checks| checks.iter())
        .filter_map(|(_, standing)| standing?.passing_since)
        .collect();
    passes.sort_unstable();
    let (last, before_last) = (passes.pop(), passes.pop());
    let others_passing = |standing: Option<&Standing>| {
        let is_last = standing.and_then(|standing| standing.passing_since) == last;
        let since = if is_last { before_last } else { last };
        since.map_or(not_before, |since| since.max(not_before))
    };
    gates
        .iter()
        .flat_map(|checks| checks.rechecks(others_passing, facts_changed))
        .collect()
}

/// The moment at which a gate's `timeout` or `stallTimeout` runs out.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// It is the `stallTimeout`.
    pub stalled: bool,
    /// The setting's value.
    pub limit: Duration,
    pub at: Instant,
}

/// What a gate's deadlines are counted from.
#[derive(Clone, Copy, Debug)]
pub struct Origins {
    /// The `timeout` had already run for `elapsed` at this instant.
    pub timeout: Instant,
    pub elapsed: Duration,
    /// The last progress, or else the start.
    pub stall: Instant,
}

impl Origins {
    pub fn at(start: Instant) -> Self {
        Self {
            timeout: start,
            elapsed: Duration::ZERO,
            stall: start,
        }
    }

    pub fn with_progress(self, progressed: Option<Instant>) -> Self {
        Self {
            stall: progressed.map_or(self.stall, |at| at.max(self.stall)),
            ..self
        }
    }
}

/// The deadlines that `gate` sets, with `timeout` first.
pub fn deadlines(gate: &Gate, origins: Origins) -> impl Iterator<Item = Deadline> + use<> {
    let deadline = |stalled, limit: Option<Duration>, from: Instant, elapsed| {
        let limit = limit?;
        let at = from.checked_add(limit.saturating_sub(elapsed))?;
        Some(Deadline { stalled, limit, at })
    };
    let timeout = deadline(false, gate.timeout, origins.timeout, origins.elapsed);
    let stall = deadline(true, gate.stall_timeout, origins.stall, Duration::ZERO);
    timeout.into_iter().chain(stall)
}
