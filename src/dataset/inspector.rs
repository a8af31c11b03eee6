//! Takes looks: decides whether to sweep again, keeps the manifest current, and says when to return.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::hashers::Hashers;
use super::ignore::Ignore;
use super::judge::{Evidence, Judgement, judge};
use super::ledger::{Ledger, Stamp};
use super::manifest::Problem;
use super::progress::Meter;
use super::signals::Signals;
use super::site::{Landmarks, Site};
use super::sweep::{IDLE_PAUSE, SHORTEST_PAUSE, Sweep};
use super::walk::Walk;
use super::watch::{Event, Watch};
use super::{Look, Outcome, Progress, Spec, Verify};
use crate::fs::resolve::{Fault, as_bytes, as_path};
use crate::fs::stat::{Stat, WallTime};
use crate::human;

/// A tree of up to this many names is swept at every look: that takes a few milliseconds.
const CHEAP_SWEEP: u64 = 2000;
/// A downloader shows no unfinished file for a moment between two files, and aria2 gives a file its
/// full size a few milliseconds before it makes its control file. inotify wakes us just then.
const BETWEEN_STEPS: Duration = Duration::from_millis(200);
/// A manifest that could not be used is read again after this, even if it looks the same.
const MANIFEST_RETRY: Duration = Duration::from_secs(5);
/// Hashing that gets nowhere for this long is a failure, as opposed to work in progress.
const STUCK_AFTER: Duration = Duration::from_secs(60);

pub struct Inspector {
    spec: Spec,
    ignore: Ignore,
    signals: Arc<Signals>,
    /// Kept only while the dataset does not pass.
    pub watch: Option<Watch>,
    listing: Option<Listing>,
    last: Option<Sweep>,
    /// There is reason to think that the last sweep is out of date.
    stirred: bool,
    passed: bool,
    meter: Meter,
    /// The hashers' count of reads, and since when it has stood there.
    reads: Option<(u64, Instant)>,
    /// When another look will be worthwhile, if nothing else happens first.
    pub next_look: Option<Instant>,
}

/// The manifest as last read.
struct Listing {
    landmarks: Landmarks,
    state: Result<Hashers, Unread>,
}

struct Unread {
    problem: Problem,
    retry_at: Instant,
    /// Matches to hand on, once there is a manifest again.
    verified: Vec<Stamp>,
}

impl Inspector {
    pub fn new(mut spec: Spec, signals: Arc<Signals>) -> Self {
        spec.path = std::path::absolute(&spec.path).unwrap_or(spec.path);
        Self {
            ignore: Ignore::new(&spec.ignore),
            spec,
            signals,
            watch: None,
            listing: None,
            last: None,
            stirred: false,
            passed: false,
            meter: Meter::default(),
            reads: None,
            next_look: None,
        }
    }

    pub fn look(&mut self, urgent: bool) -> Look {
        self.hear_events();
        self.next_look = None;
        if let Some(watch) = &self.watch {
            Site::watch_for_root(&self.spec, watch);
        }
        let look = match Site::locate(&self.spec) {
            Ok(site) => self.look_at(&site, urgent),
            Err(fault) => self.unreachable(fault),
        };
        self.passed = look.outcome == Outcome::Pass;
        look
    }

    /// Starts or stops watching, which can take many milliseconds: call it after telling the look.
    ///
    /// Watches slow every read under them, so a dataset that passes at once never has any.
    pub fn tidy(&mut self) {
        if self.passed {
            self.watch = None;
        } else if self.watch.is_none()
            && let Some(watch) = Watch::new()
        {
            self.watch = Some(watch);
            // It takes a sweep to place the watches.
            self.stirred = true;
            self.look_again_by(
                self.last
                    .as_ref()
                    .map_or_else(Instant::now, Sweep::busy_pause_ends),
            );
        }
    }

    /// Takes in what inotify has to tell, and brings the next look forward to suit.
    pub fn hear_events(&mut self) {
        let Some(watch) = &self.watch else { return };
        let ledger = self.hashers().map(Hashers::ledger);
        let (mut heard, mut marker) = (false, false);
        watch.drain(|event| {
            heard = true;
            if let (Event::Landed(path), Some(ledger)) = (&event, ledger) {
                ledger.mark_closed(path);
            }
            if let Event::Landed(path) | Event::Touched(path) = event {
                marker |= self.spec.marker.as_deref() == Some(as_path(path));
            }
        });
        if heard {
            self.stirred = true;
            let awaited = marker
                && self
                    .last
                    .as_ref()
                    .is_some_and(|last| last.landmarks.marker != Some(Ok(())));
            let pause = self.last.as_ref().filter(|_| !awaited);
            self.look_again_by(pause.map_or_else(Instant::now, Sweep::busy_pause_ends));
        }
    }

