//! SIGTERM and SIGINT end the process, and SIGHUP asks for a reload.

use std::sync::Arc;

use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::sync::Notify;

pub struct Signals {
    incoming: signal_hook_tokio::Signals,
    hangups: Arc<Notify>,
}

impl Signals {
    /// As PID 1, a process gets no signal that it has no handler for.
    pub fn install() -> std::io::Result<Self> {
        Ok(Self {
            incoming: signal_hook_tokio::Signals::new([SIGTERM, SIGINT, SIGHUP])?,
            hangups: Arc::default(),
        })
    }

    /// Notified while `termination` is being awaited.
    pub fn hangups(&self) -> Arc<Notify> {
        self.hangups.clone()
    }

    /// Returns the number of the signal that ends the process.
    pub async fn termination(mut self) -> i32 {
        loop {
            match self.incoming.next().await {
                Some(SIGHUP) => self.hangups.notify_one(),
                signal => return signal.unwrap_or(SIGTERM),
            }
        }
    }
}
