//! `label`: the Node's labels match a selector.

use super::ProbeResult;
use super::tools::cluster;
use crate::gate::kind::cluster::Label;
use crate::model::{Facts, Verdict};

pub fn attempt(spec: &Label, facts: &Facts) -> ProbeResult {
    Ok(
        match spec
            .selector
            .first_unmet(&cluster::node(facts)?.metadata.labels)
        {
            Some(unmet) => Verdict::fail(format!("the Node's labels do not match {unmet}")),
            None => Verdict::pass("the Node's labels match"),
        },
    )
}
