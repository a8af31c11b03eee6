//! The dataset check.

pub mod fixture;

mod downloaders;
mod manifests;
mod trees;
