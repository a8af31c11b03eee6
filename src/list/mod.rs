//! Lists of files: each form from bytes to entries, and the globs that choose among them.
//!
//! [`form`] tells the forms apart. Each gives its entries to the [`builder`], which packs them into
//! a [`List`]. Nothing here opens a file: what depends on the disk comes in as [`Spellings`].

mod builder;
mod choice;
mod entries;
mod expected;
mod form;
pub mod json;
mod options;
pub mod path;
mod problem;
pub mod receipt;
mod spellings;
#[cfg(test)]
mod tests;

pub use builder::Entry;
pub use choice::Choice;
pub use entries::List;
pub use options::{Keep, Options};
pub use problem::Problem;
pub use spellings::Spellings;
