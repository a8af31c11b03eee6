//! `condition`: the Node has a condition with the wanted status.

use super::ProbeResult;
use super::tools::{boot, cluster};
use crate::gate::kind::cluster::Condition;
use crate::model::{Facts, Verdict};

pub fn attempt(spec: &Condition, facts: &Facts) -> ProbeResult {
    Ok(match cluster::node(facts)?.condition(&spec.kind) {
        None if spec.or_absent => Verdict::pass("the Node does not have this condition"),
        None => Verdict::fail("the Node does not have this condition"),
        Some(found) if found.status != spec.status => {
            let reason = if found.reason.is_empty() {
                String::new()
            } else {
                format!(" ({})", found.reason)
            };
            Verdict::fail(format!(
                "it is {}{reason}, not {}",
                found.status, spec.status
            ))
        }
        Some(found) if spec.since_boot && !boot::is_since(found.last_heartbeat_time) => {
            Verdict::fail(format!(
                "it is {}, but has had no heartbeat in this boot",
                found.status
            ))
        }
        Some(found) => Verdict::pass(format!("it is {}", found.status)),
    })
}
