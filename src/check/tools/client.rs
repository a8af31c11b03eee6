//! An HTTP client for one request, which reaches what the check is allowed to and nothing else.

use std::path::Path;

use reqwest::{Client, Version, redirect};
use rustix::fs::Access;
use rustix::io::Errno;
use url::Url;

use super::{hosts, paths, tls};
use crate::check::Context;
use crate::fs::{Shortage, threads};
use crate::model::Verdict;

/// Several times a full system bundle.
const CA_FILE_BYTES: usize = 1 << 20;

pub struct Connection<'a> {
    pub version: Version,
    /// Is connected to in place of the URL's host.
    pub socket: Option<&'a Path>,
    pub ca_file: Option<&'a Path>,
    pub insecure_skip_verify: bool,
}

impl Connection<'_> {
    pub async fn client(&self, url: &Url, context: &Context) -> Result<Client, Verdict> {
        let builder = Client::builder()
            .user_agent(concat!("nodegate/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .pool_max_idle_per_host(0)
            // The default reads the system's CA store, and fails where there is none.
            .tls_certs_only([]);
        let builder = match (self.socket, url.host(), url.port_or_known_default()) {
            (Some(socket), ..) => {
                admit_socket(socket, context).await?;
                builder.unix_socket(socket)
            }
            (None, Some(host), Some(port)) => {
                let addresses = hosts::resolve(&host.to_owned(), port, context).await?;
                builder.resolve_to_addrs(&host.to_string(), &addresses)
            }
            _ => return Err(Verdict::fail("the URL has no host")),
        };
        let (builder, protocols) = match self.version {
            Version::HTTP_2 => (builder.http2_prior_knowledge(), vec![b"h2".to_vec()]),
            _ => (builder.http1_only(), Vec::new()),
        };
        if url.scheme() != "https" || self.insecure_skip_verify {
            let builder = builder.tls_danger_accept_invalid_certs(self.insecure_skip_verify);
            return builder.build().map_err(failure);
        }
        let (ca_file, context) = (self.ca_file.map(Path::to_owned), context.clone());
        let trust = threads::run(format!("trust {ca_file:?}"), move |_| match ca_file {
            Some(path) => {
                let file = paths::find(&path, &context)?;
                tls::trusting(&paths::read(&file, CA_FILE_BYTES)?)
            }
            None => tls::trusting_system(),
        });
        let mut trust = trust.await??;
        trust.alpn_protocols = protocols;
        builder
            .tls_backend_preconfigured(trust)
            .build()
            .map_err(failure)
    }
}

pub fn failure(error: reqwest::Error) -> Verdict {
    if tls::is_untrusted(&error) {
        return Verdict::fail("the server's certificate is not trusted; give its CA as `caFile`");
    }
    Shortage::or_fail(&error.without_url())
}

async fn admit_socket(socket: &Path, context: &Context) -> Result<(), Verdict> {
    let name = socket.display();
    let allowed = context.allow.as_ref().map(|allow| &allow.sockets);
    if allowed.is_some_and(|allowed| !allowed.iter().any(|path| path == socket)) {
        return Err(Verdict::unusable(format!(
            "the agent may not connect to {name}; allow it with --allow-socket (chart value allow.sockets)"
        )));
    }
    // On a thread first, because `connect` would hang the whole agent if the path is on a dead mount.
    let path = socket.to_owned();
    let access = threads::run(format!("socket {name}"), move |_| {
        rustix::fs::access(path, Access::WRITE_OK)
    });
    match access.await? {
        // A socket on a read-only mount can still be connected to.
        Ok(()) | Err(Errno::ROFS) => Ok(()),
        Err(Errno::ACCESS) => Err(Verdict::unusable(format!(
            "{name}: permission denied for uid {}; connecting needs write permission, or the owner's uid as the chart value runAsUser",
            rustix::process::geteuid().as_raw()
        ))),
        Err(errno) => Err(paths::trouble(socket, errno.into())),
    }
}
