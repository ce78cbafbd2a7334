//! Talking to an API server, for the controller, the command line and the dashboard.

mod competitors;
mod connection;
mod controller_status;
pub mod deployment;
mod doctor;
mod find;
mod kueue;
mod plain;
mod pods;
mod poll;
mod request;
mod session;
mod snapshot;
pub mod watch;
mod why;

pub use connection::{ConnectError, Connection, Endpoint, client_of};
pub use doctor::{queue_tree, read_facts};
pub use find::{FindError, Found, Route};
pub use kueue::read_kueue;
pub use pods::{SavedLog, log_lines};
pub use request::{discover, send, try_send};
pub use session::{Listing, Session};
pub use snapshot::read_snapshot;
pub use why::{why, why_schedule};

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
