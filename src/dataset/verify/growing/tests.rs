use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{LockResult, RwLockReadGuard};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{FallocateFlags, fallocate};

use super::*;
use crate::dataset::tests::EVENT_QUEUE;
use crate::dataset::verify::hash::hash;
use crate::digest::{Digest, Scheme};

const CHUNK: usize = 256 * 1024;
const CHUNKS: usize = 24;
const SIZE: u64 = (CHUNK * CHUNKS) as u64;
const TEMPORARY: Trust = Trust::UntilClosed { closes: 1 };

/// A writer, and a follower of its file.
struct Download {
    growing: Growing,
    trust: Trust,
    right: Vec<u8>,
    digest: blake3::Hash,
    path: PathBuf,
    writer: Option<File>,
    _dir: tempfile::TempDir,
    _no_flood: LockResult<RwLockReadGuard<'static, ()>>,
}

impl Download {
    fn begin(trust: Trust) -> Self {
        Self::begin_on(trust, true)
    }

    fn begin_on(trust: Trust, local: bool) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut right = vec![0; SIZE as usize];
        blake3::Hasher::new().finalize_xof().fill(&mut right);
        let path = dir.path().join("a");
        let download = Self {
            growing: Growing::default(),
            trust,
            digest: blake3::hash(&right),
            right,
            writer: Some(File::create(&path).unwrap()),
            path,
            _dir: dir,
            _no_flood: EVENT_QUEUE.read(),
        };
        download.follow(local);
        download
    }

    fn with_wanted<T>(&self, work: impl FnOnce(File, &Stat, &Wanted) -> T) -> T {
        let file = File::open(&self.path).unwrap();
        let stat = Stat::of(&file).unwrap();
        let (scheme, bytes) = (Scheme::Blake3, self.digest.as_bytes());
        let wanted = Wanted {
            digests: vec![Digest::new(scheme, bytes)],
            ..Wanted::default()
        };
        work(file, &stat, &wanted)
    }

    fn follow(&self, local: bool) {
        self.with_wanted(|file, stat, wanted| {
            self.growing
                .follow(file, stat, wanted.clone(), self.trust, local)
        });
    }

    fn writer(&mut self) -> &File {
        let open = || File::options().write(true).open(&self.path).unwrap();
        self.writer.get_or_insert_with(open)
    }

    fn write(&mut self, chunks: impl IntoIterator<Item = usize>) {
        for at in chunks.into_iter().map(|chunk| chunk * CHUNK) {
            let bytes = self.right[at..][..CHUNK].to_vec();
            self.writer().write_all_at(&bytes, at as u64).unwrap();
        }
    }

    fn spoil(&mut self, chunks: impl IntoIterator<Item = usize>) {
        for at in chunks.into_iter().map(|chunk| (chunk * CHUNK) as u64) {
            self.writer().write_all_at(&[7; CHUNK], at).unwrap();
        }
    }

    fn close(&mut self) {
        self.writer = None;
    }

    #[track_caller]
    fn await_hashed(&self, bytes: u64) {
        let began = Instant::now();
        let hashed = || {
            let followed = lock(&self.growing.0).values().next().cloned();
            followed.map_or(0, |followed| lock(&followed.state).hashed())
        };
        while hashed() != bytes {
            assert!(began.elapsed().as_secs() < 60, "hashed {:?}", hashed());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Holds the finding to a plain comparison of the file. Gives how much was read to reach it.
    #[track_caller]
    fn verify(&self) -> u64 {
        let read = AtomicU64::new(0);
        let finding = self.with_wanted(|file, stat, wanted| {
            let reader = &mut Reader::default();
            let count = |bytes| {
                read.fetch_add(bytes, Relaxed);
                true
            };
            let opened = Opened {
                file: &file,
                stat,
                carry_on: &count,
            };
            let finding = self.growing.finish(opened, wanted, reader);
            finding.unwrap_or_else(|| hash(opened, wanted, reader))
        });
        let whole = fs::read(&self.path).unwrap() == self.right;
        assert_eq!(finding == Finding::Whole, whole, "{finding:?}");
        read.into_inner()
    }

    fn written_and_hashed(trust: Trust) -> Self {
        let mut download = Self::begin(trust);
        download.write(0..CHUNKS);
        download.await_hashed(SIZE);
        download
    }
}

#[test]
fn a_followed_file_is_not_read_again_after_its_rename_or_new_times() {
    let mut download = Download::written_and_hashed(TEMPORARY);
    download.close();
    let renamed = download.path.with_file_name("b");
    fs::rename(&download.path, &renamed).unwrap();
    download.path = renamed;
    assert_eq!(download.verify(), 0);

    let long_ago = SystemTime::UNIX_EPOCH;
    let times = fs::FileTimes::new()
        .set_accessed(long_ago)
        .set_modified(long_ago);
    File::open(&download.path)
        .unwrap()
        .set_times(times)
        .unwrap();
    assert_eq!(download.verify(), 0);
}

/// That is how a write through a mapping looks, if a `chmod` follows it.
#[test]
fn a_matched_file_whose_mtime_moves_forward_is_read_again() {
    for trust in [TEMPORARY, Trust::Declared] {
        let mut download = Download::written_and_hashed(trust);
        download.close();
        assert_eq!(download.verify(), 0);
        let later = SystemTime::now() + Duration::from_secs(1);
        let times = fs::FileTimes::new().set_accessed(later).set_modified(later);
        let file = File::open(&download.path).unwrap();
        file.set_times(times).unwrap();
        assert_eq!(download.verify(), SIZE);
    }
}

#[test]
fn hashing_waits_short_of_a_hole_until_it_is_filled() {
    for reserve in [false, true] {
        let mut download = Download::begin(TEMPORARY);
        if reserve {
            fallocate(download.writer(), FallocateFlags::empty(), 0, SIZE).unwrap();
        }
        download.write([CHUNKS - 1]);
        download.write(0..16);
        download.await_hashed(2 << 20);
        download.write(16..CHUNKS);
        download.await_hashed(SIZE);
        download.close();
        assert_eq!(download.verify(), 0);
    }
}

#[test]
fn a_hash_that_does_not_match_is_not_held_against_the_file() {
    for trust in [TEMPORARY, Trust::Declared] {
        let mut download = Download::begin(trust);
        download.spoil([0]);
        download.write(1..CHUNKS);
        download.await_hashed(SIZE);
        download.write([0]);
        download.close();
        assert_eq!(download.verify(), SIZE);
    }
}

#[test]
fn a_temporary_file_that_is_written_after_a_close_is_read_again() {
    for still_open in [false, true] {
        let mut download = Download::written_and_hashed(TEMPORARY);
        download.close();
        download.spoil([0]);
        download.writer.take_if(|_| !still_open);
        assert_eq!(download.verify(), SIZE);
    }
}

#[test]
fn a_temporary_file_is_read_again_unless_exactly_its_writers_close_was_seen() {
    let mut download = Download::written_and_hashed(TEMPORARY);
    assert_eq!(download.verify(), SIZE);

    download = Download::written_and_hashed(TEMPORARY);
    download.close();
    watch::flush();
    download.writer();
    download.close();
    assert_eq!(download.verify(), SIZE);
}

/// A real overflow would reach the watches of every other test in the process.
#[test]
fn a_temporary_file_is_read_again_if_events_were_lost() {
    let mut download = Download::written_and_hashed(TEMPORARY);
    let followed = lock(&download.growing.0).values().next().cloned().unwrap();
    lock(&followed.events).note(Change::Lost, &followed.file);
    download.close();
    assert_eq!(download.verify(), SIZE);
}

#[test]
fn where_inotify_is_blind_only_append_only_files_are_followed() {
    let download = Download::begin_on(TEMPORARY, false);
    assert!(lock(&download.growing.0).is_empty());

    let mut download = Download::begin_on(Trust::Declared, false);
    download.write(0..CHUNKS);
    download.await_hashed(SIZE);
    assert_eq!(download.verify(), 0);
    download.spoil([0]);
    assert_eq!(download.verify(), SIZE);
}

#[test]
fn an_append_only_file_may_be_closed_and_resumed() {
    let mut download = Download::begin(Trust::Declared);
    download.write(0..8);
    download.close();
    download.write(8..CHUNKS);
    download.await_hashed(SIZE);
    download.close();
    assert_eq!(download.verify(), 0);
}

#[test]
fn a_file_that_shrinks_is_hashed_afresh_however_quickly_it_grows_back() {
    for trust in [TEMPORARY, Trust::Declared] {
        let mut download = Download::written_and_hashed(trust);
        let followed = lock(&download.growing.0).values().next().cloned().unwrap();
        let unseen = lock(&followed.state);
        download.writer().set_len(0).unwrap();
        download.spoil(0..CHUNKS);
        drop(unseen);
        download.close();
        assert!(download.verify() >= SIZE);

        let mut download = Download::written_and_hashed(trust);
        download.writer().set_len(SIZE / 2).unwrap();
        download.await_hashed(0);
        download.spoil([0]);
        download.write(CHUNKS / 2..CHUNKS);
        download.close();
        assert!(download.verify() >= SIZE);
    }
}

#[test]
fn a_file_that_is_cut_short_between_two_looks_is_read_again_though_it_ends_as_before() {
    for trust in [TEMPORARY, Trust::Declared] {
        let mut download = Download::written_and_hashed(trust);
        let followed = lock(&download.growing.0).values().next().cloned().unwrap();
        let unseen = lock(&followed.state);
        download.writer().set_len(SIZE / 2).unwrap();
        watch::flush();
        download.spoil([CHUNKS / 2]);
        download.write(CHUNKS / 2 + 1..CHUNKS);
        drop(unseen);
        download.close();
        assert_eq!(download.verify(), SIZE);
    }
}

#[test]
fn a_file_that_is_begun_again_with_holes_is_read_again_though_no_event_tells() {
    let mut download = Download::begin_on(Trust::Declared, false);
    download.write(0..CHUNKS);
    download.await_hashed(SIZE);
    let followed = lock(&download.growing.0).values().next().cloned().unwrap();
    let unseen = lock(&followed.state);
    download.writer().set_len(0).unwrap();
    download.write([0, CHUNKS - 1]);
    drop(unseen);
    assert_eq!(download.verify(), SIZE);
}

/// A write through a mapping causes no event, and its close may be long in coming.
#[test]
fn a_temporary_file_that_someone_else_has_opened_is_read_again_unless_that_was_a_reader() {
    let mut download = Download::written_and_hashed(TEMPORARY);
    let _other = File::options().write(true).open(&download.path).unwrap();
    download.close();
    assert_eq!(download.verify(), SIZE);

    let mut download = Download::written_and_hashed(TEMPORARY);
    fs::read(&download.path).unwrap();
    download.close();
    assert_eq!(download.verify(), 0);
}

#[test]
fn a_file_that_is_written_after_it_matched_is_read_again() {
    for trust in [TEMPORARY, Trust::Declared] {
        let mut download = Download::written_and_hashed(trust);
        download.close();
        assert_eq!(download.verify(), 0);
        download.spoil([0]);
        assert_eq!(download.verify(), SIZE);
    }
}

#[test]
fn a_deleted_file_is_let_go() {
    let download = Download::written_and_hashed(TEMPORARY);
    let followed = Arc::downgrade(lock(&download.growing.0).values().next().unwrap());
    fs::remove_file(&download.path).unwrap();
    let began = Instant::now();
    while followed.strong_count() > 0 {
        assert!(began.elapsed().as_secs() < 60);
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Each writer keeps to the one assumption: it never puts wrong bytes where right ones have been,
/// except in a temporary file that it has closed.
#[test]
fn whatever_a_writer_does_the_finding_is_that_of_the_final_file() {
    let (mut spared, mut spoilt) = (0, 0);
    for seed in 0..120 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let trust = [TEMPORARY, Trust::Declared][random.usize(..2)];
        let mut download = Download::begin(trust);
        // What each chunk has been, and whether it still needs writing.
        let (mut was_right, mut due) = ([false; CHUNKS], [true; CHUNKS]);
        let mut was_closed = false;
        for _ in 0..random.usize(2..16) {
            let chunk = random.usize(..CHUNKS);
            let chunks = match random.u8(..16) {
                0..=6 => (0..CHUNKS).filter(|&at| due[at]).take(6).collect(),
                7 | 8 => vec![chunk],
                9 | 10 => {
                    let chunk = random.usize(..=chunk);
                    if !was_right[chunk] || (was_closed && trust == TEMPORARY) {
                        download.spoil([chunk]);
                        due[chunk] = random.bool();
                    }
                    vec![]
                }
                11 => {
                    download.writer().set_len((chunk * CHUNK) as u64).unwrap();
                    due[chunk..].fill(true);
                    vec![]
                }
                12 | 13 => {
                    download.writer();
                    download.close();
                    was_closed = true;
                    vec![]
                }
                14 => {
                    let flags = [FallocateFlags::empty(), FallocateFlags::KEEP_SIZE];
                    fallocate(download.writer(), flags[random.usize(..2)], 0, SIZE).unwrap();
                    vec![]
                }
                _ => {
                    let other = download.path.with_file_name("other");
                    download.writer = Some(File::create(&other).unwrap());
                    fs::rename(other, &download.path).unwrap();
                    download.follow(true);
                    (was_right, due, was_closed) = ([false; CHUNKS], [true; CHUNKS], false);
                    vec![]
                }
            };
            for chunk in chunks {
                download.write([chunk]);
                (was_right[chunk], due[chunk]) = (true, false);
            }
            // Not a wait for anything: it varies how far the follower has come.
            std::thread::sleep(Duration::from_millis(random.u64(..12)));
        }
        download.write((0..CHUNKS).filter(|&at| due[at]));
        download.close();
        spared += u32::from(download.verify() < SIZE);
        spoilt += u32::from(fs::read(&download.path).unwrap() != download.right);
    }
    assert!(spared > 0 && spoilt > 0, "{spared} spared, {spoilt} spoilt");
}
