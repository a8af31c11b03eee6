//! Why a manifest cannot be used.

use crate::fs::resolve::Fault;
use crate::human;

/// None repeats the manifest's text: it may be any file that can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Line(u64, String),
    Empty,
    NothingChosen,
    TooManyEntries { limit: u64 },
    OutOfMemory { entries: u64, limit: u64 },
    NotAFile,
    NotThePinnedOne,
    Changing,
    Unreadable(Fault),
}

impl Problem {
    /// Whether a person must step in, as opposed to the download going on.
    pub fn is_unusable(&self) -> bool {
        match self {
            Self::Unreadable(fault) => fault.is_forbidden() || fault.is_exhausted(),
            Self::TooManyEntries { .. } | Self::OutOfMemory { .. } => true,
            Self::Line(..)
            | Self::Empty
            | Self::NothingChosen
            | Self::NotAFile
            | Self::NotThePinnedOne
            | Self::Changing => false,
        }
    }

    /// `subject` is such as "the manifest SUMS".
    pub fn describe(&self, subject: &str) -> String {
        match self {
            Self::Unreadable(fault) => fault.describe(subject),
            Self::Line(number, cause) => format!("{subject}, line {number}: {cause}"),
            Self::Empty => format!("{subject} lists no files"),
            Self::NothingChosen => {
                format!("`include` and `exclude` choose none of the files in {subject}")
            }
            Self::NotAFile => format!("{subject} is not a regular file"),
            Self::Changing => format!("{subject} is still being written"),
            Self::NotThePinnedOne => format!(
                "{subject} does not match manifestSha256: it is unfinished, or another version"
            ),
            Self::TooManyEntries { limit } => format!(
                "{subject} has more than the limit of {} entries",
                human::count(*limit)
            ),
            Self::OutOfMemory { entries, limit } => format!(
                "{subject} has more than the {} entries that fit the memory limit of {}: \
                 raise it (the chart's resources)",
                human::count(*entries),
                human::size(*limit)
            ),
        }
    }
}
