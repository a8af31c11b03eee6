//! Tells nodegate's own trouble from that of the thing which it checks.

use std::error::Error;
use std::io;

use rustix::io::Errno;

use crate::model::Verdict;

/// What nodegate has run out of. It says nothing about the node, so it is never a `Fail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error(
        "nodegate is out of file descriptors; raise its limit (ulimit -n), or run fewer checks"
    )]
    Descriptors,
    #[error(
        "nodegate cannot start a thread or process; raise the pod's limit on PIDs, or run fewer checks"
    )]
    Threads,
    #[error("nodegate is out of memory; raise its limit (chart value resources)")]
    Memory,
}

impl Shortage {
    pub fn of_errno(errno: Errno) -> Option<Self> {
        match errno {
            Errno::MFILE | Errno::NFILE => Some(Self::Descriptors),
            Errno::NOMEM | Errno::NOBUFS => Some(Self::Memory),
            _ => None,
        }
    }

    /// Looks through `error` and all its causes.
    pub fn of(error: &(dyn Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |&error| error.source())
            .filter_map(|error| Errno::from_io_error(error.downcast_ref::<io::Error>()?))
            .find_map(Self::of_errno)
    }
}

/// `Unusable` pauses timeouts, and never taints a node again.
impl From<Shortage> for Verdict {
    fn from(shortage: Shortage) -> Self {
        Self::unusable(shortage.to_string())
    }
}
