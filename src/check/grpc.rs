//! `grpc`: `grpc.health.v1` says SERVING.
//!
//! The call is one field each way, so it is framed here and needs no gRPC stack.

use std::sync::Arc;

use http_body_util::{BodyExt, Limited};
use reqwest::Version;
use url::Url;

use super::tools::client::{Connection, failure};
use super::{Context, ProbeResult};
use crate::gate::kind::network;
use crate::model::Verdict;

/// A health reply takes seven.
const REPLY_BYTES: usize = 4096;
/// Protobuf's tags for field 1, as text and as a number.
const SERVICE_TAG: u8 = 0x0a;
const STATUS_TAG: u8 = 0x08;

pub async fn attempt(spec: Arc<network::Grpc>, context: Context) -> ProbeResult {
    let scheme = if spec.tls { "https" } else { "http" };
    let server = spec
        .address
        .as_ref()
        .map_or("localhost".into(), ToString::to_string);
    let url = Url::parse(&format!("{scheme}://{server}/grpc.health.v1.Health/Check"))
        .map_err(|error| Verdict::unusable(format!("the address cannot be used: {error}")))?;
    let connection = Connection {
        version: Version::HTTP_2,
        socket: spec.socket.as_deref(),
        ca_file: spec.ca_file.as_deref(),
        insecure_skip_verify: spec.insecure_skip_verify,
    };
    let request = connection.client(&url, &context).await?.post(url);
    let request = request
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let response = request
        .body(frame(&spec.service))
        .send()
        .await
        .map_err(|error| {
            if error.is_connect() {
                failure(error)
            } else {
                broke_off(&spec)
            }
        })?;

    let (head, body) = http::Response::from(response).into_parts();
    let body = Limited::new(body, REPLY_BYTES)
        .collect()
        .await
        .map_err(|_| broke_off(&spec))?;
    let code = body.trailers().unwrap_or(&head.headers).get("grpc-status");
    match code.and_then(|code| code.to_str().ok()?.parse::<u8>().ok()) {
        Some(0) => Ok(serving_status(&body.to_bytes())),
        Some(5) => Err(Verdict::fail("the server does not know this service")),
        Some(12) => Err(Verdict::fail(
            "the server does not implement grpc.health.v1",
        )),
        Some(code) => Err(Verdict::fail(format!(
            "the call failed with gRPC status {code}"
        ))),
        None => Err(Verdict::fail(format!(
            "answered HTTP {}, not gRPC",
            head.status.as_u16()
        ))),
    }
}

/// With no cause, because an HTTP/2 error repeats whatever text the server put in it.
fn broke_off(spec: &network::Grpc) -> Verdict {
    Verdict::fail(if spec.tls {
        "connected, but got no health reply in gRPC over TLS"
    } else {
        "connected, but got no health reply in plaintext gRPC; if the server uses TLS, set `tls: true`"
    })
}

fn frame(service: &str) -> Vec<u8> {
    let mut message = vec![SERVICE_TAG];
    let mut length = service.len();
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(service.as_bytes());
    let uncompressed = [0];
    [
        &uncompressed[..],
        &(message.len() as u32).to_be_bytes(),
        &message,
    ]
    .concat()
}

fn serving_status(reply: &[u8]) -> Verdict {
    match reply {
        [0, _, _, _, _, STATUS_TAG, 1, ..] => Verdict::pass("SERVING"),
        [0, _, _, _, _, STATUS_TAG, 2, ..] => Verdict::fail("NOT_SERVING"),
        [0, _, _, _, _, STATUS_TAG, 3, ..] => Verdict::fail("SERVICE_UNKNOWN"),
        [0, 0, 0, 0, 0] => Verdict::fail("UNKNOWN"),
        _ => Verdict::fail("the reply is not a health status"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Outcome;

    #[test]
    fn a_long_service_name_gets_a_length_of_two_bytes() {
        assert_eq!(frame("db"), b"\0\0\0\0\x04\x0a\x02db");
        assert_eq!(
            frame(&"s".repeat(300))[..8],
            [0, 0, 0, 1, 47, 0x0a, 0xac, 2]
        );
    }

    #[test]
    fn only_serving_passes() {
        let reply = |status| serving_status(&[0, 0, 0, 0, 2, STATUS_TAG, status]);
        assert_eq!(reply(1), Verdict::pass("SERVING"));
        assert_eq!(reply(2), Verdict::fail("NOT_SERVING"));
        assert_eq!(reply(3), Verdict::fail("SERVICE_UNKNOWN"));
        assert_eq!(serving_status(&[0; 5]), Verdict::fail("UNKNOWN"));
        let compressed = [1, 0, 0, 0, 2, STATUS_TAG, 1];
        for odd in [reply(4), serving_status(&[]), serving_status(&compressed)] {
            assert_eq!(odd.outcome, Outcome::Fail);
        }
    }
}
