//! `mount`: a whole filesystem is mounted at a path.
//!
//! In a pod every hostPath is a mount point, so that proves nothing. What tells a disk from a
//! directory of the root disk is the mount's root, which is `/` only for a whole filesystem.

use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use futures_util::future::BoxFuture;

use super::tools::{blocking, paths, sizes::at_least};
use super::{Attempt, Context, Judged, Probe, settle};
use crate::gate::kind::host;
use crate::model::{Verdict, human};

pub struct Mount {
    pub spec: host::Mount,
    pub context: Context,
}

impl Probe for Mount {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        let (spec, context) = (self.spec.clone(), self.context.clone());
        Box::pin(async {
            settle(blocking::run(format!("{spec:?}"), move |_| judge(&spec, &context)).await)
        })
    }
}

/// One line of mountinfo.
#[derive(Debug, PartialEq)]
struct Entry<'a> {
    id: &'a str,
    root: &'a str,
    mount_point: &'a str,
    fs_type: &'a str,
}

fn judge(spec: &host::Mount, context: &Context) -> Judged {
    let found = paths::find(&spec.path, context.allowed_roots())?;
    // Several mounts can be stacked on one path; the descriptor says which of them is seen.
    let descriptor = read_proc(&format!("/proc/self/fdinfo/{}", found.handle.as_raw_fd()))?;
    let id = descriptor
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))
        .unwrap_or_default()
        .trim();
    let table = read_proc("/proc/self/mountinfo")?;
    let entry = table
        .lines()
        .filter_map(parse_entry)
        .find(|entry| entry.id == id);
    let fs_type = match entry.filter(|entry| entry.mount_point == escape(&found.path)) {
        None => return Err(Verdict::fail("nothing is mounted there")),
        Some(entry) if entry.root.ends_with("//deleted") => {
            return Err(paths::deleted(&found.path));
        }
        Some(entry) if entry.root != "/" => {
            return Err(Verdict::fail(
                "it is a directory of another filesystem, not a whole one that is mounted there",
            ));
        }
        Some(entry) => entry.fs_type,
    };
    if let Some(wanted) = spec.fs_type.as_ref().filter(|wanted| *wanted != fs_type) {
        return Err(Verdict::fail(format!(
            "{fs_type} is mounted there, not {wanted}"
        )));
    }
    let space = rustix::fs::fstatvfs(&found.handle)
        .map_err(|error| paths::trouble(&found.path, &error.into()))?;
    let [size, free] =
        [space.f_blocks, space.f_bavail].map(|blocks| blocks.saturating_mul(space.f_frsize));
    at_least(size, spec.min_size, "in all")?;
    at_least(free, spec.min_free, "free")?;
    Ok(Verdict::pass(format!(
        "{fs_type} of {} is mounted",
        human::bytes(size)
    )))
}

fn read_proc(path: &str) -> Result<String, Verdict> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) => Err(Verdict::unusable(format!(
            "cannot read {path}: {}",
            human::cause(&error)
        ))),
    }
}

fn parse_entry(line: &str) -> Option<Entry<'_>> {
    let (mount, filesystem) = line.split_once(" - ")?;
    let mut fields = mount.split(' ');
    Some(Entry {
        id: fields.next()?,
        root: fields.nth(2)?,
        mount_point: fields.next()?,
        fs_type: filesystem.split(' ').next()?,
    })
}

/// A path as mountinfo spells it.
fn escape(path: &Path) -> String {
    let text = String::from_utf8_lossy(path.as_os_str().as_bytes());
    ['\\', ' ', '\t', '\n']
        .into_iter()
        .fold(text.into_owned(), |text, c| {
            text.replace(c, &format!("\\{:03o}", c as u8))
        })
}
