//! Finds the cluster as kubectl does, and makes a client for it.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("no cluster is configured ({0}); pass --kubeconfig or set KUBECONFIG")]
    NoCluster(String),
    #[error("cannot make a client for the cluster: {0}")]
    Client(String),
}

pub(super) async fn connect(access: &Access) -> Result<Client, ConnectError> {
    let mut config = configuration(access).await?;
    config.default_retry = false;
    config.headers.push((
        USER_AGENT,
        HeaderValue::from_static(concat!("nodegate/", env!("CARGO_PKG_VERSION"))),
    ));
    // With no CA given, kube insists on the system's store even where no certificate will be checked.
    if config.cluster_url.scheme_str() == Some("http") || config.accept_invalid_certs {
        config.root_cert.get_or_insert_default();
    }
    let client = match config.proxy_url {
        Some(_) => Client::try_from(config),
        None => direct_client(config),
    };
    client.map_err(|error| ConnectError::Client(error.to_string()))
}

/// kube's own leaves Nagle's algorithm on, which delays the first call on each connection by 40 ms.
fn direct_client(config: Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // So that an address that does not answer leaves time for the name's others.
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

async fn configuration(access: &Access) -> Result<Config, ConnectError> {
    let named = access.kubeconfig.is_some()
        || access.context.is_some()
        || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let kubeconfig = match access
        .kubeconfig
        .as_ref()
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
    {
        Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) if !named => {
            return Config::incluster().map_err(|error| {
                ConnectError::NoCluster(format!("no kubeconfig, and not in a pod: {error}"))
            });
        }
        read => read.map_err(kubeconfig_error)?,
    };
    let options = KubeConfigOptions {
        context: access.context.clone(),
        ..KubeConfigOptions::default()
    };
    Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(kubeconfig_error)
}

/// Only the first line: a YAML error goes on to quote the file, tokens and all.
fn kubeconfig_error(error: KubeconfigError) -> ConnectError {
    ConnectError::Kubeconfig(
        error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned(),
    )
}
