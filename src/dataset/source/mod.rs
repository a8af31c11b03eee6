//! Finds the dataset's directory, marker and list on disk, and knows when the list has changed.

mod hub;
mod location;
mod misnamed;
mod reading;
mod writer;

pub use location::{HUB_BLOBS, Location, Version};
pub use misnamed::find_misnamed;
pub use reading::Source;
