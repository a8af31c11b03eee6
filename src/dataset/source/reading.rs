//! Reads the list, and tells when it must be read again.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Take};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::hub;
use super::location::{Location, Version};
use super::writer::has_visible_writer;
use crate::dataset::context::Control;
use crate::dataset::flaw::{Flaw, Reason};
use crate::dataset::schedule::IDLE;
use crate::digest::{Digest, Hasher, Scheme};
use crate::fs::resolve::{Fault, as_bytes};
use crate::fs::resources::{self, Claim};
use crate::fs::stat::{Stat, WallTime};
use crate::gate::kind::dataset::{self as gate, Dataset, Verify};
use crate::human;
use crate::list::{Choice, Entry, Keep, List, Options, Problem, Spellings};
use crate::model::Outcome;

/// A list that could not be used is read again after this, even if it looks the same.
const RETRY: Duration = Duration::from_secs(5);

/// What is known of the last reading.
#[derive(Default)]
pub struct Source {
    version: Option<Version>,
    spellings: Spellings,
    /// If it failed.
    retry_at: Option<Instant>,
    /// If it was of a file, and did not fail.
    pub file: Option<ListFile>,
    is_known_closed: bool,
}

/// The list's file as it was when it first had its present bytes.
pub struct ListFile {
    name: String,
    pub stat: Stat,
    hash: Digest,
}

impl Source {
    /// Whether reading the list again would give what it gave last time.
    pub fn is_current(&mut self, location: &Location) -> bool {
        let (then, now) = (self.version.replace(location.version), location.version);
        // A sync job may write the same list over and over. If that cut the hashing short each
        // time, a large file would stay pending for ever.
        let is_copy_of = |old: &ListFile| {
            let is_same = |new: Text| new.stat.size == old.stat.size && new.hash() == Ok(old.hash);
            old.name == location.list_name
                && Text::open(location, Scheme::Blake3).is_ok_and(is_same)
        };
        then.is_some_and(|then| then.root == now.root)
            && (then.and_then(|it| it.list) == now.list
                || self.file.as_ref().is_some_and(is_copy_of))
            && self.retry_at.is_none_or(|at| Instant::now() < at)
            && !self.look_for_spellings(location)
    }

    /// Once it has found none, it does not look again until the list changes.
    pub fn has_writer(&mut self, location: &Location) -> bool {
        let list = location.list_file().filter(|_| !self.is_known_closed);
        self.is_known_closed = !list.is_some_and(|list| has_visible_writer(&list.path()));
        !self.is_known_closed
    }

    /// Also gives the list's share of the memory limit.
    pub fn read(&mut self, location: &Location) -> Result<(List, Claim), Reason> {
        let began = Instant::now();
        let mut read = self.read_once(location);
        // One name that is there can call for another.
        for _ in 0..3 {
            if !self.look_for_spellings(location) {
                break;
            }
            drop(read);
            read = self.read_once(location);
        }
        self.is_known_closed = false;
        self.retry_at = read.as_ref().err().map(|reason| {
            let is_brief = reason.is_shortage || reason.outcome == Outcome::Pending;
            match is_brief || location.list_file().is_none() {
                true => began,
                false => began + RETRY.max(IDLE.after(began.elapsed())),
            }
        });
        read
    }

    fn look_for_spellings(&mut self, location: &Location) -> bool {
        let control = &location.context.control;
        self.spellings
            .look(|path| control.step() && location.is_file(path))
    }

    fn read_once(&mut self, location: &Location) -> Result<(List, Claim), Reason> {
        let (claim, limit) = (RefCell::new(Claim::default()), resources::memory_limit());
        let spec = &location.context.spec;
        let options = Options {
            file_name: &location.list_name,
            dataset_paths: &[spec.path.clone(), location.root.path.clone()],
            own_paths: &location.list_paths,
            algorithm: spec.manifest().and_then(|it| it.algorithm),
            keep: match spec.verify {
                Verify::Strict | Verify::Checksum => Keep::Checksums,
                Verify::Size => Keep::Sizes,
                Verify::Exists => Keep::Names,
            },
            strip_prefix: spec.manifest().and_then(|it| it.strip_prefix.as_deref()),
            choice: Choice::new(&spec.include, &spec.exclude).map_err(Reason::fail)?,
            boot_id: &resources::boot_id().unwrap_or_default(),
            max_entries: None,
            reserve: Some(&|bytes| match limit {
                Some(limit) if !claim.borrow_mut().grow_to(bytes, limit) => Err(limit),
                _ => Ok(()),
            }),
        };
        self.file = None;
        let list = if let Some(gate::List::Files(files)) = &spec.list {
            List::of(files.iter().flat_map(entries), &options).map_err(|it| refusal(spec, it))?
        } else {
            self.read_file(location, &options)?
        };
        Ok((list, claim.take()))
    }

