//! All that a verdict rests on.

use std::time::Instant;

use crate::dataset::flaw::Reason;
use crate::dataset::guess::{History, Inspection, Summary};
use crate::dataset::source::Version;
use crate::dataset::verify::Status;
use crate::fs::stat::WallTime;
use crate::gate::kind::dataset::Dataset;

pub struct Evidence<'a> {
    pub spec: &'a Dataset,
    pub scan: &'a Scan,
    /// With a list that could be read.
    pub listed: Option<Status<'a>>,
    /// The time at which quiet times are measured.
    pub moment: Instant,
    pub has_passed: bool,
}

/// What one pass over the tree found.
pub struct Scan {
    pub summary: Summary,
    pub history: History,
    pub inspection: Inspection,
    pub version: Version,
    /// Why the list cannot be used.
    pub list_problem: Option<Reason>,
    /// Of a list that may have more lines to come.
    pub writing: Option<Writing>,
    /// What is there in place of the listed files, if none of those is.
    pub misnamed: Option<String>,
    /// Why it may have been out of date by its end.
    pub doubt: Option<Reason>,
}

/// How a list came to be as it is.
#[derive(Clone, Copy)]
pub struct Writing {
    pub written: WallTime,
    pub size: u64,
    /// Its writer has not closed it.
    pub is_open: bool,
    /// It was seen being written under its own name, as opposed to moved there or found there.
    pub is_in_place: bool,
}
