//! The dashboard. `feeds` and `following` read the cluster, `routes` answers the browser, and the rest is pure.

mod detail;
mod feeds;
mod filter;
mod following;
mod guard;
mod routes;
mod stage;
mod state;
mod store;
mod timeline;
mod view;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;

use self::state::App;
use self::store::Store;
use crate::app::client::Session;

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
