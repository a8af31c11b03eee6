//! The dataset check.

pub mod fixture;

mod changes;
mod downloaders;
mod formats;
mod manifests;
mod progress;
mod servers;
mod temporary;
mod trees;
