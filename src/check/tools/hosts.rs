//! Resolves a host to the addresses that a check may connect to.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use url::Host;

use crate::check::Context;
use crate::fs::{Shortage, threads};
use crate::gate::Allow;
use crate::human;
use crate::model::{Outcome, Verdict};

/// Callers connect to these very addresses, so that a second lookup cannot give others.
pub async fn resolve(
    host: &Host,
    port: u16,
    context: &Context,
) -> Result<Vec<SocketAddr>, Verdict> {
    let mut addresses = match host {
        Host::Ipv4(address) => vec![IpAddr::from(*address)],
        Host::Ipv6(address) => vec![IpAddr::from(*address)],
        Host::Domain(name) => look_up(name.clone()).await?,
    };
    if let Some(allow) = &context.allow {
        let node = context.facts.borrow().node.clone();
        let own = node.map(|node| node.addresses()).unwrap_or_default();
        addresses = allowed(host, addresses, allow, &own)?;
    }
    Ok(addresses
        .into_iter()
        .map(|address| SocketAddr::new(address, port))
        .collect())
}

/// Tries all `addresses` at once, so that one that drops packets cannot use up the attempt, and
/// gives the first answer. With none, the agent's own trouble comes before any other error.
pub async fn first_answer<T, Work: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    ask: impl Fn(SocketAddr) -> Work,
) -> Result<T, Verdict> {
    let mut answers = FuturesUnordered::from_iter(addresses.into_iter().map(ask));
    let mut failure = Verdict::fail("it has no address");
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(answer) => return Ok(answer),
            Err(error) if failure.outcome == Outcome::Fail => failure = Shortage::or_fail(&error),
            Err(_) => {}
        }
    }
    Err(failure)
}

/// Those of the addresses of `host` that may be dialled. `own` are the Node's.
fn allowed(
    host: &Host,
    mut addresses: Vec<IpAddr>,
    allow: &Allow,
    own: &[IpAddr],
) -> Result<Vec<IpAddr>, Verdict> {
    let name = match host {
        Host::Domain(name) => Some(name.as_str()),
        Host::Ipv4(_) | Host::Ipv6(_) => None,
    };
    addresses.retain(|address| allow.may_connect(name, *address, own));
    if addresses.is_empty() {
        return Err(Verdict::unusable(format!(
            "{host} is neither loopback nor this node; allow it with --allow-host (chart value allow.hosts)"
        )));
    }
    Ok(addresses)
}

async fn look_up(name: String) -> Result<Vec<IpAddr>, Verdict> {
    // Reserved for loopback, and an image with no /etc/hosts would ask DNS for it.
    if name == "localhost" {
        return Ok(vec![
            std::net::Ipv4Addr::LOCALHOST.into(),
            std::net::Ipv6Addr::LOCALHOST.into(),
        ]);
    }
    threads::run(format!("resolve {name}"), move |_| {
        match (name.as_str(), 0).to_socket_addrs() {
            Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
            Err(error) => Err(match Shortage::of(&error) {
                Some(shortage) => shortage.into(),
                None => Verdict::fail(format!("cannot resolve {name}: {}", human::cause(&error))),
            }),
        }
    })
    .await?
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Instant;

    use serde_json::json;

    use super::*;
    use crate::model::Facts;

    /// An address needs no lookup, so nothing here touches the network.
    #[tokio::test]
    async fn the_agent_may_dial_its_node_and_what_is_listed_and_a_person_anything() {
        let node =
            json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}});
        let facts = tokio::sync::watch::Sender::new(Facts {
            node: Some(Arc::new(serde_json::from_value(node).unwrap())),
            ..Facts::unknown(Instant::now())
        });
        let allow = Allow {
            hosts: vec!["192.0.2.2".parse().unwrap()],
            ..Allow::default()
        };
        let agent = Context::new(Some(Arc::new(allow)), facts.subscribe());
        let person = Context::new(None, facts.subscribe());
        for (address, allowed) in [
            ("192.0.2.1", true),
            ("192.0.2.2", true),
            ("192.0.2.3", false),
            ("0xc0000203", false),
            ("[::ffff:192.0.2.3]", false),
        ] {
            let host = Host::parse(address).unwrap();
            assert_eq!(
                resolve(&host, 1, &agent).await.is_ok(),
                allowed,
                "{address}"
            );
            assert!(resolve(&host, 1, &person).await.is_ok());
        }
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses_and_is_unusable_with_none() {
        let host = Host::Domain("store.example".to_owned());
        let [outside, own]: [IpAddr; 2] = [[192, 0, 2, 1].into(), [198, 51, 100, 1].into()];
        let judge = |addresses| allowed(&host, addresses, &Allow::default(), &[own]);
        assert_eq!(judge(vec![outside, own]), Ok(vec![own]));
        let refusal = judge(vec![outside]).unwrap_err();
        assert_eq!(refusal.outcome, Outcome::Unusable);
        assert!(refusal.message.contains("--allow-host"));
    }
}
