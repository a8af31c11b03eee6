//! What the operator lets gates do. Whoever writes a Node's annotations gets no more than this.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;

use super::problem::quoted;
use super::taint::{OLD_STARTUP_PREFIX, STARTUP_PREFIX, STATUS_PREFIX};
use super::{Gate, Problem, Taint, names};

const ALWAYS_ALLOWED_PREFIXES: [&str; 4] = [
    STARTUP_PREFIX,
    OLD_STARTUP_PREFIX,
    "readiness.k8s.io/",
    "nodegate.dev/",
];
/// Kubernetes' and the autoscalers' own taints, which no allow-list opens.
const RESERVED_PREFIXES: [&str; 4] = [
    "node.kubernetes.io/",
    "node-role.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
];
const RESERVED_KEYS: [&str; 2] = [
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

#[derive(Clone, Debug, Default)]
pub struct Allow {
    pub paths: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
    pub taints: Vec<KeyRule>,
    pub add_taints: Vec<KeyRule>,
    pub exec: Vec<PathBuf>,
    pub delete_node: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeyRule {
    Exact(String),
    Prefix(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostRule {
    Network(IpNet),
    /// In lower case, with no last dot.
    Name(String),
}

pub fn is_reserved(key: &str) -> bool {
    RESERVED_KEYS.contains(&key)
        || RESERVED_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

impl Allow {
    pub fn may_remove(&self, key: &str) -> bool {
        ALWAYS_ALLOWED_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
            || opens(&self.taints, key)
    }

    /// Whether the agent may take `taint` off: an allowed one, or one that it holds a node again with.
    pub fn owns(&self, taint: &Taint) -> bool {
        self.may_remove(&taint.key) || (taint.is_hold() && taint.key.starts_with(STATUS_PREFIX))
    }

    /// `name` is what was resolved to `address`, if anything was. `own` are the Node's addresses.
    pub fn may_connect(&self, name: Option<&str>, address: IpAddr, own: &[IpAddr]) -> bool {
        let address = address.to_canonical();
        let listed = |rule: &HostRule| match rule {
            HostRule::Network(network) => network.contains(&address),
            HostRule::Name(allowed) => {
                name.is_some_and(|name| name.trim_end_matches('.').eq_ignore_ascii_case(allowed))
            }
        };
        address.is_loopback() || own.contains(&address) || self.hosts.iter().any(listed)
    }

    /// Judges what can be judged without looking. Paths, hosts and programs wait for each attempt.
    pub fn admit(&self, gate: &Gate) -> Result<(), Problem> {
        refuse_reserved(gate)?;
        let refuse = |verb: &str, key: &str, flag: &str, value: &str| {
            Err(Problem::general(format!(
                "the agent may not {verb} the taint {key}; allow it with {flag} (chart value {value})"
            )))
        };
        if !self.may_remove(&gate.taint.key) {
            return refuse("remove", &gate.taint.key, "--allow-taint", "allow.taints");
        }
        match gate
            .add_taints
            .iter()
            .find(|taint| !opens(&self.add_taints, &taint.key))
        {
            Some(taint) => refuse("add", &taint.key, "--allow-add-taint", "allow.addTaints"),
            None => Ok(()),
        }
    }
}

/// Refuses a gate that no agent could use, whatever it is allowed.
pub fn refuse_reserved(gate: &Gate) -> Result<(), Problem> {
    let mut keys = gate
        .add_taints
        .iter()
        .map(|taint| &taint.key)
        .chain([&gate.taint.key]);
    keys.find(|key| is_reserved(key))
        .map_or(Ok(()), |key| Err(Problem::general(reserved_message(key))))
}

fn reserved_message(key: &str) -> String {
    format!(
        "the taint {key} belongs to Kubernetes or an autoscaler, and no allow-list opens it; use a key of your own"
    )
}

fn opens(rules: &[KeyRule], key: &str) -> bool {
    let covers = |rule: &KeyRule| match rule {
        KeyRule::Exact(exact) => key == exact,
        KeyRule::Prefix(prefix) => key.starts_with(prefix),
    };
    !is_reserved(key) && rules.iter().any(covers)
}

impl FromStr for KeyRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_reserved(text) {
            return Err(reserved_message(text));
        }
        if text.contains(['=', ':']) {
            return Err("give the key alone, with no value or effect".into());
        }
        match text.strip_suffix('*') {
            Some(prefix) if !prefix.contains('*') => Ok(Self::Prefix(prefix.to_owned())),
            _ => names::key(text).map(Self::Exact),
        }
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .map(|address| IpNet::from(address.to_canonical()));
        if let Some(network) = address.ok().or(text.parse().ok()) {
            return Ok(Self::Network(network));
        }
        names::object(&text.trim_end_matches('.').to_ascii_lowercase())
            .map(Self::Name)
            .map_err(|_| format!("{} is not a host name, an address or a CIDR; give it with no scheme, port or `*`", quoted(text)))
    }
}
