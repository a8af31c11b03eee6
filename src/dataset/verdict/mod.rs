//! Decides from a scan and the ledger whether a dataset is complete, and says why not. No I/O.

mod evidence;
mod guesses;
mod listed;
mod progress;
mod reasons;
mod rules;

pub use evidence::{Evidence, Scan, Writing};
pub use guesses::OPEN_LIST_QUIET;
pub use progress::{Meter, Report};
pub use reasons::Reasons;
pub use rules::reasons;
