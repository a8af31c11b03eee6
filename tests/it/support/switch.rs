//! A check that a test turns on and off, and whose attempts it can count.

use serde_json::{Value, json};

use super::api::merge;
use super::http_server::HttpServer;
use super::wait::eventually;

pub struct Switch(HttpServer);

impl Switch {
    pub fn passing() -> Self {
        Self(HttpServer::answering(200))
    }

    /// Its verdict's message has `503` in it.
    pub fn failing() -> Self {
        Self(HttpServer::answering(503))
    }

    pub fn pass(&self) {
        self.0.answer(200);
    }

    pub fn fail(&self) {
        self.0.answer(503);
    }

    /// The check's default name has this in it.
    pub fn url(&self) -> String {
        self.0.url("/ready")
    }

    pub fn check(&self) -> Value {
        json!({"http": self.url(), "interval": "100ms", "attemptTimeout": "1m"})
    }

    /// A gate with this one check.
    pub fn gate(&self) -> Value {
        json!({"checks": [self.check()]})
    }

    pub fn gate_with(&self, fields: Value) -> Value {
        let mut gate = self.gate();
        merge(&mut gate, fields);
        gate
    }

    pub fn attempts(&self) -> usize {
        self.0.hits()
    }

    /// Waits for so many more attempts: time in which a wrong agent would have acted.
    #[track_caller]
    pub fn await_attempts(&self, more: usize) {
        let wanted = self.attempts() + more;
        eventually(&format!("{more} more attempts"), || {
            self.attempts() >= wanted
        });
    }
}
