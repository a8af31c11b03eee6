//! Finds a revision's files and its list where the Hugging Face client keeps them.
//!
//! ```text
//! CACHE/models--ORG--NAME/refs/main            DIRECTORY/FILE
//!                         snapshots/COMMIT/FILE          .cache/huggingface/trees/COMMIT.json
//!                         trees/COMMIT.json              .cache/huggingface/download/FILE.metadata
//! ```

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::dataset::context::Context;
use crate::dataset::flaw::Reason;
use crate::dataset::tree::names_in;
use crate::fs::resolve::{Dir, Fault, Resolver, Target, as_bytes, as_path};
use crate::gate::kind::dataset::{HuggingFace, RepoType, is_commit};
use crate::human;

const LOCAL_LISTS: &str = ".cache/huggingface/trees";
const LOCAL_RECORDS: &str = ".cache/huggingface/download";
/// A finished download leaves the same commit in all its records, so some of them are enough.
const MOST_NAMES: usize = 2000;
const NO_REF: &str = ": `hf download` has not begun, was given another revision, \
    or has its cache ($HF_HOME/hub) somewhere other than `path`";
const NO_LIST: &str = "; `hf download` writes it first, from huggingface_hub 1.22, \
    but not for a single file or where the hub withholds hashes: use `files` then";
const PRIVATE_LIST: &str = "; the client gives it mode 0600, \
    so the chart value runAsUser, set to the downloader's uid, also works";

/// A revision's directory and its list. `None` unless the dataset is a Hugging Face cache.
pub fn snapshot(context: &Context) -> Result<Option<(PathBuf, PathBuf)>, Reason> {
    let hub = context.spec.hugging_face();
    let Some((hub, repo)) = hub.zip(hub.and_then(|hub| hub.repo.as_ref())) else {
        return Ok(None);
    };
    let kind = match hub.repo_type {
        RepoType::Model => "models",
        RepoType::Dataset => "datasets",
    };
    let folder = format!("{kind}--{}", repo.replace('/', "--"));
    let folder = context.spec.path.join(folder);
    let mut commit = hub.revision.clone().unwrap_or("main".into());
    if !is_commit(&commit) {
        let path = folder.join("refs").join(commit);
        let read = context.resolve(&path).and_then(|file| read_commit(&file));
        commit = read.map_err(|fault| {
            let subject = format!("the ref {}", human::name(as_bytes(&path)));
            Reason::flawed(&subject, fault).and(if fault.is_missing() { NO_REF } else { "" })
        })?;
    }
    let list = folder.join(format!("trees/{commit}.json"));
    Ok(Some((folder.join("snapshots").join(commit), list)))
}

/// From a file's first line. One that is written in place is empty for a moment.
fn read_commit(file: &Target) -> Result<String, Fault> {
    let mut text = Vec::new();
    file.open_file()?.0.take(128).read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let word = text.split_whitespace().next().unwrap_or_default();
    is_commit(word).then(|| word.into()).ok_or(Fault::MISSING)
}

/// The list in a local directory: the revision's, or else that of the last download.
pub fn local_list(
    hub: &HuggingFace,
    resolver: &Resolver,
    root: &Arc<Dir>,
) -> Result<PathBuf, Fault> {
    let of_commit = |commit: &str| Path::new(LOCAL_LISTS).join(format!("{commit}.json"));
    if let Some(commit) = &hub.revision {
        return Ok(of_commit(commit));
    }
    let dir = resolver.resolve(root, Path::new(LOCAL_LISTS))?.into_dir()?;
    let mut written = HashMap::new();
    for name in names_in(&dir)?.take(MOST_NAMES) {
        if let Some(commit) = String::from_utf8_lossy(&name).strip_suffix(".json") {
            // By mtime, which a copy of the directory or a `chmod` keeps.
            written.insert(commit.to_owned(), dir.stat(as_path(&name))?.mtime);
        }
    }
    // The client does not write a list again when it goes back to that revision.
    if written.len() > 1
        && let Some(record) = newest_record(resolver, root)
        && let Ok(commit) = read_commit(&record)
        && let Some(time) = written.get_mut(&commit)
    {
        *time = record.stat.mtime.max(*time);
    }
    let last = written.iter().max_by_key(|&(commit, time)| (time, commit));
    Ok(of_commit(last.ok_or(Fault::MISSING)?.0))
}

/// The client writes a file's commit in its record each time that it fetches or keeps the file.
fn newest_record(resolver: &Resolver, root: &Arc<Dir>) -> Option<Target> {
    let top = resolver.resolve(root, Path::new(LOCAL_RECORDS)).ok()?;
    let (mut folders, mut records, mut seen) = (vec![top.dir], Vec::new(), 0);
    while let Some(dir) = folders.pop().filter(|_| seen < MOST_NAMES) {
        for name in names_in(&dir).ok()?.take(MOST_NAMES) {
            seen += 1;
            match resolver.resolve(&dir, as_path(&name)) {
                Ok(folder) if folder.name.is_none() => folders.push(folder.dir),
                Ok(file) if name.ends_with(b".metadata") => records.push(file),
                _ => {}
            }
        }
    }
    records.into_iter().max_by_key(|record| record.stat.mtime)
}

/// What messages call the list.
pub fn list_subject(hub: &HuggingFace) -> String {
    match &hub.repo {
        Some(repo) => format!("the list of {repo} in trees/"),
        None => format!("the list in {LOCAL_LISTS}"),
    }
}

/// Why the list cannot be opened, and what to do about it.
pub fn no_list(hub: &HuggingFace, fault: Fault) -> Reason {
    let reason = |fault| Reason::flawed(&list_subject(hub), fault);
    match fault {
        _ if fault.is_missing() => reason(fault).and(NO_LIST),
        // It stays private, so there is nothing to wait for.
        Fault::Private | Fault::DENIED => reason(Fault::DENIED).and(PRIVATE_LIST),
        _ => reason(fault),
    }
}
