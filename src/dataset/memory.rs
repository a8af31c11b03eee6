//! What a gate's dataset checks know from before they started: the fingerprints on the Node, and
//! the results of the checks that an edit has replaced.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::verify::results::{Results, Stamp};
use crate::fs::lock;
use crate::gate::kind::dataset::Dataset;
use crate::model::Recall;

#[derive(Default)]
pub struct Memory {
    recall: Mutex<Recall>,
    /// Of each check that is running, by its dataset's path.
    results: Mutex<Vec<(PathBuf, Weak<Results>)>>,
}

/// One check's share of the memory. It keeps earlier results alive until the check has read them.
#[derive(Clone, Default)]
pub struct Inheritance {
    memory: Arc<Memory>,
    results: Vec<Arc<Results>>,
}

impl Memory {
    pub fn set_recall(&self, recall: &Recall) {
        lock(&self.recall).clone_from(recall);
    }

    /// Whether the state was deleted from under a fingerprint, which asks for a new hash.
    pub fn is_erased_by(&self, recall: &Recall) -> bool {
        *recall == Recall::Blank
            && matches!(&*lock(&self.recall), Recall::Stored(stored) if !stored.is_empty())
    }

    /// Call it before the check that `spec` replaces has ended.
    pub fn inherit(self: &Arc<Self>, spec: &Dataset) -> Inheritance {
        let running = lock(&self.results);
        let of_path = running.iter().filter(|(path, _)| *path == spec.path);
        Inheritance {
            memory: self.clone(),
            results: of_path.filter_map(|(_, weak)| weak.upgrade()).collect(),
        }
    }

    /// Lets a later check inherit these results for as long as they live.
    pub(super) fn offer(&self, spec: &Dataset, results: &Arc<Results>) {
        let (mut running, offered) = (lock(&self.results), Arc::downgrade(results));
        running.retain(|(_, weak)| weak.strong_count() > 0 && !weak.ptr_eq(&offered));
        running.push((spec.path.clone(), offered));
    }

    pub(super) fn keeps_fingerprints(&self) -> bool {
        *lock(&self.recall) != Recall::NotKept
    }

    pub(super) fn fingerprint(&self, key: &str) -> Option<String> {
        match &*lock(&self.recall) {
            Recall::Stored(stored) => stored.get(key).cloned(),
            Recall::NotKept | Recall::Blank => None,
        }
    }
}

impl Inheritance {
    /// The memory, and the files that the earlier checks verified, sorted.
    pub(super) fn into_parts(self) -> (Arc<Memory>, Vec<Stamp>) {
        let earlier = self.results.iter();
        let mut stamps: Vec<_> = earlier.flat_map(|old| old.verified_stamps()).collect();
        stamps.sort_unstable();
        (self.memory, stamps)
    }
}
