//! The machine as the checks see it: confined paths, metadata and limits.

pub mod resolve;
pub mod resources;
pub mod stat;
