//! `http`: a GET gives the wanted status, and perhaps the wanted text.

use std::sync::{Arc, LazyLock};

use reqwest::header::LOCATION;
use reqwest::{Response, Version};
use tokio::sync::Semaphore;
use url::Url;

use super::adapters::{from_async, taking_turns};
use super::tools::client::{Connection, failure};
use super::{Context, Probe, ProbeResult};
use crate::fs::{Shortage, resources};
use crate::gate::kind::network;
use crate::gate::limits::CONTAINS_BYTES;
use crate::model::Verdict;

/// As many as the kubelet's probe follows.
const MOST_REDIRECTS: usize = 10;

/// The bodies that are read at once. Each may fill a buffer of about 400 KiB in the HTTP library.
static BODY_TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    const CHARTS_LIMIT: u64 = 256 << 20;
    const PER_BODY: u64 = 2 << 20;
    let limit = resources::memory_limit().unwrap_or(CHARTS_LIMIT);
    Semaphore::new((limit / PER_BODY).max(1) as usize)
});

pub fn probe(spec: network::Http, context: &Context) -> Box<dyn Probe> {
    let reads_body = spec.contains.is_some();
    let probe = from_async(spec, context, attempt);
    if reads_body {
        taking_turns(probe, &BODY_TURNS, Shortage::Memory)
    } else {
        probe
    }
}

async fn attempt(spec: Arc<network::Http>, context: Context) -> ProbeResult {
    let connection = Connection {
        version: Version::HTTP_11,
        socket: spec.socket.as_deref(),
        ca_file: spec.ca_file.as_deref(),
        insecure_skip_verify: spec.insecure_skip_verify,
    };
    let mut url = spec.url.clone();
    for _ in 0..=MOST_REDIRECTS {
        let request = connection
            .client(&url, &context)
            .await?
            .get(url.clone())
            .headers(spec.headers.clone());
        let response = request.send().await.map_err(failure)?;
        let status = response.status();
        let listed = spec.status.contains(&status.as_u16());
        if listed || (spec.status.is_empty() && status.is_success()) {
            search_body(&spec, response).await?;
            return Ok(Verdict::pass(format!("answered {}", status.as_u16())));
        }
        match response
            .headers()
            .get(LOCATION)
            .filter(|_| status.is_redirection())
        {
            Some(location) => url = follow(&url, &String::from_utf8_lossy(location.as_bytes()))?,
            None => return Err(Verdict::fail(format!("answered {}", status.as_u16()))),
        }
    }
    Err(Verdict::fail(format!(
        "redirected more than {MOST_REDIRECTS} times"
    )))
}

async fn search_body(spec: &network::Http, mut response: Response) -> Result<(), Verdict> {
    let Some(wanted) = &spec.contains else {
        return Ok(());
    };
    // Only so much is kept as a match that spans two chunks needs.
    let mut window = Vec::new();
    let mut left = CONTAINS_BYTES;
    while left > 0
        && let Some(chunk) = response.chunk().await.map_err(failure)?
    {
        let chunk = &chunk[..chunk.len().min(left)];
        left -= chunk.len();
        window.extend_from_slice(chunk);
        if memchr::memmem::find(&window, wanted.as_bytes()).is_some() {
            return Ok(());
        }
        window = window.split_off(window.len().saturating_sub(wanted.len()));
    }
    Err(Verdict::fail(format!(
        "answered {}, without the wanted text in the first 1 MiB",
        response.status().as_u16()
    )))
}

fn follow(from: &Url, location: &str) -> Result<Url, Verdict> {
    let to = from
        .join(location)
        .map_err(|_| Verdict::fail("redirected to something that is not a URL"))?;
    if to.host() != from.host() {
        return Err(Verdict::fail(
            "redirected to another host, which is never followed, whatever --allow-host says",
        ));
    }
    if to.scheme() != "https" && to.scheme() != from.scheme() {
        return Err(Verdict::fail(
            "redirected to a scheme that is less safe, which is never followed",
        ));
    }
    Ok(to)
}
