//! The dataset check.

pub mod fixture;

mod changes;
mod downloaders;
mod formats;
mod manifests;
mod servers;
mod temporary;
mod trees;
