//! What all requests of the dashboard share.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use muster_dialects::Dialect;
use muster_workload::view::Uid;
use tokio::sync::watch;

use super::store::Store;
use crate::app::api_error::FetchError;
use crate::app::client::Session;
use crate::app::report::why::Explanation;

/// The last explanation, with its object's UID and version and its expiry. A page and its event stream ask for the same
/// one within a moment.
type CachedExplanation = Mutex<Option<((Uid, u64), Instant, Arc<Result<Explanation, FetchError>>)>>;

pub struct Dashboard {
    pub session: Session,
    /// The API server's host and port.
    pub cluster: String,
    pub dialects: Vec<Arc<dyn Dialect>>,
    pub store: watch::Sender<Store>,
    pub last_answer: CachedExplanation,
}
