//! What the API server says about this node, and how far that can be trusted.

use std::sync::Arc;
use std::time::Instant;

use super::{ApiError, CsiNode, Node, Pod, ResourceSlice};
use crate::gate::Kind;
use crate::gate::kind::Watch;

#[derive(Clone, Debug)]
pub struct Facts {
    /// As last seen, even while out of touch. `None` before the first read and once it is deleted.
    pub node: Option<Arc<Node>>,
    /// Since when the Node has been followed with no failure, or else why it is not.
    pub in_touch: Result<Instant, OutOfTouch>,
    pub pods: Feed<Pod>,
    /// At most one.
    pub csi_nodes: Feed<CsiNode>,
    pub resource_slices: Feed<ResourceSlice>,
    /// When anything that a check reads last changed. An attempt that ended earlier is out of date.
    pub changed: Instant,
}

/// Why the watch on the Node is not in sync.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OutOfTouch {
    #[error("the Node has not been read yet")]
    NotRead,
    #[error("reading the Node again")]
    Rereading,
    #[error(transparent)]
    Failed(ApiError),
}

impl OutOfTouch {
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Failed(error) if error.code() == Some(403))
    }
}

/// The objects of one watch.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed<T> {
    /// Not opened, not listed yet, or broken: with the reason.
    OutOfSync(String),
    /// RBAC does not allow it.
    Forbidden,
    /// The cluster's version of Kubernetes does not have this API.
    NotServed,
    Synced(Vec<Arc<T>>),
}

/// Which watches are needed beside the Node's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub pods: bool,
    pub csi_node: bool,
    pub resource_slices: bool,
}

impl Facts {
    pub fn unknown(now: Instant) -> Self {
        Self {
            node: None,
            in_touch: Err(OutOfTouch::NotRead),
            pods: Feed::default(),
            csi_nodes: Feed::default(),
            resource_slices: Feed::default(),
            changed: now,
        }
    }

    /// Whether each of these watches has had its first answer, good or bad.
    pub fn has_answered(&self, interest: Interest) -> bool {
        (!interest.pods || self.pods != Feed::default())
            && (!interest.csi_node || self.csi_nodes != Feed::default())
            && (!interest.resource_slices || self.resource_slices != Feed::default())
    }

    /// Whether every check would judge `other` as it judges these facts.
    pub fn alike_to_checks(&self, other: &Self) -> bool {
        let nodes_alike = match (&self.node, &other.node) {
            (Some(ours), Some(theirs)) => {
                ours.metadata.labels == theirs.metadata.labels && ours.status == theirs.status
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        nodes_alike
            && self.in_touch == other.in_touch
            && self.pods == other.pods
            && self.csi_nodes == other.csi_nodes
            && self.resource_slices == other.resource_slices
    }
}

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self::OutOfSync("not listed yet".into())
    }
}

impl Interest {
    pub fn of<'a>(kinds: impl IntoIterator<Item = &'a Kind>) -> Self {
        let mut interest = Self::default();
        let needs = kinds.into_iter().flat_map(Kind::needs);
        for watch in needs.filter_map(|need| need.watch()) {
            match watch {
                Watch::Node => {}
                Watch::Pods => interest.pods = true,
                Watch::CsiNode => interest.csi_node = true,
                Watch::ResourceSlices => interest.resource_slices = true,
            }
        }
        interest
    }
}
