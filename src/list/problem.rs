//! Why a list cannot be used.

use std::io;

use crate::human;

/// None repeats the list's text: it may be any file that can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// A cause that belongs to no line, or has not been given one yet.
    Unfit(String),
    Line(u64, String),
    Empty,
    NothingChosen,
    TooManyEntries {
        limit: u64,
    },
    OutOfMemory {
        entries: u64,
        limit: u64,
    },
    /// With the system's error number, if the reader gave one.
    Unreadable(Option<i32>),
}

impl<T: Into<String>> From<T> for Problem {
    fn from(cause: T) -> Self {
        Self::Unfit(cause.into())
    }
}

impl Problem {
    pub(super) fn unreadable(error: io::Error) -> Self {
        Self::Unreadable(error.raw_os_error())
    }

    pub(super) fn at(self, line: u64) -> Self {
        match self {
            Self::Unfit(cause) => Self::Line(line, cause),
            other => other,
        }
    }

    /// `subject` is such as "the manifest SUMS".
    pub fn describe(&self, subject: &str) -> String {
        match self {
            Self::Unfit(cause) => format!("{subject}: {cause}"),
            Self::Line(number, cause) => format!("{subject}, line {number}: {cause}"),
            Self::Empty => format!("{subject} lists no files"),
            Self::NothingChosen => {
                format!("`include` and `exclude` choose none of the files in {subject}")
            }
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
            Self::Unreadable(_) => format!("{subject} cannot be read"),
        }
    }
}
