//! How far a dataset has come, how fast, and how long is left.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use super::Spec;
use super::ledger::Tally;
use super::survey::Survey;
use crate::human;

/// Rates are averaged over this long, so that one large file landing does not swing them.
const WINDOW: Duration = Duration::from_secs(30);
/// Samples closer together than this are not kept, and say too little to give a rate.
const SAMPLE_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Verified where there is a manifest, otherwise found.
    pub files_done: u64,
    pub files_total: Option<u64>,
    pub bytes_done: u64,
    pub bytes_total: Option<u64>,
    /// On disk, whether or not finished and verified.
    pub bytes_landed: u64,
    /// Of the download while it lasts, then of hashing.
    pub bytes_per_second: Option<u64>,
    pub time_left: Option<Duration>,
    /// Whether being done takes more than being there.
    pub verifies: bool,
    /// Files wait to be hashed and nothing has been seen to change, so there will be more to tell.
    pub catching_up: bool,
}

impl Progress {
    pub(super) fn counted(spec: &Spec, survey: &Survey) -> Self {
        Self {
            files_done: survey.files,
            files_total: spec.min_files.map(|least| least.max(survey.files)),
            bytes_done: survey.bytes,
            bytes_total: spec.min_size.map(|least| least.max(survey.bytes)),
            bytes_landed: survey.landed,
            ..Self::default()
        }
    }

    /// A manifest gives no sizes, so without `minSize` the total is known only when all is there.
    pub(super) fn listed(
        spec: &Spec,
        survey: &Survey,
        tally: &Tally,
        in_flight: u64,
        verifies: bool,
    ) -> Self {
        let all_there = tally.missing.files + tally.changing.files == 0;
        Self {
            files_done: tally.verified.files,
            files_total: Some(tally.total),
            bytes_done: tally
                .verified
                .bytes
                .saturating_add(in_flight)
                .min(tally.bytes()),
            bytes_total: if all_there {
                Some(tally.bytes())
            } else {
                spec.min_size.map(|least| least.max(tally.bytes()))
            },
            bytes_landed: if all_there {
                tally.bytes()
            } else {
                survey.landed
            },
            verifies,
            ..Self::default()
        }
    }

    /// With no total to go by, the files to come are taken to be as large as those that are done.
    fn likely_bytes(&self) -> Option<u64> {
        let by_files = || {
            self.bytes_done
                .checked_div(self.files_done)?
                .checked_mul(self.files_total?)
        };
        self.bytes_total
            .filter(|total| *total > self.bytes_done)
            .or_else(by_files)
    }
}

/// `412 of 1,024 files verified, 183 of 450 GiB, 210 MiB/s, about 21m left`
impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.files_total.is_some() {
            write!(f, "{} of ", human::count(self.files_done))?;
        }
        write!(
            f,
            "{}",
            human::files(self.files_total.unwrap_or(self.files_done))
        )?;
        if self.verifies {
            write!(f, " verified")?;
        }
        match self.bytes_total {
            Some(total) => write!(f, ", {}", human::size_of(self.bytes_done, total))?,
            None => write!(f, ", {}", human::size(self.bytes_done))?,
        }
        let landed = human::size(self.bytes_landed);
        let is_news =
            self.bytes_landed > self.bytes_done && Some(self.bytes_landed) != self.bytes_total;
        if is_news && landed != human::size(self.bytes_done) {
            write!(f, " ({landed} on disk)")?;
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

/// Works out rates from successive looks.
#[derive(Default)]
pub(super) struct Meter {
    samples: VecDeque<(Instant, Progress)>,
    only_hashing: bool,
}

impl Meter {
    /// Fills in the rate and the time left: of hashing once that is all that remains.
    pub fn measure(&mut self, progress: &mut Progress, only_hashing: bool, now: Instant) {
        // How fast the files came says nothing of how fast they hash.
        if std::mem::replace(&mut self.only_hashing, only_hashing) != only_hashing {
            self.samples.clear();
        }
        while self
            .samples
            .get(1)
            .is_some_and(|&(at, _)| now - at >= WINDOW)
        {
            self.samples.pop_front();
        }
        if self
            .samples
            .back()
            .is_none_or(|&(at, _)| now - at >= SAMPLE_EVERY)
        {
            self.samples.push_back((now, *progress));
        }
        let Some(&(then, before)) = self
            .samples
            .front()
            .filter(|&&(at, _)| now - at >= SAMPLE_EVERY)
        else {
            return;
        };
        let rate = |before: u64, after: u64| {
            (after > before).then(|| (after - before) as f64 / (now - then).as_secs_f64())
        };
        let seconds_left = |done: u64, total: Option<u64>, rate: Option<f64>| {
            Some(total?.checked_sub(done).filter(|&left| left > 0)? as f64 / rate?)
        };
        let bytes = |of: &Progress| {
            if only_hashing {
                of.bytes_done
            } else {
                of.bytes_landed
            }
        };
        let byte_rate = rate(bytes(&before), bytes(progress));
        progress.bytes_per_second = byte_rate.map(|rate| rate as u64);
        progress.time_left = seconds_left(bytes(progress), progress.likely_bytes(), byte_rate)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.ceil()).ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashing_does_not_inherit_the_downloads_rate() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        meter.measure(&mut Progress::default(), false, start);
        let mut progress = Progress {
            bytes_done: 1,
            bytes_total: Some(1 << 30),
            ..Progress::default()
        };
        meter.measure(&mut progress, true, start + Duration::from_secs(5));
        assert_eq!(progress.time_left, None);
    }

    #[test]
    fn with_no_total_the_time_left_goes_by_the_size_of_the_files_so_far() {
        let time_left = |files_done, files_total, bytes_done| {
            let (mut meter, start) = (Meter::default(), Instant::now());
            let mut progress = Progress {
                files_total: Some(files_total),
                bytes_landed: 4000,
                ..Progress::default()
            };
            meter.measure(&mut progress, false, start);
            progress = Progress {
                files_done,
                bytes_done,
                bytes_landed: 4100,
                ..progress
            };
            meter.measure(&mut progress, false, start + Duration::from_secs(10));
            progress.time_left.map(|left| left.as_secs())
        };
        assert_eq!(time_left(4, 12, 4000), Some(790));
        // A model's small files come first, and say nothing of its weights.
        assert_eq!(time_left(3, 4, 30), None);
    }

    #[test]
    fn a_steady_download_gets_a_rate_and_a_time_left_and_a_stalled_one_loses_them() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        let mut at = |second: u64, gib: u64| {
            let mut progress = Progress {
                files_done: gib * 2,
                files_total: Some(1024),
                bytes_done: gib << 30,
                bytes_total: Some(450 << 30),
                bytes_landed: gib << 30,
                verifies: true,
                ..Progress::default()
            };
            meter.measure(&mut progress, false, start + Duration::from_secs(second));
            progress.to_string()
        };
        assert_eq!(at(0, 181), "362 of 1,024 files verified, 181 of 450 GiB");
        assert_eq!(
            at(8, 183),
            "366 of 1,024 files verified, 183 of 450 GiB, 256 MiB/s, about 17m left"
        );
        assert_eq!(at(40, 183), "366 of 1,024 files verified, 183 of 450 GiB");
    }
}
