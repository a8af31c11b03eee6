//! The dataset check.

pub mod fixture;

mod changes;
mod downloaders;
mod formats;
mod growing;
mod manifests;
mod progress;
mod servers;
mod temporary;
mod trees;
