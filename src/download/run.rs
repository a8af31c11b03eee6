//! One download, from its first step to its last.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::commit::{self, Receipt};
use super::error::{Error, OnDisk, Result};
use super::fetch::fetch;
use super::job::{Job, Origin, each};
use super::listing::Object;
use super::meter::{Meter, Phase};
use super::pace::Pace;
use super::retry::persist;
use super::room;
use super::source;
use super::staging::Staging;
use super::stated::{Stated, Witness};
use super::survey::Survey;
use super::target::Target;
use crate::digest::{Digest, Scheme};
use crate::fs::resources;
use crate::gate::address::Address;
use crate::human;
use crate::list::Choice;
use crate::list::receipt::{self, Entry, Header, PARTIAL, Proof, Request};

const MOST_LISTINGS: u32 = 5;
/// More threads than this only wait for one another.
const MOST_CORES: usize = 32;
const REPORT_EVERY: Duration = Duration::from_millis(500);

pub struct Options {
    pub from: Address,
    pub to: PathBuf,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// In hex.
    pub sha256: Option<String>,
    pub anonymous: bool,
    pub refresh: bool,
    pub max_rate: Option<u64>,
}

/// What a download that is whole has, and what this run did for it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub from: String,
    pub version: String,
    pub files: u64,
    pub bytes: u64,
    pub by_checksum: u64,
    pub by_size: u64,
    pub fetched_files: u64,
    /// From the source, with what came twice.
    pub fetched_bytes: u64,
    /// From the disk.
    pub read_bytes: u64,
    pub deleted_files: u64,
    pub warnings: Vec<String>,
}

/// The work is done on other threads, so this returns even if a disk hangs. Then end the process.
pub async fn run(options: Options, meter: Arc<Meter>) -> std::result::Result<Summary, String> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let cannot_start = |error: std::io::Error| format!("cannot start a thread: {error}");
    resources::descriptor_limit();
    let cores = resources::threads().min(MOST_CORES);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.max(2))
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let for_work = meter.clone();
    let work = move || {
        let _ = sender.send(runtime.block_on(download(&options, cores, for_work)));
    };
    let thread = std::thread::Builder::new().name("download".into());
    thread.spawn(work).map_err(cannot_start)?;
    tokio::select! {
        outcome = outcome => outcome.map_err(|it| it.to_string())?.map_err(|it| it.to_string()),
        cause = meter.standstill() => Err(cause),
    }
}

/// It has a thread to itself, so it may wait for the disk.
async fn download(options: &Options, cores: usize, meter: Arc<Meter>) -> Result<Summary> {
    let target = Target::open(&options.to, &meter)?;
    meter.enter(Phase::Checking);
    let old = Receipt::recover(&target, &meter)?;
    let version = old.as_ref().map(|old| old.header.version.clone());
    let origin = Origin {
        from: options.from.clone(),
        version: version.unwrap_or_default(),
        anonymous: options.anonymous,
    };
    let pace = Pace::new(cores, options.max_rate);
    let sha256 = options.sha256.as_deref();
    let run = Run {
        options,
        request: Request::new(
            options.from.to_string(),
            &options.include,
            &options.exclude,
            sha256,
        ),
        query: source::variant(&options.from),
        job: Arc::new(Job::new(target, origin, pace, cores, meter)),
        old: old.as_ref(),
    };
    let is_current = |old: &&Receipt| {
        !options.refresh && old.header.request == run.request && old.header.query == run.query
    };
    let mut outcome = match run.old.filter(is_current) {
        Some(receipt) => run.repair(receipt).await,
        None => run.renew().await,
    };
    for _ in 1..MOST_LISTINGS {
        if let Err(Error::Changed(_)) = outcome {
            run.job.pace.idle().await;
            outcome = run.renew().await;
        }
    }
    outcome.map_err(|error| match error {
        Error::Changed(_) => Error::Failed(format!(
            "{error}, {MOST_LISTINGS} times in a row; download a version that is not being written to"
        )),
        error => error,
    })
}

