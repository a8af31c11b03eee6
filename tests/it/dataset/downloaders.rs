//! Real downloaders against a slow server: no gate passes before the last byte, and all do after it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::fixture::*;
use crate::support::*;

const NAMES: [&str; 3] = ["one.safetensors", "two.safetensors", "three.safetensors"];
/// With the pause after each, about 2 MB a second.
const CHUNK: usize = 16 * 1024;
const PAUSE: Duration = Duration::from_millis(8);
/// Longer than a file takes to count as settled, so the unfinished one gets read.
const STALL: Duration = Duration::from_secs(3);

/// Lets so many bytes through, slowly, and then holds the rest back until it is opened.
struct Valve {
    allowance: Mutex<usize>,
    opened: Condvar,
}

impl Valve {
    fn pour(&self, mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
        let mut chunk = [0; CHUNK];
        while let read @ 1.. = from.read(&mut chunk)? {
            let mut rest = &chunk[..read];
            while !rest.is_empty() {
                let mut allowance = self
                    .opened
                    .wait_while(self.allowance.lock().unwrap(), |left| *left == 0)
                    .unwrap();
                let allowed = rest.split_off(..rest.len().min(*allowance)).unwrap();
                *allowance -= allowed.len();
                drop(allowance);
                to.write_all(allowed)?;
                std::thread::sleep(PAUSE);
            }
        }
        Ok(())
    }

    fn open(&self) {
        *self.allowance.lock().unwrap() = usize::MAX;
        self.opened.notify_all();
    }
}

type Protocol = fn(&Path, &TcpStream, &Valve) -> io::Result<()>;

struct Server {
    address: SocketAddr,
    valve: Arc<Valve>,
    closed: Arc<AtomicBool>,
}

impl Server {
    fn start(protocol: Protocol, source: PathBuf, allowance: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let valve = Arc::new(Valve {
            allowance: Mutex::new(allowance),
            opened: Condvar::new(),
        });
        let server = Self {
            address: listener.local_addr().unwrap(),
            valve: valve.clone(),
            closed: Arc::default(),
        };
        let closed = server.closed.clone();
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !closed.load(Ordering::SeqCst))
            {
                let (source, valve) = (source.clone(), valve.clone());
                std::thread::spawn(move || protocol(&source, &stream, &valve));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        self.valve.open();
        // Wakes the thread that waits to accept.
        let _ = TcpStream::connect(self.address);
    }
}

fn http(source: &Path, mut stream: &TcpStream, valve: &Valve) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
    let (method, path) = (words.next().unwrap(), words.next().unwrap());
    let body = std::fs::read(source.join(&path[1..]))?;
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    if method == "GET" {
        valve.pour(&body[..], stream)
    } else {
        Ok(())
    }
}

/// An rsync daemon for one connection, as inetd would start it.
fn rsync(source: &Path, stream: &TcpStream, valve: &Valve) -> io::Result<()> {
    let config = source.with_file_name("rsyncd.conf");
    // As root it would otherwise turn into `nobody`, who may not enter the directory.
    let user = if rustix::process::geteuid().is_root() {
        "uid = 0\ngid = 0\n"
    } else {
        ""
    };
    std::fs::write(
        &config,
        format!(
            "use chroot = no\nreverse lookup = no\nlog file = /dev/null\n{user}[data]\npath = {}\n",
            source.display()
        ),
    )?;
    let (ours, theirs) = UnixStream::pair()?;
    let mut daemon = tool("rsync")
        .args(["--daemon", "--config"])
        .arg(config)
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    let poured = std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &*stream, &mut &ours).and(ours.shutdown(Shutdown::Both)));
        valve
            .pour(&ours, stream)
            .and(stream.shutdown(Shutdown::Both))
    });
    daemon.wait().and(poured)
}

