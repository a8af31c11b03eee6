//! A loopback HTTP server whose answer a test can change.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::wire::{self, Listener, Request};

#[derive(Clone, Debug)]
pub enum Answer {
    Respond {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// Accepts the request and never answers.
    Hang,
    /// Closes the connection without an answer.
    Close,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Respond {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn redirect(location: &str) -> Self {
        Self::from(302).header("location", location)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Respond { headers, .. } = &mut self {
            headers.push((name.to_owned(), value.to_owned()));
        }
        self
    }

    pub(super) fn write(&self, stream: &std::net::TcpStream) -> std::io::Result<()> {
        match self {
            Self::Respond {
                status,
                headers,
                body,
            } => wire::write_response(stream, *status, headers, body),
            Self::Hang => wire::hang(stream),
            Self::Close => wire::hang_up(),
        }
    }
}

/// A bare status.
impl From<u16> for Answer {
    fn from(status: u16) -> Self {
        Self::new(status, "")
    }
}

type Handler = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

/// Stops listening when it is dropped.
pub struct HttpServer {
    listener: Listener,
    handler: Arc<Mutex<Handler>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    /// Gives every request this answer, or this status.
    pub fn answering(answer: impl Into<Answer>) -> Self {
        let answer = answer.into();
        Self::with(move |_| answer.clone())
    }

    pub fn with(handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let handler = Arc::new(Mutex::new(Arc::new(handler) as Handler));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (current, log) = (handler.clone(), requests.clone());
        let listener = Listener::start(move |request, stream| {
            let handler = current.lock().unwrap().clone();
            log.lock().unwrap().push(request.clone());
            handler(&request).write(stream)
        });
        Self {
            listener,
            handler,
            requests,
        }
    }

    pub fn answer(&self, answer: impl Into<Answer>) {
        let answer = answer.into();
        self.answer_with(move |_| answer.clone());
    }

    pub fn answer_with(&self, handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        *self.handler.lock().unwrap() = Arc::new(handler);
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// `path` begins with `/`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn hits(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
