//! `dns`: one server gives an address for a name.
//!
//! The system's resolver would ask other servers, and answer from `/etc/hosts`, so it is not used.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::tools::hosts;
use super::{Context, ProbeResult};
use crate::gate::kind::network::Dns;
use crate::model::Verdict;

/// A datagram may be lost, so the question is sent again after this long.
const RESEND: Duration = Duration::from_secs(1);
/// Several times the 512 bytes that a server may send to a client without EDNS.
const DATAGRAM_BYTES: usize = 4096;

pub async fn attempt(spec: Arc<Dns>, context: Context) -> ProbeResult {
    let servers = hosts::resolve(&spec.server.host, spec.server.port, &context).await?;
    hosts::first_answer(servers, |server| look_up(&spec.name, server)).await
}

async fn look_up(name: &str, server: SocketAddr) -> io::Result<Verdict> {
    for kind in [TYPE::A, TYPE::AAAA] {
        let mut query = Packet::new_query(fastrand::u16(..));
        query.set_flags(PacketFlag::RECURSION_DESIRED);
        query.questions.push(Question::new(
            Name::new_unchecked(name),
            kind.into(),
            CLASS::IN.into(),
            false,
        ));
        let query = query.build_bytes_vec().map_err(io::Error::other)?;
        let mut reply = ask_by_udp(&query, server).await?;
        if Packet::parse(&reply).is_ok_and(|reply| reply.has_flags(PacketFlag::TRUNCATION)) {
            reply = ask_by_tcp(&query, server).await?;
        }
        let reply = Packet::parse(&reply).ok();
        let Some(reply) = reply.filter(|reply| reply.has_flags(PacketFlag::RESPONSE)) else {
            return Ok(Verdict::fail("the answer is not a DNS reply"));
        };
        let has_address = reply
            .answers
            .iter()
            .any(|record| record.rdata.type_code() == kind);
        return Ok(match reply.rcode() {
            RCODE::NoError if has_address => Verdict::pass("it has an address"),
            RCODE::NoError => continue,
            RCODE::NameError => Verdict::fail("the server does not know the name (NXDOMAIN)"),
            RCODE::ServerFailure => Verdict::fail("the server could not resolve it (SERVFAIL)"),
            RCODE::Refused => Verdict::fail("the server refuses to resolve it (REFUSED)"),
            other => Verdict::fail(format!(
                "the server answered with the code {}",
                other as u16
            )),
        });
    }
    Ok(Verdict::fail("the server has no address for the name"))
}

async fn ask_by_udp(query: &[u8], server: SocketAddr) -> io::Result<Vec<u8>> {
    let any: IpAddr = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    let mut reply = vec![0; DATAGRAM_BYTES];
    loop {
        socket.send(query).await?;
        let answer = async {
            loop {
                let length = socket.recv(&mut reply).await?;
                // A message starts with its id.
                if reply[..length].starts_with(&query[..2]) {
                    return Ok::<_, io::Error>(length);
                }
            }
        };
        if let Ok(length) = tokio::time::timeout(RESEND, answer).await {
            reply.truncate(length?);
            return Ok(reply);
        }
    }
}

async fn ask_by_tcp(query: &[u8], server: SocketAddr) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(server).await?;
    let length = (query.len() as u16).to_be_bytes();
    stream.write_all(&[&length, query].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    Ok(reply)
}
