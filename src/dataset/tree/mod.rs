//! Goes through directories, and decides nothing about what is in them.

mod batch;
mod filesystem;
mod walk;

pub use batch::names_in;
pub use filesystem::{Filesystem, bytes_written};
pub use walk::{Folder, Visitor, walk};
