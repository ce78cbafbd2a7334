//! Talking to an API server, for the controller, the command line and the dashboard.

mod connection;
mod controller_status;
pub mod deployment;
mod doctor;
mod oidc;
mod pods;
mod poll;
mod request;
mod session;
mod snapshot;
pub mod watch;
mod why;

use std::error::Error;

pub use connection::{Connection, client_of, connect};
pub use doctor::{queue_tree, read_facts};
pub use pods::{SavedLog, log_lines};
pub use request::{discover, send};
pub use session::{ApiError, Found, Session};
pub use snapshot::read_snapshot;
pub use why::{why, why_schedule};

pub fn runtime() -> Result<tokio::runtime::Runtime, String> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|cause| cause.to_string())
}

/// An error with its causes, or just the API server's words.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&cause| cause.source());
    if let Some(kube::Error::Api(status)) = chain.filter_map(<dyn Error>::downcast_ref).next() {
        return status.message.clone();
    }
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let words =
        causes.fold(
            error.to_string(),
            |words, cause| if words.contains(&cause) { words } else { format!("{words}: {cause}") },
        );
    // A YAML parser goes on to quote the file, which may hold credentials.
    words.lines().next().unwrap_or_default().to_owned()
}
