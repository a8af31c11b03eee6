//! How far a dataset has come, how fast, and how long is left.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use super::evidence::Evidence;
use crate::dataset::guess::Group;
use crate::gate::kind::dataset::Verify;
use crate::human;
use crate::model::Progress;

/// Rates are averaged over this long, so that one large file landing does not swing them.
const WINDOW: Duration = Duration::from_secs(30);
/// Samples closer together than this are not kept, and say too little to give a rate.
const SAMPLE_EVERY: Duration = Duration::from_millis(500);

/// The figures at the head of a dataset's message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    /// Files are done when verified where there is a list, and otherwise when found.
    pub progress: Progress,
    /// Changes whenever the files do, or one is read for the first time since.
    pub activity: u64,
    /// Bytes on disk, in temporary and unverified files too. `None` once only hashing is left.
    arrived: Option<u64>,
    /// Whether being done takes more than being there.
    verifies: bool,
    bytes_per_second: Option<u64>,
    time_left: Option<Duration>,
}

impl Report {
    pub fn of(evidence: &Evidence) -> Self {
        let (spec, summary) = (evidence.spec, &evidence.scan.summary);
        let Some(listed) = &evidence.listed else {
            return Self {
                progress: Progress {
                    files_done: summary.files,
                    files_total: spec.min_files,
                    bytes_done: summary.bytes.0,
                    bytes_total: spec.min_size,
                    catching_up: false,
                },
                arrived: Some(summary.arrived.0),
                activity: summary.activity,
                ..Self::default()
            };
        };
        let tally = &listed.tally;
        let there = tally.verified.bytes.saturating_add(tally.unverified.bytes);
        // A list without sizes has a true total only when all its files are there.
        let listed_total = listed.ledger.list.total_size;
        let total = listed_total.or(tally.is_all_there().then_some(there));
        Self {
            progress: Progress {
                files_done: tally.verified.count,
                files_total: Some(tally.total),
                bytes_done: there.min(tally.verified.bytes.saturating_add(listed.bytes_in_flight)),
                bytes_total: total.or(spec.min_size),
                catching_up: tally.unverified.count > 0
                    && !(listed.is_stuck || listed.shortage.is_some())
                    && !evidence.scan.history.has_seen_change(Group::All),
            },
            // A killed attempt's temporary files can add up to more than there is to come.
            arrived: (!tally.is_all_there())
                .then(|| summary.arrived.0.min(total.unwrap_or(u64::MAX))),
            activity: summary.activity.wrapping_add(listed.first_reads),
            verifies: spec.verify != Verify::Exists && listed.ledger.knows_lengths,
            ..Self::default()
        }
    }

    /// The bytes that the rate is of: the download's while it lasts, then those hashed.
    fn moving_bytes(&self) -> u64 {
        self.arrived.unwrap_or(self.progress.bytes_done)
    }

    /// With no total to go by, the files to come are taken to be as large as those that are done.
    fn likely_total(&self) -> Option<u64> {
        let progress = &self.progress;
        let by_files = || {
            let average = progress.bytes_done.checked_div(progress.files_done)?;
            average.checked_mul(progress.files_total?)
        };
        (progress.bytes_total)
            .filter(|&total| total > progress.bytes_done)
            .or_else(by_files)
    }
}

/// `412 of 1,024 files verified, 183 of 450 GiB arrived, 210 MiB/s, about 21m left`
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let progress = &self.progress;
        match progress.files_total {
            Some(total) => {
                let done = human::count(progress.files_done);
                write!(f, "{done} of {}", human::files(total))?;
            }
            None => write!(f, "{}", human::files(progress.files_done))?,
        }
        if self.verifies {
            write!(f, " verified")?;
        }
        let bytes = self.moving_bytes().max(progress.bytes_done);
        match progress.bytes_total {
            Some(total) => write!(f, ", {}", human::size_of(bytes, total))?,
            None => write!(f, ", {}", human::size(bytes))?,
        }
        if bytes > progress.bytes_done {
            write!(f, " arrived")?;
        }
        if let Some(rate) = self.bytes_per_second {
            write!(f, ", {}/s", human::size(rate))?;
        }
        if let Some(left) = self.time_left {
            write!(f, ", about {} left", human::rough_duration(left))?;
        }
        Ok(())
    }
}

/// Works out rates from successive reports.
#[derive(Default)]
pub struct Meter {
    samples: VecDeque<(Instant, u64)>,
    only_hashing: bool,
}

impl Meter {
    /// For a download that reports its own progress.
    pub fn describe(&mut self, progress: Progress) -> String {
        let (mut report, now) = (Report::default(), Instant::now());
        report.progress = progress;
        self.measure(&mut report, now, now);
        report.to_string()
    }

