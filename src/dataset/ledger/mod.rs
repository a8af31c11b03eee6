//! What is proved of each listed file.
//!
//! A file is proved by a read, or because an earlier list, a fingerprint or a receipt vouches for
//! its stamp. Either way, it is [`slot`] that says so.

mod entries;
mod fingerprint;
mod memory;
mod slot;
mod tally;

pub use entries::{Due, Heritage, Ledger, Now};
pub use fingerprint::Keeper;
pub use memory::Memory;
pub use slot::{Notice, Proof, SMALL_FILE, Stamp, State, tenths};
pub use tally::{Example, Tally};
