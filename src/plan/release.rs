//! Which taints come off. [`obstacle`] is the decision; the rest carries it out.

use std::collections::BTreeMap;
use std::time::Instant;

use super::readiness::{self, Checks};
use super::{Draft, History, Scene, Tracked, hold};
use crate::gate::{Mode, Taint};
use crate::model::state::Phase;
use crate::model::{ApiError, Change, Outcome, RunId};

/// Karpenter puts the startup taints back in the patch that removes this one.
const UNREGISTERED: &str = "karpenter.sh/unregistered";

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The checks of this gate do not pass.
    Gate(String),
    /// This `continuous` gate has never passed on the node, and does not hold it yet.
    Unproven(String),
    Other(String),
    /// The taint has come back this many times lately.
    Returning(u32),
    Failed(ApiError),
    /// The last look, or the write itself, is on its way.
    UnderWay,
}

impl Obstacle {
    /// Why a change that is decided has not been made yet.
    pub fn from_history(change: &Change, history: &History) -> Self {
        history.failure(change).map_or(Self::UnderWay, |failure| {
            Self::Failed(failure.error.clone())
        })
    }
}

/// One thing to let go of: a taint, or a gate that has none.
struct Release<'a, 'b> {
    change: Change,
    /// Every gate that has a say in it. Never empty.
    gates: Vec<&'a mut Tracked<'b>>,
    /// What forbids it whatever the checks say.
    veto: Option<String>,
    /// The `continuous` gates that it would open the node in front of.
    unproven: Vec<&'a mut Tracked<'b>>,
}

/// What stands in the way of a release. `None` lets it happen.
fn obstacle(
    release: &mut Release<'_, '_>,
    unobstructed: Result<Instant, Obstacle>,
    scene: &Scene<'_>,
    history: &History,
    draft: &mut Draft,
) -> Option<Obstacle> {
    if let Some(waiting) = release
        .gates
        .iter()
        .find(|gate| gate.cleared_since().is_none())
    {
        return Some(Obstacle::Gate(waiting.name.to_owned()));
    }
    let mut not_before = match unobstructed {
        Ok(since) => since,
        Err(obstacle) => return Some(obstacle),
    };
    let mut passing: Vec<Checks> = Vec::new();
    for gate in &release.gates {
        match (gate.passing_since(), gate.cleared_since()) {
            (None, Some(timed_out)) => not_before = not_before.max(timed_out),
            _ => passing.push(gate.checks),
        }
    }
    for gate in &release.unproven {
        if gate.passing_since().is_some() {
            passing.push(gate.checks);
        } else if !gate.has(Outcome::Fail) {
            return Some(Obstacle::Unproven(gate.name.to_owned()));
        }
    }
    if !draft.confirmed(readiness::last_look(
        &passing,
        not_before,
        scene.facts.changed,
    )) {
        return Some(Obstacle::UnderWay);
    }
    for gate in release
        .unproven
        .iter_mut()
        .filter(|gate| gate.has(Outcome::Fail))
    {
        if gate.unheld.is_none() {
            hold::hold_again(gate, Phase::HeldForFailure, scene, history, draft);
            gate.phase = gate.record.phase;
        }
        // Someone else's taint in the hold's place keeps the node closed just as well.
        if !matches!(gate.unheld, None | Some(Obstacle::Other(_))) {
            return Some(Obstacle::Unproven(gate.name.to_owned()));
        }
    }
    None
}

/// A usable `continuous` gate that has neither held this node nor passed on it.
fn is_unproven(gate: &Tracked<'_>) -> bool {
    gate.usable()
        .is_some_and(|gate| gate.mode == Mode::Continuous)
        && gate.phase == Phase::NeverHeld
        && (gate.has(Outcome::Fail) || !gate.has(Outcome::Unusable))
}