    /// Fills in the rate and the time left. What has arrived was counted at the time `scanned`.
    pub fn measure(&mut self, report: &mut Report, scanned: Instant, now: Instant) {
        let (only_hashing, bytes) = (report.arrived.is_none(), report.moving_bytes());
        let now = if only_hashing { now } else { scanned };
        // How fast the files came says nothing of how fast they hash.
        let new_stage = std::mem::replace(&mut self.only_hashing, only_hashing) != only_hashing;
        let samples = &mut self.samples;
        while samples.get(1).is_some_and(|&(at, _)| now - at >= WINDOW) {
            samples.pop_front();
        }
        // Time in which nothing moved, or data was deleted, is no part of the next rate.
        if new_stage || samples.iter().all(|&(_, before)| before >= bytes) {
            samples.clear();
        }
        if (samples.back()).is_none_or(|&(at, _)| now - at >= SAMPLE_EVERY) {
            samples.push_back((now, bytes));
        }
        let (then, before) = samples[0];
        if now - then < SAMPLE_EVERY || bytes <= before {
            return;
        }
        let rate = (bytes - before) as f64 / (now - then).as_secs_f64();
        let left = (report.likely_total()).and_then(|total| total.checked_sub(bytes));
        report.bytes_per_second = Some(rate as u64);
        report.time_left = left
            .filter(|&left| left > 0)
            .and_then(|left| Duration::try_from_secs_f64((left as f64 / rate).ceil()).ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Measures each report at its second, and gives the last.
    fn measured(reports: impl IntoIterator<Item = (u64, Report)>) -> Report {
        let (mut meter, start) = (Meter::default(), Instant::now());
        let mut last = Report::default();
        for (second, report) in reports {
            let now = start + Duration::from_secs(second);
            last = report;
            meter.measure(&mut last, now, now);
        }
        last
    }

    /// So many GiB of 450, in files of half a GiB.
    fn downloaded(gib: u64) -> Report {
        Report {
            progress: Progress {
                files_done: gib * 2,
                files_total: Some(900),
                bytes_done: gib << 30,
                bytes_total: Some(450 << 30),
                catching_up: false,
            },
            arrived: Some(gib << 30),
            verifies: true,
            ..Report::default()
        }
    }

    #[test]
    fn a_steady_download_gets_a_rate_and_a_time_left_and_a_stalled_one_loses_them() {
        let reports = [(0, 181), (8, 183), (40, 183)].map(|(at, gib)| (at, downloaded(gib)));
        let said = |count: usize| measured(reports[..count].iter().copied()).to_string();
        assert_eq!(said(1), "362 of 900 files verified, 181 of 450 GiB");
        assert_eq!(
            said(2),
            "366 of 900 files verified, 183 of 450 GiB, 256 MiB/s, about 17m left"
        );
        assert_eq!(said(3), "366 of 900 files verified, 183 of 450 GiB");
    }

    #[test]
    fn the_rate_leaves_out_the_idle_time_before_the_data_began_to_come() {
        let idle = (0..=600).map(|second| (second, downloaded(0)));
        let report = measured(idle.chain([(601, downloaded(15))]));
        assert_eq!(report.bytes_per_second, Some(15 << 30));
        assert_eq!(report.time_left, Some(Duration::from_secs(29)));
    }

    #[test]
    fn the_gaps_between_files_that_land_whole_are_not_idle_time() {
        let report = measured((0..=100).map(|second| (second, downloaded(second / 10 * 10))));
        assert_eq!(report.bytes_per_second, Some(1 << 30));
    }

    #[test]
    fn hashing_does_not_inherit_the_downloads_rate() {
        let hashing = Report {
            arrived: None,
            ..downloaded(1)
        };
        assert_eq!(measured([(0, downloaded(0)), (5, hashing)]).time_left, None);
    }

    #[test]
    fn with_no_total_the_time_left_goes_by_the_size_of_the_files_so_far() {
        let time_left = |files_done, files_total, bytes_done| {
            let report = |arrived| Report {
                progress: Progress {
                    files_done,
                    files_total: Some(files_total),
                    bytes_done,
                    ..Progress::default()
                },
                arrived: Some(arrived),
                ..Report::default()
            };
            measured([(0, report(4000)), (10, report(4100))]).time_left
        };
        assert_eq!(time_left(4, 12, 4000), Some(Duration::from_secs(790)));
        // A model's small files come first, and say nothing of its weights.
        assert_eq!(time_left(3, 4, 30), None);
    }
}
