//! Scans real directories, through the module's surface, for what a command line cannot show.

use std::fs::{self, File};
use std::io::Write;
use std::num::Saturating;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};

use super::guess::{Group, History, Summary};
use super::source::Version;
use super::verdict::{Evidence, Scan, Writing};
use super::*;
use crate::fs::stat::{Stat, WallTime};
use crate::gate::kind::dataset::{Dataset, List};
use crate::model::{Outcome, Verdict};

const PATIENCE: Duration = Duration::from_secs(60);
/// Too large to be hashed on sight.
const LARGE: usize = 300 * 1024;

struct Observed {
    monitor: Monitor,
    wakes: Receiver<()>,
}

impl Observed {
    fn new(spec: Dataset) -> Self {
        Self::within(spec, None)
    }

    fn within(spec: Dataset, roots: Option<Vec<PathBuf>>) -> Self {
        let (wake, wakes) = channel();
        Self {
            monitor: Monitor::start(spec, roots, Arc::default(), Vec::new(), move || {
                _ = wake.send(())
            })
            .unwrap(),
            wakes,
        }
    }

    /// As one of a gate's checks, which share a memory. It is never woken.
    fn remembering(spec: &Dataset, memory: &Arc<Memory>) -> Self {
        let inherited = memory.inherit(spec);
        Self {
            monitor: Monitor::start(spec.clone(), None, memory.clone(), inherited, || {}).unwrap(),
            wakes: channel().1,
        }
    }

    fn attempt(&mut self, urgent: bool) -> Verdict {
        let (reply, verdict) = channel();
        self.monitor
            .attempt(request(urgent), move |found| _ = reply.send(found));
        verdict.recv_timeout(PATIENCE).unwrap()
    }

    /// Attempts only when woken, so a wake-up that never comes fails the test.
    #[track_caller]
    fn until(&mut self, outcome: Outcome, part: &str) -> Verdict {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let verdict = self.attempt(false);
            if verdict.outcome == outcome && verdict.message.contains(part) {
                return verdict;
            }
            let woken = self
                .wakes
                .recv_timeout(deadline.saturating_duration_since(Instant::now()));
            assert!(woken.is_ok() && Instant::now() < deadline, "{verdict:?}");
        }
    }

    /// Answers wake-ups until they stop, by when the watches are in place.
    fn settle(&mut self) {
        while self.wakes.recv_timeout(Duration::from_millis(300)).is_ok() {
            self.attempt(false);
        }
    }
}

fn request(urgent: bool) -> Request {
    Request {
        urgent,
        ..Request::default()
    }
}

fn line(name: &str, contents: &[u8]) -> String {
    format!("{}  {name}\n", hex::encode(Sha256::digest(contents)))
}

fn listed(list: &str) -> (TempDir, Dataset) {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("SUMS"), list).unwrap();
    let spec = Dataset {
        path: dir.path().into(),
        list: Some(List::at("SUMS")),
        ..Dataset::default()
    };
    (dir, spec)
}

fn marked(path: &Path) -> Dataset {
    Dataset {
        path: path.into(),
        marker: Some("_SUCCESS".into()),
        ..Dataset::default()
    }
}

/// A tree whose scans count as costly.
fn crowd(dir: &Path) {
    for number in 0..2500 {
        File::create(dir.join(format!("filler-{number}"))).unwrap();
    }
}

#[test]
fn it_wakes_for_the_directory_for_a_file_and_for_the_end_of_the_quiet_time() {
    let top = tempdir().unwrap();
    let path = top.path().join("a/b");
    let quiet_for = Duration::from_millis(700);
    let mut observed = Observed::new(Dataset {
        quiet_for: Some(quiet_for),
        ..marked(&path)
    });
    observed.until(Outcome::Fail, "is missing");
    observed.settle();
    fs::create_dir_all(&path).unwrap();
    observed.wakes.recv_timeout(PATIENCE).unwrap();
    observed.until(Outcome::Fail, "the marker _SUCCESS is missing");
    observed.settle();
    let written = Instant::now();
    fs::write(path.join("_SUCCESS"), "").unwrap();
    observed.wakes.recv_timeout(PATIENCE).unwrap();
    observed.until(Outcome::Pass, "");
    assert!(written.elapsed() > quiet_for - Duration::from_millis(20));
}

