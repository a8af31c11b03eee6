//! One attempt, start to finish: find the dataset, scan it or reuse the last scan, give a verdict.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::control::Control;
use super::location::{Location, Marker, Version};
use super::memory::{Inheritance, Memory};
use super::progress::{Meter, Report};
use super::quiet::History;
use super::schedule::{News, Schedule};
use super::source::Loaded;
use super::staging::Staging;
use super::verdict::{Evidence, Listed, Reasons};
use super::verify::fingerprint::Keeper;
use super::verify::queue::Queue;
use super::verify::results::{Stamp, Tally};
use super::walk::summary::{Group, Summary};
use super::walk::{Ignore, Inspection, Mode, Walk};
use super::watch::Watcher;
use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime};
use crate::fs::watch;
use crate::gate::kind::dataset::Dataset;
use crate::model::{Outcome, Progress, Verdict};

/// A downloader shows no temporary file for a moment between two files, and aria2 gives a file its
/// full size a few milliseconds before it makes its control file. inotify wakes us just then.
const BETWEEN_STEPS: Duration = Duration::from_millis(200);
/// Other checks give descriptors back within moments, so an attempt that finds none waits up to
/// so many milliseconds before each of its further tries.
const SHORTAGE_PAUSES: [u64; 8] = [20, 50, 100, 200, 400, 800, 1600, 1600];

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// A decision waits for the answer, so no earlier scan may stand in.
    pub urgent: bool,
    /// The gate has let the node go, so a workload may be writing in the directory.
    pub released: bool,
}

pub struct Scanner {
    spec: Dataset,
    allowed_roots: Option<Vec<PathBuf>>,
    ignore: Ignore,
    control: Arc<Control>,
    watcher: Watcher,
    manifest: Option<Loaded>,
    memory: Arc<Memory>,
    /// Verified by the check that this one replaced. The first manifest takes them over.
    inherited: Vec<Stamp>,
    fingerprint: Keeper,
    /// `None` before the first attempt, and while the directory cannot be reached.
    last: Option<Assessed>,
    has_passed: bool,
    meter: Meter,
    staging: Staging,
}

/// What one walk over the tree found.
struct Scan {
    summary: Summary,
    history: History,
    version: Version,
    marker: Option<Marker>,
    /// What is there in place of the listed files, if none of those is.
    misnamed: Option<String>,
    ended: Instant,
}

/// A scan, and what followed from it and from the files verified so far.
struct Assessed {
    scan: Scan,
    reasons: Reasons,
    report: Report,
    /// `None` without a manifest that can be read.
    tally: Option<Tally>,
    schedule: Schedule,
}

impl Scanner {
    pub fn new(
        mut spec: Dataset,
        allowed_roots: Option<Vec<PathBuf>>,
        inheritance: Inheritance,
        control: Arc<Control>,
    ) -> Self {
        spec.path = std::path::absolute(&spec.path).unwrap_or(spec.path);
        let (memory, inherited) = inheritance.into_parts();
        Self {
            fingerprint: Keeper::new(&spec, memory.clone(), control.clone()),
            memory,
            inherited,
            ignore: Ignore::new(&spec.ignore),
            watcher: Watcher::new(&spec, control.clone()),
            spec,
            allowed_roots,
            control,
            manifest: None,
            last: None,
            has_passed: false,
            meter: Meter::default(),
            staging: Staging::default(),
        }
    }

    /// When an attempt is worth making ahead of the check's interval.
    pub fn next_attempt(&self, news: News, now: Instant) -> Option<Instant> {
        match &self.last {
            Some(last) => last.schedule.next_attempt(news, now),
            None => news.changed.then_some(now),
        }
    }

    pub fn attempt(&mut self, request: Request) -> Verdict {
        self.has_passed |= request.released;
        let mut verdict = self.attempt_dataset(request);
        self.update_fingerprint();
        verdict.fingerprint = self.fingerprint.report();
        let roots = self.allowed_roots.as_deref();
        (self.staging).add_to(verdict, &self.spec, roots, request.urgent, &self.control)
    }

    fn attempt_dataset(&mut self, request: Request) -> Verdict {
        let began = Instant::now();
        let mut found = self.find_and_assess(request.urgent);
        for longest in SHORTAGE_PAUSES {
            let ran_short = match &found {
                Ok(assessed) => assessed.reasons.ran_short,
                Err(fault) => fault.is_exhausted(),
            };
            if !ran_short || !self.control.step() {
                break;
            }
            self.last = found.ok();
            std::thread::sleep(Duration::from_millis(fastrand::u64(..=longest)));
            found = self.find_and_assess(true);
        }
        match found {
            Ok(assessed) => self.conclude(assessed, began),
            Err(fault) => Verdict {
                progress: Some(Progress::default()),
                activity: Some(0),
                ..Location::not_found(&self.spec, self.allowed_roots.as_deref(), fault)
            },
        }
    }

