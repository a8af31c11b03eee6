//! All that is not proof: temporary names, quiet times, format checks.

pub mod format;
mod inspection;
mod quiet;
mod series;
mod summary;
mod temporary;

pub use inspection::{Inspection, Inspector};
pub use quiet::History;
pub use summary::{Group, Summary};
pub use temporary::{Becomes, Temporary, classify};
