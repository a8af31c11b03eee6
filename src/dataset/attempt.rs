//! One attempt, start to finish. [`Observer::attempt`] is the top.
//!
//! A dataset begins to pass only on a new scan that read no file, and that found every listed file
//! as it was when it was proved.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::Context;
use super::flaw::Reason;
use super::guess::{Group, History, Inspector};
use super::ledger::{Heritage, Keeper, Ledger};
use super::listing::Listing;
use super::scan::{Plan, scan};
use super::schedule::{Phase, Schedule};
use super::source::{Location, find_misnamed};
use super::staging::Staging;
use super::verdict::{self, Evidence, Meter, Reasons, Report, Scan};
use super::watch::Watcher;
use crate::fs::resolve::Fault;
use crate::fs::stat::{Stat, WallTime};
use crate::fs::watch;
use crate::human;
use crate::model::{Outcome, Verdict};

/// A downloader shows no temporary file for a moment between two files, and aria2 gives a file its
/// full size a few milliseconds before it makes its control file. inotify wakes us just then.
const BETWEEN_STEPS: Duration = Duration::from_millis(200);
/// Longer than the coarsest tick of file times, within which even a finished file is read again.
const KEEPS_CHANGING_AFTER: Duration = Duration::from_secs(3);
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

/// What a dataset's thread keeps from one attempt to the next.
#[derive(Default)]
pub struct Observer {
    context: Arc<Context>,
    watcher: Watcher,
    listing: Listing,
    fingerprint: Keeper,
    inspector: Inspector,
    /// `None` before the first attempt, and while the directory cannot be reached.
    last: Option<Look>,
    has_passed: bool,
    /// When a scan first failed to confirm a pass, if every scan since has had files to read.
    behind_since: Option<Instant>,
    meter: Meter,
    staging: Staging,
}

/// A scan, and what followed from it and from the ledger.
struct Look {
    scan: Scan,
    reasons: Reasons,
    report: Report,
    schedule: Schedule,
}

impl Observer {
    pub fn attempt(&mut self, request: Request) -> Verdict {
        let began = Instant::now();
        self.has_passed |= request.released;
        let mut verdict = match self.look_despite_shortages(request.urgent) {
            Ok(look) => self.conclude(look, began),
            Err(reason) => Reasons::new(Some(reason), self.has_passed).verdict(None),
        };
        if matches!(verdict.outcome, Outcome::Fail | Outcome::Pending) {
            verdict = self.staging.add_to(verdict, &self.context, request.urgent);
        }
        verdict.fingerprint = self.fingerprint.report(&self.context);
        verdict
    }

    fn look_despite_shortages(&mut self, urgent: bool) -> Result<Look, Reason> {
        let mut found = self.look(urgent);
        for longest in SHORTAGE_PAUSES {
            let ran_short = match &found {
                Ok(look) => look.reasons.all.iter().any(|reason| reason.is_shortage),
                Err(reason) => reason.is_shortage,
            };
            if !ran_short || !self.context.control.step() {
                break;
            }
            self.last = found.ok();
            std::thread::sleep(Duration::from_millis(fastrand::u64(..=longest)));
            found = self.look(true);
        }
        found
    }

