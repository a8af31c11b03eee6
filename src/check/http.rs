//! `http`: a GET gives the wanted status, and perhaps the wanted text.

use futures_util::future::BoxFuture;
use reqwest::header::LOCATION;
use reqwest::{Client, ClientBuilder, Response, redirect};
use url::{Host, Url};

use super::tools::{hosts, paths, tls};
use super::{Attempt, Context, Judged, Probe, settle};
use crate::fs::threads;
use crate::gate::kind::network;
use crate::gate::limits::CONTAINS_BYTES;
use crate::human;
use crate::model::Verdict;

/// As many as the kubelet's probe follows.
const MOST_REDIRECTS: usize = 10;
/// Several times a full system bundle.
const CA_FILE_BYTES: usize = 1 << 20;

pub struct Http {
    pub spec: network::Http,
    pub context: Context,
}

impl Probe for Http {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async { settle(self.judge().await) })
    }
}

impl Http {
    async fn judge(&self) -> Judged {
        let mut url = self.spec.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let request = self
                .client(&url)
                .await?
                .get(url.clone())
                .headers(self.spec.headers.clone());
            let response = request.send().await.map_err(failure)?;
            let status = response.status();
            let listed = self.spec.status.contains(&status.as_u16());
            if listed || (self.spec.status.is_empty() && status.is_success()) {
                self.search_body(response).await?;
                return Ok(Verdict::pass(format!("answered {}", status.as_u16())));
            }
            match response
                .headers()
                .get(LOCATION)
                .filter(|_| status.is_redirection())
            {
                Some(location) => {
                    url = follow(&url, &String::from_utf8_lossy(location.as_bytes()))?
                }
                None => return Err(Verdict::fail(format!("answered {}", status.as_u16()))),
            }
        }
        Err(Verdict::fail(format!(
            "redirected more than {MOST_REDIRECTS} times"
        )))
    }

    async fn client(&self, url: &Url) -> Result<Client, Verdict> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(Verdict::fail("the URL has no host"));
        };
        let builder = client_for(&host.to_owned(), port, &self.context)
            .await?
            .http1_only();
        if url.scheme() != "https" || self.spec.insecure_skip_verify {
            return builder
                .tls_danger_accept_invalid_certs(self.spec.insecure_skip_verify)
                .build()
                .map_err(failure);
        }
        let (ca_file, context) = (self.spec.ca_file.clone(), self.context.clone());
        let trust = threads::run(format!("trust {ca_file:?}"), move |_| match ca_file {
            Some(path) => {
                let file = paths::find(&path, &context)?;
                tls::trusting(&paths::read(&file, CA_FILE_BYTES)?)
            }
            None => tls::trusting_system(),
        });
        builder
            .tls_backend_preconfigured(trust.await??)
            .build()
            .map_err(failure)
    }

    async fn search_body(&self, mut response: Response) -> Result<(), Verdict> {
        let Some(wanted) = &self.spec.contains else {
            return Ok(());
        };
        let mut body = Vec::new();
        while body.len() < CONTAINS_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failure)?
        {
            let unsearched = body.len().saturating_sub(wanted.len());
            body.extend(chunk.iter().take(CONTAINS_BYTES - body.len()));
            if memchr::memmem::find(&body[unsearched..], wanted.as_bytes()).is_some() {
                return Ok(());
            }
        }
        Err(Verdict::fail(format!(
            "answered {}, without the wanted text in the first 1 MiB",
            response.status().as_u16()
        )))
    }
}

/// A client for one request, which reaches the allowed addresses of `host` and nothing else.
pub(super) async fn client_for(
    host: &Host,
    port: u16,
    context: &Context,
) -> Result<ClientBuilder, Verdict> {
    let addresses = hosts::resolve(host, port, context).await?;
    Ok(Client::builder()
        .user_agent(concat!("nodegate/", env!("CARGO_PKG_VERSION")))
        .resolve_to_addrs(&host.to_string(), &addresses)
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(0)
        // The default reads the system's CA store, and fails where there is none.
        .tls_certs_only([]))
}

pub(super) fn failure(error: reqwest::Error) -> Verdict {
    let cause = human::cause(&error.without_url());
    if cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity") {
        return Verdict::fail("the server's certificate is not trusted; give its CA as `caFile`");
    }
    Verdict::fail(cause)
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
