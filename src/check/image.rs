//! `image`: the Node reports that it has a container image.

use super::ProbeResult;
use super::tools::cluster;
use crate::gate::kind::cluster::Image;
use crate::model::{Facts, Verdict};

/// The default of the kubelet's `nodeStatusMaxImages`.
const MOST_REPORTED: usize = 50;

pub fn attempt(spec: &Image, facts: &Facts) -> ProbeResult {
    let images = &cluster::node(facts)?.status.images;
    Ok(if images.contains(&spec.name) {
        Verdict::pass("the Node has it")
    } else if images.count == MOST_REPORTED {
        Verdict::fail(format!(
            "not among the Node's images, but that list is full: the kubelet reports only the \
             {MOST_REPORTED} largest; raise its nodeStatusMaxImages"
        ))
    } else {
        Verdict::fail("not among the Node's images")
    })
}
