//! The dashboard. `watches` and `detail_watch` read the cluster, `routes` answers the browser, and the rest does no
//! I/O.

mod detail;
mod detail_watch;
mod filter;
mod routes;
mod security;
mod slot;
mod stage;
mod state;
mod store;
mod timeline;
mod view;
mod watches;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;

use self::state::Dashboard;
use self::store::Store;
use crate::app::client::Session;

/// Serves the dashboard. With an empty namespace, it shows all that the user may see.
pub async fn serve(
    listener: TcpListener,
    session: Session,
    cluster: String,
    namespace: &str,
) -> std::io::Result<()> {
    let dialects = muster_dialects::known();
    let store = watch::Sender::new(Store::new(dialects.iter().map(|dialect| dialect.names())));
    let dashboard = Arc::new(Dashboard {
        session,
        cluster,
        dialects,
        store,
        last_answer: Default::default(),
    });
    tokio::select! {
        result = axum::serve(listener, routes::router(dashboard.clone())) => result,
        never = watches::run(&dashboard, namespace) => never,
    }
}
