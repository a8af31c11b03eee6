//! What lets a dataset that was verified once pass again, in another process, without being read.

use std::collections::BTreeMap;

/// One gate's, by [`Dataset::key`](crate::gate::kind::dataset::Dataset::key).
pub type Fingerprints = BTreeMap<String, String>;

/// What a dataset check has to say about its entry in the gate's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub key: String,
    pub state: FingerprintState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FingerprintState {
    /// The files are no longer as they were verified, so none may be kept.
    Void,
    /// The same, but a new one will be ready once the data is on disk.
    Coming,
    Ready(String),
}

/// What the Node remembers for one gate's dataset checks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Recall {
    /// The gate will not check again, or has no Node, so fingerprints are of no use.
    #[default]
    NotKept,
    /// The gate has no record: it is new, or someone deleted the state.
    Blank,
    Stored(Fingerprints),
}