struct Run<'a> {
    options: &'a Options,
    request: Request,
    query: Option<String>,
    job: Arc<Job>,
    old: Option<&'a Receipt>,
}

impl Run<'_> {
    async fn repair(&self, receipt: &Receipt) -> Result<Summary> {
        self.begin(receipt.entries.iter().map(|entry| entry.size));
        let survey = Survey::of_receipt(&self.job, receipt).await?;
        let version = receipt.header.version.clone();
        self.complete(version, survey, true).await
    }

    async fn renew(&self) -> Result<Summary> {
        let (job, options) = (&self.job, self.options);
        job.meter.enter(Phase::Listing);
        let choice = Choice::new(&options.include, &options.exclude).map_err(Error::Failed)?;
        let (version, mut objects) = job.source()?.list(choice, &job.meter).await?;
        if let Some(sha256) = &options.sha256 {
            expect(&mut objects, sha256)?;
        }
        self.begin(objects.iter().map(|object| object.size));
        let is_same_source = self.old.is_some_and(|old| {
            old.header.request.from == self.request.from && old.header.query == self.query
        });
        let survey = Survey::of_listing(job, objects, self.old, is_same_source).await?;
        self.complete(version, survey, false).await
    }

    fn begin(&self, sizes: impl ExactSizeIterator<Item = u64>) {
        self.job.meter.enter(Phase::Checking);
        self.job.meter.advance(|it| {
            (it.files_done, it.bytes_done) = (0, 0);
            it.files_total = sizes.len() as u64;
            it.bytes_total = sizes.fold(0, u64::saturating_add);
        });
    }

    async fn complete(&self, version: String, survey: Survey, is_repair: bool) -> Result<Summary> {
        let (target, meter) = (&self.job.target, &self.job.meter);
        let (mut entries, fetched) = (survey.kept, survey.wanted.len());
        if fetched > 0 {
            let staging = self.prepare(&survey.wanted, is_repair).await?;
            self.fetch_all(staging, survey.wanted, &mut entries).await?;
        }
        meter.enter(Phase::Placing);
        let mut new = self.receipt(version, entries);
        let dropped = self.old.iter().flat_map(|old| old.dropped_by(&new));
        let deleted = dropped.filter(|it| commit::is_there(target, it)).count();
        match self.old {
            Some(old) if fetched + deleted == 0 => self.restate(&mut new, old)?,
            old => new.commit(target, old, fetched, meter)?,
        }
        let header = new.header;
        Ok(Summary {
            from: header.request.from,
            version: header.version,
            files: header.files,
            bytes: header.bytes,
            by_checksum: header.by_checksum,
            by_size: header.by_size,
            fetched_files: fetched as u64,
            fetched_bytes: meter.received(),
            read_bytes: meter.progress().bytes_read,
            deleted_files: deleted as u64,
            warnings: meter.warnings(),
        })
    }

    /// Takes over what earlier runs have staged, and makes sure that the rest will fit.
    async fn prepare(&self, wanted: &[Object], is_repair: bool) -> Result<Staging> {
        let target = &self.job.target;
        room::check_names(target, wanted, self.old)?;
        let resume = || {
            let staging = Staging::open(target, &self.request, self.query.as_deref())?;
            let id = |it: &Object| staging.id(&it.path, &it.version, it.size);
            // A repair may find its version gone, and then needs what is staged of the next.
            let ids = wanted.iter().map(id).collect();
            let staged = staging.resume(&ids, !is_repair, &target.boot_id)?;
            std::io::Result::Ok((staging, staged))
        };
        let (staging, staged) = resume().or_cannot("write in", &target.name(PARTIAL))?;
        if is_repair && room::check_space(target, wanted, staged).is_err() {
            self.give_up_damaged(wanted, staged).await?;
        }
        room::check_space(target, wanted, staged)?;
        Ok(staging)
    }

    /// Deletes the files that a repair replaces, if that makes it fit and the source still has them.
    async fn give_up_damaged(&self, wanted: &[Object], staged: (u64, u64)) -> Result<()> {
        let (job, target) = (&self.job, &self.job.target);
        let mut folders = target.folders();
        let damaged: Vec<_> = wanted
            .iter()
            .filter_map(|it| Some((it, folders.stat(&it.path).ok()?.allocated)))
            .collect();
        let bytes: u64 = damaged.iter().map(|(_, bytes)| bytes).sum();
        let freed = (staged.0 + damaged.len() as u64, staged.1 + bytes);
        room::check_space(target, wanted, freed)?;
        let source = job.source()?;
        for (object, _) in &damaged {
            persist(&job.meter, || source.get(object, None)).await?;
        }
        let mut damaged = damaged.into_iter();
        damaged.try_for_each(|(object, _)| commit::delete(target, &object.path))
    }

    async fn fetch_all(
        &self,
        staging: Staging,
        mut wanted: Vec<Object>,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let (job, staging) = (&self.job, Arc::new(staging));
        job.meter.enter(Phase::Fetching);
        // A large file's hash takes one core a long time, so it must not come last.
        wanted.sort_by_key(|object| Reverse(object.size.checked_ilog2()));
        entries.reserve_exact(wanted.len());
        let work = |object| fetch(job.clone(), staging.clone(), object);
        let reporting = async {
            loop {
                // Not at once, or what an earlier run left would look like a burst of speed.
                tokio::time::sleep(REPORT_EVERY).await;
                staging.report(job.meter.progress());
            }
        };
        let outcome = tokio::select! {
            outcome = each(wanted, work, |entry| entries.push(entry)) => outcome,
            never = reporting => never,
        };
        staging.withdraw_report();
        outcome
    }

    fn receipt(&self, version: String, mut entries: Vec<Entry>) -> Receipt {
        entries.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let count = |proof| entries.iter().filter(|it| it.proof == proof).count() as u64;
        let header = Header {
            format: receipt::FORMAT,
            request: self.request.clone(),
            query: self.query.clone(),
            version,
            files: entries.len() as u64,
            bytes: entries.iter().map(|entry| entry.size).sum(),
            by_checksum: count(Proof::Checksum),
            by_size: count(Proof::Size),
            boot_id: self.job.target.boot_id.clone(),
            flushed: false,
            stamp: format!("{:016x}", fastrand::u64(..)),
        };
        Receipt { header, entries }
    }

    /// No file was written or deleted, so the receipt is written only if it would say something new.
    fn restate(&self, new: &mut Receipt, old: &Receipt) -> Result<()> {
        let target = &self.job.target;
        new.header.stamp.clone_from(&old.header.stamp);
        let says_the_same = Header {
            boot_id: old.header.boot_id.clone(),
            flushed: old.header.flushed,
            ..new.header.clone()
        } == old.header
            && commit::is_there(target, receipt::NAME);
        let is_current = says_the_same
            && new.entries == old.entries
            && old.header.metadata_holds(&target.boot_id);
        if is_current && (old.header.flushed || !commit::can_flush_at_once()) {
            return commit::clear_staging(target);
        }
        let staging = commit::open_staging(target, &new.header);
        let published = staging.and_then(|staging| new.publish(target, &staging));
        // Then it would only have saved some reading, and the disk may be full or read-only.
        if says_the_same { Ok(()) } else { published }
    }
}

/// Makes the user's checksum the one that counts.
fn expect(objects: &mut [Object], sha256: &str) -> Result<()> {
    let [object] = objects else {
        return Err(Error::Failed(format!(
            "`sha256` is for one file, and the source has {}; choose one with `include`",
            human::files(objects.len() as u64)
        )));
    };
    let digest = Digest::hex(Scheme::Sha256, sha256.as_bytes()).map_err(Error::Failed)?;
    if let Some(stated) = &object.stated
        && (stated.scheme(), stated.parts) == (Scheme::Sha256, 0)
        && stated.digest != digest
    {
        let (name, stated) = (object.name(), stated.digest);
        return Err(Error::Failed(format!(
            "the source says that {name} has {stated}, which is not what `sha256` says"
        )));
    }
    object.stated = Some(Box::new(Stated::new(digest, Witness::User)));
    Ok(())
}
