//! `tcp`: a port accepts a connection.

use futures_util::future::{BoxFuture, select_ok};
use tokio::net::TcpStream;

use super::tools::hosts;
use super::{Attempt, Context, Judged, Probe, settle};
use crate::gate::kind::network::Address;
use crate::human;
use crate::model::Verdict;

pub struct Tcp {
    pub address: Address,
    pub context: Context,
}

impl Probe for Tcp {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async { settle(self.judge().await) })
    }
}

impl Tcp {
    async fn judge(&self) -> Judged {
        let addresses =
            hosts::resolve(&self.address.host, self.address.port, &self.context).await?;
        // All at once, so that one address that drops packets cannot use up the attempt.
        let connected = select_ok(
            addresses
                .into_iter()
                .map(|address| Box::pin(TcpStream::connect(address))),
        )
        .await;
        let (stream, _) = connected.map_err(|error| Verdict::fail(human::cause(&error)))?;
        // With nothing listening on a port in the ephemeral range, a socket can connect to itself.
        if stream.local_addr().ok() == stream.peer_addr().ok() {
            return Err(Verdict::fail("connection refused"));
        }
        Ok(Verdict::pass("connected"))
    }
}