    pub fn look_again_by(&mut self, moment: Instant) {
        self.next_look = Some(self.next_look.map_or(moment, |planned| planned.min(moment)));
    }

    fn hashers(&self) -> Option<&Hashers> {
        self.listing.as_ref()?.state.as_ref().ok()
    }

    fn unreachable(&mut self, fault: Fault) -> Look {
        self.last = None;
        let mut judgement = Judgement::default();
        let subject = format!("the directory {}", human::name(as_bytes(&self.spec.path)));
        judgement.fault(&subject, fault);
        Look::without_progress(judgement.outcome(), judgement.reasons().collect())
    }

    fn look_at(&mut self, site: &Site, urgent: bool) -> Look {
        let mut previous = self.last.take();
        if let Some(last) = previous.take_if(|last| !urgent && self.still_serves(last, site)) {
            let (judgement, progress) = self.weigh(&last, Instant::now());
            if judgement.outcome() != Outcome::Pass {
                return self.conclude(last, &judgement, progress);
            }
            previous = Some(last);
        }
        let mut sweep = self.sweep(site, previous);
        let (mut judgement, mut progress) = self.weigh(&sweep, sweep.began);
        if judgement.outcome() == Outcome::Pass && self.may_be_between_steps(site, &sweep) {
            std::thread::sleep(BETWEEN_STEPS);
            sweep = self.sweep(site, Some(sweep));
            (judgement, progress) = self.weigh(&sweep, sweep.began);
        }
        if Stat::of(&site.root.fd).is_ok_and(|root| root.deleted) && sweep.survey.entries == 0 {
            return self.unreachable(Fault::DeletedMount);
        }
        let is_same_site =
            || Site::locate(&self.spec).is_ok_and(|now| now.landmarks == site.landmarks);
        if judgement.outcome() == Outcome::Pass
            && (self.signals.stop.is_raised() || !is_same_site())
        {
            judgement.fail("the directory, marker or manifest changed during the scan".into());
            self.look_again_by(sweep.busy_pause_ends());
        }
        self.conclude(sweep, &judgement, progress)
    }

    /// Data that has only just changed, after the marker, shows a downloader still at work.
    fn may_be_between_steps(&self, site: &Site, sweep: &Sweep) -> bool {
        let changed = sweep.survey.data_changed;
        let checksummed = self
            .hashers()
            .is_some_and(|hashers| hashers.ledger().manifest.has_checksums());
        site.marked.is_some_and(|marked| changed > marked)
            && sweep.began_wall.since(changed) < BETWEEN_STEPS
            && !(checksummed || self.passed)
    }

    /// Whether a look that does not pass may rest on the last sweep.
    fn still_serves(&mut self, last: &Sweep, site: &Site) -> bool {
        let (then, now) = (last.landmarks, site.landmarks);
        if last.is_cheap || self.passed || (then.root, then.marker) != (now.root, now.marker) {
            return false;
        }
        self.stirred =
            self.stirred || then.manifest != now.manifest || last.newest_has_changed(site);
        Instant::now()
            < if self.stirred {
                last.busy_pause_ends()
            } else {
                last.idle_pause_ends()
            }
    }

    fn sweep(&mut self, site: &Site, previous: Option<Sweep>) -> Sweep {
        if previous
            .as_ref()
            .is_some_and(|previous| previous.landmarks.root != site.landmarks.root)
        {
            // The watches are on the old tree.
            self.watch = None;
        }
        let reading_began = Instant::now();
        self.refresh_manifest(site);
        let (began, began_wall) = (Instant::now(), WallTime::now());
        let hashers = self.hashers();
        let ledger = hashers.map(Hashers::ledger);
        let walk = Walk {
            site,
            ignore: &self.ignore,
            ledger,
            watch: self.watch.as_ref(),
            signals: &self.signals,
        };
        let (mut survey, due) = walk.run();
        if let Some(hashers) = hashers {
            hashers.submit(due, &site.resolver, &site.root);
        }
        survey.cost += began - reading_began;
        let is_cheap =
            survey.entries + ledger.map_or(0, |ledger| ledger.manifest.len() as u64) <= CHEAP_SWEEP;
        let ended = Instant::now();
        let (same_since, differed_at) = match &previous {
            Some(previous) if previous.survey.changes == survey.changes => {
                (previous.same_since, previous.differed_at)
            }
            _ => (ended, previous.as_ref().map(|previous| previous.began)),
        };
        // A tree that has just changed is likely to change again.
        self.stirred = previous.is_some() && same_since == ended;
        Sweep {
            survey,
            landmarks: site.landmarks,
            began,
            began_wall,
            ended,
            same_since,
            differed_at,
            is_cheap,
        }
    }

