//! Declares the kinds that connect somewhere.
//!
//! A URL or a header may hold a secret, so no message here repeats one.

use std::fmt;
use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::{Host, Url};

use super::{Declaration, Need};
use crate::gate::Problem;
use crate::gate::fields::{Field, Fields};
use crate::gate::problem::quoted;
use crate::gate::table::table;
use crate::gate::types::{ABSOLUTE_PATH, Custom, FLAG, STRING, TEXT, scalar};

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
    }
    short: URL;
    rules: http_rules;
}

impl Declaration for Http {
    fn target(&self) -> String {
        without_secrets(&self.url)
    }

    fn needs(&self) -> Vec<Need> {
        let host = self.url.host().map(|host| Need::Host(host.to_owned()));
        let ca_file = self.ca_file.clone().map(Need::Path);
        host.into_iter().chain(ca_file).collect()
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
        /// HOST:PORT.
        pub address: Address = required("address", ADDRESS),
        /// The service to ask about. Default: the whole server.
        pub service: String = or_default("service", STRING),
    }
    short: ADDRESS;
}

impl Declaration for Grpc {
    fn target(&self) -> String {
        format!("{} {}", self.address, self.service)
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Host(self.address.host.clone())]
    }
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
    if http.ca_file.is_some() && http.insecure_skip_verify {
        let message = "`insecureSkipVerify` would ignore `caFile`; keep one of them";
        return Err(fields.owner.problem(message));
    }
    Ok(())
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
        let text = field.variables.expand_address(text)?;
        let parts = text
            .rsplit_once(':')
            .and_then(|(host, port)| Some((Host::parse(host).ok()?, port.parse().ok()?)));
        match parts {
            Some((host, port @ 1..)) => Ok(Address { host, port }),
            _ => Err(
                "expected HOST:PORT with no scheme, as in `127.0.0.1:8080` or `\"[::1]:8080\"`"
                    .into(),
            ),
        }
    })
}