    /// Finds the dataset, and judges it by the last scan or by a new one.
    fn look(&mut self, urgent: bool) -> Result<Look, Reason> {
        let (context, mut last) = (self.context.clone(), self.last.take());
        let was_passing = last.as_ref().is_some_and(Look::passes);
        context.control.step();
        watch::flush();
        context.control.update_news(|news| {
            // A read that ends while the dataset passes may have found damage.
            news.changed = last.is_some() && (news.changed || (news.verified && was_passing));
            (news.verified, news.flushed) = (false, false);
        });
        self.watcher.watch_for_root(&context);
        let location = Location::find(&context)?;

        if let Some(old) = last.take_if(|last| !urgent && last.may_stand_for(&location)) {
            // Files may have been verified since, which only a new scan can make a pass of.
            let look = if was_passing {
                old
            } else {
                self.judge(old.scan, Instant::now())
            };
            if was_passing || !look.passes() {
                return Ok(look);
            }
            last = Some(look);
        }
        let is_routine = was_passing && !urgent && !context.control.news().changed;
        let look = self.scan(&location, last.map(|last| last.scan.history), is_routine);
        if look.scan.summary.names == 0 && Stat::of(&location.root.fd).is_ok_and(|it| it.deleted) {
            return Err(Location::lost(&context.spec.path, Fault::DeletedMount));
        }
        match look.passes() {
            true => self.confirm(&location, look),
            false => Ok(look),
        }
    }

    fn scan(&mut self, location: &Location, history: Option<History>, is_routine: bool) -> Look {
        let (context, loading) = (location.context, Instant::now());
        (context.control).update_news(|news| (news.changed, news.marker) = (false, false));
        self.listing.refresh(location, &mut self.watcher);
        let ledger = self.listing.ledger();
        if let Some(ledger) = ledger {
            self.fingerprint.restore(ledger, location);
        }
        let began = (Instant::now(), WallTime::now());
        let mut summary = scan(&Plan {
            location,
            verifier: self.listing.verifier.as_ref(),
            inspector: context.spec.inspect.then_some(&self.inspector),
            watcher: Some(&self.watcher),
            is_routine,
        });
        summary.cost += began.0 - loading;
        self.behind_since.take_if(|_| summary.first_read.is_none());
        let misnamed = ledger.and_then(|ledger| find_misnamed(ledger, location));
        // A file that was closed during the scan may have changed after the scan saw it.
        watch::flush();
        let writing = match self.has_passed {
            true => None,
            false => self.listing.writing(location, self.watcher.heard_of_list()),
        };
        if let Some(list) = writing {
            let name = location.list_name.as_bytes();
            summary.groups[Group::List].mark(name, list.written, list.size);
        }
        let scan = Scan {
            history: History::after(history, &summary, began, Instant::now()),
            summary,
            inspection: self.inspector.finish_scan(),
            version: location.version,
            list_problem: self.listing.problem.clone(),
            writing,
            misnamed,
            doubt: None,
        };
        self.judge(scan, began.0)
    }

    /// Applies the rules to a scan and to the ledger as it is now, with ages as at `moment`.
    fn judge(&mut self, scan: Scan, moment: Instant) -> Look {
        let evidence = Evidence {
            spec: &self.context.spec,
            scan: &scan,
            listed: self.listing.verifier.as_ref().map(|it| it.status()),
            moment,
            has_passed: self.has_passed,
        };
        let (reasons, report) = (verdict::reasons(&evidence), Report::of(&evidence));
        let tally = evidence.listed.map(|listed| listed.tally);
        tally.inspect(|tally| self.fingerprint.review(tally));
        let schedule = Schedule {
            phase: match reasons.outcome() {
                Outcome::Pass => Phase::Passing,
                _ if scan.version.marked_at().is_none() => Phase::AwaitsMarker,
                _ => Phase::Waiting,
            },
            scan_ended: scan.history.ended,
            cost: scan.summary.cost,
            names: scan.summary.names + tally.map_or(0, |tally| tally.total),
            file_due: tally.and_then(|tally| tally.due),
            quiet_ends: reasons.quiet_left.and_then(|left| moment.checked_add(left)),
        };
        Look {
            scan,
            reasons,
            report,
            schedule,
        }
    }

