//! The only code that talks to the API server. It yields facts and carries out actions.

mod api;
mod connect;
mod inspect;
pub mod list;
mod observer;
mod watch;
mod write;

pub use api::Api;
pub use connect::{Access, ConnectError};
pub use inspect::Resource;
pub use observer::Observer;
pub use watch::{Update, follow};
