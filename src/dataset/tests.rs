//! Looks at real directories, through the module's surface, for what a command line cannot show.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Instant;

use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};

use super::judge::{Ages, Evidence, judge};
use super::survey::Survey;
use super::*;
use crate::fs::stat::WallTime;

const PATIENCE: Duration = Duration::from_secs(60);
/// Too large to be hashed on sight.
const LARGE: usize = 300 * 1024;

struct Observed {
    dataset: Dataset,
    wakes: Receiver<()>,
}

impl Observed {
    fn new(spec: Spec) -> Self {
        let (wake, wakes) = channel();
        Self {
            dataset: Dataset::new(spec, move || _ = wake.send(())),
            wakes,
        }
    }

    fn look(&mut self, urgent: bool) -> Look {
        let (reply, look) = channel();
        self.dataset
            .look(urgent, move |found| _ = reply.send(found));
        look.recv_timeout(PATIENCE).unwrap()
    }

    /// Looks only when woken, so a wake-up that never comes fails the test.
    #[track_caller]
    fn until(&mut self, outcome: Outcome, part: &str) -> Look {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let look = self.look(false);
            if look.outcome == outcome && look.message.contains(part) {
                return look;
            }
            let woken = self
                .wakes
                .recv_timeout(deadline.saturating_duration_since(Instant::now()));
            assert!(woken.is_ok() && Instant::now() < deadline, "{look:?}");
        }
    }

    /// Answers wake-ups until they stop, by when the watches are in place.
    fn settle(&mut self) {
        while self.wakes.recv_timeout(Duration::from_millis(300)).is_ok() {
            self.look(false);
        }
    }
}

fn line(name: &str, contents: &[u8]) -> String {
    format!("{}  {name}\n", hex::encode(Sha256::digest(contents)))
}

fn listed(list: &str) -> (TempDir, Spec) {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("SUMS"), list).unwrap();
    let spec = Spec {
        path: dir.path().into(),
        manifest: Some("SUMS".into()),
        ..Spec::default()
    };
    (dir, spec)
}

fn marked(path: &Path) -> Spec {
    Spec {
        path: path.into(),
        marker: Some("_SUCCESS".into()),
        ..Spec::default()
    }
}

/// A tree whose sweeps count as costly.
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
    let mut observed = Observed::new(Spec {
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
fn a_pass_never_rests_on_an_earlier_sweep() {
    let (dir, spec) = listed(&line("d/a", b"a"));
    crowd(dir.path());
    fs::create_dir(dir.path().join("d")).unwrap();
    fs::write(dir.path().join("d/a"), "a").unwrap();
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Pass, "1 of 1 file verified");
    fs::write(dir.path().join("d/a"), "b").unwrap();
    assert_ne!(observed.look(false).outcome, Outcome::Pass);
    observed.until(Outcome::Fail, "d/a does not match its sha256 checksum");
}

#[test]
fn an_early_marker_does_not_pass_in_the_moment_before_a_control_file_appears() {
    // A round in which this thread was held up for too long proves nothing, and is run again.
    let round = || {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join("_SUCCESS"), "").unwrap();
        std::thread::sleep(Duration::from_millis(30));
        let mut dataset = Dataset::new(
            Spec {
                min_files: Some(1),
                ..marked(dir.path())
            },
            || {},
        );
        let (began, (reply, look)) = (Instant::now(), channel());
        fs::write(dir.path().join("a"), "").unwrap();
        dataset.look(true, move |found| _ = reply.send(found));
        std::thread::sleep(Duration::from_millis(30));
        fs::write(dir.path().join("a.aria2"), "").unwrap();
        let prompt = began.elapsed() < Duration::from_millis(150);
        prompt.then(|| look.recv_timeout(PATIENCE).unwrap().outcome)
    };
    assert_eq!((0..100).find_map(|_| round()), Some(Outcome::Fail));
}