/// `more` gives the downloader's own gates, beside the checksums and shard lengths that suit all.
fn never_early(
    protocol: Protocol,
    downloader: impl Fn(SocketAddr) -> Command,
    more: impl Fn(usize) -> Value,
) {
    let (source, data) = (Data::new(), Data::new());
    let contents = [1, 2, 3].map(|seed| shard(&noise(seed, 3 * LARGE)));
    let files: Vec<_> = NAMES
        .into_iter()
        .zip(contents.iter().map(Vec::as_slice))
        .collect();
    files
        .iter()
        .for_each(|(name, contents)| source.write(name, contents));
    let total: usize = contents.iter().map(Vec::len).sum();
    // Too early, as when a tool copies it ahead of the parts.
    data.write("_SUCCESS", "");
    data.write("../names", NAMES.join("\n"));
    source.list(&files);
    index(&source, &NAMES);
    for manifest in ["SUMS", "model.safetensors.index.json"] {
        std::fs::rename(source.path(manifest), data.top().join(manifest)).unwrap();
    }
    let gates = [
        json!({"manifest": data.top().join("SUMS")}),
        json!({"manifest": data.top().join("model.safetensors.index.json")}),
        more(total),
    ];
    let waits = gates.each_ref().map(|fields| data.wait(fields));
    waits
        .iter()
        .for_each(|waiting| drop(waiting.await_log("Fail")));

    let server = Server::start(protocol, source.root(), total - 1);
    let download = downloader(server.address).current_dir(data.root()).start();
    let none_passes = || {
        assert!(download.is_running(), "the download ended early");
        gates
            .iter()
            .for_each(|fields| drop(data.check(fields).exits(1)));
        waits.iter().all(Process::is_running)
    };
    eventually("all but the last byte to be sent", || {
        assert!(
            waits.iter().all(Process::is_running) && download.is_running(),
            "one ended early"
        );
        *server.valve.allowance.lock().unwrap() == 0
    });
    consistently("no gate passes without the last byte", STALL, none_passes);

    server.valve.open();
    for waiting in waits {
        waiting.wait().succeeds();
        assert!(
            files
                .iter()
                .all(|(name, contents)| std::fs::read(data.path(name)).unwrap() == *contents)
        );
    }
    download.wait().succeeds();
}

fn urls(address: SocketAddr) -> [String; 3] {
    NAMES.map(|name| format!("http://{address}/{name}"))
}

#[test]
fn curl_which_grows_each_file_under_its_final_name() {
    let curl = |address| {
        let mut curl = tool("curl");
        curl.args(["--disable", "--fail", "--silent", "--remote-name-all"])
            .args(urls(address));
        curl
    };
    // With no marker declared, `_SUCCESS` is a fourth file, and only the quiet time holds the gate.
    never_early(http, curl, |_| json!({"minFiles": 4}));
}

#[test]
fn aria2_which_sets_the_full_size_first() {
    let aria2 = |address| {
        let mut aria2 = tool("aria2c");
        aria2
            .args([
                "--no-conf",
                "--force-sequential",
                "--file-allocation=prealloc",
                "--no-file-allocation-limit=0",
            ])
            .args(urls(address));
        aria2
    };
    never_early(
        http,
        aria2,
        |total| json!({"marker": "_SUCCESS", "minSize": total}),
    );
}

#[test]
fn rclone_which_renames_a_partial_file() {
    let rclone = |address| {
        let mut rclone = tool("rclone");
        rclone
            .args([
                "--config=",
                "copy",
                "--no-traverse",
                "--files-from=../names",
                ":http:",
                ".",
            ])
            .arg(format!("--http-url=http://{address}"));
        rclone
    };
    never_early(
        http,
        rclone,
        |_| json!({"marker": "_SUCCESS", "minFiles": 3}),
    );
}

#[test]
fn rsync_which_renames_a_hidden_file() {
    let client = |address| {
        let mut rsync = tool("rsync");
        rsync.args([
            "--archive",
            "--preallocate",
            &format!("rsync://{address}/data/"),
            ".",
        ]);
        rsync
    };
    never_early(
        rsync,
        client,
        |_| json!({"marker": "_SUCCESS", "minFiles": 3}),
    );
}
