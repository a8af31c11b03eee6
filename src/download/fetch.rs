//! Brings one file into the staging directory, as often as it takes to prove it.

use std::sync::Arc;

use super::error::{Error, Result};
use super::extents::Extent;
use super::job::Job;
use super::listing::Object;
use super::pieces;
use super::proof::{Arrival, Found, Hashing};
use super::retry::Retry;
use super::staged::Staged;
use super::staging::{Earlier, Staging};
use super::stated::{Stated, Witness};
use super::transfer::Transfer;
use crate::digest::Scheme;
use crate::list::receipt::{Entry, Proof, Sum};

/// A file that comes out differently so many times is on a path that cannot be trusted.
const MOST_FETCHES: usize = 5;
/// So many requests for a whole file may start over before that counts as getting nowhere.
const HOPEFUL_TRIES: u32 = 3;

pub async fn fetch(job: Arc<Job>, staging: Arc<Staging>, object: Object) -> Result<Entry> {
    let file = Arc::new(Staged::open(job, staging, object)?);
    let (sum, proof) = prove(&file).await?;
    let stat = file.stat()?;
    let entry = Entry {
        path: file.object.path.clone(),
        size: stat.size,
        sum,
        proof,
        metadata: stat.metadata(),
        version: file.object.version.clone(),
    };
    file.note_proved(&entry)?;
    file.count_up_to(entry.size);
    file.job.meter.advance(|it| it.files_done += 1);
    Ok(entry)
}

async fn prove(file: &Arc<Staged>) -> Result<(Sum, Proof)> {
    let mut earlier = match file.take_earlier() {
        Some(Earlier::Proved { entry, this_boot }) if file.object.is_pinned() => {
            if is_still(file, &entry, this_boot).await? {
                return Ok((entry.sum, entry.proof));
            }
            Vec::new()
        }
        Some(Earlier::Begun(extents)) => extents,
        _ => Vec::new(),
    };
    let mut seen = Vec::new();
    while seen.len() < MOST_FETCHES {
        let (found, stated) = arrive(file, std::mem::take(&mut earlier)).await?;
        match stated.filter(|stated| !found.matches(stated)) {
            None => return Ok(found.evidence(stated.as_ref())),
            Some(stated) if seen.contains(&found.extent) => {
                return differs_at_the_source(file, &found, &stated);
            }
            Some(_) => seen.push(found.extent),
        }
    }
    Err(Error::Failed(format!(
        "{} came {MOST_FETCHES} times with different bytes, and never matched its checksum; \
         look for a faulty proxy, network card or memory",
        file.object.name()
    )))
}

/// The same bytes came twice, so they are what the store has.
fn differs_at_the_source(file: &Staged, found: &Found, stated: &Stated) -> Result<(Sum, Proof)> {
    let name = file.object.name();
    let (is, expected) = (found.digest(), stated.digest);
    let difference = format!("{name} has {is}, and not {expected}");
    match stated.by {
        Witness::Perhaps => {
            file.job.meter.warn(format!(
                "{name} does not match its ETag, which may be no checksum; it came twice with the same bytes"
            ));
            Ok(found.evidence(None))
        }
        Witness::Receipt(_) => Err(file.object.changed()),
        Witness::User => Err(Error::Failed(format!("{difference} as `sha256` says"))),
        Witness::Store => Err(Error::Failed(format!(
            "{difference} as its store says; it came twice like that, so upload it again"
        ))),
    }
}

/// Whether the file is as an earlier run proved it.
async fn is_still(file: &Staged, entry: &Entry, this_boot: bool) -> Result<bool> {
    let stat = file.stat()?;
    if stat.size != entry.size {
        return Ok(false);
    }
    if this_boot && stat.is_as_proved(entry) {
        return Ok(true);
    }
    let (reader, expected) = (file.reader(), entry.sum.digest());
    let found = reader.range(expected.scheme, 0..entry.size).await?;
    Ok(found.digest() == expected)
}

async fn arrive(file: &Arc<Staged>, mut earlier: Vec<Extent>) -> Result<Arrival> {
    let (job, object) = (&file.job, &file.object);
    let mut has_ranges = object.is_pinned() && object.size > 0;
    let is_large = object.size > job.pace.piece(job.meter.progress());
    let mut retry = Retry::default();
    let (found, stated) = loop {
        // Pieces keep what has come, so they also get a small file over a path that keeps cutting it.
        if has_ranges && (is_large || !earlier.is_empty() || retry.failures >= HOPEFUL_TRIES) {
            match pieces::fetch(file, std::mem::take(&mut earlier)).await {
                Err(Error::RangeIgnored) => has_ranges = false,
                arrival => return arrival,
            }
        }
        let _lane = job.pace.lane(object.size).await;
        match try_whole(file, retry.failures).await {
            Ok(arrival) => break arrival,
            Err(error) => retry.after(error, &job.meter).await?,
        }
    };
    let Some(of_parts) = stated.filter(|stated| stated.parts > 0) else {
        return Ok((found, stated));
    };
    Ok(match file.reader().find(&of_parts).await? {
        Some(found) => (found, stated),
        None => (found, None),
    })
}

async fn try_whole(file: &Staged, tries: u32) -> Result<Arrival> {
    let (job, object) = (&file.job, &file.object);
    let transfer = Transfer::start(job, object, None, tries).await?;
    let stated = job.source()?.stated_in(object, &transfer.reply);
    let scheme = stated.filter(|it| it.parts == 0).map(|it| it.scheme());
    let mut hashing = Hashing::new(scheme.unwrap_or(Scheme::Crc64Nvme), &(0..object.size), true);
    let sink = |bytes: &[u8]| {
        file.write(bytes, hashing.end)?;
        hashing.update(bytes);
        file.count_up_to(hashing.end);
        if tries < HOPEFUL_TRIES {
            job.meter.step();
        }
        Ok(())
    };
    let is_unframed = transfer.is_unframed();
    transfer.pour(sink).await?;
    if is_unframed && hashing.end != object.size {
        if object.size > 0 {
            return Err(object.changed());
        }
        if stated.is_none() {
            job.meter.warn(format!(
                "the server gives no size for {}, so it may be cut short; prove it with `sha256`",
                object.name()
            ));
        }
    }
    file.resize(hashing.end)?;
    Ok((hashing.finish(), stated))
}