#[test]
fn an_urgent_look_sweeps_a_costly_tree_at_once() {
    let dir = tempdir().unwrap();
    crowd(dir.path());
    let quiet_for = Some(Duration::ZERO);
    let mut observed = Observed::new(Spec {
        path: dir.path().into(),
        min_files: Some(2501),
        quiet_for,
        ..Spec::default()
    });
    observed.until(Outcome::Fail, "2,500 of 2,501 files");
    fs::write(dir.path().join("last"), "").unwrap();
    assert_eq!(observed.look(true).outcome, Outcome::Pass);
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
    assert!(observed.look(true).message.contains("d/a is missing"));
    fs::rename(dir.path().join("e"), dir.path().join("d")).unwrap();
    assert_eq!(observed.look(true).outcome, Outcome::Pass);
    fs::write(dir.path().join("SUMS"), "half a li").unwrap();
    assert_eq!(observed.look(true).outcome, Outcome::Fail);
    fs::write(dir.path().join("SUMS"), line("./d/a", &contents)).unwrap();
    assert_eq!(observed.look(true).outcome, Outcome::Pass);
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
    let before = observed.look(true).activity;
    let first_retry_is_over = Instant::now() + Duration::from_secs(3);
    while Instant::now() < first_retry_is_over {
        let look = observed.look(true);
        assert_eq!((look.outcome, look.activity), (Outcome::Fail, before));
        std::thread::sleep(Duration::from_millis(50));
    }
    file.write_all_at(&[7; 10], 0).unwrap();
    let look = observed.look(true);
    assert_ne!(look.activity, before);
    assert!(
        look.message.contains("a is still being written"),
        "{look:?}"
    );

    // It stays open, so no event tells that it is done.
    file.write_all_at(&vec![7; LARGE], 0).unwrap();
    observed.until(Outcome::Pass, "");
}

#[test]
fn a_change_in_an_ignored_file_is_activity() {
    let dir = tempdir().unwrap();
    let mut log = File::create(dir.path().join("a.log")).unwrap();
    let mut observed = Observed::new(Spec {
        ignore: vec!["*.log".into()],
        ..marked(dir.path())
    });
    let before = observed.look(false).activity;
    assert_eq!(observed.look(false).activity, before);
    log.write_all(b"more").unwrap();
    assert_ne!(observed.look(false).activity, before);
}

#[test]
fn a_flood_of_events_that_overflows_inotify_loses_nothing() {
    let (dir, spec) = listed(&line("a", &vec![7; LARGE]));
    let mut observed = Observed::new(spec);
    observed.until(Outcome::Fail, "a is missing");
    observed.settle();
    // The worker reads no events while it is handing over a look.
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    observed
        .dataset
        .look(false, move |_| _ = (entered.send(()), released.recv()));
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
}

#[test]
fn looks_do_not_pile_up_behind_one_that_hangs_and_dropping_does_not_wait_for_it() {
    let dir = tempdir().unwrap();
    let mut observed = Observed::new(marked(dir.path()));
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    observed
        .dataset
        .look(false, move |_| _ = (entered.send(()), released.recv()));
    has_entered.recv_timeout(PATIENCE).unwrap();
    let waiting = Arc::new(());
    for _ in 0..100 {
        let held = waiting.clone();
        observed.dataset.look(false, move |_| drop(held));
    }
    assert_eq!(Arc::strong_count(&waiting), 2);

    let Observed { dataset, wakes } = observed;
    drop(dataset);
    drop(release);
    assert_eq!(
        wakes.recv_timeout(PATIENCE),
        Err(RecvTimeoutError::Disconnected)
    );
}

/// `top/allowed/data` is the dataset, and `top/secret` is outside.
fn confined() -> (TempDir, Spec) {
    let top = tempdir().unwrap();
    fs::create_dir_all(top.path().join("allowed/data")).unwrap();
    fs::create_dir(top.path().join("secret")).unwrap();
    fs::write(top.path().join("secret/_SUCCESS"), "a").unwrap();
    let allowed_roots = Some(vec![top.path().join("allowed")]);
    let spec = Spec {
        allowed_roots,
        ..marked(&top.path().join("allowed/data"))
    };
    (top, spec)
}

#[test]
fn nothing_outside_the_allowed_roots_is_read_or_shown_to_exist() {
    for outside in ["secret", "absent"] {
        let (top, spec) = confined();
        let outside = top.path().join(outside);
        let file = outside.join("_SUCCESS");
        let refuses = |spec: Spec| {
            let look = Observed::new(spec).look(true);
            assert_eq!(look.outcome, Outcome::Unusable, "{look:?}");
            assert!(
                look.message.contains("--allow-path") && look.message.contains("hostPaths"),
                "{look:?}"
            );
        };
        refuses(Spec {
            path: outside.clone(),
            ..spec.clone()
        });
        refuses(Spec {
            path: outside.join("../allowed/data"),
            ..spec.clone()
        });
        refuses(Spec {
            manifest: Some(file.clone()),
            ..spec.clone()
        });
        refuses(Spec {
            allowed_roots: Some(Vec::new()),
            ..spec.clone()
        });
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
            refuses(Spec {
                manifest: manifest.map(Into::into),
                ..spec.clone()
            });
            fs::remove_file(spec.path.join(name)).unwrap();
        }
    }
}

