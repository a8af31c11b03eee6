//! Just enough HTTP/1.1 for the test servers, which need to misbehave at the socket.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Percent-decoded, without the `?`.
    pub query: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// Path and query as they were sent.
    pub target: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The body, or null where it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        self.query
            .split('&')
            .any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    /// A patch of a Node's taints or annotations.
    pub fn is_node_patch(&self) -> bool {
        self.method == "PATCH" && self.path.starts_with("/api/v1/nodes/") && !self.is_status_patch()
    }

    /// A patch of conditions.
    pub fn is_status_patch(&self) -> bool {
        self.method == "PATCH" && self.path.ends_with("/status")
    }

    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut lines = reader
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next()?, words.next()?);
        let header = |line: String| {
            line.split_once(':')
                .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers = lines.filter_map(header).collect();
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let mut request = Self {
            method,
            path: path.to_owned(),
            query: pairs.join("&"),
            headers,
            body: String::new(),
            target,
        };
        let length = request
            .header("content-length")
            .map_or(Some(0), |length| length.parse().ok())?;
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        request.body = String::from_utf8_lossy(&body).into_owned();
        Some(request)
    }
}

pub fn write_head(
    mut stream: &TcpStream,
    status: u16,
    headers: &[(String, String)],
) -> io::Result<()> {
    let fields: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    stream.write_all(format!("HTTP/1.1 {status} \r\n{fields}\r\n").as_bytes())
}

pub fn write_response(
    mut stream: &TcpStream,
    status: u16,
    headers: &[(String, String)],
    body: &[u8],
) -> io::Result<()> {
    let length = ("content-length".to_owned(), body.len().to_string());
    write_head(stream, status, &[headers, &[length]].concat())?;
    stream.write_all(body)
}

/// Says nothing until the client gives up or the connection is cut.
pub fn hang(mut stream: &TcpStream) -> io::Result<()> {
    io::copy(&mut stream, &mut io::sink())?;
    hang_up()
}

/// What a handler returns to close its connection.
pub fn hang_up() -> io::Result<()> {
    Err(io::ErrorKind::ConnectionAborted.into())
}

/// A loopback listener with a thread for each connection. Dropping it closes them all.
pub struct Listener {
    pub address: SocketAddr,
    open: Arc<Mutex<HashMap<usize, TcpStream>>>,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(
        handle: impl Fn(Request, &TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self {
            address: socket.local_addr().unwrap(),
            open: Arc::default(),
            closed: Arc::default(),
        };
        let (open, closed, handle) = (
            listener.open.clone(),
            listener.closed.clone(),
            Arc::new(handle),
        );
        std::thread::spawn(move || {
            for (id, stream) in socket.incoming().flatten().enumerate() {
                if closed.load(Ordering::SeqCst) {
                    return;
                }
                let _ = stream.set_nodelay(true);
                open.lock().unwrap().insert(id, stream.try_clone().unwrap());
                let (open, handle) = (open.clone(), handle.clone());
                std::thread::spawn(move || {
                    let mut reader = BufReader::new(&stream);
                    while Request::read(&mut reader)
                        .is_some_and(|request| handle(request, &stream).is_ok())
                    {
                    }
                    open.lock().unwrap().remove(&id);
                });
            }
        });
        listener
    }

    pub fn cut_connections(&self) {
        for stream in self.open.lock().unwrap().values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the thread that waits to accept.
        let _ = TcpStream::connect(self.address);
        self.cut_connections();
    }
}
