//! Turns what the steps decided into one patch: taints, the state and scale-down protection.

use std::collections::BTreeMap;

use super::{Draft, History, Scene, Tracked, release};
use crate::gate::Taint;
use crate::model::state::{self, Phase, Record, SCALE_DOWN_DISABLED, State};
use crate::model::{Action, Change, NodePatch};

pub fn build(
    tracked: &[Tracked<'_>],
    scene: &Scene<'_>,
    history: &mut History,
    draft: &mut Draft,
) -> Option<Action> {
    let mut next = State::default();
    // A gate that has neither held nor passed has nothing to remember.
    let remembered = tracked
        .iter()
        .filter(|gate| gate.record.phase != Phase::NeverHeld);
    next.gates
        .extend(remembered.map(|gate| (gate.name.to_owned(), gate.record.clone())));
    for (name, record) in scene
        .stored
        .gates
        .iter()
        .filter(|(name, _)| tracked.iter().all(|gate| gate.name != *name))
    {
        if !lift_hold_of_removed(record, tracked, scene, history, draft) {
            next.gates.insert(name.clone(), record.clone());
        }
    }

    let hasty = draft.changes.is_empty()
        && tracked
            .iter()
            .any(|gate| gate.may_change_soon() && !draft.has_come(gate.patience()));
    if hasty || scene.node.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let mut annotations = BTreeMap::new();
    history.protecting = is_protecting(scene, history);
    next.protecting = history.protecting;
    let wanted = wants_protection(tracked, history.protecting);
    let someone_elses = !history.protecting
        && scene
            .node
            .metadata
            .annotations
            .contains_key(SCALE_DOWN_DISABLED);
    if wanted != history.protecting && !someone_elses && draft.admit(Change::Protection, history) {
        annotations.insert(SCALE_DOWN_DISABLED, wanted.then(|| "true".to_owned()));
        next.protecting = wanted;
    }

    // An empty state is never stored, so an annotation that gives one is unreadable.
    let unreadable = scene.stored == State::default()
        && scene
            .node
            .metadata
            .annotations
            .contains_key(state::ANNOTATION);
    if next != scene.stored || unreadable {
        annotations.insert(state::ANNOTATION, next.to_annotation());
    }
    if draft.changes.is_empty() && (annotations.is_empty() || !draft.admit(Change::Memory, history))
    {
        return None;
    }
    let taints = (draft.taints != scene.node.spec.taints).then(|| draft.taints.clone());
    Some(Action::PatchNode(NodePatch {
        taints,
        annotations,
        changes: draft.changes.clone(),
    }))
}

/// Takes off the taint that a removed gate held the node again with. Returns whether that is done.
fn lift_hold_of_removed(
    record: &Record,
    tracked: &[Tracked<'_>],
    scene: &Scene<'_>,
    history: &History,
    draft: &mut Draft,
) -> bool {
    let is_its = |taint: &&Taint| {
        taint.is_hold() && record.held_with.as_ref() == Some(&taint.key) && scene.allow.owns(taint)
    };
    // One that another gate names is now that gate's to release.
    let Some(taint) = draft
        .taints
        .iter()
        .find(is_its)
        .filter(|taint| !tracked.iter().any(|gate| gate.names(taint)))
        .cloned()
    else {
        return true;
    };
    let lifted = release::taint_veto(&taint, scene).is_none()
        && draft.admit(Change::Remove(taint.to_string()), history);
    draft.taints.retain(|other| !lifted || *other != taint);
    lifted
}

/// Whether the scale-down annotation is on the Node, and is the one that we set.
pub fn is_protecting(scene: &Scene<'_>, history: &History) -> bool {
    let annotations = &scene.node.metadata.annotations;
    let forgotten = history.protecting && scene.stored == State::default();
    (scene.stored.protecting || forgotten)
        && annotations
            .get(SCALE_DOWN_DISABLED)
            .is_some_and(|value| value == "true")
}

fn wants_protection(tracked: &[Tracked<'_>], protecting: bool) -> bool {
    let mut waiting = tracked.iter().filter(|gate| {
        matches!(
            gate.record.phase,
            Phase::HeldAtStartup | Phase::HeldAfterReboot
        ) && !gate.record.timed_out
    });
    // A slip in a gate must not cost the node its download, so a broken one keeps what there is.
    waiting.any(|gate| {
        gate.usable()
            .map_or(protecting, |declared| declared.protect_from_scale_down)
    })
}