#[test]
fn a_pass_never_rests_on_an_outdated_scan() {
    let (dir, spec) = listed(&line("d/a", b"a"));
    crowd(dir.path());
    fs::create_dir(dir.path().join("d")).unwrap();
    fs::write(dir.path().join("d/a"), "a").unwrap();
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Pass, "1 of 1 file verified");
    fs::write(dir.path().join("d/a"), "b").unwrap();
    assert_ne!(observed.attempt(false).outcome, Outcome::Pass);
    observed.until(Outcome::Fail, "d/a does not match its sha256 checksum");
}

#[test]
fn an_early_marker_does_not_pass_in_the_moment_before_a_control_file_appears() {
    // A round in which this thread was held up for too long proves nothing, and is run again.
    let round = || {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join("_SUCCESS"), "").unwrap();
        std::thread::sleep(Duration::from_millis(30));
        let monitor = Monitor::start(
            Dataset {
                min_files: Some(1),
                ..marked(dir.path())
            },
            None,
            Arc::default(),
            Vec::new(),
            || {},
        )
        .unwrap();
        let (began, (reply, verdict)) = (Instant::now(), channel());
        fs::write(dir.path().join("a"), "").unwrap();
        monitor.attempt(request(true), move |found| _ = reply.send(found));
        std::thread::sleep(Duration::from_millis(30));
        fs::write(dir.path().join("a.aria2"), "").unwrap();
        let prompt = began.elapsed() < Duration::from_millis(150);
        prompt.then(|| verdict.recv_timeout(PATIENCE).unwrap().outcome)
    };
    assert_eq!((0..100).find_map(|_| round()), Some(Outcome::Fail));
}

#[test]
fn an_urgent_attempt_scans_a_costly_tree_at_once() {
    let dir = tempdir().unwrap();
    crowd(dir.path());
    let quiet_for = Some(Duration::ZERO);
    let mut observed = Observed::new(Dataset {
        path: dir.path().into(),
        min_files: Some(2501),
        quiet_for,
        ..Dataset::default()
    });
    observed.until(Outcome::Fail, "2,500 of 2,501 files");
    fs::write(dir.path().join("last"), "").unwrap();
    assert_eq!(observed.attempt(true).outcome, Outcome::Pass);
}

#[test]
fn a_match_outlives_a_new_manifest_and_a_moment_without_the_file() {
    let contents = vec![7; LARGE];
    let (dir, spec) = listed(&line("d/a", &contents));
    fs::create_dir(dir.path().join("d")).unwrap();
    fs::write(dir.path().join("d/a"), &contents).unwrap();
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Pass, "");

    // A file that had to be read again would be pending first.
    fs::rename(dir.path().join("d"), dir.path().join("e")).unwrap();
    assert!(observed.attempt(true).message.contains("d/a is missing"));
    fs::rename(dir.path().join("e"), dir.path().join("d")).unwrap();
    assert_eq!(observed.attempt(true).outcome, Outcome::Pass);
    fs::write(dir.path().join("SUMS"), "half a li").unwrap();
    assert_eq!(observed.attempt(true).outcome, Outcome::Fail);
    fs::write(dir.path().join("SUMS"), line("./d/a", &contents)).unwrap();
    assert_eq!(observed.attempt(true).outcome, Outcome::Pass);
}

#[test]
fn filling_a_preallocated_file_is_activity_and_retrying_a_mismatch_is_not() {
    let (dir, spec) = listed(&line("a", &vec![7; LARGE]));
    let file = File::create(dir.path().join("a")).unwrap();
    file.write_all_at(&vec![0; LARGE], 0).unwrap();
    file.sync_all().unwrap();
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Fail, "does not match");
    observed.settle();
    let before = observed.attempt(true).activity;
    let first_retry_is_over = Instant::now() + Duration::from_secs(3);
    while Instant::now() < first_retry_is_over {
        let verdict = observed.attempt(true);
        assert_eq!((verdict.outcome, verdict.activity), (Outcome::Fail, before));
        std::thread::sleep(Duration::from_millis(50));
    }
    file.write_all_at(&[7; 10], 0).unwrap();
    let verdict = observed.attempt(true);
    assert_ne!(verdict.activity, before);
    assert!(
        verdict.message.contains("a is still being written"),
        "{verdict:?}"
    );

    // It stays open, so no event tells that it is done.
    file.write_all_at(&vec![7; LARGE], 0).unwrap();
    observed.until(Outcome::Pass, "");
}

