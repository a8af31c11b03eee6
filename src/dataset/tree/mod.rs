//! Goes through directories, and decides nothing about what is in them.

mod filesystem;
mod names;
mod walk;

pub use filesystem::{Filesystem, bytes_written};
pub use names::names_in;
pub use walk::{Folder, Visitor, walk};
