//! The dashboard. `feeds` and `following` read the cluster, `routes` answers the browser, and the rest is pure.

mod detail;
mod feeds;
mod filter;
mod following;
mod guard;
mod routes;
mod store;
mod timeline;
mod view;

use std::sync::Arc;

use muster_dialects::Dialect;
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::store::Store;
use crate::app::client::Session;

struct App {
    session: Session,
    /// The API server's host and port.
    cluster: String,
    dialects: Vec<Arc<dyn Dialect>>,
    store: watch::Sender<Store>,
    last_answer: following::LastAnswer,
}

/// An empty namespace is all that the user may see.
pub async fn serve(listener: TcpListener, session: Session, cluster: String, namespace: &str) -> Result<(), String> {
    let dialects = muster_dialects::known();
    let store = watch::Sender::new(Store::new(dialects.iter().map(|dialect| dialect.names())));
    let app = Arc::new(App { session, cluster, dialects, store, last_answer: Default::default() });
    tokio::select! {
        result = axum::serve(listener, routes::router(app.clone())) => result.map_err(|cause| cause.to_string()),
        never = feeds::run(&app, namespace) => never,
    }
}
