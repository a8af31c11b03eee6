//! The log. A thread of its own writes it, so that a pipe that nobody drains cannot stop the agent.

use std::sync::mpsc;
use std::time::Duration;

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::fs::threads;

/// Lines beyond these are dropped while standard error is blocked.
const QUEUED_LINES: usize = 512;
/// How long an exit waits for the queued lines.
const LONGEST_FLUSH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Writes the queued lines when it is dropped.
pub struct Log {
    guard: Option<WorkerGuard>,
    dropped_lines: ErrorCounter,
}

impl Log {
    pub fn start(format: LogFormat) -> Self {
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(QUEUED_LINES)
            .thread_name("log")
            .finish(std::io::stderr());
        let dropped_lines = writer.error_counter();
        install(format, writer);
        Self {
            guard: Some(guard),
            dropped_lines,
        }
    }

    pub fn dropped_lines(&self) -> ErrorCounter {
        self.dropped_lines.clone()
    }
}

impl Drop for Log {
    /// If the queue is full, the guard complains on standard output, which may be blocked as well.
    fn drop(&mut self) {
        let (flushing, flushed) = mpsc::channel::<()>();
        let guard = self.guard.take();
        let _ = threads::spawn("log-flush", move || drop((guard, flushing)));
        let _ = flushed.recv_timeout(LONGEST_FLUSH);
    }
}

fn install(format: LogFormat, writer: NonBlocking) {
    let asked = std::env::var("RUST_LOG")
        .ok()
        .filter(|text| !text.is_empty())
        .map(|text| text.parse::<Targets>());
    // kube logs each failed call as an error, which we report ourselves with what it was for.
    let usual = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("kube_client::client::builder", LevelFilter::OFF);
    let filter = asked
        .as_ref()
        .and_then(|asked| asked.as_ref().ok())
        .cloned()
        .unwrap_or(usual)
        // It logs whole frames, and so whatever text the server of a `grpc` check sends.
        .with_target("h2", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .init();
    if let Some(Err(error)) = asked {
        tracing::warn!(%error, "RUST_LOG is ignored; write it like `info` or `nodegate=debug`");
    }
}
