//! What reading a list depends on, beside its bytes.

use std::path::PathBuf;

use super::choice::Choice;
use crate::digest::Scheme;

#[derive(Clone, Default)]
pub struct Options<'a> {
    /// The list's own, which may tell its form or its algorithm.
    pub file_name: &'a str,
    /// The absolute paths of the directory that is listed.
    pub dataset_paths: &'a [PathBuf],
    /// The relative paths by which the list could list itself.
    pub own_paths: &'a [PathBuf],
    pub algorithm: Option<Scheme>,
    pub keep: Keep,
    pub strip_prefix: Option<&'a str>,
    pub choice: Choice,
    /// The present one, for a receipt.
    pub boot_id: &'a str,
    /// In place of the usual limit.
    pub max_entries: Option<u64>,
    pub reserve: Option<&'a Reserve<'a>>,
}

/// Is told how many bytes the list needs so far. It refuses by giving the memory limit.
type Reserve<'a> = dyn Fn(u64) -> Result<(), u64> + 'a;

/// The most that is kept of an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    Checksums,
    Sizes,
    Names,
}
