//! Taints as a Node carries them, and patterns that name them as kubectl spells it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names;
use super::problem::{quoted, suggestion};

/// Cluster Autoscaler takes a node with one of these for one that is still starting.
pub const STARTUP_PREFIX: &str = "startup-taint.cluster-autoscaler.kubernetes.io/";
pub const OLD_STARTUP_PREFIX: &str = "ignore-taint.cluster-autoscaler.kubernetes.io/";
/// What Cluster Autoscaler wants on a running node instead.
pub const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";
/// What a gate that holds no taint gives as its `taint`.
pub const NO_TAINT: &str = "none";
/// Karpenter takes any of these for a startup taint, whether or not its pool lists it.
pub const READINESS_PREFIX: &str = "readiness.k8s.io/";
/// Marks a taint that the agent put on to hold a node again.
const HOLD_VALUE: &str = "nodegate";
/// Marks a taint that `autoTaint` put on.
const AUTO_VALUE: &str = "nodegate-auto";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// From a newer Kubernetes.
    #[serde(untagged)]
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
    /// `timeAdded` and whatever comes later: the list is written back whole, so nothing may be lost.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

/// What is left out matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaintPattern {
    pub key: String,
    pub value: Option<String>,
    pub effect: Option<Effect>,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            effect,
            rest: serde_json::Map::new(),
        }
    }

    /// The taint with which the agent holds a node again.
    pub fn hold(key: &str) -> Self {
        Self::new(key, HOLD_VALUE, Effect::NoSchedule)
    }

    /// The taint that `autoTaint` gives a node that joins.
    pub fn auto(key: &str) -> Self {
        Self::new(key, AUTO_VALUE, Effect::NoSchedule)
    }

    pub fn is_auto(&self) -> bool {
        self.value == AUTO_VALUE && self.effect == Effect::NoSchedule
    }

    pub fn is_hold(&self) -> bool {
        self.value == HOLD_VALUE && self.effect == Effect::NoSchedule
    }

    /// A Node cannot have two taints of one key and effect.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

/// The key that holds `gate` again where its own is one that must never return to a running node.
pub fn status_key(gate: &str) -> String {
    format!("{STATUS_PREFIX}{gate}")
}

/// Whether Cluster Autoscaler takes this key for a startup taint without being told.
pub fn is_startup_key(key: &str) -> bool {
    key.starts_with(STARTUP_PREFIX) || key.starts_with(OLD_STARTUP_PREFIX)
}

impl TaintPattern {
    /// `taint: none`, as the state and broken gates have it.
    pub fn none() -> Self {
        Self {
            key: NO_TAINT.to_owned(),
            value: None,
            effect: None,
        }
    }

    /// A taint whose key really is `none` can be named with its effect.
    pub fn is_none(&self) -> bool {
        self.key == NO_TAINT && self.value.is_none() && self.effect.is_none()
    }

    pub fn default_for(gate: &str) -> Self {
        Self {
            key: format!("{STARTUP_PREFIX}{gate}"),
            value: None,
            effect: None,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (rest, effect) = text
            .split_once(':')
            .map_or((text, None), |(rest, effect)| (rest, Some(effect)));
        let (key, value) = rest
            .split_once('=')
            .map_or((rest, None), |(key, value)| (key, Some(value)));
        Ok(Self {
            key: names::key(key)?,
            value: value.map(names::value).transpose()?,
            effect: effect.map(parse_effect).transpose()?,
        })
    }

    pub fn matches(&self, taint: &Taint) -> bool {
        self.key == taint.key
            && !self.is_none()
            && self
                .value
                .as_ref()
                .is_none_or(|value| *value == taint.value)
            && self
                .effect
                .as_ref()
                .is_none_or(|effect| *effect == taint.effect)
    }

    /// The key with which `gate` holds a running node again.
    pub fn hold_key(&self, gate: &str) -> String {
        if is_startup_key(&self.key) {
            status_key(gate)
        } else {
            self.key.clone()
        }
    }
}

fn parse_effect(text: &str) -> Result<Effect, String> {
    match text {
        "NoSchedule" => Ok(Effect::NoSchedule),
        "PreferNoSchedule" => Ok(Effect::PreferNoSchedule),
        "NoExecute" => Ok(Effect::NoExecute),
        _ => {
            let advice = suggestion(text, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
            Err(format!("unknown effect {}; {advice}", quoted(text)))
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(name) => f.write_str(name),
            known => fmt::Debug::fmt(known, f),
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

impl fmt::Display for TaintPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        self.value
            .iter()
            .try_for_each(|value| write!(f, "={value}"))?;
        self.effect
            .iter()
            .try_for_each(|effect| write!(f, ":{effect}"))
    }
}
