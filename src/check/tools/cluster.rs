//! Reads the facts for a probe. A watch that is not in sync is never a pass.

use std::sync::Arc;

use crate::model::{Facts, Feed, Node, Object, Verdict};

pub fn node(facts: &Facts) -> Result<&Node, Verdict> {
    facts
        .in_touch
        .as_ref()
        .map_err(|why| Verdict::pending(format!("the watch on the Node is not in sync: {why}")))?;
    facts
        .node
        .as_deref()
        .ok_or_else(|| Verdict::pending("the Node does not exist"))
}

/// `remedy` says how to get the right to read `resource`.
pub fn synced<'a, T: Object>(
    feed: &'a Feed<T>,
    resource: &str,
    remedy: &str,
) -> Result<&'a [Arc<T>], Verdict> {
    match feed {
        Feed::Synced(objects) => Ok(objects),
        Feed::OutOfSync(why) => Err(Verdict::pending(format!(
            "the watch on {resource} is not in sync: {why}"
        ))),
        Feed::NotServed => Err(Verdict::unusable(format!(
            "the API server does not serve {}; it needs a newer Kubernetes",
            T::PATH
        ))),
        Feed::Forbidden => Err(Verdict::unusable(format!(
            "RBAC does not allow list and watch on {resource}; {remedy}"
        ))),
    }
}
