//! One call to the API server, always with a deadline and never retried: a release that is retried
//! late would act on an old verdict, so retrying is the caller's decision.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use serde::de::DeserializeOwned;

use super::connect::{Access, ConnectError, connect};
use crate::human;
use crate::model::ApiError;

/// Longer than a webhook's default of 10 s, so that its own failure is what gets reported.
const DEADLINE: Duration = Duration::from_secs(15);
/// A server that asks for more is probably a misconfigured proxy.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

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
    verb: &'static str,
    request: Request<Vec<u8>>,
}

impl Call {
    /// Takes what `kube::core` or `http` has built.
    pub fn new(
        verb: &'static str,
        request: Result<Request<Vec<u8>>, impl std::error::Error + 'static>,
    ) -> Result<Self, ApiError> {
        let request = request.map_err(|error| unreachable(&error))?;
        Ok(Self { verb, request })
    }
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
        lock(&self.0.requests).clone()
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
        lock(&self.0.client).take();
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
        self.client()
            .await?
            .send(call.request.map(Body::from))
            .await
            .map_err(|error| unreachable(&error))
    }

    async fn client(&self) -> Result<Client, ApiError> {
        let slot = || lock(&self.0.client);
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
        let mut requests = lock(&self.api.0.requests);
        *requests.entry((self.verb, self.code)).or_default() += 1;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
