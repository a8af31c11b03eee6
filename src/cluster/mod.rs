//! The only code that talks to the API server. It yields facts and carries out actions.

mod api;
pub mod list;
mod observer;
mod watch;
mod write;

pub use api::{Access, Api, ConnectError};
pub use observer::Observer;
pub use watch::{Update, follow};
pub use write::EVENTS_PATH;