pub fn decide(
    tracked: &mut [Tracked<'_>],
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) {
    let mut judge = Judge {
        earlier: std::mem::take(&mut history.unobstructed),
        scene,
        history,
        draft,
    };
    for taint in &scene.node.spec.taints {
        let (gates, mut unproven): (Vec<_>, Vec<_>) =
            tracked.iter_mut().partition(|gate| gate.names(taint));
        unproven.retain(|gate| is_unproven(gate));
        let release = Release {
            change: Change::Remove(taint.to_string()),
            gates,
            veto: taint_veto(taint, scene),
            unproven,
        };
        if !release.gates.is_empty() && judge.grants(release) {
            judge.draft.taints.retain(|other| other != taint);
        }
    }
    for gate in tracked {
        finish(gate, &mut judge);
    }
}

/// Ends the hold of a gate whose taints are gone, and sees to a gate that had none.
fn finish(gate: &mut Tracked<'_>, judge: &mut Judge<'_>) {
    let scene = judge.scene;
    let Some(declared) = gate.usable().filter(|_| gate.unheld.is_none()) else {
        return;
    };
    let change = Change::Open(gate.name.to_owned());
    let taints_to_add = !gate.record.opened && !declared.add_taints.is_empty();
    let veto = node_veto(scene).or_else(|| doubt_veto(scene).filter(|_| taints_to_add));
    let current = gate.phase;
    let phase = match current {
        Phase::Passed => return,
        held if held.is_held() && judge.draft.taints.iter().any(|taint| gate.names(taint)) => {
            return;
        }
        held if held.is_held() && gate.passing_since().is_some() => Phase::Passed,
        held if held.is_held() => Phase::ReleasedOnTimeout,
        _ if judge.grants(Release {
            change: change.clone(),
            gates: vec![gate],
            veto: veto.clone(),
            unproven: Vec::new(),
        }) =>
        {
            Phase::Passed
        }
        Phase::ReleasedByHand
            if !gate.record.opened
                && veto.is_none()
                && judge.draft.admit(change, judge.history) =>
        {
            Phase::ReleasedByHand
        }
        _ => return,
    };
    hold::end(&mut gate.record, phase, scene);
    gate.record.opened = true;
    for taint in declared.add_taints.iter().filter(|_| taints_to_add) {
        if !judge
            .draft
            .taints
            .iter()
            .any(|present| present.collides_with(taint))
        {
            judge.draft.taints.push(taint.clone());
        }
    }
}

struct Judge<'a> {
    scene: &'a Scene<'a>,
    history: &'a mut History,
    draft: &'a mut Draft,
    /// What was unobstructed at the last plan.
    earlier: BTreeMap<Change, (Vec<RunId>, Instant)>,
}

impl Judge<'_> {
    /// Whether the release goes into this patch. Its gates are told why it is not done yet.
    fn grants(&mut self, mut release: Release<'_, '_>) -> bool {
        let unobstructed = self.unobstructed_since(&release);
        let obstacle = obstacle(
            &mut release,
            unobstructed,
            self.scene,
            self.history,
            self.draft,
        );
        let granted = obstacle.is_none() && self.draft.admit(release.change.clone(), self.history);
        let obstacle = obstacle.filter(|obstacle| *obstacle != Obstacle::UnderWay);
        let obstacle =
            obstacle.unwrap_or_else(|| Obstacle::from_history(&release.change, self.history));
        for gate in release
            .gates
            .into_iter()
            .filter(|gate| matches!(gate.obstacle, None | Some(Obstacle::UnderWay)))
        {
            gate.obstacle = Some(obstacle.clone());
        }
        granted
    }

    /// Since when nothing but the checks has been in the way. Verdicts from before then are too old.
    fn unobstructed_since(&mut self, release: &Release<'_, '_>) -> Result<Instant, Obstacle> {
        let change = &release.change;
        if let Some(veto) = &release.veto {
            return Err(Obstacle::Other(veto.clone()));
        }
        if let Some((count, _)) = self
            .history
            .returns(change)
            .filter(|(_, until)| !self.draft.has_come(*until))
        {
            return Err(Obstacle::Returning(count));
        }
        let retry_at = self.history.failure(change).map(|failure| failure.retry_at);
        if !self
            .draft
            .has_come(retry_at.max(self.history.quiet_until()))
        {
            return Err(Obstacle::UnderWay);
        }
        let runs: Vec<RunId> = release.gates.iter().map(|gate| gate.run).collect();
        let since = self
            .earlier
            .remove(change)
            .filter(|(of, _)| *of == runs)
            .map_or(self.scene.now.instant, |(_, since)| since);
        self.history
            .unobstructed
            .insert(change.clone(), (runs, since));
        Ok(since)
    }
}

/// Why `taint` must stay whatever its gates say, if it must.
pub fn taint_veto(taint: &Taint, scene: &Scene<'_>) -> Option<String> {
    let held_by = |fault: &&crate::gate::sources::Fault| {
        fault
            .taint
            .as_ref()
            .is_some_and(|pattern| pattern.matches(taint))
    };
    node_veto(scene)
        .or_else(|| doubt_veto(scene))
        .or_else(|| {
            scene
                .gates
                .faults
                .iter()
                .find(held_by)
                .map(|fault| format!("an invalid gate holds the taint too: {}", fault.message))
        })
        .or_else(|| {
            (!scene.allow.owns(taint))
                .then(|| format!("the agent may not remove the taint {taint}; see --allow-taint"))
        })
}

fn doubt_veto(scene: &Scene<'_>) -> Option<String> {
    scene
        .doubt
        .as_ref()
        .map(|doubt| format!("every taint is held because {doubt}"))
}

fn node_veto(scene: &Scene<'_>) -> Option<String> {
    if scene.node.metadata.deletion_timestamp.is_some() {
        return Some("the Node is being deleted".into());
    }
    let unregistered = scene
        .node
        .spec
        .taints
        .iter()
        .any(|taint| taint.key == UNREGISTERED);
    unregistered.then(|| format!("Karpenter has yet to register the Node ({UNREGISTERED})"))
}
