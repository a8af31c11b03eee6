//! One call to the API server, always with a deadline and never retried: a release that is retried
//! late would act on an old verdict, so retrying is the caller's decision.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{ApiError, human};

/// Longer than a webhook's default of 10 s, so that its own failure is what gets reported.
const DEADLINE: Duration = Duration::from_secs(15);
/// A server that asks for more is probably a misconfigured proxy.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// How to find the cluster, as kubectl does.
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

#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    access: Access,
    /// `None` after a failure that a new client may cure: a replaced token, or dead pooled connections.
    client: Mutex<Option<Client>>,
    requests: Mutex<BTreeMap<(&'static str, Option<u16>), u64>>,
}

pub(super) struct Call {
    /// As RBAC names it.
    pub verb: &'static str,
    pub method: Method,
    pub path: String,
    pub body: Option<(&'static str, serde_json::Value)>,
}

/// The body of a failure, and of a watch's `ERROR`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    pub message: String,
}

impl Api {
    /// Reads the configuration. It calls no server, so it works while the server is down.
    pub async fn new(access: Access) -> Result<Self, ConnectError> {
        let client = Mutex::new(Some(connect(&access).await?));
        Ok(Self(Arc::new(Shared {
            access,
            client,
            requests: Mutex::default(),
        })))
    }

    /// How many calls had each verb and status. No status means that no answer came.
    pub fn requests(&self) -> BTreeMap<(&'static str, Option<u16>), u64> {
        self.0
            .requests
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        let body = self.in_time(async {
            self.open(call)
                .await?
                .into_body()
                .collect_bytes()
                .await
                .map_err(|error| unreachable(&error))
        });
        decode(&body.await?)
    }

    /// Returns once the answer has begun. Its body has no deadline.
    pub(super) async fn open(&self, call: Call) -> Result<Response<Body>, ApiError> {
        let mut counted = Counted {
            api: self,
            verb: call.verb,
            code: None,
        };
        let response = self.in_time(self.send(call)).await?;
        let code = response.status().as_u16();
        counted.code = Some(code);
        if response.status().is_success() {
            return Ok(response);
        }
        if code == 401 {
            self.reconnect();
        }
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let fallback = format!("the API server answered {}", response.status());
        let body = self
            .in_time(async {
                Ok(response
                    .into_body()
                    .collect_bytes()
                    .await
                    .unwrap_or_default())
            })
            .await?;
        let message = decode(&body)
            .ok()
            .map(|status: Status| status.message)
            .filter(|message| !message.is_empty());
        let message = match message {
            // The server's own message is that one word.
            Some(word) if code == 401 => {
                format!("the API server does not accept the credentials: {word}")
            }
            message => message.unwrap_or(fallback),
        };
        Err(ApiError::Status {
            code,
            message,
            retry_after: seconds
                .map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        })
    }

    /// Makes the next call read the credentials again and use a new connection.
    pub(super) fn reconnect(&self) {
        self.0
            .client
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        tokio::time::timeout(DEADLINE, work)
            .await
            .unwrap_or_else(|_| {
                self.reconnect();
                Err(ApiError::Unreachable(format!(
                    "the API server gave no answer within {}",
                    human::duration(DEADLINE)
                )))
            })
    }

    async fn send(&self, call: Call) -> Result<Response<Body>, ApiError> {
        let request = Request::builder().method(call.method).uri(call.path);
        let request = match call.body {
            Some((content_type, body)) => request
                .header(CONTENT_TYPE, content_type)
                .body(body.to_string().into_bytes().into()),
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| unreachable(&error))?;
        self.client()
            .await?
            .send(request)
            .await
            .map_err(|error| unreachable(&error))
    }

    async fn client(&self) -> Result<Client, ApiError> {
        let slot = || self.0.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = slot().clone() {
            return Ok(client);
        }
        let client = connect(&self.0.access)
            .await
            .map_err(|error| ApiError::Unreachable(error.to_string()))?;
        Ok(slot().insert(client).clone())
    }
}

/// Counts a call however it ends, even if it is dropped at its deadline.
struct Counted<'a> {
    api: &'a Api,
    verb: &'static str,
    code: Option<u16>,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let mut requests = self
            .api
            .0
            .requests
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *requests.entry((self.verb, self.code)).or_default() += 1;
    }
}

pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        ApiError::Unreachable(format!("the API server's answer cannot be read: {error}"))
    })
}

pub(super) fn unreachable(error: &(dyn std::error::Error + 'static)) -> ApiError {
    // TLS and HTTP each have obscure words of their own for this.
    let cut = std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<std::io::Error>())
        .any(|error| error.kind() == std::io::ErrorKind::UnexpectedEof);
    let cause = if cut {
        "the connection was cut".to_owned()
    } else {
        human::cause(error)
    };
    ApiError::Unreachable(format!("cannot reach the API server: {cause}"))
}

async fn connect(access: &Access) -> Result<Client, ConnectError> {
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
    Client::try_from(config).map_err(|error| ConnectError::Client(error.to_string()))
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
