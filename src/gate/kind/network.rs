//! Declares the kinds that connect somewhere.
//!
//! A URL or a header may hold a secret, so no message here repeats one.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::{Host, Url};

use super::{Declaration, Need};
use crate::gate::Problem;
use crate::gate::fields::{Field, Fields};
use crate::gate::problem::quoted;
use crate::gate::table::table;
use crate::gate::types::{ABSOLUTE_PATH, Custom, FLAG, STRING, TEXT, scalar, text};

table! {
    /// A GET succeeds. Short form: the URL.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Http {
        /// May use $(NODE_IP) and $(NODE_NAME).
        pub url: Url = required("url", URL),
        /// The statuses that pass. Default: 200 to 299.
        pub status: Vec<u16> = or_default("status", STATUSES),
        /// Headers to send.
        pub headers: HeaderMap = or_default("headers", HEADERS),
        /// Text within the first 1 MiB of the body.
        pub contains: Option<String> = optional("contains", TEXT),
        /// The certificates to trust, as PEM.
        pub ca_file: Option<PathBuf> = optional("caFile", ABSOLUTE_PATH),
        /// Accept any certificate.
        pub insecure_skip_verify: bool = or_default("insecureSkipVerify", FLAG),
        /// A Unix socket to connect to, in place of the URL's host.
        pub socket: Option<PathBuf> = optional("socket", ABSOLUTE_PATH),
    }
    short: URL;
    rules: http_rules;
}

impl Declaration for Http {
    fn target(&self) -> String {
        match &self.socket {
            Some(socket) => format!("{} {}", socket.display(), self.url.path()),
            None => without_secrets(&self.url),
        }
    }

    fn needs(&self) -> Vec<Need> {
        let host = self.url.host().map(|host| host.to_owned());
        needs_of_client(host, &self.socket, &self.ca_file)
    }
}

table! {
    /// A port accepts a connection. Short form: HOST:PORT.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Tcp {
        /// HOST:PORT.
        pub address: Address = required("address", ADDRESS),
    }
    short: ADDRESS;
}

impl Declaration for Tcp {
    fn target(&self) -> String {
        self.address.to_string()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Host(self.address.host.clone())]
    }
}

table! {
    /// grpc.health.v1 says SERVING. Short form: HOST:PORT.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Grpc {
        /// HOST:PORT. Beside `socket` it is optional, and only names the server.
        pub address: Option<Address> = optional("address", ADDRESS),
        /// The service to ask about. Default: the whole server.
        pub service: String = or_default("service", STRING),
        /// A Unix socket to connect to.
        pub socket: Option<PathBuf> = optional("socket", ABSOLUTE_PATH),
        /// Connect with TLS.
        pub tls: bool = or_default("tls", FLAG),
        /// The certificates to trust, as PEM.
        pub ca_file: Option<PathBuf> = optional("caFile", ABSOLUTE_PATH),
        /// Accept any certificate.
        pub insecure_skip_verify: bool = or_default("insecureSkipVerify", FLAG),
    }
    short: ADDRESS;
    rules: grpc_rules;
    schema: {"anyOf": [{"required": ["address"]}, {"required": ["socket"]}]};
}

impl Declaration for Grpc {
    fn target(&self) -> String {
        let socket = self.socket.as_ref().map(|path| path.display().to_string());
        let server = socket.or(self.address.as_ref().map(Address::to_string));
        format!("{} {}", server.unwrap_or_default(), self.service)
    }

    fn needs(&self) -> Vec<Need> {
        let host = self.address.as_ref().map(|address| address.host.clone());
        needs_of_client(host, &self.socket, &self.ca_file)
    }
}

table! {
    /// A DNS server gives an address for a name.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Dns {
        /// The full name. No search domain is added.
        pub name: String = required("name", text(domain_name)),
        /// HOST or HOST:PORT. The default port is 53.
        pub server: Address = required("server", text(dns_server)),
    }
}

impl Declaration for Dns {
    fn target(&self) -> String {
        format!("{} at {}", self.name, self.server)
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Host(self.server.host.clone())]
    }
}

fn needs_of_client(
    host: Option<Host>,
    socket: &Option<PathBuf>,
    ca_file: &Option<PathBuf>,
) -> Vec<Need> {
    let server = socket.clone().map(Need::Socket).or(host.map(Need::Host));
    server
        .into_iter()
        .chain(ca_file.clone().map(Need::Path))
        .collect()
}

