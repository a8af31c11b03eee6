//! One gate on its way through the steps of a plan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::readiness::{self, Checks, Recheck};
use super::release::Obstacle;
use super::timeout::Expiry;
use super::{History, Scene};
use crate::gate::taint::status_key;
use crate::gate::{Gate, Mode, OnTimeout, Taint, TaintPattern};
use crate::model::state::{Phase, Record};
use crate::model::{Outcome, Run, RunId, Verdicts};

/// Checks that already pass need only this long, so waiting for them saves the writes of a hold.
const FIRST_VERDICTS: Duration = Duration::from_millis(250);

pub struct Tracked<'a> {
    pub name: &'a str,
    /// Or why it cannot be used.
    pub gate: Result<&'a Arc<Gate>, String>,
    /// It has a record, and would count as removed were the gates not in doubt.
    pub missing: bool,
    pub pattern: Option<TaintPattern>,
    /// What a broken gate seems to name. The taint in its record may be the true one, so it holds both.
    seeming: Option<TaintPattern>,
    /// What is to be stored.
    pub record: Record,
    /// How it stands before this plan releases anything.
    pub phase: Phase,
    pub run: RunId,
    pub checks: Checks<'a>,
    /// The node should be held again, and this is why it is not.
    pub unheld: Option<Obstacle>,
    pub expiry: Option<Expiry>,
    /// What keeps it from being released, other than its own checks.
    pub obstacle: Option<Obstacle>,
    /// An attempt is on its way that may change everything.
    pub settling: bool,
    /// When this process began the run.
    pub first_seen: Instant,
}

impl<'a> Tracked<'a> {
    pub fn all(scene: &'a Scene<'a>) -> Vec<Self> {
        let declared = scene
            .gates
            .by_name
            .iter()
            .map(|(name, declared)| match declared {
                Ok(gate) => Self::new(name, Ok(gate), Some(gate.taint.clone()), scene),
                Err(broken) => Self::new(
                    name,
                    Err(broken.problem.to_string()),
                    broken.taint.clone(),
                    scene,
                ),
            });
        let undeclared = scene
            .stored
            .gates
            .keys()
            .filter(|name| !scene.gates.by_name.contains_key(*name));
        let missing = undeclared.filter_map(|name| {
            let doubt = scene.doubt.as_ref()?;
            let why = format!("it cannot be found, and does not count as removed because {doubt}");
            Some(Self {
                missing: true,
                ..Self::new(name, Err(why), None, scene)
            })
        });
        declared.chain(missing).collect()
    }

    fn new(
        name: &'a str,
        gate: Result<&'a Arc<Gate>, String>,
        pattern: Option<TaintPattern>,
        scene: &Scene<'_>,
    ) -> Self {
        let record = scene.stored.gates.get(name).cloned().unwrap_or_default();
        let (pattern, seeming) = match gate {
            Ok(_) => (pattern, None),
            Err(_) => (
                TaintPattern::parse(&record.taint).ok().or(pattern.clone()),
                pattern,
            ),
        };
        Self {
            name,
            gate,
            missing: false,
            pattern,
            seeming,
            phase: record.phase,
            record,
            run: RunId::default(),
            checks: Checks::default(),
            unheld: None,
            expiry: None,
            obstacle: None,
            settling: false,
            first_seen: scene.now.instant,
        }
    }

    pub fn usable(&self) -> Option<&'a Arc<Gate>> {
        self.gate.as_ref().ok().copied()
    }

    /// The gate, if its checks should be running.
    pub fn running(&self) -> Option<&'a Arc<Gate>> {
        self.usable()
            .filter(|gate| self.phase != Phase::Passed || gate.mode == Mode::Continuous)
    }

    /// Whether `taint` waits for this gate: its own, or one with which it holds the node again.
    pub fn names(&self, taint: &Taint) -> bool {
        let holds_again_with = |pattern: &TaintPattern| {
            let by_mode = self.record.mode != Mode::Startup && taint.key == pattern.key;
            by_mode
                || self.record.held_with.as_ref() == Some(&taint.key)
                || taint.key == status_key(self.name)
        };
        self.pattern
            .iter()
            .chain(&self.seeming)
            .any(|pattern| pattern.matches(taint) || (taint.is_hold() && holds_again_with(pattern)))
    }

    /// Picks up the verdicts of the current run. Those of any other say nothing about this hold.
    pub fn attach(&mut self, verdicts: &'a Verdicts, scene: &Scene<'_>, history: &mut History) {
        let node = scene.node;
        let machine = (
            &node.metadata.uid,
            &node.status.node_info.boot_id,
            node.variables().node_ip,
        );
        self.run = RunId::of((
            machine,
            &self.record.digest,
            self.record.round,
            self.gate.as_ref().err(),
        ));
        self.first_seen = history
            .gate(self.name, self.run, scene.now.instant)
            .first_seen;
        let Some(gate) = self.running() else {
            return;
        };
        let current = verdicts
            .get(self.name)
            .filter(|verdicts| verdicts.run == self.run);
        self.checks = Checks::new(gate, current.map_or(&[], |current| &current.checks));
        self.settling = self.lacks_a_verdict();
    }

    pub fn lacks_a_verdict(&self) -> bool {
        self.checks.lack_a_verdict()
    }

    /// Until when writes wait for it to settle.
    pub fn patience(&self) -> Instant {
        self.first_seen + FIRST_VERDICTS
    }

    /// Whether some check's outcome is `outcome`. One that has not been attempted is `Pending`.
    pub fn has(&self, outcome: Outcome) -> bool {
        self.checks.any(outcome)
    }

    /// When the last of its checks came to pass, if all of them do. No checks is never a pass.
    pub fn passing_since(&self) -> Option<Instant> {
        self.checks.passing_since()
    }

    /// Since when it has counted as a pass, by its checks or by `onTimeout: release`.
    pub fn cleared_since(&self) -> Option<Instant> {
        let releases_on_timeout = self
            .usable()
            .is_some_and(|gate| gate.on_timeout == OnTimeout::Release);
        self.passing_since().or(self
            .expiry
            .filter(|_| releases_on_timeout)
            .map(|expiry| expiry.since))
    }

    /// Whether a verdict or a write that is on its way may soon make what we would say of it stale.
    pub fn may_change_soon(&self) -> bool {
        self.settling || [&self.obstacle, &self.unheld].contains(&&Some(Obstacle::UnderWay))
    }

    pub fn to_run(&self, rechecks: &[Recheck]) -> Option<Run> {
        let released = !self.phase.is_held()
            && self.phase != Phase::NeverHeld
            && self.phase != Phase::Rechecking;
        Some(Run {
            gate: self.running()?.clone(),
            id: self.run,
            released,
            looks: readiness::looks(self.name, rechecks),
        })
    }
}
