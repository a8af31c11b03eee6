//! The one thread that touches a dataset's filesystem for looks, and sleeps between them.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::inspector::Inspector;
use super::signals::Signals;
use super::{Look, Spec, lock};

pub struct Request {
    pub urgent: bool,
    pub reply: Box<dyn FnOnce(Look) + Send>,
}

/// Tells the thread to end when dropped, and does not wait: it may be stuck in a dead mount.
pub struct Worker {
    signals: Arc<Signals>,
    /// Holds one request, so that none pile up behind a look that hangs.
    inbox: Arc<Mutex<Option<Request>>>,
}

impl Worker {
    pub fn start(spec: Spec, wake: Arc<dyn Fn() + Send + Sync>) -> io::Result<Self> {
        let worker = Self {
            signals: Arc::new(Signals::new()?),
            inbox: Arc::default(),
        };
        let (signals, inbox) = (worker.signals.clone(), worker.inbox.clone());
        std::thread::Builder::new()
            .name("dataset".into())
            .spawn(move || serve(spec, &signals, &inbox, &*wake))?;
        Ok(worker)
    }

    pub fn ask(&self, mut request: Request) {
        let mut inbox = lock(&self.inbox);
        request.urgent |= inbox.as_ref().is_some_and(|replaced| replaced.urgent);
        *inbox = Some(request);
        self.signals.ring();
    }

    pub fn steps(&self) -> u64 {
        self.signals.steps.get()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.signals.stop.raise();
        self.signals.ring();
    }
}

fn serve(spec: Spec, signals: &Arc<Signals>, inbox: &Mutex<Option<Request>>, wake: &dyn Fn()) {
    let mut inspector = Inspector::new(spec, signals.clone());
    // One wake-up stands until it is answered with a look.
    let mut woken = false;
    while !signals.stop.is_raised() {
        let request = lock(inbox).take();
        if let Some(request) = request {
            signals.step();
            (request.reply)(inspector.look(request.urgent));
            inspector.tidy();
            woken = false;
            continue;
        }
        if signals.news.take() {
            inspector.look_again_by(Instant::now());
        }
        if !woken
            && inspector
                .next_look
                .is_some_and(|moment| moment <= Instant::now())
        {
            woken = true;
            wake();
        }
        sleep(signals, &inspector, inspector.next_look.filter(|_| !woken));
        signals.silence();
        inspector.hear_events();
    }
}

/// Until the bell rings, inotify has events, or the alarm.
fn sleep(signals: &Signals, inspector: &Inspector, alarm: Option<Instant>) {
    let mut sources = vec![PollFd::new(&signals.bell, PollFlags::IN)];
    sources.extend(
        inspector
            .watch
            .as_ref()
            .map(|watch| PollFd::new(&watch.fd, PollFlags::IN)),
    );
    let timeout = alarm
        .and_then(|alarm| Timespec::try_from(alarm.saturating_duration_since(Instant::now())).ok());
    // A signal ends it early, which does no harm.
    let _ = poll(&mut sources, timeout.as_ref());
}