#[test]
fn a_change_in_an_ignored_file_is_activity() {
    let dir = tempdir().unwrap();
    let mut log = File::create(dir.path().join("a.log")).unwrap();
    let mut observed = Observed::new(Dataset {
        ignore: vec!["*.log".into()],
        ..marked(dir.path())
    });
    let before = observed.attempt(false).activity;
    assert_eq!(observed.attempt(false).activity, before);
    log.write_all(b"more").unwrap();
    assert_ne!(observed.attempt(false).activity, before);
}

/// The process has one inotify queue, so its overflow reaches every test's watches. A test that
/// must lose no event reads this, and one that floods the queue writes it.
pub(super) static EVENT_QUEUE: std::sync::RwLock<()> = std::sync::RwLock::new(());

/// Call [`crate::fs::watch::flush`] before dropping it, so that no overflow is left in the queue.
fn have_the_event_queue_alone() -> std::sync::RwLockWriteGuard<'static, ()> {
    // A writer that waited in line would block a test that reads twice.
    loop {
        match EVENT_QUEUE.try_write() {
            Ok(alone) => return alone,
            Err(std::sync::TryLockError::Poisoned(alone)) => return alone.into_inner(),
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[test]
fn a_flood_of_events_loses_nothing() {
    let _alone = have_the_event_queue_alone();
    let (dir, spec) = listed(&line("a", &vec![7; LARGE]));
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Fail, "a is missing");
    observed.settle();
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    observed.monitor.attempt(request(false), move |_| {
        _ = (entered.send(()), released.recv())
    });
    has_entered.recv_timeout(PATIENCE).unwrap();
    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    for number in 0..queue.min(100_000) + 10 {
        File::create(dir.path().join(["x", "y"][number % 2])).unwrap();
    }
    fs::write(dir.path().join("a"), vec![7; LARGE]).unwrap();
    drop(release);
    observed.until(Outcome::Pass, "");
    crate::fs::watch::flush();
}

#[test]
fn attempts_do_not_pile_up_behind_one_that_hangs_and_dropping_does_not_wait_for_it() {
    let dir = tempdir().unwrap();
    let observed = Observed::new(marked(dir.path()));
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    observed.monitor.attempt(request(false), move |_| {
        _ = (entered.send(()), released.recv())
    });
    has_entered.recv_timeout(PATIENCE).unwrap();
    let waiting = Arc::new(());
    for _ in 0..100 {
        let held = waiting.clone();
        observed
            .monitor
            .attempt(request(false), move |_| drop(held));
    }
    assert_eq!(Arc::strong_count(&waiting), 2);

    let Observed { monitor, wakes } = observed;
    drop(monitor);
    drop(release);
    assert_eq!(
        wakes.recv_timeout(PATIENCE),
        Err(RecvTimeoutError::Disconnected)
    );
}

/// `top/allowed/data` is the dataset, and `top/secret` is outside.
fn confined() -> (TempDir, Dataset, Option<Vec<PathBuf>>) {
    let top = tempdir().unwrap();
    fs::create_dir_all(top.path().join("allowed/data")).unwrap();
    fs::create_dir(top.path().join("secret")).unwrap();
    fs::write(top.path().join("secret/_SUCCESS"), "a").unwrap();
    let roots = Some(vec![top.path().join("allowed")]);
    let spec = marked(&top.path().join("allowed/data"));
    (top, spec, roots)
}

#[test]
fn nothing_outside_the_allowed_roots_is_read_or_shown_to_exist() {
    for outside in ["secret", "absent"] {
        let (top, spec, roots) = confined();
        let outside = top.path().join(outside);
        let file = outside.join("_SUCCESS");
        let refuses_within = |spec: Dataset, roots| {
            let verdict = Observed::within(spec, roots).attempt(true);
            assert_eq!(verdict.outcome, Outcome::Unusable, "{verdict:?}");
            assert!(
                verdict.message.contains("--allow-path") && verdict.message.contains("hostPaths"),
                "{verdict:?}"
            );
        };
        let refuses = |spec| refuses_within(spec, roots.clone());
        refuses(Dataset {
            path: outside.clone(),
            ..spec.clone()
        });
        refuses(Dataset {
            path: outside.join("../allowed/data"),
            ..spec.clone()
        });
        refuses(Dataset {
            list: Some(List::at(&file)),
            ..spec.clone()
        });
        refuses_within(spec.clone(), Some(Vec::new()));
        fs::write(
            spec.path.join("SUMS"),
            line("link/_SUCCESS", b"a") + &line("a", b"a"),
        )
        .unwrap();
        for (name, target, manifest) in [
            ("_SUCCESS", &file, None),
            ("link", &outside, None),
            ("link", &outside, Some("SUMS")),
            ("a", &file, Some("SUMS")),
            ("list", &file, Some("list")),
        ] {
            symlink(target, spec.path.join(name)).unwrap();
            refuses(Dataset {
                list: manifest.map(List::at),
                ..spec.clone()
            });
            fs::remove_file(spec.path.join(name)).unwrap();
        }
    }
}

#[test]
fn links_that_end_inside_an_allowed_root_are_followed_and_a_root_may_be_one() {
    let (top, spec, roots) = confined();
    fs::write(top.path().join("allowed/done"), "").unwrap();
    symlink("../done", spec.path.join("_SUCCESS")).unwrap();
    symlink("allowed", top.path().join("alias")).unwrap();
    let outcome = |spec| Observed::within(spec, roots.clone()).attempt(true).outcome;
    assert_eq!(
        outcome(Dataset {
            path: top.path().join("alias/data"),
            ..spec.clone()
        }),
        Outcome::Pass
    );
    assert_eq!(
        Observed::within(spec.clone(), Some(vec![top.path().join("alias")]))
            .attempt(true)
            .outcome,
        Outcome::Pass
    );
    assert_eq!(
        outcome(Dataset {
            path: top.path().join("allowed/not/yet"),
            ..spec
        }),
        Outcome::Fail
    );
}

#[test]
fn swapping_a_directory_for_a_link_never_lets_a_scan_outside() {
    let _alone = have_the_event_queue_alone();
    let (top, spec, roots) = confined();
    let (data, link) = (spec.path.clone(), top.path().join("allowed/link"));
    symlink("../secret", &link).unwrap();
    let mut observed = Observed::within(spec, roots);
    let done = AtomicBool::new(false);
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            while !done.load(Ordering::Relaxed) {
                renameat_with(CWD, &data, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        let outcomes = (0..500).map(|_| observed.attempt(true).outcome).collect();
        done.store(true, Ordering::Relaxed);
        outcomes
    });
    crate::fs::watch::flush();
    assert!(!outcomes.contains(&Outcome::Pass));
}

fn scan_of(summary: Summary, history: History) -> Scan {
    Scan {
        summary,
        history,
        inspection: Default::default(),
        version: Version::default(),
        list_problem: None,
        writing: None,
        misnamed: None,
        doubt: None,
    }
}

/// A marked dataset whose one file belongs to `group`, as a series of scans finds it.
struct Scans {
    spec: Dataset,
    group: Group,
    untrusted_times: bool,
    has_passed: bool,
    start: Instant,
    history: Option<History>,
}

impl Scans {
    fn new(group: Group, quiet_for: Option<u64>) -> Self {
        Self {
            spec: Dataset {
                quiet_for: quiet_for.map(Duration::from_secs),
                ..marked(Path::new("/"))
            },
            group,
            untrusted_times: false,
            has_passed: false,
            start: Instant::now(),
            history: None,
        }
    }

    /// The outcome at the second `now`, if the file's ctime is the second `ctime`.
    fn at(&mut self, now: i64, ctime: i64) -> Outcome {
        let wall = |second: i64| WallTime(second * 1_000_000_000);
        let stat = Stat {
            ctime: wall(ctime),
            ..Stat::of(tempfile::tempfile().unwrap()).unwrap()
        };
        let mut summary = Summary {
            untrusted_times: self.untrusted_times,
            ..Summary::default()
        };
        summary.groups[self.group].add(b"a", &stat);
        let moment = self.start + Duration::from_secs(now as u64);
        let history = History::after(self.history, &summary, (moment, wall(now)), moment);
        let mut scan = scan_of(summary, *self.history.insert(history));
        scan.version.marker = Some(Ok(wall(0)));
        let evidence = Evidence {
            spec: &self.spec,
            scan: &scan,
            moment,
            listed: None,
            has_passed: self.has_passed,
        };
        verdict::reasons(&evidence).outcome()
    }
}

#[test]
fn a_name_that_only_might_be_temporary_does_not_block_for_ever() {
    for group in [Group::Doubtful, Group::DoubtfulAtFirst, Group::Superseded] {
        assert_eq!(Scans::new(group, None).at(0, -29), Outcome::Fail);
        assert_eq!(Scans::new(group, None).at(0, -31), Outcome::Pass);
    }
}

#[test]
fn a_name_that_workloads_use_too_blocks_only_until_the_first_pass() {
    let after_a_pass = |group| Scans {
        has_passed: true,
        ..Scans::new(group, None)
    };
    assert_eq!(after_a_pass(Group::DoubtfulAtFirst).at(0, 0), Outcome::Pass);
    assert_eq!(after_a_pass(Group::Doubtful).at(0, 0), Outcome::Fail);
}

#[test]
fn a_clock_that_disagrees_with_the_files_neither_hangs_nor_hurries_the_quiet_time() {
    let mut ahead = Scans::new(Group::All, Some(10));
    let outcomes = [0, 9, 11].map(|now| ahead.at(now, 3600));
    assert_eq!(outcomes, [Outcome::Fail, Outcome::Fail, Outcome::Pass]);
    let mut behind = Scans::new(Group::All, Some(10));
    behind.at(0, -3601);
    assert_eq!(behind.at(9, -3600), Outcome::Fail);
    assert_eq!(behind.at(11, -3600), Outcome::Pass);
}

#[test]
fn a_file_that_grows_under_a_server_clock_30_seconds_behind_is_never_quiet() {
    for group in [Group::All, Group::Doubtful, Group::Superseded] {
        let mut scans = Scans {
            untrusted_times: true,
            ..Scans::new(group, Some(30))
        };
        assert_eq!(scans.at(0, -30), Outcome::Pending);
        for now in 1..=60 {
            assert_eq!(scans.at(now, now - 30), Outcome::Fail);
        }
        assert_eq!(scans.at(89, 30), Outcome::Fail);
        assert_eq!(scans.at(90, 30), Outcome::Pass);
    }
}

#[test]
fn a_costly_dataset_that_passes_rests_until_it_changes_or_is_needed() {
    let dir = tempdir().unwrap();
    crowd(dir.path());
    fs::write(dir.path().join("_SUCCESS"), "").unwrap();
    let mut observed = Observed::new(Dataset {
        min_files: Some(2500),
        ..marked(dir.path())
    });
    // The rest is a second or so, which a busy machine can outlast.
    let rested = (0..100).any(|_| {
        assert_eq!(observed.attempt(true).observed, None);
        let again = observed.attempt(false);
        again.outcome == Outcome::Pass && again.observed.is_some()
    });
    assert!(rested);
    fs::remove_file(dir.path().join("filler-7")).unwrap();
    assert_eq!(observed.attempt(false).outcome, Outcome::Fail);
}

#[test]
fn a_routine_scan_finds_a_change_that_sends_no_event() {
    // Listed in another order than they are made in, so that the walk guesses their entries wrongly.
    let names = Vec::from_iter((0..600).map(|number| number.to_string()));
    let lines = names.iter().rev().map(|name| line(name, name.as_bytes()));
    let (dir, spec) = listed(&String::from_iter(lines));
    for name in &names {
        fs::write(dir.path().join(name), name).unwrap();
    }
    let elsewhere = tempdir().unwrap();
    let link = elsewhere.path().join("link");
    fs::hard_link(dir.path().join("599"), &link).unwrap();
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Pass, "600 proved by checksum");
    assert_eq!(observed.attempt(false).outcome, Outcome::Pass);

    fs::write(link, "damaged").unwrap();
    observed.until(Outcome::Fail, "599 does not match");
}