    fn update_fingerprint(&mut self) {
        let last = self.last.as_ref();
        let tally = last.and_then(|last| last.tally.as_ref());
        self.fingerprint.review(tally);
        if last.is_some_and(|last| last.schedule.passed)
            && tally.is_some_and(|tally| self.fingerprint.wants_one(tally))
            && let Some(results) = self.queue().map(|queue| queue.results().clone())
            && let Ok(location) = self.find()
        {
            self.fingerprint.make(results, &location);
        }
    }

    fn find(&self) -> Result<Location, Fault> {
        Location::find(&self.spec, self.allowed_roots.as_deref())
    }

    fn find_and_assess(&mut self, urgent: bool) -> Result<Assessed, Fault> {
        self.control.step();
        watch::flush();
        let mut last = self.last.take();
        self.control.update_news(|news| {
            (news.verified, news.flushed) = (false, false);
            news.changed &= last.is_some();
        });
        (self.watcher).watch_for_root(&self.spec, self.allowed_roots.as_deref());
        let location = self.find()?;
        if let Some(reused) = last.take_if(|last| !urgent && self.may_reuse(last, &location)) {
            if reused.schedule.passed {
                return Ok(reused);
            }
            let assessed = self.assess(reused.scan, Instant::now());
            if !assessed.schedule.passed {
                return Ok(assessed);
            }
            // A dataset begins to pass only on a new scan.
            last = Some(assessed);
        }
        let is_at_rest = |last: &Assessed| last.schedule.is_at_rest(self.control.news());
        let mode = match !urgent && last.as_ref().is_some_and(is_at_rest) {
            true => Mode::Routine,
            false => Mode::Full,
        };
        let mut assessed = self.scan_and_assess(&location, last.map(|last| last.scan), mode);
        if assessed.schedule.passed {
            assessed = self.confirm(&location, assessed)?;
        }
        let is_deleted = || Stat::of(&location.root.fd).is_ok_and(|root| root.deleted);
        if assessed.scan.summary.names == 0 && is_deleted() {
            return Err(Fault::DeletedMount);
        }
        Ok(assessed)
    }

    fn may_reuse(&self, last: &Assessed, location: &Location) -> bool {
        let Assessed { scan, schedule, .. } = last;
        let version = location.version();
        if schedule.is_cheap() || scan.version.root != version.root {
            return false;
        }
        // Writes send no events, so this looks at the file that is most likely to be growing.
        let grew = |(path, ctime)| location.stat(path).is_none_or(|stat| stat.ctime > ctime);
        let newest = scan.summary.groups[Group::All].newest();
        if scan.version != version || scan.marker != location.marker || newest.is_some_and(grew) {
            self.control.update_news(|news| news.changed = true);
        }
        scan.version.marked == version.marked
            && schedule.may_reuse_scan(self.control.news(), Instant::now())
    }

    /// Scans again where the scan that passed may be out of date already.
    fn confirm(&mut self, location: &Location, mut assessed: Assessed) -> Result<Assessed, Fault> {
        let between_steps = self.may_be_between_steps(location, &assessed.scan);
        if between_steps {
            std::thread::sleep(BETWEEN_STEPS);
        }
        if between_steps || assessed.scan.summary.read_files {
            assessed = self.scan_and_assess(location, Some(assessed.scan), Mode::MetadataOnly);
        }
        if !assessed.schedule.passed {
            return Ok(assessed);
        }
        let now = self.find()?;
        if let Some(fault) = now.shortage() {
            return Err(fault);
        }
        // A walk that was told to stop has not seen everything.
        if now.version() != location.version() || self.control.is_stopped() {
            let reason = "the directory, marker or manifest changed during the scan";
            assessed.reasons.add(Verdict::fail(reason));
            assessed.schedule.passed = false;
            self.control.update_news(|news| news.changed = true);
        }
        Ok(assessed)
    }

    /// Data that has only just changed, after the marker, shows a downloader still at work.
    fn may_be_between_steps(&self, location: &Location, scan: &Scan) -> bool {
        let changed = scan.summary.data_changed;
        let age = WallTime::now().since(changed);
        let age_when_scanned = age.saturating_sub(scan.history.began.elapsed());
        let checksummed =
            (self.queue()).is_some_and(|queue| queue.results().manifest.has_checksums());
        location.marked_at().is_some_and(|marked| changed > marked)
            && (age_when_scanned < BETWEEN_STEPS || scan.summary.untrusted_times)
            && !(checksummed || self.has_passed)
    }

    fn queue(&self) -> Option<&Queue> {
        self.manifest.as_ref()?.state.as_ref().ok()
    }

