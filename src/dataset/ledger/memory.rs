//! What a gate's dataset checks know from before they started: the fingerprints on the Node, and
//! the ledgers of the checks that an edit has replaced.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::entries::Ledger;
use crate::fs::lock;
use crate::gate::kind::dataset::Dataset;
use crate::model::Recall;

#[derive(Default)]
pub struct Memory {
    recall: Mutex<Recall>,
    /// Of each check that is running, by its dataset's path.
    ledgers: Mutex<Vec<(PathBuf, Weak<Ledger>)>>,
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

    /// The ledgers of the checks that `spec` replaces. Call it before those have ended.
    pub fn inherit(&self, spec: &Dataset) -> Vec<Arc<Ledger>> {
        let running = lock(&self.ledgers);
        let of_path = running.iter().filter(|(path, _)| *path == spec.path);
        of_path.filter_map(|(_, weak)| weak.upgrade()).collect()
    }

    /// Lets a later check inherit this ledger for as long as it lives.
    pub fn offer(&self, spec: &Dataset, ledger: &Arc<Ledger>) {
        let mut running = lock(&self.ledgers);
        running.retain(|(_, weak)| weak.strong_count() > 0);
        running.push((spec.path.clone(), Arc::downgrade(ledger)));
    }

    pub fn keeps_fingerprints(&self) -> bool {
        *lock(&self.recall) != Recall::NotKept
    }

    pub fn fingerprint(&self, spec: &Dataset) -> Option<String> {
        let Recall::Stored(stored) = &*lock(&self.recall) else {
            return None;
        };
        (stored.get(&spec.key()).or(stored.get(&spec.shared_key()))).cloned()
    }
}
