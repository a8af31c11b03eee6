//! Declares the kinds that read the cluster.

use std::fmt;

use serde_json::json;

use super::{Declaration, Need, Watch};
use crate::gate::Quantity;
use crate::gate::selector::{FILLED_SELECTOR, Selector};
use crate::gate::table::table;
use crate::gate::types::{Choice, Custom, FLAG, KEY, NAME, QUANTITY, STRING, TEXT};

table! {
    /// Pods on this node are Ready, or one has Succeeded.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Pod {
        /// The pods' namespace.
        pub namespace: String = required("namespace", NAME),
        /// The DaemonSet that owns them.
        daemon_set: Option<String> = optional("daemonSet", NAME),
        /// Their labels.
        selector: Option<Selector> = optional("selector", FILLED_SELECTOR),
        /// Default: `Ready`. `Succeeded` is for `startup` gates only.
        pub state: PodState = or_default("state", POD_STATE),
    }
    derived {
        pub matching: PodMatch = |fields| match (daemon_set.clone(), selector.clone()) {
            (Some(name), None) => Ok(PodMatch::DaemonSet(name)),
            (None, Some(selector)) => Ok(PodMatch::Selector(selector)),
            _ => Err(fields.owner.problem("needs either `daemonSet` or `selector`")),
        },
    }
    schema: {"oneOf": [{"required": ["daemonSet"]}, {"required": ["selector"]}]};
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodMatch {
    DaemonSet(String),
    Selector(Selector),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodState {
    #[default]
    Ready,
    Succeeded,
}

const POD_STATE: Choice<PodState> = Choice(&[
    ("Ready", PodState::Ready),
    ("Succeeded", PodState::Succeeded),
]);

impl Declaration for Pod {
    fn target(&self) -> String {
        format!("{}/{}", self.namespace, self.matching)
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Watch(Watch::Pods)]
    }
}

impl fmt::Display for PodMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DaemonSet(name) => name.fmt(f),
            Self::Selector(selector) => selector.fmt(f),
        }
    }
}

table! {
    /// The Node has a condition. Short form: its type.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Condition {
        /// The condition's type.
        pub kind: String = required("type", TEXT),
        /// Default: `True`.
        pub status: &'static str = or("status", STATUS, "True"),
        /// It has a heartbeat from this boot.
        pub since_boot: bool = or_default("sinceBoot", FLAG),
    }
    short: STRING;
}

const STATUSES: [&str; 3] = ["True", "False", "Unknown"];
/// In any case, because tools that rewrite YAML turn a bare `True` into `true`.
const STATUS: Custom<&str> = Custom {
    read: |field| {
        field.parse(|text| {
            let mut statuses = STATUSES.into_iter();
            let status = statuses.find(|status| status.eq_ignore_ascii_case(text));
            status.ok_or_else(|| "expected `True`, `False` or `Unknown`".to_owned())
        })
    },
    schema: || json!({"anyOf": [{"enum": STATUSES}, {"type": "boolean"}]}),
};

impl Declaration for Condition {
    fn target(&self) -> String {
        self.kind.clone()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Watch(Watch::Node)]
    }
}

table! {
    /// The Node's labels match. Short form: a selector, as for `kubectl -l`.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Label {
        /// The labels.
        pub selector: Selector = required("selector", FILLED_SELECTOR),
    }
    short: STRING;
}

impl Declaration for Label {
    fn target(&self) -> String {
        self.selector.to_string()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Watch(Watch::Node)]
    }
}

table! {
    /// The Node has enough of an allocatable resource. Short form: its name.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Resource {
        /// Such as nvidia.com/gpu.
        pub name: String = required("name", KEY),
        /// A Kubernetes quantity. Default: 1.
        pub min: Quantity = or("min", QUANTITY, Quantity::ONE),
    }
    short: STRING;
}

impl Declaration for Resource {
    fn target(&self) -> String {
        self.name.clone()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Watch(Watch::Node)]
    }
}

table! {
    /// The node's CSINode lists a driver. Short form: its name.
    #[derive(Clone, Debug, PartialEq)]
    pub struct CsiDriver {
        /// Such as ebs.csi.aws.com.
        pub name: String = required("name", TEXT),
    }
    short: STRING;
}

impl Declaration for CsiDriver {
    fn target(&self) -> String {
        self.name.clone()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Watch(Watch::CsiNode)]
    }
}
