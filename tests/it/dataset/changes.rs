//! Files that change while, or after, they are verified, and changes that metadata does not show.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::inotify;

use super::fixture::*;
use crate::support::*;

/// Calls `write` over and over for as long as `during` runs.
fn while_writing(pause: Duration, mut write: impl FnMut() + Send, during: impl FnOnce()) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                write();
                std::thread::sleep(pause);
            }
        });
        let _done = SetOnDrop(&done);
        during();
    });
}

/// Maps `path` as `m` and runs `script`, in which `wait_for(NAME)` waits for a file in `signals`.
fn with_mapping(path: &Path, size: usize, signals: &Path, script: &str) -> Process {
    let prelude = format!(
        "import mmap, os, sys, time
def wait_for(name):
    print('waiting for', name, flush=True)
    while not os.path.exists(os.path.join(sys.argv[2], name)): time.sleep(0.02)
fd = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.posix_fallocate(fd, 0, {size})
m = mmap.mmap(fd, {size})
"
    );
    let mut python = tool("python-formats");
    python
        .arg("-c")
        .arg(prelude + script)
        .arg(path)
        .arg(signals);
    python.start()
}

/// The binary, to which every filesystem says that it is NFS.
fn nodegate_on_nfs() -> Command {
    let mut strace = tool("strace");
    strace
        .args(["-f", "-qq", "-o", "/dev/null", "--trace=fstatfs"])
        .arg("--inject=fstatfs:poke_exit=@arg2=6969000000000000")
        .arg(nodegate().get_program());
    strace
}

#[test]
fn a_file_that_is_deleted_after_it_was_hashed_in_the_first_scan_is_missed() {
    const FILES: usize = 800;
    const SIZE: usize = 200_000;
    let data = Data::new();
    let digest = sha256(&[0; SIZE]);
    let mut list = String::new();
    for number in 0..FILES {
        let file = File::create(data.path(format!("d/{number}"))).unwrap();
        file.set_len(SIZE as u64).unwrap();
        list += &format!("{digest}  d/{number}\n");
    }
    data.write("SUMS", &list);
    let fields = json!({"manifest": "SUMS", "manifestSha256": sha256(list.as_bytes())});
    // If the scan ends before this thread can stop it, the round proves nothing.
    let (waiting, name) = eventually_some("a scan to be caught halfway", || {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&events, data.path("d"), inotify::WatchFlags::CLOSE_NOWRITE).unwrap();
        let waiting = data.wait(&fields);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&events, &mut buffer);
        let hashed = loop {
            if let Some(name) = reader.next().unwrap().file_name() {
                break format!("d/{}", name.to_str().unwrap());
            }
        };
        waiting.signal(Signal::STOP);
        let halfway = waiting.is_running() && bytes_read(&waiting) < FILES * SIZE * 9 / 10;
        halfway.then_some((waiting, hashed))
    });
    data.remove(&name);
    waiting.signal(Signal::CONT);
    waiting.await_log(&format!("{name} is missing"));
}

#[test]
fn a_preallocated_shard_with_its_header_is_not_complete_while_it_is_being_filled() {
    let data = Data::new();
    let unfilled = shard(&[0; LARGE]);
    data.write("_SUCCESS", "");
    let mut fields = index(&data, &["m.safetensors"]);
    data.write("m.safetensors", &unfilled);
    let file = File::options().write(true).open(data.path("m.safetensors"));
    let (file, mut offset) = (file.unwrap(), 1000);
    let fill = || {
        offset += 1;
        file.write_all_at(b"x", offset).unwrap();
    };
    let alone = fields.clone();
    fields["marker"] = "_SUCCESS".into();
    let mut waits = Vec::new();
    while_writing(Duration::from_millis(1500), fill, || {
        let written = || fs::metadata(data.path("m.safetensors")).unwrap().modified();
        eventually("a pause in the writing", || {
            written().unwrap().elapsed().unwrap_or_default() > Duration::from_millis(1100)
        });
        waits = vec![data.wait(&alone), data.wait(&fields)];
        consistently("they wait", Duration::from_secs(4), || {
            waits.iter().all(Process::is_running)
        });
    });
    let with_marker = waits.pop().unwrap();
    data.passes(&json!({"manifest": alone["manifest"], "quietFor": "0s"}));
    with_marker.await_log("has no checksum, and has not yet been quiet for 10s");
    data.write("_SUCCESS", "");
    with_marker.wait().succeeds();
    waits[0].wait().succeeds().says("1 by name and format");
}

#[test]
fn a_verified_file_that_changes_through_a_mapping_is_read_again_when_it_is_closed() {
    let data = Data::new();
    let mut gate = data.gate(&data.list(&[("a", &[7; LARGE])]));
    let other = json!({"file": data.top().join("other"), "interval": "50ms"});
    gate["checks"].as_array_mut().unwrap().push(other);
    let script = "m[:] = bytes([7]) * len(m)\nwait_for('spoil')\nm[:3] = b'bad'";
    let writer = with_mapping(&data.path("a"), LARGE, data.top(), script);
    writer.await_log("waiting for spoil");
    let waiting = wait_for(&gate);
    waiting.await_log("1 of 1 file verified");

    data.write("../spoil", "");
    writer.wait().succeeds();
    data.write("../other", "");
    waiting.await_log("a does not match");
    data.write("a", [7; LARGE]);
    waiting.wait().succeeds();
}

