//! What can be wrong with a file or a dataset, and the words for it.

use std::io::{self, ErrorKind};

use derive_more::{Display, From};

use crate::digest::Scheme;
use crate::fs::resolve::Fault;
use crate::model::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, From)]
pub enum Flaw {
    #[from]
    Unreadable(Fault),
    DanglingLink,
    NotAFile,
    Mismatch(Scheme),
    /// No part size that is known divides the file into as many parts as its ETag has.
    UnknownPartSize,
    /// With the format that the file's name promises.
    LfsPointer(Option<Format>),
    Empty(Option<Format>),
    WebPage,
    ErrorMessage,
    ShorterThanHeader,
    LongerThanHeader,
    BadHeader(Format),
    NoFooter(Format),
    HeaderPastLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum Format {
    Safetensors,
    #[display("GGUF")]
    Gguf,
    #[display("Parquet")]
    Parquet,
    Zip,
}

/// What came of reading a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, From)]
pub enum Finding {
    Whole,
    #[from]
    Flawed(Flaw),
    /// The file changed, or the reader was told to stop: nothing was learnt.
    Interrupted,
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::ShorterThanHeader,
            _ => Self::Unreadable(error.into()),
        }
    }
}

impl Flaw {
    pub fn describe(self, name: &str) -> String {
        const NOT_THE_DATA: &str = "not the data; check the download's URL and credentials";
        let what = match self {
            Self::Unreadable(fault) => return fault.describe(name),
            Self::DanglingLink => "is missing: it is a link to a file that is not there",
            Self::NotAFile => "is not a regular file",
            Self::Mismatch(Scheme::ETag { .. }) => "does not match its ETag",
            Self::Mismatch(scheme) => &format!("does not match its {} checksum", scheme.name()),
            Self::UnknownPartSize => {
                "has a multipart ETag that fits no known part size; set `partSize` to the upload's"
            }
            Self::LfsPointer(Some(format)) => {
                &format!("is a Git LFS pointer, with no valid {format} header; run `git lfs pull`")
            }
            Self::LfsPointer(None) => "is a Git LFS pointer, not the data; run `git lfs pull`",
            Self::Empty(Some(_)) => "is empty, and so shorter than its header",
            Self::Empty(None) => "is empty",
            Self::WebPage => &format!("is an HTML or XML page, {NOT_THE_DATA}"),
            Self::ErrorMessage => &format!("is a server's error message, {NOT_THE_DATA}"),
            Self::ShorterThanHeader => "is shorter than its header says",
            Self::LongerThanHeader => "is longer than its header says",
            Self::BadHeader(format) => &format!("has no valid {format} header"),
            Self::NoFooter(format) => &format!("is cut short: it has no {format} footer"),
            Self::HeaderPastLimit => {
                "has a header too large to inspect; list the file with a size or a checksum"
            }
        };
        format!("{name} {what}")
    }
}

/// One reason why a dataset does not pass.
#[derive(Clone)]
pub struct Reason {
    /// What it alone would make of the verdict.
    pub outcome: Outcome,
    pub message: String,
    /// It is the agent that ran out of descriptors, threads or memory.
    pub is_shortage: bool,
    /// Of a [`Fault::Private`].
    pub is_private: bool,
}

impl Reason {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            outcome,
            message: message.into(),
            is_shortage: false,
            is_private: false,
        }
    }

    pub fn fail(message: impl Into<String>) -> Self {
        Self::new(Outcome::Fail, message)
    }

    pub fn pending(message: impl Into<String>) -> Self {
        Self::new(Outcome::Pending, message)
    }

    pub fn flawed(subject: &str, flaw: impl Into<Flaw>) -> Self {
        match flaw.into() {
            Flaw::Unreadable(fault) => {
                let verdict = fault.verdict(subject);
                Self {
                    outcome: verdict.outcome,
                    message: verdict.message,
                    is_shortage: fault.is_exhausted(),
                    is_private: fault == Fault::Private,
                }
            }
            flaw => Self::fail(flaw.describe(subject)),
        }
    }

    /// Adds to the message.
    pub fn and(mut self, words: &str) -> Self {
        self.message += words;
        self
    }
}
