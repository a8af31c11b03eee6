//! Keeps the writes that a dry run did not make, so that it goes on to decide as a real agent would.

use std::collections::BTreeMap;

use crate::gate::Taint;
use crate::model::{Action, Condition, Node};

/// In the maps, `None` stands for a removal.
#[derive(Default)]
pub struct Overlay {
    node_uid: String,
    removed_taints: Vec<Taint>,
    added_taints: Vec<Taint>,
    annotations: BTreeMap<&'static str, Option<String>>,
    labels: BTreeMap<String, Option<String>>,
    conditions: BTreeMap<String, Option<Condition>>,
}

impl Overlay {
    /// `seen` is the Node that `action` was planned for.
    pub fn record(&mut self, action: &Action, seen: &Node) {
        match action {
            Action::PatchNode(patch) => {
                self.annotations.extend(patch.annotations.clone());
                self.labels.extend(patch.labels.clone());
                let before = &seen.spec.taints;
                let after = patch.taints.as_ref().unwrap_or(before);
                let gone = before.iter().filter(|taint| !after.contains(taint));
                let new = after.iter().filter(|taint| !before.contains(taint));
                self.removed_taints.extend(gone.cloned());
                self.added_taints.retain(|taint| after.contains(taint));
                self.added_taints.extend(new.cloned());
            }
            Action::PatchConditions { set, remove, .. } => {
                let set = set.iter().map(|new| (new.kind.clone(), Some(new.clone())));
                let removed = remove.iter().map(|kind| (kind.clone(), None));
                self.conditions.extend(set.chain(removed));
            }
            Action::ListPods
            | Action::ListReplacements
            | Action::Announce(_)
            | Action::DeleteNode => {}
        }
    }

    /// `real` as it would be.
    pub fn apply(&mut self, real: &Node) -> Node {
        if self.node_uid != real.metadata.uid {
            *self = Self {
                node_uid: real.metadata.uid.clone(),
                ..Self::default()
            };
        }
        let mut node = real.clone();
        let taints = &mut node.spec.taints;
        // Once one has really gone, it can come back.
        self.removed_taints.retain(|taint| taints.contains(taint));
        taints.retain(|taint| {
            !self.removed_taints.contains(taint) && !self.added_taints.contains(taint)
        });
        taints.extend(self.added_taints.iter().cloned());

        for (key, value) in &self.annotations {
            match value {
                Some(value) => node
                    .metadata
                    .annotations
                    .insert((*key).into(), value.clone()),
                None => node.metadata.annotations.remove(*key),
            };
        }
        let labels = &mut node.metadata.labels;
        labels.retain(|key, _| !self.labels.contains_key(key));
        let kept = |(key, value): (&String, &Option<String>)| Some((key.clone(), value.clone()?));
        labels.extend(self.labels.iter().filter_map(kept));

        let conditions = &mut node.status.conditions;
        conditions.retain(|condition| !self.conditions.contains_key(&condition.kind));
        conditions.extend(self.conditions.values().flatten().cloned());
        node
    }
}
