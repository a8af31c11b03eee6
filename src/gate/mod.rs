//! What people declare: gates, their checks, and the limits and allow-lists that bind them.
//!
//! ```text
//! bytes -> text -> yaml::Node -> parse::gate -> Gate | Broken -> sources::resolve -> Gates
//! ```
//!
//! Nothing here does I/O.

pub mod allow;
pub mod check;
mod digest;
mod fields;
pub mod file;
pub mod kind;
pub mod limits;
pub mod names;
pub mod parse;
mod problem;
pub mod schema;
pub mod selector;
mod slips;
pub mod sources;
pub mod taint;
pub mod text;
mod units;
pub mod validate;
mod variables;
pub mod yaml;

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use allow::Allow;
pub use check::Check;
pub use kind::Kind;
pub use names::{AGENT, check_gate_name};
pub use problem::{Position, Problem};
pub use sources::Gates;
pub use taint::{Effect, Taint, TaintPattern};
pub use units::Quantity;
pub use variables::Variables;

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub name: String,
    pub taint: TaintPattern,
    /// Never empty.
    pub checks: Vec<Check>,
    pub mode: Mode,
    pub timeout: Option<Duration>,
    pub stall_timeout: Option<Duration>,
    pub on_timeout: OnTimeout,
    pub protect_from_scale_down: bool,
    pub add_taints: Vec<Taint>,
    /// Changes when the taint or the checks are edited.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Startup,
    Boot,
    Continuous,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnTimeout {
    #[default]
    Hold,
    Release,
    DeleteNode,
}

/// A gate that cannot be used. It still holds its taint.
#[derive(Clone, Debug, PartialEq)]
pub struct Broken {
    /// `None` when even that cannot be told, so any taint may be the one it means.
    pub taint: Option<TaintPattern>,
    pub problem: Problem,
}

impl Gate {
    /// Every kind that the gate attempts, with the members of `anyOf` in its place.
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.checks.iter().flat_map(|check| check.kind.leaves())
    }
}