#[test]
fn a_file_that_follows_an_appended_list_is_given_time_to_be_hashed_for_its_line() {
    let outcome_after = |seconds: i64| {
        let (wall, now) = (
            |second: i64| WallTime(second * 1_000_000_000),
            Instant::now(),
        );
        let any = Stat::of(tempfile::tempfile().unwrap()).unwrap();
        let changed_at = |second| Stat {
            mtime: wall(second),
            ctime: wall(second),
            ..any
        };
        let mut summary = Summary {
            unlisted_bytes: Saturating(10 << 30),
            ..Summary::default()
        };
        // The script makes each file read-only after it has added its line.
        summary.note_listed(wall(0));
        summary.note_listed(wall(2));
        summary.groups[Group::Unlisted].add(b"next", &changed_at(3));
        let history = History::after(None, &summary, (now, wall(seconds)), now);
        let scan = Scan {
            writing: Some(Writing {
                size: 1,
                written: wall(1),
                is_open: false,
                is_in_place: true,
            }),
            ..scan_of(summary, history)
        };
        let evidence = Evidence {
            spec: &Dataset::default(),
            scan: &scan,
            listed: None,
            moment: now,
            has_passed: false,
        };
        verdict::reasons(&evidence).outcome()
    };
    assert_eq!(
        [100, 140].map(outcome_after),
        [Outcome::Pending, Outcome::Pass]
    );
}