    fn read_file(&mut self, location: &Location, options: &Options) -> Result<List, Reason> {
        let spec = &location.context.spec;
        let fail = |cause| Reason::fail(format!("{} {cause}", subject(spec)));
        let flawed = |flaw| flawed(spec, flaw);
        let open = |scheme| Text::open(location, scheme).map_err(flawed);
        let mut text = open(Scheme::Blake3)?;
        let read = match spec.manifest().and_then(|it| it.sha256) {
            Some(pin) if open(Scheme::Sha256)?.hash().map_err(flawed)?.bytes() != pin => Err(fail(
                "does not match manifestSha256: it is unfinished, or another version",
            )),
            _ => {
                List::read(&mut text, options, &mut self.spellings).map_err(|it| refusal(spec, it))
            }
        };
        match Stat::of(text.bytes.get_ref())
            .ok()
            .zip(location.list_file())
        {
            Some((stat, found)) if stat.identity() == found.stat.identity() => {
                let (list, name) = (read?, location.list_name.clone());
                let hash = text.hash().map_err(flawed)?;
                self.file = Some(ListFile { name, stat, hash });
                Ok(list)
            }
            // Only its mode or its links have changed.
            Some((stat, found)) if stat.content_hash() == found.stat.content_hash() => {
                location.context.control.note_change();
                Err(Reason::pending(format!("reading {}", subject(spec))))
            }
            _ => Err(fail("is still being written")),
        }
    }
}

/// The list's open file. Reading it hashes it, shows that the attempt advances, and can be stopped.
struct Text<'a> {
    /// No more than its size: some files in /proc claim to be empty, and never end.
    bytes: Take<File>,
    stat: Stat,
    hasher: Hasher,
    control: &'a Control,
}

impl<'a> Text<'a> {
    /// Returns once any later write must change the file's times.
    fn open(location: &'a Location, scheme: Scheme) -> Result<Self, Flaw> {
        let target = location.list.as_ref().ok_or(Fault::MISSING)?;
        let (file, stat) = target.as_ref().map_err(|flaw| *flaw)?.open_file()?;
        std::thread::sleep(stat.rest_of_tick(WallTime::now()));
        Ok(Self {
            bytes: file.take(stat.size),
            stat,
            hasher: Hasher::new(scheme, 0, None).expect("only an ETag can lack one"),
            control: &location.context.control,
        })
    }

    fn hash(mut self) -> Result<Digest, Flaw> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.hasher.finish())
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        (self.control.step().then_some(length)).ok_or(io::ErrorKind::Other.into())
    }
}

/// One for each kind of digest. The list merges them.
fn entries(file: &gate::File) -> [Entry<'_>; 4] {
    let digests = [
        (Scheme::Sha256, file.sha256.as_ref().map(|it| &it[..])),
        (Scheme::Sha512, file.sha512.as_ref().map(|it| &it[..])),
        (Scheme::Md5, file.md5.as_ref().map(|it| &it[..])),
        (Scheme::Blake3, file.blake3.as_ref().map(|it| &it[..])),
    ];
    let (path, size) = (file.path.as_bytes(), file.size);
    digests.map(|(scheme, bytes)| Entry::new(path, size, bytes.map(|it| Digest::new(scheme, it))))
}

fn subject(spec: &Dataset) -> String {
    match &spec.list {
        Some(gate::List::Manifest(it)) => {
            format!("the manifest {}", human::name(as_bytes(&it.path)))
        }
        Some(gate::List::HuggingFace(hub)) => hub::list_subject(hub),
        Some(gate::List::Files(_)) | None => "`files`".into(),
    }
}

fn flawed(spec: &Dataset, flaw: Flaw) -> Reason {
    match (spec.hugging_face(), flaw) {
        (Some(hub), Flaw::Unreadable(fault)) => hub::no_list(hub, fault),
        _ => Reason::flawed(&subject(spec), flaw),
    }
}

fn refusal(spec: &Dataset, problem: Problem) -> Reason {
    let message = problem.describe(&subject(spec));
    match problem {
        Problem::Unreadable(code) => {
            let errno = code.map_or(Errno::IO, Errno::from_raw_os_error);
            flawed(spec, Fault::Os(errno).into())
        }
        // A person must step in.
        Problem::TooManyEntries { .. } | Problem::OutOfMemory { .. } => {
            Reason::new(Outcome::Unusable, message)
        }
        _ => Reason::fail(message),
    }
}
