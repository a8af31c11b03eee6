//! A proxy in front of the real API server that records requests and injects faults.
//!
//! ```ignore
//! let proxy = Proxy::to(cluster());
//! let other = node.clone();
//! proxy.add(Rule::on(Request::is_node_patch).times(1).before(move |_| other.add_taint("theirs")));
//! let throttled = proxy.add(Rule::on(Request::is_write).answer_retry_after(429, 1));
//! let agent = Agent::on(&node).through(&proxy).start();
//! throttled.await_hits(2);
//! throttled.remove();
//! ```

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use super::api::Api;
use super::http_server::Answer;
use super::wait::eventually;
use super::wire::{self, Listener, Request};

/// A request that reached the proxy. It derefs to the [`Request`].
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub at: Instant,
    /// From the API server or from a rule. `None` until then, and for what hung or was cut.
    pub status: Option<u16>,
}

impl Deref for Exchange {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

type Hook = Box<dyn Fn(&Exchange) + Send + Sync>;

/// What to do with some requests. Of the rules that match one, only the first added applies.
#[must_use]
pub struct Rule {
    matches: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    skip: usize,
    times: usize,
    before: Option<Hook>,
    after: Option<Hook>,
    answer: Option<Answer>,
    resource_version: Option<u64>,
    drop_reply: bool,
    matched: AtomicUsize,
    hits: AtomicUsize,
    removed: AtomicBool,
}

impl Rule {
    pub fn on(matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self {
            matches: Box::new(matches),
            skip: 0,
            times: usize::MAX,
            before: None,
            after: None,
            answer: None,
            resource_version: None,
            drop_reply: false,
            matched: AtomicUsize::new(0),
            hits: AtomicUsize::new(0),
            removed: AtomicBool::new(false),
        }
    }

    /// Lets so many matching requests by first.
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    /// Applies to so many requests, rather than to all.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Runs `hook` while the request waits.
    pub fn before(self, hook: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        Self {
            before: Some(Box::new(hook)),
            ..self
        }
    }

    /// Runs `hook` once the API server has replied, before the agent hears of it.
    pub fn after(self, hook: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        Self {
            after: Some(Box::new(hook)),
            ..self
        }
    }

    /// Answers in the API server's place, with a Status whose message is "injected by the test".
    pub fn answer(self, status: u16) -> Self {
        self.answer_with(failure(status))
    }

    pub fn answer_retry_after(self, status: u16, seconds: u32) -> Self {
        self.answer_with(failure(status).header("retry-after", &seconds.to_string()))
    }

    pub fn answer_with(self, answer: Answer) -> Self {
        Self {
            answer: Some(answer),
            ..self
        }
    }

    /// Forwards a read as if it had asked for this `resourceVersion`.
    pub fn at_resource_version(self, version: u64) -> Self {
        Self {
            resource_version: Some(version),
            ..self
        }
    }

    /// Neither forwards nor answers.
    pub fn hang(self) -> Self {
        self.answer_with(Answer::Hang)
    }

    /// Closes the connection without forwarding.
    pub fn cut(self) -> Self {
        self.answer_with(Answer::Close)
    }

    /// Forwards the request, then closes the connection in place of the reply.
    pub fn drop_reply(self) -> Self {
        Self {
            drop_reply: true,
            ..self
        }
    }

    fn claims(&self, request: &Request) -> bool {
        !self.removed.load(SeqCst)
            && (self.matches)(request)
            && self
                .matched
                .fetch_add(1, SeqCst)
                .checked_sub(self.skip)
                .is_some_and(|used| used < self.times)
    }
}

fn failure(status: u16) -> Answer {
    let reason = reqwest::StatusCode::from_u16(status)
        .unwrap()
        .canonical_reason()
        .unwrap_or_default()
        .replace(' ', "");
    let body = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": status, "reason": reason, "message": "injected by the test",
    });
    Answer::new(status, body.to_string()).header("content-type", "application/json")
}

/// A rule in force. Dropping the handle leaves it so.
pub struct RuleHandle(Arc<Rule>);

impl RuleHandle {
    /// How many requests it has applied to. One counts once its hooks have run.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    #[track_caller]
    pub fn await_hits(&self, count: usize) {
        eventually(&format!("a proxy rule to apply {count} times"), || {
            self.hits() >= count
        });
    }

    pub fn remove(&self) {
        self.0.removed.store(true, SeqCst);
    }
}

#[derive(Default)]
struct Shared {
    rules: Mutex<Vec<Arc<Rule>>>,
    log: Mutex<Vec<Exchange>>,
    /// Watches that come before this place in the log are silent.
    silent_before: AtomicUsize,
    down: AtomicBool,
    hook_panicked: AtomicBool,
}