#[test]
fn a_file_in_memory_that_is_filled_through_a_mapping_is_not_quiet() {
    const SIZE: usize = 64 << 20;
    let (data, memory) = (Data::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    // Reading a page first maps it writable, so the write that follows changes no metadata.
    let script = "wait_for('begin')
for page in range(0, len(m), 4096):
    m[page] += 1
    if not os.path.exists(os.path.join(sys.argv[2], 'hurry')): time.sleep(0.02)";
    let path = memory.path().join("a");
    let writer = with_mapping(&path, SIZE, data.top(), script);
    writer.await_log("waiting for begin");
    data.write("../begin", "");
    let age = || fs::metadata(&path).unwrap().modified().unwrap().elapsed();
    eventually("its times to be old", || {
        age().unwrap_or_default() > Duration::from_secs(4)
    });
    let waiting = data.wait(&json!({"path": memory.path(), "minSize": SIZE, "quietFor": "3s"}));
    consistently("it waits", Duration::from_secs(5), || waiting.is_running());
    data.write("../hurry", "");
    waiting.wait().succeeds();
}

#[test]
fn on_a_network_filesystem_only_the_quiet_that_was_watched_counts() {
    let data = Data::new();
    data.write("a", "a");
    let fields = json!({"minFiles": 1, "quietFor": "3s"});
    // From here on, the file's times claim that it is quiet, as under a clock that is behind.
    data.wait(&fields).wait().succeeds();
    let began = Instant::now();
    data.check_with(nodegate_on_nfs(), &fields).succeeds();
    assert!(began.elapsed() >= Duration::from_secs(3));

    let gate = data.gate(&json!({"minFiles": 1, "quietFor": "1h"}));
    let checking = nodegate_on_nfs()
        .args(["check", "-"])
        .start_with_input(&gate.to_string());
    let grow = || data.write("a", "more");
    while_writing(Duration::from_millis(100), grow, || {
        checking.wait().exits(1).says("has not yet been quiet");
    });
}

#[test]
fn a_file_that_is_written_and_closed_over_and_over_fails_and_is_no_longer_read() {
    let data = Data::new();
    let mut gate = data.gate(&data.list(&[("a", b"a")]));
    let file = File::create(data.path("a")).unwrap();
    file.set_len(1 << 40).unwrap();
    let write = || {
        let file = File::options().write(true).open(data.path("a")).unwrap();
        file.write_all_at(b"a", 0).unwrap();
    };
    while_writing(Duration::from_millis(200), write, || {
        let waiting = wait_for(&gate);
        let mut last = (0, Instant::now());
        eventually("the reading to stop", || {
            let read = bytes_read(&waiting);
            if read > last.0 + LARGE {
                last = (read, Instant::now());
            }
            last.1.elapsed() > Duration::from_secs(3)
        });
        gate["timeout"] = "2s".into();
        let timed_out = wait_for(&gate).wait().exits(1);
        timed_out.says("a is still being written");
    });
}

#[test]
fn a_continuous_gate_holds_again_for_a_listed_file_that_keeps_changing() {
    let data = Data::new();
    let contents = noise(1, LARGE);
    data.write("a", &contents);
    let mut gate = data.gate(&data.list(&[("a", &contents)]));
    gate["mode"] = "continuous".into();
    let node = Node::builder().gated("data", gate).create();
    let _agent = Agent::on(&node).allow_path(data.top()).start();
    node.await_reason("data", "Released");
    let file = File::options().write(true).open(data.path("a")).unwrap();
    file.set_len(1 << 40).unwrap();
    let write = || {
        let file = File::options().write(true).open(data.path("a")).unwrap();
        file.write_all_at(b"a", 0).unwrap();
    };
    while_writing(Duration::from_millis(20), write, || {
        node.await_state("a taint", |state| !state.taints().is_empty());
    });
    data.write("a", &contents);
    node.await_state("no taint", |state| state.taints().is_empty());
}

#[test]
fn a_marker_must_be_a_regular_file_or_a_link_to_one() {
    let data = Data::new();
    fs::create_dir(data.path("directory")).unwrap();
    let mut mkfifo = Command::new("mkfifo");
    mkfifo.arg(data.path("fifo")).run().succeeds();
    let _socket = std::os::unix::net::UnixListener::bind(data.path("socket")).unwrap();
    data.link("device", "/dev/null");
    for name in ["directory", "fifo", "socket", "device"] {
        let cause = format!("the marker {name} is not a regular file");
        data.fails(&json!({"marker": name}), &cause);
    }
    data.write("../done", "");
    data.link("link", "../done");
    data.passes(&json!({"marker": "link"}));
}

#[test]
fn many_datasets_share_few_descriptors_and_a_shortage_is_not_their_failure() {
    let limited = |descriptors: u32| {
        let mut prlimit = Command::new("prlimit");
        prlimit.arg(format!("--nofile={descriptors}"));
        prlimit.arg(nodegate().get_program());
        prlimit
    };
    let data = Data::new();
    let mut gates = json!({});
    for gate in 0..8 {
        let check = |check| {
            let name = format!("{gate}/{check}");
            data.write(format!("{name}/a"), "a");
            data.write(format!("{name}/SUMS"), format!("{}  a\n", sha256(b"a")));
            data.link(&format!("{name}/_SUCCESS"), data.top().join("done"));
            json!({"dataset": {"path": data.path(name), "manifest": "SUMS", "marker": "_SUCCESS"}})
        };
        gates[format!("g{gate}")] = json!({"checks": Vec::from_iter((0..16).map(check))});
    }
    let waiting = limited(256)
        .args(["wait", "-"])
        .start_with_input(&json!({"gates": gates}).to_string());
    eventually("each to wait for its marker", || {
        waiting.stdout().matches("_SUCCESS is missing").count() >= 128
    });
    data.write("../done", "");
    waiting.wait().succeeds();

    data.write("deep/".repeat(64) + "a", "a");
    let output = data.check_with(limited(48), &json!({"minFiles": 1, "quietFor": "0s"}));
    output.exits(2).says("out of file descriptors");
}

#[test]
fn an_inspected_file_that_keeps_changing_lets_the_gate_time_out() {
    let data = Data::new();
    data.write("done", "");
    let mut gate = data.gate(&json!({"marker": "done", "inspect": true}));
    gate["timeout"] = "1s".into();
    let file = File::create(data.path("a.bin")).unwrap();
    file.set_len(1).unwrap();
    // Each scan is drawn out, so that the writer is sure to get a turn in it.
    let mut slowed = tool("strace");
    slowed
        .args(["-f", "-qq", "-o", "/dev/null", "--trace=getdents64"])
        .arg("--inject=getdents64:delay_exit=200ms")
        .arg(nodegate().get_program())
        .args(["wait", "-"]);
    let write = || file.write_all_at(b"a", 0).unwrap();
    while_writing(Duration::from_millis(1), write, || {
        let timed_out = slowed.run_with_input(&gate.to_string()).exits(1);
        timed_out.says("a.bin is still being written");
    });
}

#[test]
fn a_file_that_was_hashed_as_it_grew_is_read_again_when_a_mapping_changes_it() {
    const SIZE: usize = 4 << 20;
    let data = Data::new();
    let mut gate = data.gate(&data.list(&[("a.bin", &vec![b'a'; SIZE])]));
    let never = json!({"file": "/dev/null/never", "interval": "1h"});
    gate["checks"].as_array_mut().unwrap().push(never);
    let waiting = wait_for(&gate);
    let temporary = data.path("a.bin.0a1b2c3d.partial");
    let (file, path) = (File::create(&temporary).unwrap(), data.path("a.bin"));
    file.write_all_at(&vec![b'a'; SIZE], 0).unwrap();
    // The mapping is made now, as its fallocate sends an event.
    let script = "wait_for('verified'); m[0] = 0; wait_for('the end')";
    let writer = with_mapping(&temporary, SIZE, data.top(), script);
    writer.await_log("waiting for verified");
    eventually("the growing file to be read", || {
        let permissions = file.metadata().unwrap().permissions();
        file.set_permissions(permissions).unwrap();
        bytes_read(&waiting) >= SIZE
    });
    drop(file);
    fs::rename(temporary, path).unwrap();
    waiting.await_log("1 proved by checksum");
    fs::write(data.top().join("verified"), "").unwrap();
    waiting.await_log("a.bin does not match");
}

#[test]
fn a_manifest_that_is_replaced_by_a_copy_does_not_start_the_hashing_again() {
    let data = Data::new();
    let fields = data.list(&[("a", b"a")]);
    let file = File::create(data.path("a")).unwrap();
    file.set_len(1 << 40).unwrap();
    let waiting = data.wait(&fields);
    // The file is open for as long as one reading of it lasts.
    let opens = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    let await_more_reading = || {
        let before = bytes_read(&waiting);
        eventually("more to be read", || {
            bytes_read(&waiting) > before + (64 << 20)
        });
    };
    await_more_reading();
    inotify::add_watch(&opens, data.path("a"), inotify::WatchFlags::CLOSE_NOWRITE).unwrap();
    fs::copy(data.path("SUMS"), data.top().join("copy")).unwrap();
    fs::rename(data.top().join("copy"), data.path("SUMS")).unwrap();
    let is_reading = || rustix::io::ioctl_fionread(&opens).unwrap() == 0;
    consistently("the reading goes on", Duration::from_secs(2), is_reading);
    data.list(&[("a", b"b")]);
    eventually("another list to end the reading", || !is_reading());
}
