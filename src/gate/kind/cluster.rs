//! Declaring the kinds that read the cluster: `pod`, `condition`, `label`, `resource` and `csiDriver`.

use std::fmt;

use super::Kind;
use crate::gate::fields::Field;
use crate::gate::selector::Selector;
use crate::gate::{Problem, Quantity, Variables, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub matching: PodMatch,
    pub state: PodState,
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

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// The condition's `type`.
    pub kind: String,
    pub status: &'static str,
    pub since_boot: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub name: String,
    pub min: Quantity,
}

impl fmt::Display for PodMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DaemonSet(name) => name.fmt(f),
            Self::Selector(selector) => selector.fmt(f),
        }
    }
}

pub(super) fn pod(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    let fields = field.fields(&["namespace", "daemonSet", "selector", "state"])?;
    let daemon_set = fields.optional("daemonSet", |name| name.parse(names::object))?;
    let matching = match (
        daemon_set,
        fields.optional("selector", Field::filled_selector)?,
    ) {
        (Some(name), None) => PodMatch::DaemonSet(name),
        (None, Some(selector)) => PodMatch::Selector(selector),
        _ => return Err(field.problem("needs either `daemonSet` or `selector`")),
    };
    let states = [
        ("Ready", PodState::Ready),
        ("Succeeded", PodState::Succeeded),
    ];
    Ok(Kind::Pod(Pod {
        namespace: fields.required("namespace", |name| name.parse(names::object))?,
        matching,
        state: fields.or_default("state", |state| state.choice(&states))?,
    }))
}

pub(super) fn condition(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&["type", "status", "sinceBoot"])?;
    // Tools that rewrite YAML turn a bare `True` into `true`.
    let status = |field: Field<'_>| {
        field.parse(|text| {
            let status = ["True", "False", "Unknown"]
                .into_iter()
                .find(|status| status.eq_ignore_ascii_case(text));
            status.ok_or_else(|| "expected `True`, `False` or `Unknown`".to_owned())
        })
    };
    Ok(Kind::Condition(Condition {
        kind: fields.required("type", Field::text)?,
        status: fields.optional("status", status)?.unwrap_or("True"),
        since_boot: fields.or_default("sinceBoot", Field::flag)?,
    }))
}

pub(super) fn label(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    field
        .short_or_long(&["selector"])?
        .required("selector", Field::filled_selector)
        .map(Kind::Label)
}

pub(super) fn resource(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&["name", "min"])?;
    Ok(Kind::Resource(Resource {
        name: fields.required("name", |name| name.parse(names::key))?,
        min: fields
            .optional("min", Field::quantity)?
            .unwrap_or(Quantity::ONE),
    }))
}

pub(super) fn csi_driver(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    field
        .short_or_long(&["name"])?
        .required("name", Field::text)
        .map(Kind::CsiDriver)
}
