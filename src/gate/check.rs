//! A check: one kind, and how often and how patiently to attempt it.

use std::collections::HashSet;
use std::time::Duration;

use super::fields::Field;
use super::limits::{CHECKS_PER_GATE, SHORTEST_INTERVAL};
use super::problem::quoted;
use super::{Kind, Problem, Variables, kind};

/// The fields that may stand beside a kind.
pub const FIELDS: [&str; 5] = [
    "name",
    "interval",
    "attemptTimeout",
    "successThreshold",
    "failureThreshold",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub kind: Kind,
    interval: Option<Duration>,
    pub attempt_timeout: Duration,
    pub success_threshold: u32,
    pub failure_threshold: u32,
}

impl Check {
    pub fn interval(&self, released: bool) -> Duration {
        self.interval
            .unwrap_or(Duration::from_secs(if released { 10 } else { 1 }))
    }

    /// The same check, where one pass counts.
    pub fn without_threshold(&self) -> Self {
        Self {
            success_threshold: 1,
            ..self.clone()
        }
    }
}

pub(super) fn parse_list(list: Field<'_>, variables: &Variables) -> Result<Vec<Check>, Problem> {
    let mut names = HashSet::new();
    let mut unnamed = Vec::new();
    let mut kinds = 0;
    let mut checks = list.filled_list(|item| {
        let check = parse(
            Field {
                name: "a check",
                ..item
            },
            variables,
        )?;
        kinds += check.kind.leaves().len();
        if kinds > CHECKS_PER_GATE {
            return Err(item.problem(format!(
                "more than the limit of {CHECKS_PER_GATE} in one gate; split the gate"
            )));
        }
        let name = item.node.get("name");
        unnamed.push(name.is_none());
        match name {
            Some(name) if !names.insert(check.name.clone()) => Err(name.at.problem(format!(
                "two checks are named {}; rename one",
                quoted(&check.name)
            ))),
            _ => Ok(check),
        }
    })?;
    for (check, _) in checks
        .iter_mut()
        .zip(unnamed)
        .filter(|(_, unnamed)| *unnamed)
    {
        let base = check.name.clone();
        let mut number = 1;
        while !names.insert(check.name.clone()) {
            number += 1;
            check.name = format!("{base} ({number})");
        }
    }
    Ok(checks)
}

fn parse(field: Field<'_>, variables: &Variables) -> Result<Check, Problem> {
    let (kind, fields) = kind::parse(field, &FIELDS, variables)?;
    Ok(Check {
        name: fields
            .optional("name", |name| name.parse(check_name))?
            .unwrap_or_else(|| kind.default_name()),
        interval: fields.optional("interval", interval)?,
        attempt_timeout: fields
            .optional("attemptTimeout", Field::duration)?
            .unwrap_or(Duration::from_secs(5)),
        success_threshold: fields
            .optional("successThreshold", Field::count)?
            .unwrap_or(1),
        failure_threshold: fields
            .optional("failureThreshold", Field::count)?
            .unwrap_or(3),
        kind,
    })
}

fn check_name(text: &str) -> Result<String, String> {
    if text.chars().count() > kind::LONGEST_NAME || text.contains(char::is_control) {
        return Err(format!(
            "must be one line of at most {} characters, with no tab or other control character",
            kind::LONGEST_NAME
        ));
    }
    Ok(text.to_owned())
}

fn interval(field: Field<'_>) -> Result<Duration, Problem> {
    let interval = field.duration_or_zero()?;
    if interval < SHORTEST_INTERVAL {
        return Err(field.problem(format!(
            "must be at least {}ms",
            SHORTEST_INTERVAL.as_millis()
        )));
    }
    Ok(interval)
}