#[test]
fn links_that_end_inside_an_allowed_root_are_followed_and_a_root_may_be_one() {
    let (top, spec) = confined();
    fs::write(top.path().join("allowed/done"), "").unwrap();
    symlink("../done", spec.path.join("_SUCCESS")).unwrap();
    symlink("allowed", top.path().join("alias")).unwrap();
    let outcome = |spec| Observed::new(spec).look(true).outcome;
    assert_eq!(
        outcome(Spec {
            path: top.path().join("alias/data"),
            ..spec.clone()
        }),
        Outcome::Pass
    );
    assert_eq!(
        outcome(Spec {
            allowed_roots: Some(vec![top.path().join("alias")]),
            ..spec.clone()
        }),
        Outcome::Pass
    );
    assert_eq!(
        outcome(Spec {
            path: top.path().join("allowed/not/yet"),
            ..spec
        }),
        Outcome::Fail
    );
}

#[test]
fn swapping_a_directory_for_a_link_never_lets_a_look_outside() {
    let (top, spec) = confined();
    let (data, link) = (spec.path.clone(), top.path().join("allowed/link"));
    symlink("../secret", &link).unwrap();
    let mut observed = Observed::new(spec);
    let done = AtomicBool::new(false);
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            while !done.load(Ordering::Relaxed) {
                renameat_with(CWD, &data, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        let outcomes = (0..500).map(|_| observed.look(true).outcome).collect();
        done.store(true, Ordering::Relaxed);
        outcomes
    });
    assert!(!outcomes.contains(&Outcome::Pass));
}

/// The outcome for a marked dataset with one file, whose ctime is `age` seconds ago.
fn judged(
    quiet_for: Option<u64>,
    age: i64,
    unchanged_for: u64,
    changed_within: u64,
    temporary: bool,
) -> Outcome {
    let now = WallTime::now();
    let mut survey = Survey::default();
    let ctime = WallTime(now.0 - age * 1_000_000_000);
    survey.newest.offer(b"a", ctime);
    if temporary {
        survey.newest_maybe_unfinished.offer(b"a", ctime);
    }
    let spec = Spec {
        quiet_for: quiet_for.map(Duration::from_secs),
        ..marked(Path::new("/"))
    };
    let ages = Ages {
        now,
        at_least: Duration::from_secs(unchanged_for),
        newest_at_most: Duration::from_secs(changed_within),
    };
    judge(&Evidence {
        spec: &spec,
        survey: &survey,
        marker: Some(Ok(())),
        manifest: None,
        ages,
        stuck_for: None,
    })
    .outcome()
}

#[test]
fn a_name_that_only_might_be_temporary_does_not_hold_for_ever() {
    assert_eq!(judged(None, 29, 0, 99, true), Outcome::Fail);
    assert_eq!(judged(None, 31, 0, 99, true), Outcome::Pass);
}

#[test]
fn a_clock_that_disagrees_with_the_files_neither_hangs_nor_hurries_the_quiet_time() {
    assert_eq!(judged(Some(10), -3600, 9, 99, false), Outcome::Fail);
    assert_eq!(judged(Some(10), -3600, 11, 99, false), Outcome::Pass);
    assert_eq!(judged(Some(10), 3600, 0, 9, false), Outcome::Fail);
    assert_eq!(judged(Some(10), 3600, 0, 11, false), Outcome::Pass);
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_neither_whole_nor_flawed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, vec![7; LARGE]).unwrap();
    let digest = Sha256::digest(vec![7; LARGE]);
    let entry = manifest::Entry {
        path: b"a",
        proof: manifest::Proof::Checksum(Algorithm::Sha256),
        digest: &digest,
    };
    let stat = crate::fs::stat::Stat::of(&file).unwrap();
    let shrink = |_| file.as_file().set_len(10).is_ok();
    assert_eq!(
        verify::verify(file.as_file(), &stat, entry, &mut Vec::new(), shrink),
        verify::Finding::Interrupted
    );
}
