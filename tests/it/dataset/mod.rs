//! The dataset check.

pub mod fixture;

mod downloaders;
mod formats;
mod manifests;
mod servers;
mod trees;
