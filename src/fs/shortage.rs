//! Tells nodegate's own trouble from that of the thing which it checks.

use std::error::Error;
use std::io;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::human;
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

    /// Whether descriptors are so nearly gone that a call which has just failed may have lacked one.
    pub fn now() -> Option<Self> {
        const SPARE: usize = 4;
        let open = |_| rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let spare: Result<Vec<_>, _> = (0..SPARE).map(open).collect();
        spare.err().and_then(Self::of_errno)
    }

    /// The verdict for an attempt that ended in `error`: `Fail` with its cause, unless it is ours.
    pub fn or_fail(error: &(dyn Error + 'static)) -> Verdict {
        Self::of(error).map_or_else(|| Verdict::fail(human::cause(error)), Verdict::from)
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