#[test]
fn an_edited_check_waits_a_moment_for_the_old_list_to_be_freed_before_it_reads_its_own() {
    let (_dir, spec) = listed(&line("a", b"a"));
    let memory = Arc::new(Memory::default());
    let start = || Observed::remembering(&spec, &memory);
    let mut slow_to_end = start();
    slow_to_end.attempt(true);
    let edited = Instant::now();
    assert!(start().attempt(true).message.contains("a is missing"));
    assert!(edited.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_scan_that_is_stopped_gives_no_verdict() {
    let (_dir, spec) = listed(&line("a", b"a"));
    let memory = Arc::new(Memory::default());
    let mut observed = Observed::remembering(&spec, &memory);
    observed.attempt(true);
    let ledger = memory.inherit(&spec).remove(0);
    let in_the_scans_way = ledger.slot(0);
    let (steps, (reply, verdict)) = (observed.monitor.steps(), channel());
    observed
        .monitor
        .attempt(request(true), move |found| _ = reply.send(found));
    let deadline = Instant::now() + PATIENCE;
    while observed.monitor.steps() == steps {
        assert!(Instant::now() < deadline, "the scan did not begin");
        std::thread::yield_now();
    }
    drop(observed);
    drop(in_the_scans_way);
    let verdict = verdict.recv_timeout(PATIENCE);
    assert_eq!(verdict, Err(RecvTimeoutError::Disconnected));
}

#[test]
fn a_list_that_grows_and_keeps_its_time_has_changed() {
    let (dir, spec) = listed("");
    fs::write(dir.path().join("a"), "a").unwrap();
    let written = SystemTime::now() + Duration::from_secs(3600);
    let mut observed = Observed::new(spec);
    let mut with_lines = |count| {
        let mut list = File::create(dir.path().join("next")).unwrap();
        list.write_all(line("a", b"a").repeat(count).as_bytes())
            .unwrap();
        list.set_modified(written).unwrap();
        drop(list);
        fs::rename(dir.path().join("next"), dir.path().join("SUMS")).unwrap();
        observed.attempt(true)
    };
    assert_ne!(with_lines(1).outcome, Outcome::Pass);
    let verdict = with_lines(2);
    assert_eq!(verdict.outcome, Outcome::Fail, "{verdict:?}");
    assert!(verdict.message.contains("SUMS is"), "{verdict:?}");
}