    fn refresh_manifest(&mut self, site: &Site) {
        let Landmarks {
            root,
            manifest: Some(manifest),
            ..
        } = site.landmarks
        else {
            return;
        };
        let began = Instant::now();
        if let Some(Listing { landmarks, state }) = &self.listing
            && (landmarks.root, landmarks.manifest) == (root, Some(manifest))
            && state
                .as_ref()
                .err()
                .is_none_or(|unread| began < unread.retry_at)
        {
            return;
        }
        // The old list goes before the new one is read, as there may be no memory for both.
        let verified = match self.listing.take().map(|listing| listing.state) {
            Some(Ok(hashers)) => hashers.ledger().verified_stamps(),
            Some(Err(unread)) => unread.verified,
            None => Vec::new(),
        };
        let state = match site.read_manifest(&self.spec, &self.signals) {
            Ok(manifest) => Ok(Hashers::new(
                Ledger::new(manifest, verified),
                self.signals.clone(),
            )),
            Err(problem) => {
                let retry_at = began + MANIFEST_RETRY.max(began.elapsed() * IDLE_PAUSE);
                Err(Unread {
                    problem,
                    retry_at,
                    verified,
                })
            }
        };
        self.listing = Some(Listing {
            landmarks: site.landmarks,
            state,
        });
    }

    /// Judges the sweep and the ledger, with ages as they are at `moment`.
    fn weigh(&mut self, sweep: &Sweep, moment: Instant) -> (Judgement, Progress) {
        let stuck_for = self.hashers_are_stuck().then_some(STUCK_AFTER);
        let (spec, survey) = (&self.spec, &sweep.survey);
        let mut progress = Progress::counted(spec, survey);
        let mut file_due = None;
        let manifest = self.listing.as_ref().map(|listing| {
            let hashers = listing.state.as_ref().map_err(|unread| &unread.problem)?;
            let (manifest, tally) = (&hashers.ledger().manifest, hashers.ledger().tally());
            let verifies = spec.verify == Verify::Checksum && manifest.proves_lengths();
            progress = Progress::listed(spec, survey, &tally, hashers.bytes_in_flight(), verifies);
            progress.catching_up =
                tally.unverified.files > 0 && sweep.differed_at.is_none() && stuck_for.is_none();
            file_due = tally.due;
            Ok((manifest, tally))
        });
        let (marker, ages) = (sweep.landmarks.marker, sweep.ages_at(moment));
        let judgement = judge(&Evidence {
            spec,
            survey,
            marker,
            manifest,
            ages,
            stuck_for,
        });
        if let Some(due) = file_due {
            self.stirred |= due <= Instant::now();
            self.look_again_by(due.max(sweep.busy_pause_ends()));
        }
        if let Some(lapse) = judgement
            .lapses_in
            .and_then(|left| moment.checked_add(left))
        {
            self.look_again_by(lapse.max(sweep.ended + SHORTEST_PAUSE));
        }
        (judgement, progress)
    }

    fn hashers_are_stuck(&mut self) -> bool {
        self.reads = self
            .hashers()
            .and_then(Hashers::reads_if_busy)
            .map(|reads| match self.reads {
                Some((before, since)) if before == reads => (reads, since),
                _ => (reads, Instant::now()),
            });
        self.reads
            .is_some_and(|(_, since)| since.elapsed() >= STUCK_AFTER)
    }

    fn conclude(&mut self, sweep: Sweep, judgement: &Judgement, mut progress: Progress) -> Look {
        let outcome = judgement.outcome();
        if outcome != Outcome::Pass {
            self.meter
                .measure(&mut progress, outcome == Outcome::Pending, Instant::now());
            if self.stirred && !sweep.is_cheap {
                self.look_again_by(sweep.busy_pause_ends());
            }
        }
        let summary = (outcome != Outcome::Unusable).then(|| progress.to_string());
        let message = summary
            .as_deref()
            .into_iter()
            .chain(judgement.reasons())
            .collect::<Vec<_>>()
            .join("; ");
        let activity = sweep
            .survey
            .contents
            .0
            .wrapping_add(self.hashers().map_or(0, Hashers::first_reads));
        self.last = Some(sweep);
        Look {
            outcome,
            message,
            progress,
            activity,
        }
    }
}
