//! Resolves a host to the addresses that a check may connect to.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use url::Host;

use super::blocking;
use crate::check::Context;
use crate::model::{Verdict, human};

/// Callers connect to these very addresses, so that a second lookup cannot give others.
pub async fn resolve(
    host: &Host,
    port: u16,
    context: &Context,
) -> Result<Vec<SocketAddr>, Verdict> {
    let (name, mut addresses) = match host {
        Host::Ipv4(address) => (None, vec![IpAddr::from(*address)]),
        Host::Ipv6(address) => (None, vec![IpAddr::from(*address)]),
        Host::Domain(name) => (Some(name.as_str()), look_up(name.clone()).await?),
    };
    if let Some(allow) = &context.allow {
        let own = context
            .facts
            .borrow()
            .node
            .as_ref()
            .map(|node| node.addresses())
            .unwrap_or_default();
        addresses.retain(|address| allow.may_connect(name, *address, &own));
        if addresses.is_empty() {
            return Err(Verdict::unusable(format!(
                "{host} is neither loopback nor this node; allow it with --allow-host (chart value allow.hosts)"
            )));
        }
    }
    Ok(addresses
        .into_iter()
        .map(|address| SocketAddr::new(address, port))
        .collect())
}

async fn look_up(name: String) -> Result<Vec<IpAddr>, Verdict> {
    // Reserved for loopback, and an image with no /etc/hosts would ask DNS for it.
    if name == "localhost" {
        return Ok(vec![
            std::net::Ipv4Addr::LOCALHOST.into(),
            std::net::Ipv6Addr::LOCALHOST.into(),
        ]);
    }
    blocking::run(format!("resolve {name}"), move |_| {
        match (name.as_str(), 0).to_socket_addrs() {
            Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
            Err(error) => Err(Verdict::fail(format!(
                "cannot resolve {name}: {}",
                human::cause(&error)
            ))),
        }
    })
    .await
}
