//! The `trees/COMMIT.json` that the Hugging Face client writes before it downloads a repository.

use serde::Deserialize;

use super::builder::Listed;
use super::digest::Decoded;
use super::json::Sink;
use super::{Problem, unsupported};
use crate::dataset::checksum::{Algorithm, Scheme};

#[derive(Deserialize)]
pub struct File {
    size: u64,
    /// For a file in LFS this is the hash of its pointer.
    blob_id: String,
    lfs_sha256: Option<String>,
    lfs_size: Option<u64>,
}

pub fn add(path: String, file: File, sink: &mut Sink) -> Result<(), Problem> {
    let digest = match &file.lfs_sha256 {
        Some(hex) => Decoded::hex(Scheme::Plain(Algorithm::Sha256), hex.as_bytes()),
        None => Decoded::hex(Scheme::GitBlob, file.blob_id.as_bytes()),
    };
    let digest = digest.map_err(|cause| sink.refuse(cause))?;
    sink.add(Listed {
        path: path.as_bytes(),
        size: Some(file.lfs_size.unwrap_or(file.size)),
        digest: Some(digest.digest()),
    })
}

/// `version` is 0 for a document that has `files` and no `format_version`.
pub fn check_version(version: Option<u64>, sink: &Sink) -> Result<(), Problem> {
    match version {
        None | Some(1) => Ok(()),
        Some(0) => Err(sink.refuse(unsupported::JSON)),
        Some(_) => Err(sink.refuse(
            "its `format_version` is not 1; upgrade nodegate, or use an older Hugging Face client",
        )),
    }
}
