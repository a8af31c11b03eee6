//! The files that a source has, less those that were not chosen.

use sha2::{Digest, Sha256};

use super::error::{Error, Result};
use super::stated::{Stated, Witness};
use crate::human;
use crate::list::Choice;
use crate::list::receipt::{self, Entry, MOST_FILES};

#[derive(Clone, Debug)]
pub struct Object {
    pub path: Box<str>,
    /// Only a hint where there is no `version`.
    pub size: u64,
    /// What pins a request. With none, the file can only be fetched in one piece.
    pub version: Box<str>,
    /// Where it is known without asking about this file.
    pub stated: Option<Box<Stated>>,
}

impl Object {
    pub fn is_pinned(&self) -> bool {
        !self.version.is_empty()
    }

    pub fn name(&self) -> String {
        human::name(self.path.as_bytes())
    }

    pub fn changed(&self) -> Error {
        Error::Changed(self.path.to_string())
    }
}

impl From<&Entry> for Object {
    fn from(entry: &Entry) -> Self {
        let stated = Stated::new(entry.sum.digest(), Witness::Receipt(entry.proof));
        Self {
            path: entry.path.clone(),
            size: entry.size,
            version: entry.version.clone(),
            stated: Some(Box::new(stated)),
        }
    }
}

pub struct Listing {
    choice: Choice,
    objects: Vec<Object>,
    offered: u64,
    /// An empty object that has others under it stands for a folder, as Azure's tools mean it.
    pub has_folder_markers: bool,
}

impl Listing {
    pub fn new(choice: Choice) -> Self {
        Self {
            choice,
            objects: Vec::new(),
            offered: 0,
            has_folder_markers: false,
        }
    }

    pub fn is_untouched(&self) -> bool {
        self.offered == 0
    }

    pub fn offer(&mut self, mut object: Object) -> Result<()> {
        // A download that was uploaded as it is has a receipt, which is not that of this one.
        if receipt::is_reserved(&object.path) {
            return Ok(());
        }
        self.offered += 1;
        if !self.choice.offer(object.path.as_bytes()) {
            return Ok(());
        }
        if let Err(cause) = receipt::check_path(&object.path) {
            return Err(no_file(&object, cause));
        }
        if self.objects.len() == MOST_FILES {
            return Err(Error::Failed(format!(
                "the source has more than {}, which is the limit; download it in parts",
                human::files(MOST_FILES as u64)
            )));
        }
        if object.version.len() > 1000 || object.version.contains(char::is_control) {
            object.version = "".into();
        }
        self.objects.push(object);
        Ok(())
    }

    /// The chosen files, in the order of their paths.
    pub fn finish(self, from: &str) -> Result<Vec<Object>> {
        let mut objects = self.objects;
        if let Some(missed) = self.choice.missed_weights() {
            return Err(Error::Failed(missed));
        }
        if objects.is_empty() {
            return Err(Error::Failed(match self.offered {
                0 => format!("there are no files at {from}; check the address"),
                offered => format!(
                    "{from} has {}, but `include` and `exclude` choose none",
                    human::files(offered)
                ),
            }));
        }
        objects.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        objects.dedup_by(|one, other| one.path == other.path);
        let mut is_file = Vec::with_capacity(objects.len());
        for object in &objects {
            let folder = format!("{}/", object.path);
            let next = objects.get(objects.partition_point(|it| *it.path < *folder));
            let inside = next.filter(|next| next.path.starts_with(&folder));
            let is_marker = self.has_folder_markers && object.size == 0;
            if let Some(inside) = inside.filter(|_| !is_marker) {
                let cause = format!("{} needs a directory of that name", inside.name());
                return Err(no_file(object, &cause));
            }
            is_file.push(inside.is_none());
        }
        let mut is_file = is_file.into_iter();
        objects.retain(|_| is_file.next() == Some(true));
        Ok(objects)
    }
}

fn no_file(object: &Object, cause: &str) -> Error {
    Error::Failed(format!(
        "{} cannot be a file: {cause}; leave it out with `exclude`",
        object.name()
    ))
}

/// Names a listing where the source has no name for it: a hash of `PATH\tVERSION\tSIZE\n` for each file.
pub fn version_of(objects: &[Object]) -> String {
    let mut hasher = Sha256::new();
    for it in objects {
        hasher.update(format!("{}\t{}\t{}\n", it.path, it.version, it.size));
    }
    hex::encode(&hasher.finalize()[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(paths: &[&str], has_folder_markers: bool) -> Result<Vec<String>> {
        let mut listing = Listing::new(Choice::new(&[], &["skipped/".into()]).unwrap());
        listing.has_folder_markers = has_folder_markers;
        for &path in paths {
            listing.offer(Object {
                path: path.into(),
                size: 0,
                version: "v".into(),
                stated: None,
            })?;
        }
        let objects = listing.finish("s3://b")?;
        Ok(objects.iter().map(|it| it.path.to_string()).collect())
    }

    #[test]
    fn a_key_that_cannot_be_a_file_is_refused_by_name_unless_it_is_left_out() {
        let long = "n".repeat(256);
        for key in ["../a", "/etc/a", "a//b", "a/./b", "a\nb", &long] {
            let message = list(&["fine", key], false).unwrap_err().to_string();
            assert!(
                message.starts_with(&human::name(key.as_bytes())),
                "{message}"
            );
            let left_out = format!("skipped/{key}");
            assert_eq!(list(&["fine", &left_out], false).unwrap(), ["fine"]);
        }
    }

    #[test]
    fn a_name_cannot_be_both_a_file_and_a_directory() {
        let keys = ["a/b", "a.txt", "a", ".nodegate-receipt"];
        let message = list(&keys, false).unwrap_err().to_string();
        assert!(message.starts_with("a cannot be a file: a/b needs"));
        assert_eq!(list(&keys, true).unwrap(), ["a.txt", "a/b"]);
    }

    #[test]
    fn a_listing_past_the_limit_is_refused_at_once() {
        let mut listing = Listing::new(Choice::default());
        let object = |path: &str| Object {
            path: path.into(),
            size: 0,
            version: "".into(),
            stated: None,
        };
        listing.objects.resize(MOST_FILES - 1, object(""));
        listing.offer(object("last")).unwrap();
        let message = listing.offer(object("more")).unwrap_err().to_string();
        assert!(message.contains("more than 5,000,000 files"), "{message}");
    }
}
