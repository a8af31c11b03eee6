//! Follows objects for ever: lists them, watches from there, and starts over when that breaks.

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::api::{Api, Status, decode, unreachable};
use super::list::Selection;
use crate::model::{ApiError, Backoff, Object};

/// How long after its time a watch may take to end before it counts as silent.
const SILENCE: Duration = Duration::from_secs(5);
/// A watch that lasted this long was a working one, so the backoff starts over.
const HEALTHY: Duration = Duration::from_secs(10);

pub enum Update<T> {
    /// Everything that there is. The watch is in sync from here on.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    /// Out of sync until the next `Listed`.
    Broken(ApiError),
}

#[derive(Deserialize)]
struct Line<T> {
    object: T,
}

#[derive(Deserialize)]
struct LineType {
    #[serde(rename = "type")]
    kind: String,
}

/// Asks the server to end each watch after `lifetime()`. One that outlives that has gone silent,
/// which nothing else would tell: a quiet watch and a dropped one look the same.
pub async fn follow<T: Object>(
    api: &Api,
    selection: &Selection,
    lifetime: impl Fn() -> Duration,
    mut sink: impl FnMut(Update<T>),
) -> Infallible {
    let mut failures = 0;
    let mut carried = Carried::default();
    loop {
        let began = Instant::now();
        let error = session(api, selection, &lifetime, &mut sink, &mut carried).await;
        failures = if began.elapsed() > SILENCE + HEALTHY {
            1
        } else {
            failures + 1
        };
        let wait = Backoff::OUTAGE.after(failures, error.retry_after(), fastrand::f64());
        // An expired resourceVersion is routine.
        if error.code() != Some(410) {
            carried.warned = true;
            tracing::warn!(
                "cannot watch {}, trying again in {wait:.1?}: {error}",
                plural::<T>()
            );
        }
        sink(Update::Broken(error));
        tokio::time::sleep(wait).await;
    }
}

/// What one session leaves for the next.
#[derive(Default)]
struct Carried {
    /// So that the right to list alone does not look like being in sync.
    watch_refused: bool,
    /// The log's last word on this watch is a failure.
    warned: bool,
}

fn plural<T: Object>() -> &'static str {
    T::PATH.rsplit('/').next().unwrap_or_default()
}

/// One list and the watches that follow it, up to the first failure.
async fn session<T: Object>(
    api: &Api,
    selection: &Selection,
    lifetime: &impl Fn() -> Duration,
    sink: &mut impl FnMut(Update<T>),
    carried: &mut Carried,
) -> ApiError {
    let listing = match api.list::<T>(selection).await {
        Ok(listing) => listing,
        Err(error) => return error,
    };
    let mut version = listing.resource_version;
    let mut listed = Some(listing.items);
    if let Some(items) = listed.take_if(|_| !carried.watch_refused) {
        sink(Update::Listed(items));
    }
    loop {
        let lifetime = lifetime().mul_f64(1.0 - fastrand::f64() / 5.0);
        let seconds = lifetime.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &version),
            ("timeoutSeconds", &seconds),
        ];
        let opened = api.open(selection.call("watch", T::PATH, &query)).await;
        carried.watch_refused = opened
            .as_ref()
            .is_err_and(|error| error.code() == Some(403));
        let body = match opened {
            Ok(response) => response.into_body(),
            Err(error) => return error,
        };
        if std::mem::take(&mut carried.warned) {
            tracing::info!("in touch again, and watching {}", plural::<T>());
        }
        if let Some(items) = listed.take() {
            sink(Update::Listed(items));
        }
        let began = Instant::now();
        match timeout_at(began + lifetime + SILENCE, read(body, &mut version, sink)).await {
            Ok(Ok(())) if began.elapsed() >= HEALTHY => {}
            Ok(Ok(())) => {
                return ApiError::Unreachable("the API server ended the watch early".into());
            }
            Ok(Err(error)) => return error,
            Err(_) => {
                api.reconnect();
                return ApiError::Unreachable("the watch went silent".into());
            }
        }
    }
}

async fn read<T: Object>(
    mut body: kube::client::Body,
    version: &mut String,
    sink: &mut impl FnMut(Update<T>),
) -> Result<(), ApiError> {
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame
            .map_err(|error| unreachable(&error))?
            .into_data()
            .unwrap_or_default();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            if line.ends_with(b"\n") {
                take(&std::mem::take(&mut line), version, sink)?;
            }
        }
    }
    Ok(())
}

fn take<T: Object>(
    line: &[u8],
    version: &mut String,
    sink: &mut impl FnMut(Update<T>),
) -> Result<(), ApiError> {
    let LineType { kind } = decode(line)?;
    if kind == "ERROR" {
        let Line {
            object: Status { code, message },
        } = decode(line)?;
        return Err(ApiError::Status {
            code,
            message,
            retry_after: None,
        });
    }
    let Line::<T> { object } = decode(line)?;
    version.clone_from(&object.metadata().resource_version);
    match kind.as_str() {
        "ADDED" | "MODIFIED" => sink(Update::Changed(object)),
        "DELETED" => sink(Update::Deleted(object)),
        _ => {}
    }
    Ok(())
}
