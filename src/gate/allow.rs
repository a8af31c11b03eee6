//! What the operator lets gates do. Whoever writes a Node's annotations gets no more than this.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;

use super::problem::quoted;
use super::taint::{OLD_STARTUP_PREFIX, READINESS_PREFIX, STARTUP_PREFIX, STATUS_PREFIX};
use super::{Gate, Problem, Taint, names};

const ALWAYS_ALLOWED_PREFIXES: [&str; 4] = [
    STARTUP_PREFIX,
    OLD_STARTUP_PREFIX,
    READINESS_PREFIX,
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
    pub sockets: Vec<PathBuf>,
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

    /// Whether the agent may take `taint` off: an allowed one, one that it holds a node again with,
    /// or one from `autoTaint`, whose key may have left the allow-list along with its gate.
    pub fn owns(&self, taint: &Taint) -> bool {
        self.may_remove(&taint.key)
            || (taint.is_hold() && taint.key.starts_with(STATUS_PREFIX))
            || (taint.is_auto() && !is_reserved(&taint.key))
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

    /// Checks the gate's taints. Paths, hosts and programs are checked at each attempt.
    pub fn admit(&self, gate: &Gate) -> Result<(), Problem> {
        refuse_reserved(gate)?;
        let refuse = |verb: &str, key: &str, flag: &str, value: &str| {
            Err(Problem::general(format!(
                "the agent may not {verb} the taint {key}; allow it with {flag} (chart value {value})"
            )))
        };
        if let Some(own) = gate.taint.as_ref().filter(|own| !self.may_remove(&own.key)) {
            return refuse("remove", &own.key, "--allow-taint", "allow.taints");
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
        .chain(gate.taint.iter().map(|own| &own.key));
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
            .ok()
            // A mistyped address, such as 10.0.0.256, is also a well-formed Kubernetes name.
            .filter(|name| matches!(url::Host::parse(name), Ok(url::Host::Domain(_))))
            .map(Self::Name)
            .ok_or_else(|| format!("{} is not a host name, an address or a CIDR; give it with no scheme, port or `*`", quoted(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_connect(rules: &[&str], name: Option<&str>, address: &str) -> bool {
        let allow = Allow {
            hosts: rules.iter().map(|rule| rule.parse().unwrap()).collect(),
            ..Allow::default()
        };
        let own = ["198.51.100.7", "2001:db8:7::7"].map(|own| own.parse().unwrap());
        allow.may_connect(name, address.parse().unwrap(), &own)
    }

    #[test]
    fn with_no_rule_only_loopback_and_the_nodes_addresses_are_allowed() {
        for (address, allowed) in [
            ("127.0.0.1", true),
            ("127.9.9.9", true),
            ("::1", true),
            ("::ffff:127.0.0.1", true),
            ("198.51.100.7", true),
            ("::ffff:198.51.100.7", true),
            ("2001:db8:7::7", true),
            ("198.51.100.8", false),
            ("::ffff:198.51.100.8", false),
            ("::127.0.0.1", false),
            ("0.0.0.0", false),
            ("::", false),
            ("10.0.0.1", false),
            ("169.254.1.1", false),
            ("fe80::1", false),
        ] {
            assert_eq!(may_connect(&[], None, address), allowed, "{address}");
        }
    }

    #[test]
    fn an_address_or_a_cidr_allows_exactly_what_it_covers() {
        for (rule, inside, outside) in [
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("192.0.2.9/24", "192.0.2.0", "192.0.3.0"),
            ("192.0.2.0/24", "::ffff:192.0.2.1", "64:ff9b::192.0.2.1"),
            ("192.0.2.1", "192.0.2.1", "192.0.2.2"),
            ("::ffff:192.0.2.1", "192.0.2.1", "192.0.2.2"),
            ("2001:db8:1::/48", "2001:db8:1:ffff::1", "2001:db8:2::1"),
            ("[2001:db8::1]", "2001:db8::1", "2001:db8::2"),
            ("::/0", "2001:db8::1", "::ffff:192.0.2.1"),
        ] {
            assert!(may_connect(&[rule], None, inside), "{rule} {inside}");
            assert!(!may_connect(&[rule], None, outside), "{rule} {outside}");
        }
    }

    #[test]
    fn a_name_allows_itself_in_any_case_and_no_name_that_merely_resembles_it() {
        let allows = |name| may_connect(&["Store.Example."], name, "192.0.2.1");
        assert!(allows(Some("store.example")) && allows(Some("STORE.example.")));
        for other in [Some("a.store.example"), Some("store.example.test"), None] {
            assert!(!allows(other), "{other:?}");
        }
    }

    #[test]
    fn a_host_rule_that_could_never_match_is_refused() {
        for rule in [
            "",
            "*.example",
            "http://store.example",
            "store.example:80",
            "192.0.2.0/33",
            "192.0.2.256",
            "192.0.2",
        ] {
            assert!(rule.parse::<HostRule>().is_err(), "{rule}");
        }
    }

    #[test]
    fn a_taint_rule_is_a_key_or_a_prefix_and_none_opens_a_reserved_taint() {
        let allowing = |rule: &str| Allow {
            taints: vec![rule.parse().unwrap()],
            ..Allow::default()
        };
        assert!(allowing("example.com/a").may_remove("example.com/a"));
        assert!(!allowing("example.com/a").may_remove("example.com/ab"));
        assert!(allowing("example.com/*").may_remove("example.com/ab"));
        assert!(Allow::default().may_remove("readiness.k8s.io/a"));
        let prefixed = RESERVED_PREFIXES.map(|prefix| format!("{prefix}a"));
        for key in prefixed.iter().map(String::as_str).chain(RESERVED_KEYS) {
            assert!(!allowing("*").may_remove(key), "{key}");
            assert!(key.parse::<KeyRule>().is_err(), "{key}");
        }
        for rule in ["a=b", "a:NoSchedule", "*.example.com/*", ""] {
            assert!(rule.parse::<KeyRule>().is_err(), "{rule}");
        }
    }
}
