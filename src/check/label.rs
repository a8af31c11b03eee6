//! `label`: the Node's labels match a selector.

use super::Judged;
use super::tools::cluster;
use crate::gate::selector::Selector;
use crate::model::{Facts, Verdict};

pub fn judge(selector: &Selector, facts: &Facts) -> Judged {
    Ok(
        match selector.first_unmet(&cluster::node(facts)?.metadata.labels) {
            Some(unmet) => Verdict::fail(format!("the Node's labels do not match {unmet}")),
            None => Verdict::pass("the Node's labels match"),
        },
    )
}
