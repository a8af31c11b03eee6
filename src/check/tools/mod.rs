//! What several kinds of probe share.

pub mod boot;
pub mod children;
pub mod client;
pub mod cluster;
pub mod hosts;
pub mod paths;
pub mod sizes;
pub mod tls;
