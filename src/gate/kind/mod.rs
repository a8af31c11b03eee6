//! The kinds of check, as they are declared. `crate::check` attempts them.

pub mod cluster;
pub mod dataset;
pub mod host;
pub mod network;

#[cfg(test)]
mod examples;
#[cfg(test)]
mod tests;

use super::fields::{Field, Fields};
use super::{Problem, Variables};

/// Names go into conditions and metric labels, so they are kept short.
pub const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    File(host::File),
    Dataset(dataset::Dataset),
    Http(network::Http),
    Tcp(network::Address),
    Grpc(network::Grpc),
    Exec(host::Exec),
    Mount(host::Mount),
    Memory(host::Memory),
    Process(String),
    Pod(cluster::Pod),
    Condition(cluster::Condition),
    Label(super::selector::Selector),
    Resource(cluster::Resource),
    CsiDriver(String),
    AnyOf(Vec<Kind>),
}

type Parser = fn(Field<'_>, &Variables) -> Result<Kind, Problem>;

const PARSERS: [(&str, Parser); 15] = [
    ("file", host::file),
    ("dataset", dataset::dataset),
    ("http", network::http),
    ("tcp", network::tcp),
    ("grpc", network::grpc),
    ("exec", host::exec),
    ("mount", host::mount),
    ("memory", host::memory),
    ("process", host::process),
    ("pod", cluster::pod),
    ("condition", cluster::condition),
    ("label", cluster::label),
    ("resource", cluster::resource),
    ("csiDriver", cluster::csi_driver),
    ("anyOf", any_of),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    PARSERS.iter().map(|(name, _)| *name)
}

impl Kind {
    /// This kind or, for `anyOf`, those that it is made of.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::AnyOf(members) => members.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// Whether its verdict rests on what the API server says.
    pub fn reads_cluster(&self) -> bool {
        match self {
            Self::Pod(_)
            | Self::Condition(_)
            | Self::Label(_)
            | Self::Resource(_)
            | Self::CsiDriver(_) => true,
            Self::AnyOf(members) => members.iter().any(Self::reads_cluster),
            _ => false,
        }
    }

    pub fn default_name(&self) -> String {
        let name = match self {
            Self::File(file) => format!("file {}", file.path.display()),
            Self::Dataset(dataset) => format!("dataset {}", dataset.path.display()),
            Self::Http(http) => format!("http {}", network::without_secrets(&http.url)),
            Self::Tcp(address) => format!("tcp {address}"),
            Self::Grpc(grpc) => format!("grpc {} {}", grpc.address, grpc.service),
            Self::Exec(exec) => format!("exec {}", exec.program.display()),
            Self::Mount(mount) => format!("mount {}", mount.path.display()),
            Self::Memory(_) => "memory".to_owned(),
            Self::Process(name) => format!("process {name}"),
            Self::Pod(pod) => format!("pod {}/{}", pod.namespace, pod.matching),
            Self::Condition(condition) => format!("condition {}", condition.kind),
            Self::Label(selector) => format!("label {selector}"),
            Self::Resource(resource) => format!("resource {}", resource.name),
            Self::CsiDriver(name) => format!("csiDriver {name}"),
            Self::AnyOf(_) => "anyOf".to_owned(),
        };
        name.trim_end()
            .chars()
            .filter(|c| !c.is_control())
            .take(LONGEST_NAME)
            .collect()
    }
}

/// Reads a map that has exactly one kind, and perhaps some of the fields in `beside`.
pub(super) fn parse<'a>(
    check: Field<'a>,
    beside: &[&'static str],
    variables: &Variables,
) -> Result<(Kind, Fields<'a>), Problem> {
    if check.node.as_text().is_some() {
        return Err(check
            .node
            .at
            .problem("a check is a kind, a colon and a space, then its target: `file: /path`"));
    }
    let known: Vec<&str> = names().chain(beside.iter().copied()).collect();
    let fields = check.fields(&known)?;
    let mut given = PARSERS
        .iter()
        .filter_map(|(name, parser)| Some((fields.field(name)?, parser)));
    match (given.next(), given.next()) {
        (Some((field, parser)), None) => Ok((parser(field, variables)?, fields)),
        (Some((first, _)), Some((second, _))) => Err(check.node.at.problem(format!(
            "`{}` and `{}` are in one check; start each with its own `-`",
            first.name, second.name
        ))),
        (None, _) => {
            let kinds: Vec<&str> = names().collect();
            Err(check.node.at.problem(format!(
                "{} needs a kind, one of: {}",
                check.name,
                kinds.join(", ")
            )))
        }
    }
}

fn any_of(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let member = |item: Field<'_>| {
        if let Some(entry) = item
            .node
            .entries()
            .iter()
            .find(|entry| super::check::FIELDS.contains(&&*entry.key))
        {
            return Err(entry.at.problem(format!(
                "members of anyOf are bare kinds; move `{}` beside `anyOf`",
                entry.key
            )));
        }
        Ok(parse(
            Field {
                name: "a member of anyOf",
                ..item
            },
            &[],
            variables,
        )?
        .0)
    };
    field.filled_list(member).map(Kind::AnyOf)
}
