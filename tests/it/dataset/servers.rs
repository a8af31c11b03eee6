//! Slow servers for real downloaders, which stop after so many bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::support::*;

/// The files that the tests download.
pub const NAMES: [&str; 3] = ["one.safetensors", "two.safetensors", "three.safetensors"];
/// With the pause after each, about 2 MB a second.
const CHUNK: usize = 16 * 1024;
const PAUSE: Duration = Duration::from_millis(8);

/// Lets so many bytes through, slowly, and then holds the rest back until it is opened.
pub struct Valve {
    allowance: Mutex<usize>,
    opened: Condvar,
    /// The server is gone, and sends no more.
    cut: AtomicBool,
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
                if self.cut.load(Ordering::SeqCst) {
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                let allowed = rest.split_off(..rest.len().min(*allowance)).unwrap();
                *allowance -= allowed.len();
                drop(allowance);
                to.write_all(allowed)?;
                std::thread::sleep(PAUSE);
            }
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        *self.allowance.lock().unwrap() == 0
    }

    pub fn open(&self) {
        *self.allowance.lock().unwrap() = usize::MAX;
        self.opened.notify_all();
    }
}

/// Serves a directory over one connection.
pub trait Protocol:
    Fn(&Path, &TcpStream, &Valve) -> io::Result<()> + Copy + Send + 'static
{
}

impl<F: Fn(&Path, &TcpStream, &Valve) -> io::Result<()> + Copy + Send + 'static> Protocol for F {}

pub struct Server {
    pub address: SocketAddr,
    pub valve: Arc<Valve>,
}

impl Server {
    pub fn start(protocol: impl Protocol, source: PathBuf, allowance: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let valve = Arc::new(Valve {
            allowance: Mutex::new(allowance),
            opened: Condvar::new(),
            cut: AtomicBool::new(false),
        });
        let server = Self {
            address: listener.local_addr().unwrap(),
            valve: valve.clone(),
        };
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !valve.cut.load(Ordering::SeqCst))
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
        self.valve.cut.store(true, Ordering::SeqCst);
        self.valve.open();
        // Wakes the thread that waits to accept.
        let _ = TcpStream::connect(self.address);
    }
}

pub fn urls(address: SocketAddr) -> [String; 3] {
    NAMES.map(|name| format!("http://{address}/{name}"))
}

pub fn http(source: &Path, mut stream: &TcpStream, valve: &Valve) -> io::Result<()> {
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
pub fn rsync(source: &Path, stream: &TcpStream, valve: &Valve) -> io::Result<()> {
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

/// Passes each connection on to another server, and slows what comes back.
pub fn relay(upstream: SocketAddr) -> impl Protocol {
    move |_: &Path, client: &TcpStream, valve: &Valve| {
        let server = TcpStream::connect(upstream)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ = io::copy(&mut &*client, &mut &server);
                server.shutdown(Shutdown::Both)
            });
            let poured = valve.pour(&server, client);
            client.shutdown(Shutdown::Both).and(poured)
        })
    }
}