    /// Scans again where the scan that passed may be out of date already.
    fn confirm(&mut self, location: &Location, mut look: Look) -> Result<Look, Reason> {
        let between_steps = self.may_be_between_steps(&look.scan);
        if between_steps {
            std::thread::sleep(BETWEEN_STEPS);
        }
        if between_steps || look.scan.summary.first_read.is_some() {
            look = self.scan(location, Some(look.scan.history), false);
        }
        let version = Location::find(location.context)?.version;
        look.scan.doubt = version.change_from(&location.version);
        if let Some(name) = look.scan.summary.first_read.as_deref().map(human::name) {
            let behind_since = self.behind_since.get_or_insert_with(Instant::now);
            look.scan
                .doubt
                .get_or_insert(match behind_since.elapsed() >= KEEPS_CHANGING_AFTER {
                    true => Reason::fail(format!("{name} is still being written")),
                    false => Reason::pending(format!("inspecting {name}")),
                });
        }
        if look.scan.doubt.is_none() {
            return Ok(look);
        }
        self.context.control.note_change();
        let moment = look.scan.history.began;
        Ok(self.judge(look.scan, moment))
    }

    /// Data that has only just changed, after the marker, shows a downloader still at work.
    fn may_be_between_steps(&self, scan: &Scan) -> bool {
        let changed = scan.summary.data_changed;
        let age = WallTime::now().since(changed);
        let is_new = age < BETWEEN_STEPS + scan.history.began.elapsed();
        let has_checksums = (self.listing.ledger()).is_some_and(|it| it.list.has_checksums());
        let is_after_marker = scan.version.marked_at().is_some_and(|at| changed > at);
        is_after_marker
            && (is_new || scan.summary.untrusted_times)
            && !(has_checksums || self.has_passed)
    }

    /// Gives the verdict of an attempt that started at `began`, and keeps the look for the next.
    fn conclude(&mut self, mut look: Look, began: Instant) -> Verdict {
        let history = look.scan.history;
        if look.passes() {
            self.has_passed = true;
            if let Some(ledger) = self.listing.ledger() {
                self.fingerprint.make_if_wanted(ledger, &self.context);
            }
        } else {
            self.meter
                .measure(&mut look.report, history.began, Instant::now());
            // A tree that has just changed is likely to change again.
            if history.has_just_changed() && !look.schedule.is_cheap() {
                self.context.control.note_change();
            }
        }
        let mut verdict = look.reasons.verdict(Some(&look.report));
        verdict.observed = Some(history.began).filter(|&scanned| scanned < began);
        self.last = Some(look);
        verdict
    }

    /// `inherited` are the ledgers of the checks that this one replaces.
    pub fn new(context: Arc<Context>, inherited: Vec<Arc<Ledger>>) -> Self {
        let (mut new, stored) = (Self::default(), context.memory.fingerprint(&context.spec));
        new.fingerprint = stored.map_or(Keeper::None, Keeper::Stored);
        new.listing.heritage = Heritage::of(inherited);
        Self { context, ..new }
    }

    /// When an attempt is worth making ahead of the check's interval.
    pub fn next_attempt(&self, now: Instant) -> Option<Instant> {
        let news = self.context.control.news();
        match &self.last {
            Some(last) => last.schedule.next_attempt(news, now),
            None => news.changed.then_some(now),
        }
    }
}

impl Look {
    fn passes(&self) -> bool {
        self.schedule.phase == Phase::Passing
    }

    /// Whether an attempt that is not urgent may go by this scan.
    fn may_stand_for(&self, location: &Location) -> bool {
        let (then, now) = (self.scan.version, location.version);
        if self.schedule.is_cheap() || then.root != now.root {
            return false;
        }
        // Writes send no events, so this looks at the file that is most likely to be growing.
        let grew = |(path, ctime)| location.stat(path).is_none_or(|stat| stat.ctime > ctime);
        let control = &location.context.control;
        let newest = self.scan.summary.groups[Group::All].newest();
        if then != now || newest.is_some_and(grew) {
            control.note_change();
        }
        then.marked_at().is_some() == now.marked_at().is_some()
            && self.schedule.may_reuse_scan(control.news(), Instant::now())
    }
}