const URL: Custom<Url> = Custom {
    read: |field| field.parse(|text| parse_url(&field.variables.expand_address(text)?)),
    schema: || json!({"type": "string", "pattern": "^https?://"}),
};
const STATUSES: Custom<Vec<u16>> = Custom {
    read: statuses,
    schema: || {
        let status = json!({"type": "integer", "minimum": 100, "maximum": 599});
        json!({"type": ["array", "integer"], "minItems": 1, "items": status})
    },
};
const HEADERS: Custom<HeaderMap> = Custom {
    read: headers,
    schema: || json!({"type": "object", "additionalProperties": scalar()}),
};
const ADDRESS: Custom<Address> = Custom {
    read: address,
    schema: || json!({"type": "string", "pattern": ":[0-9]+$"}),
};

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: Host,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The URL less its credentials, query and fragment.
pub fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn http_rules(http: &Http, fields: &Fields<'_>) -> Result<(), Problem> {
    refuse_ignored_ca_file(http.ca_file.is_some(), http.insecure_skip_verify, fields)
}

fn grpc_rules(grpc: &Grpc, fields: &Fields<'_>) -> Result<(), Problem> {
    if grpc.address.is_none() && grpc.socket.is_none() {
        return Err(fields.owner.problem("needs `address` or `socket`"));
    }
    if !grpc.tls && (grpc.ca_file.is_some() || grpc.insecure_skip_verify) {
        let message = "`caFile` and `insecureSkipVerify` apply only to TLS; add `tls: true`";
        return Err(fields.owner.problem(message));
    }
    refuse_ignored_ca_file(grpc.ca_file.is_some(), grpc.insecure_skip_verify, fields)
}

fn refuse_ignored_ca_file(
    has_ca_file: bool,
    skips_verify: bool,
    fields: &Fields<'_>,
) -> Result<(), Problem> {
    if has_ca_file && skips_verify {
        let message = "`insecureSkipVerify` would ignore `caFile`; keep one of them";
        return Err(fields.owner.problem(message));
    }
    Ok(())
}

/// Without its last dot, if it has one.
fn domain_name(field: Field<'_>) -> Result<String, Problem> {
    field.parse(|text| {
        let name = field.variables.expand_strictly(text)?;
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            (1..=63).contains(&label.len()) && label.chars().all(allowed)
        };
        if name.len() > 253 || !name.split('.').all(is_label) || name.parse::<IpAddr>().is_ok() {
            return Err(format!(
                "{} is not a DNS name; write it like `kubernetes.default.svc.cluster.local`",
                quoted(text)
            ));
        }
        Ok(name.to_owned())
    })
}

fn dns_server(field: Field<'_>) -> Result<Address, Problem> {
    field.parse(|text| {
        let text = field.variables.expand_address(text)?;
        let host = text
            .parse()
            .map(Host::Ipv6)
            .ok()
            .or(Host::parse(&text).ok());
        let on_port_53 = host.map(|host| Address { host, port: 53 });
        on_port_53.or(host_and_port(&text)).ok_or_else(|| {
            "expected HOST or HOST:PORT with no scheme, as in `169.254.20.10`".into()
        })
    })
}

fn parse_url(text: &str) -> Result<Url, String> {
    let scheme = text
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Err("the URL must start with `http://` or `https://`".into());
    }
    Url::parse(text).map_err(|error| format!("not a URL: {error}"))
}

fn statuses(field: Field<'_>) -> Result<Vec<u16>, Problem> {
    let status = |item: Field<'_>| {
        item.parse(|text| match text.parse() {
            Ok(code @ 100..=599) => Ok(code),
            _ => Err(format!(
                "{} is not an HTTP status; list each one, as in `[200, 204]`",
                quoted(text)
            )),
        })
    };
    if field.node.as_text().is_some() {
        Ok(vec![status(field)?])
    } else {
        field.filled_list(status)
    }
}

fn headers(field: Field<'_>) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for entry in field.entries()? {
        let name = HeaderName::try_from(&*entry.key).map_err(|_| {
            entry
                .at
                .problem("headers: not a header's name; write each as `Name: value`")
        })?;
        let value = field.child(&entry.value);
        let mut content = HeaderValue::try_from(value.raw()?).map_err(|_| {
            value.problem(format!(
                "the value of `{name}` has a line break or a control character; remove it"
            ))
        })?;
        content.set_sensitive(true);
        headers
            .try_append(name, content)
            .map_err(|_| field.problem("too many; use fewer"))?;
    }
    Ok(headers)
}

fn address(field: Field<'_>) -> Result<Address, Problem> {
    field.parse(|text| {
        host_and_port(&field.variables.expand_address(text)?).ok_or_else(|| {
            "expected HOST:PORT with no scheme, as in `127.0.0.1:8080` or `\"[::1]:8080\"`".into()
        })
    })
}

fn host_and_port(text: &str) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    Some(Address {
        host: Host::parse(host).ok()?,
        port: port.parse().ok().filter(|port| *port != 0)?,
    })
}