/// Speaks plain HTTP to the agent, and passes its credentials on.
pub struct Proxy {
    listener: Listener,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(upstream: &Api) -> Self {
        let shared = Arc::new(Shared::default());
        let (state, upstream) = (shared.clone(), upstream.clone());
        Self {
            listener: Listener::start(move |request, stream| {
                state.handle(&upstream, request, stream)
            }),
            shared,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    pub fn add(&self, rule: Rule) -> RuleHandle {
        let rule = Arc::new(rule);
        self.shared.rules.lock().unwrap().push(rule.clone());
        RuleHandle(rule)
    }

    pub fn clear_rules(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Exchange> {
        self.shared.log.lock().unwrap().clone()
    }

    pub fn matching(&self, matches: impl Fn(&Request) -> bool) -> Vec<Exchange> {
        self.requests()
            .into_iter()
            .filter(|exchange| matches(exchange))
            .collect()
    }

    pub fn writes(&self) -> Vec<Exchange> {
        self.matching(Request::is_write)
    }

    /// The watches that are open now deliver nothing more, not even their end. New ones work.
    pub fn silence_watches(&self) {
        self.shared
            .silent_before
            .store(self.shared.log.lock().unwrap().len(), SeqCst);
    }

    pub fn cut_connections(&self) {
        self.listener.cut_connections();
    }

    /// Cuts every connection, and until `come_up` each new one, after recording its request.
    /// For a refused connection, stop a private control plane.
    pub fn go_down(&self) {
        self.shared.down.store(true, SeqCst);
        self.cut_connections();
    }

    pub fn come_up(&self) {
        self.shared.down.store(false, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Their hooks may hold Nodes and processes.
        self.clear_rules();
        if std::thread::panicking() {
            eprintln!("---- the last requests through the proxy");
            let log = self.requests();
            for exchange in &log[log.len().saturating_sub(40)..] {
                let (
                    age,
                    Request {
                        method,
                        path,
                        query,
                        body,
                        ..
                    },
                ) = (exchange.at.elapsed(), &exchange.request);
                eprintln!(
                    "-{age:.2?} {:?} {method} {path}?{query} {body:.300}",
                    exchange.status
                );
            }
        } else {
            assert!(
                !self.shared.hook_panicked.load(SeqCst),
                "a proxy rule's hook panicked"
            );
        }
    }
}

impl Shared {
    fn handle(&self, upstream: &Api, request: Request, stream: &TcpStream) -> io::Result<()> {
        let index = {
            let mut log = self.log.lock().unwrap();
            log.push(Exchange {
                request: request.clone(),
                at: Instant::now(),
                status: None,
            });
            log.len() - 1
        };
        if self.down.load(SeqCst) {
            return wire::hang_up();
        }
        let rule = self
            .rules
            .lock()
            .unwrap()
            .iter()
            .find(|rule| rule.claims(&request))
            .cloned();
        let rule = rule.unwrap_or_else(|| Arc::new(Rule::on(|_| true)));
        self.run(rule.before.as_ref(), index);
        if let Some(answer) = &rule.answer {
            if let Answer::Respond { status, .. } = answer {
                self.log.lock().unwrap()[index].status = Some(*status);
            }
            rule.hits.fetch_add(1, SeqCst);
            return answer.write(stream);
        }

        // Of two values for one parameter, the API server takes the first.
        let target = match rule.resource_version {
            Some(version) => {
                request
                    .target
                    .replacen('?', &format!("?resourceVersion={version}&"), 1)
            }
            None => request.target.clone(),
        };
        let mut forward = upstream
            .bare_request(&request.method, &target)
            .body(request.body.clone());
        for (name, value) in request
            .headers
            .iter()
            .filter(|(name, _)| is_end_to_end(name))
        {
            forward = forward.header(name, value);
        }
        let response = forward.send().map_err(io::Error::other)?;
        self.log.lock().unwrap()[index].status = Some(response.status().as_u16());
        self.run(rule.after.as_ref(), index);
        rule.hits.fetch_add(1, SeqCst);
        if rule.drop_reply {
            return wire::hang_up();
        }
        drop(rule);
        relay(response, stream, || {
            request.is_watch() && index < self.silent_before.load(SeqCst)
        })
    }

    fn run(&self, hook: Option<&Hook>, index: usize) {
        let Some(hook) = hook else { return };
        let exchange = self.log.lock().unwrap()[index].clone();
        if catch_unwind(AssertUnwindSafe(|| hook(&exchange))).is_err() {
            self.hook_panicked.store(true, SeqCst);
        }
    }
}

/// Passes a response on piece by piece, as a watch needs.
fn relay(
    mut response: reqwest::blocking::Response,
    mut stream: &TcpStream,
    is_silent: impl Fn() -> bool,
) -> io::Result<()> {
    let mut headers = vec![("transfer-encoding".to_owned(), "chunked".to_owned())];
    for (name, value) in response
        .headers()
        .iter()
        .filter(|(name, _)| is_end_to_end(name.as_str()))
    {
        headers.push((
            name.to_string(),
            String::from_utf8_lossy(value.as_bytes()).into_owned(),
        ));
    }
    wire::write_head(stream, response.status().as_u16(), &headers)?;
    let mut buffer = [0; 16 * 1024];
    loop {
        let read = response.read(&mut buffer);
        if is_silent() {
            return wire::hang(stream);
        }
        let length = read?;
        stream.write_all(
            &[
                format!("{length:x}\r\n").as_bytes(),
                &buffer[..length],
                b"\r\n",
            ]
            .concat(),
        )?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn is_end_to_end(header: &str) -> bool {
    !matches!(
        header,
        "host" | "connection" | "content-length" | "transfer-encoding"
    )
}