    fn scan_and_assess(
        &mut self,
        location: &Location,
        previous: Option<Scan>,
        mode: Mode,
    ) -> Assessed {
        let scan = self.scan(location, previous, mode);
        // A file that was closed during the walk may have changed after the walk saw it.
        watch::flush();
        let moment = scan.history.began;
        self.assess(scan, moment)
    }

    fn scan(&mut self, location: &Location, previous: Option<Scan>, mode: Mode) -> Scan {
        (self.control).update_news(|news| (news.changed, news.marker) = (false, false));
        let (spec, watcher, control) = (&self.spec, &self.watcher, &self.control);
        let loading_began = Instant::now();
        let (loaded, inherited) = (self.manifest.take(), std::mem::take(&mut self.inherited));
        self.manifest = Loaded::refresh(loaded, inherited, spec, location, watcher, control);
        if let Some(Ok(queue)) = self.manifest.as_ref().map(|loaded| &loaded.state) {
            self.memory.offer(spec, queue.results());
            self.fingerprint.restore(queue.results(), location);
        }
        let began = (Instant::now(), WallTime::now());
        let nothing = Inspection::default();
        let inspected = (previous.as_ref()).map_or(&nothing, |scan| &scan.summary.inspection);
        let walk = Walk {
            location,
            ignore: &self.ignore,
            results: self.queue().map(|queue| &**queue.results()),
            mode,
            inspected: spec.inspect.then_some(inspected),
            watcher: Some(watcher),
            control,
        };
        let (mut summary, due) = walk.run();
        if let Some(queue) = self.queue() {
            queue.submit(due, &location.resolver, &location.root);
        }
        if summary.inspection.unread.is_some() {
            control.update_news(|news| news.changed = true);
        }
        summary.cost += began.0 - loading_began;
        let ended = Instant::now();
        let previous = previous.map(|scan| scan.history);
        Scan {
            history: History::after(previous.as_ref(), &summary, began, ended),
            summary,
            version: location.version(),
            marker: location.marker,
            misnamed: self.find_misnamed(location),
            ended,
        }
    }

    /// Once any listed file has arrived, the list's names are taken to be right.
    fn find_misnamed(&self, location: &Location) -> Option<String> {
        let results = self.queue()?.results();
        // The first file alone settles most cases, without a tally of them all.
        let none_is_there = location.stat(results.manifest.path(0)).is_none()
            && results.tally().missing.count == results.manifest.len() as u64;
        none_is_there.then(|| results.manifest.find_misnamed(0, location))?
    }

    /// Applies the rules to a scan and to the files verified so far, with ages as at `moment`.
    fn assess(&mut self, scan: Scan, moment: Instant) -> Assessed {
        let listed = (self.manifest.as_mut()).map(|loaded| match &mut loaded.state {
            Ok(queue) => Ok(Listed {
                blockage: queue.sample_blockage(),
                bytes_in_flight: queue.bytes_in_flight(),
                tally: queue.results().tally(),
                manifest: &queue.results().manifest,
                misnamed: scan.misnamed.as_deref(),
            }),
            Err(unread) => Err(&unread.problem),
        });
        let evidence = Evidence {
            spec: &self.spec,
            summary: &scan.summary,
            history: &scan.history,
            moment,
            marker: scan.marker,
            listed,
            has_passed: self.has_passed,
        };
        let reasons = Reasons::of(&evidence);
        let tally = evidence.listed().map(|listed| listed.tally);
        let schedule = Schedule {
            scan_ended: scan.ended,
            cost: scan.summary.cost,
            names: scan.summary.names + tally.map_or(0, |tally| tally.total),
            passed: reasons.outcome() == Outcome::Pass,
            awaits_marker: !scan.version.marked,
            file_due: tally.and_then(|tally| tally.due),
            quiet_ends: reasons.quiet_left.and_then(|left| moment.checked_add(left)),
        };
        Assessed {
            report: Report::of(&evidence),
            tally,
            scan,
            reasons,
            schedule,
        }
    }

    /// Gives the verdict of an attempt that started at `began`, and keeps the scan for the next.
    fn conclude(&mut self, mut assessed: Assessed, began: Instant) -> Verdict {
        let Assessed {
            scan,
            reasons,
            report,
            schedule,
            ..
        } = &mut assessed;
        self.has_passed |= schedule.passed;
        if !schedule.passed {
            self.meter
                .measure(report, scan.history.began, Instant::now());
            // A tree that has just changed is likely to change again.
            if scan.history.has_just_changed() && !schedule.is_cheap() {
                self.control.update_news(|news| news.changed = true);
            }
        }
        let reads = self.queue().map_or(0, Queue::activity);
        let verdict = Verdict {
            progress: Some(report.progress),
            activity: Some(scan.summary.activity.wrapping_add(reads)),
            observed: Some(scan.history.began).filter(|&scanned| scanned < began),
            ..reasons.verdict(report)
        };
        self.last = Some(assessed);
        verdict
    }
}
