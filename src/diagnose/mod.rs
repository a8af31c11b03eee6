//! Works out from the cluster's objects what `status`, `explain` and `doctor` say. No I/O.

pub mod rows;
