//! One pass over the metadata of everything under the dataset.
//!
//! [`visitor`] takes each name from the walk. It hands files to [`counting`], which sums them up,
//! and to [`listed`], which tells the ledger.

mod counting;
mod ignore;
mod listed;
mod plan;
mod visitor;

pub use plan::Plan;
pub use visitor::scan;
