//! `tcp`: a port accepts a connection.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpStream;

use super::tools::hosts;
use super::{Context, ProbeResult};
use crate::fs::Shortage;
use crate::gate::kind::network::Tcp;
use crate::model::{Outcome, Verdict};

pub async fn attempt(spec: Arc<Tcp>, context: Context) -> ProbeResult {
    let addresses = hosts::resolve(&spec.address.host, spec.address.port, &context).await?;
    // All at once, so that one address that drops packets cannot use up the attempt.
    let mut connections =
        FuturesUnordered::from_iter(addresses.into_iter().map(TcpStream::connect));
    let mut failure = Verdict::fail("it has no address");
    let stream = loop {
        match connections.next().await {
            Some(Ok(stream)) => break stream,
            Some(Err(error)) if failure.outcome == Outcome::Fail => {
                failure = Shortage::or_fail(&error)
            }
            Some(Err(_)) => {}
            None => return Err(failure),
        }
    };
    // With nothing listening on a port in the ephemeral range, a socket can connect to itself.
    if stream.local_addr().ok() == stream.peer_addr().ok() {
        return Err(Verdict::fail("connection refused"));
    }
    Ok(Verdict::pass("connected"))
}
