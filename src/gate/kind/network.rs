//! Declaring the kinds that connect somewhere: `http`, `tcp` and `grpc`.
//!
//! A URL or a header may hold a secret, so no message here repeats one.

use std::fmt;
use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::Kind;
use crate::gate::fields::Field;
use crate::gate::problem::quoted;
use crate::gate::{Problem, Variables};

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    pub url: Url,
    /// Empty means any of 200-299.
    pub status: Vec<u16>,
    pub headers: HeaderMap,
    pub contains: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub insecure_skip_verify: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grpc {
    pub address: Address,
    /// Empty asks about the whole server.
    pub service: String,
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

pub(super) fn http(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&[
        "url",
        "status",
        "headers",
        "contains",
        "caFile",
        "insecureSkipVerify",
    ])?;
    let http = Http {
        url: fields.required("url", |url| {
            url.parse(|text| parse_url(&variables.expand_address(text)?))
        })?,
        status: fields.or_default("status", statuses)?,
        headers: fields.or_default("headers", headers)?,
        contains: fields.optional("contains", Field::text)?,
        ca_file: fields.optional("caFile", |path| path.absolute_path(variables))?,
        insecure_skip_verify: fields.or_default("insecureSkipVerify", Field::flag)?,
    };
    if http.ca_file.is_some() && http.insecure_skip_verify {
        return Err(field.problem("`insecureSkipVerify` would ignore `caFile`; keep one of them"));
    }
    Ok(Kind::Http(http))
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
        let value = Field {
            name: "headers",
            node: &entry.value,
        };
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

pub(super) fn tcp(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    field
        .short_or_long(&["address"])?
        .required("address", |field| address(field, variables))
        .map(Kind::Tcp)
}

pub(super) fn grpc(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&["address", "service"])?;
    Ok(Kind::Grpc(Grpc {
        address: fields.required("address", |field| address(field, variables))?,
        service: fields.or_default("service", Field::raw)?.to_owned(),
    }))
}

fn address(field: Field<'_>, variables: &Variables) -> Result<Address, Problem> {
    field.parse(|text| {
        let text = variables.expand_address(text)?;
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
