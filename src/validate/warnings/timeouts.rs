//! Timeouts that do not do what they seem to.

use super::{Setting, Warnings};
use crate::gate::{Gate, OnTimeout};

pub(super) fn warn(gate: &Gate, _: &Setting, warnings: &mut Warnings) {
    if gate.on_timeout != OnTimeout::Hold && gate.timeout.or(gate.stall_timeout).is_none() {
        warnings.field(
            "onTimeout",
            "onTimeout: has no effect without `timeout` or `stallTimeout`; add one",
        );
    }
    if gate.max_replacements_per_hour.is_some() && !gate.on_timeout.gives_up() {
        warnings.field(
            "maxReplacementsPerHour",
            "maxReplacementsPerHour: has no effect unless onTimeout is `replace` or `deleteNode`",
        );
    }
}
