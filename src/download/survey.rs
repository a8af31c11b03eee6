//! Finds which files are already there, and reads as few as it can to be sure.

use std::sync::Arc;

use super::commit::Receipt;
use super::error::{Error, Result};
use super::job::{Job, each};
use super::listing::Object;
use super::proof::Reader;
use crate::digest::Scheme;
use crate::fs::stat::{Stat, WallTime};
use crate::list::receipt::{Entry, Proof};

#[derive(Default)]
pub struct Survey {
    pub kept: Vec<Entry>,
    pub wanted: Vec<Object>,
    /// Each with what the receipt says of that version of it.
    to_read: Vec<(Object, Option<Entry>)>,
}

impl Survey {
    /// For a repair.
    pub async fn of_receipt(job: &Arc<Job>, receipt: &Receipt) -> Result<Self> {
        let (mut survey, mut folders) = (Self::default(), job.target.folders());
        let is_trusted = receipt.header.metadata_holds(&job.target.boot_id);
        for entry in &receipt.entries {
            match folders.stat(&entry.path) {
                Ok(stat) if is_trusted && stat.is_as_proved(entry) => {
                    survey.keep(job, entry.clone());
                }
                stat => survey.doubt(job, entry.into(), stat.ok(), None),
            }
        }
        survey.read(job).await
    }

    pub async fn of_listing(
        job: &Arc<Job>,
        objects: Vec<Object>,
        old: Option<&Receipt>,
        is_same_source: bool,
    ) -> Result<Self> {
        let (mut survey, mut folders) = (Self::default(), job.target.folders());
        let is_trusted = old.is_some_and(|it| it.header.metadata_holds(&job.target.boot_id));
        for object in objects {
            let known = old.and_then(|old| known(old, &object, is_same_source));
            match (folders.stat(&object.path), known) {
                (Ok(stat), Some(entry)) if is_trusted && stat.is_as_proved(&entry) => {
                    survey.keep(job, entry);
                }
                (stat, known) => survey.doubt(job, object, stat.ok(), known),
            }
        }
        survey.read(job).await
    }

    fn keep(&mut self, job: &Job, entry: Entry) {
        job.meter.advance(|it| {
            it.files_done += 1;
            it.bytes_done += entry.size;
        });
        self.kept.push(entry);
    }

    fn doubt(&mut self, job: &Job, object: Object, stat: Option<Stat>, known: Option<Entry>) {
        job.meter.step();
        match stat {
            Some(stat) if stat.is_file() && stat.size == object.size => {
                self.to_read.push((object, known));
            }
            _ => self.wanted.push(object),
        }
    }

    async fn read(mut self, job: &Arc<Job>) -> Result<Self> {
        let work = |(object, known)| {
            let job = job.clone();
            async move { Ok((prove(&job, &object, known).await?, object)) }
        };
        let to_read = std::mem::take(&mut self.to_read);
        let done = |outcome| match outcome {
            (Some(entry), _) => self.keep(job, entry),
            (None, object) => self.wanted.push(object),
        };
        each(to_read, work, done).await?;
        Ok(self)
    }
}

/// What `old` says of `object`, if it speaks of the same content.
fn known(old: &Receipt, object: &Object, is_same_source: bool) -> Option<Entry> {
    let mut entry = old.find(&object.path)?.clone();
    let is_same = match object.stated.as_deref() {
        Some(stated) if stated.scheme() == Scheme::Sha256 => {
            entry.proof = Proof::Checksum;
            stated.digest == entry.sum.digest()
        }
        // Two stores may give different files the same version.
        _ => is_same_source && object.is_pinned() && entry.version == object.version,
    };
    entry.version = object.version.clone();
    (is_same && entry.size == object.size).then_some(entry)
}

/// The entry for a file that is in its place, if it matches the receipt or else its store.
async fn prove(job: &Job, object: &Object, known: Option<Entry>) -> Result<Option<Entry>> {
    let stated = match (known, &object.stated) {
        (Some(entry), _) => Object::from(&entry).stated.map(|it| *it),
        (None, Some(stated)) => Some(**stated),
        (None, None) => {
            let _lane = job.pace.lane(0).await;
            job.source()?.stated(object, &job.meter).await?
        }
    };
    let file = job.target.folders().open(&object.path);
    let (Some(stated), Ok(file)) = (stated, file.map(Arc::new)) else {
        return Ok(None);
    };
    let Ok(before) = Stat::of(&file) else {
        return Ok(None);
    };
    let rest_of_tick = before.rest_of_tick(WallTime::now());
    if !rest_of_tick.is_zero() {
        tokio::time::sleep(rest_of_tick).await;
    }
    let found = match Reader::new(job, object, file.clone()).find(&stated).await {
        Ok(Some(found)) if found.matches(&stated) => found,
        // A file that cannot be read is fetched again.
        Ok(_) | Err(Error::Failed(_)) => return Ok(None),
        Err(error) => return Err(error),
    };
    let (sum, proof) = found.evidence(Some(&stated));
    let entry = Entry {
        path: object.path.clone(),
        size: object.size,
        sum,
        proof,
        metadata: before.metadata(),
        version: object.version.clone(),
    };
    let is_untouched = Stat::of(&file).is_ok_and(|after| after.is_as_proved(&entry));
    Ok(is_untouched.then_some(entry))
}
