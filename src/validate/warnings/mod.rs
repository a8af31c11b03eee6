//! Warnings: gates that are valid, but will not do what their author expects.
//!
//! Each topic is a file with a `warn` function, and a line in [`TOPICS`].

mod access;
mod cluster_autoscaler;
mod dataset;
mod karpenter;
mod labels;
mod platforms;
mod timeouts;

use super::Setting;
use crate::gate::{Gate, Kind};

const TOPICS: &[fn(&Gate, &Setting, &mut Warnings)] = &[
    timeouts::warn,
    karpenter::warn,
    cluster_autoscaler::warn,
    labels::warn,
    platforms::warn,
    dataset::warn,
    access::warn,
];

pub struct Warning {
    pub about: About,
    /// The cause, then the fix.
    pub message: String,
}

/// A part of a gate.
#[derive(Clone, Copy)]
pub enum About {
    Field(&'static str),
    /// By its index.
    Check(usize),
}

struct Warnings(Vec<Warning>);

pub fn of(gate: &Gate, setting: &Setting) -> Vec<Warning> {
    let mut warnings = Warnings(Vec::new());
    for warn in TOPICS {
        warn(gate, setting, &mut warnings);
    }
    warnings.0
}

impl Warnings {
    fn field(&mut self, name: &'static str, message: impl Into<String>) {
        self.0.push(Warning {
            about: About::Field(name),
            message: message.into(),
        });
    }

    /// Adds what `rule` says of each of the gate's kinds, the members of `anyOf` included.
    fn each_kind(&mut self, gate: &Gate, rule: impl Fn(&Kind) -> Option<String>) {
        for (index, check) in gate.checks.iter().enumerate() {
            let messages = check.kind.leaves().into_iter().filter_map(&rule);
            self.0.extend(messages.map(|message| Warning {
                about: About::Check(index),
                message,
            }));
        }
    }
}
