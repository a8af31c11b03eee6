//! A dataset's thread: it makes an attempt when asked, and says when one is worth making.

use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use super::attempt::{Observer, Request};
use super::context::{Context, Control};
use super::ledger::{Ledger, Memory};
use crate::fs::{Shortage, lock, threads};
use crate::gate::kind::dataset::Dataset;
use crate::model::Verdict;

/// The request that waits its turn, and what to call with its verdict.
type Inbox = Mutex<Option<(Request, Box<dyn FnOnce(Verdict) + Send>)>>;

/// One dataset under observation, by a thread of its own. No method blocks, and neither does
/// dropping it: the thread may be stuck in a dead mount.
pub struct Monitor {
    control: Arc<Control>,
    inbox: Arc<Inbox>,
}

impl Monitor {
    /// `wake` is called from the thread when another attempt is worth making.
    pub fn start(
        mut spec: Dataset,
        allowed_roots: Option<Vec<PathBuf>>,
        memory: Arc<Memory>,
        inherited: Vec<Arc<Ledger>>,
        wake: impl Fn() + Send + 'static,
    ) -> Result<Self, Shortage> {
        spec.path = std::path::absolute(&spec.path).unwrap_or(spec.path);
        let (control, inbox) = (Arc::<Control>::default(), Arc::<Inbox>::default());
        let context = Arc::new(Context {
            spec,
            allowed_roots,
            control: control.clone(),
            memory,
        });
        let requests = inbox.clone();
        threads::spawn("dataset", move || {
            let observer = Observer::new(context.clone(), inherited);
            serve(observer, &context.control, &requests, wake);
        })?;
        Ok(Self { control, inbox })
    }

    /// Starts an attempt, and calls `reply` from the thread. A request that is still waiting its
    /// turn is dropped in favour of this one, so that none pile up behind a scan that hangs.
    pub fn attempt(&self, mut request: Request, reply: impl FnOnce(Verdict) + Send + 'static) {
        let mut inbox = lock(&self.inbox);
        request.urgent |= inbox.as_ref().is_some_and(|(older, _)| older.urgent);
        *inbox = Some((request, Box::new(reply)));
        self.control.wake();
    }

    pub fn steps(&self) -> u64 {
        self.control.steps.load(Relaxed)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.control.stopped.store(true, SeqCst);
        self.control.wake();
    }
}

/// One call of `wake` stands until a request answers it.
fn serve(mut observer: Observer, control: &Control, inbox: &Inbox, wake: impl Fn()) {
    control.thread.get_or_init(thread::current);
    let mut has_woken = false;
    while !control.is_stopped() {
        let (request, now) = (lock(inbox).take(), Instant::now());
        match (request, observer.next_attempt(now).filter(|_| !has_woken)) {
            (Some((request, reply)), _) => {
                let verdict = observer.attempt(request);
                // A scan that was told to stop has not seen everything.
                if !control.is_stopped() {
                    reply(verdict);
                }
                has_woken = false;
            }
            (None, Some(due)) if due <= now => {
                wake();
                has_woken = true;
            }
            (None, Some(due)) => thread::park_timeout(due - now),
            (None, None) => thread::park(),
        }
    }
}
