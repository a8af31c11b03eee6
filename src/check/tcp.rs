//! `tcp`: a port accepts a connection.

use std::sync::Arc;

use tokio::net::TcpStream;

use super::tools::hosts;
use super::{Context, ProbeResult};
use crate::gate::kind::network::Tcp;
use crate::model::Verdict;

pub async fn attempt(spec: Arc<Tcp>, context: Context) -> ProbeResult {
    let addresses = hosts::resolve(&spec.address.host, spec.address.port, &context).await?;
    let stream = hosts::first_answer(addresses, TcpStream::connect).await?;
    // With nothing listening on a port in the ephemeral range, a socket can connect to itself.
    if stream.local_addr().ok() == stream.peer_addr().ok() {
        return Err(Verdict::fail("connection refused"));
    }
    Ok(Verdict::pass("connected"))
}
