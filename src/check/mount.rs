//! `mount`: a whole filesystem is mounted at a path.
//!
//! In a pod every hostPath is a mount point, so that proves nothing. What tells a disk from a
//! directory of the root disk is the mount's root, which is `/` only for a whole filesystem.

use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::tools::{paths, sizes::at_least};
use super::{Context, ProbeResult};
use crate::fs::resolve::Fault;
use crate::gate::kind::host;
use crate::human;
use crate::model::Verdict;

/// One line of mountinfo.
struct Entry<'a> {
    id: &'a str,
    root: &'a str,
    mount_point: &'a str,
    fs_type: &'a str,
}

pub fn attempt(spec: &host::Mount, context: &Context) -> ProbeResult {
    let directory = paths::find(&spec.path, context)?.into_dir();
    let directory = directory.map_err(|_| Verdict::fail("it is not a directory"))?;
    // Several mounts can be stacked on one path; the descriptor says which of them is seen.
    let descriptor = read_proc(&format!("/proc/self/fdinfo/{}", directory.fd.as_raw_fd()))?;
    let id = descriptor
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))
        .unwrap_or_default()
        .trim();
    let table = read_proc("/proc/self/mountinfo")?;
    let fs_type = whole_filesystem(&table, id, &directory.path)?;
    if let Some(wanted) = spec.fs_type.as_ref().filter(|wanted| *wanted != fs_type) {
        return Err(Verdict::fail(format!(
            "{fs_type} is mounted there, not {wanted}"
        )));
    }
    let space = rustix::fs::fstatvfs(&directory.fd)
        .map_err(|error| paths::trouble(&spec.path, error.into()))?;
    let [size, free] =
        [space.f_blocks, space.f_bavail].map(|blocks| blocks.saturating_mul(space.f_frsize));
    at_least(size, spec.min_size, "in all")?;
    at_least(free, spec.min_free, "free")?;
    Ok(Verdict::pass(format!(
        "{fs_type} of {} is mounted",
        human::size(size)
    )))
}

/// The type of the mount `id` in `table`, if it is a whole filesystem at `path`.
fn whole_filesystem<'a>(table: &'a str, id: &str, path: &Path) -> Result<&'a str, Verdict> {
    let entry = table
        .lines()
        .filter_map(parse_entry)
        .find(|entry| entry.id == id);
    let Some(entry) = entry else {
        return Err(Verdict::fail("nothing is mounted there"));
    };
    match entry {
        _ if entry.root.ends_with("//deleted") => Err(paths::trouble(path, Fault::DeletedMount)),
        _ if entry.mount_point != escape(path) => Err(Verdict::fail("nothing is mounted there")),
        Entry {
            fs_type: "autofs", ..
        } => Err(Verdict::fail(
            "it is an automount point with nothing mounted on it",
        )),
        Entry { root: "/", .. } => Ok(entry.fs_type),
        _ => Err(Verdict::fail(
            "it is a directory of another filesystem, not a whole one that is mounted there",
        )),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    const IN_A_POD: &str = r"
700 600 0:52 / / ro,relatime - overlay overlay rw,lowerdir=/l,upperdir=/u,workdir=/w
701 700 8:1 /mnt /mnt ro,relatime master:1 - ext4 /dev/sda1 rw
702 701 259:0 / /mnt/data rw,noatime shared:7 master:3 - xfs /dev/nvme0n1 rw
703 702 0:60 / /mnt/data rw - tmpfs tmpfs rw
704 701 0:61 / /mnt/a\040-\040b\134c\011 rw - fuse.s3fs s3fs rw
705 700 8:1 /srv/old//deleted /srv/old ro - ext4 /dev/sda1 rw
706 701 0:62 / /mnt/auto rw - autofs systemd-1 rw,fd=5,direct
707 701 0:63 /@data /mnt/subvolume rw - btrfs /dev/sdb rw
708 701 0:64 / /mnt/sourceless rw - nfs4  rw
709 701 0:65 / /mnt/cut
";

    fn look(id: &str, path: &str) -> Result<&'static str, Verdict> {
        whole_filesystem(IN_A_POD, id, Path::new(path))
    }

    #[test]
    fn a_whole_filesystem_is_read_whatever_its_name_and_optional_fields() {
        assert_eq!(look("702", "/mnt/data"), Ok("xfs"));
        assert_eq!(look("703", "/mnt/data"), Ok("tmpfs"));
        assert_eq!(look("704", "/mnt/a - b\\c\t"), Ok("fuse.s3fs"));
        assert_eq!(look("708", "/mnt/sourceless"), Ok("nfs4"));
    }

    #[test]
    fn what_only_looks_like_a_mounted_disk_fails() {
        for (id, path, why) in [
            ("701", "/mnt", "a directory of another filesystem"),
            ("701", "/mnt/plain", "nothing is mounted"),
            ("702", "/mnt/data/inside", "nothing is mounted"),
            ("705", "/srv/old", "deleted under the pod"),
            ("706", "/mnt/auto", "automount point"),
            ("707", "/mnt/subvolume", "a directory of another filesystem"),
            ("709", "/mnt/cut", "nothing is mounted"),
            ("70", "/", "nothing is mounted"),
            ("", "/", "nothing is mounted"),
        ] {
            let message = look(id, path).expect_err(path).message;
            assert!(message.contains(why), "{path}: {message}");
        }
    }
}
