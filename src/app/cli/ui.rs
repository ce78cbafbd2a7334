//! `muster ui`.

use std::net::Ipv4Addr;

use muster_api::names;
use tokio::net::TcpListener;

use super::error::CommandError;
use super::output::say;
use crate::app::client::{Connection, Session, runtime};
use crate::app::web;

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on localhost to listen on. The value 0 takes any free port
    #[arg(long, short, default_value_t = 8077)]
    port: u16,
    /// Show only the work of this namespace [default: all namespaces, or the context's namespace if you may not read
    /// all]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
}

pub fn run(
    connection: &Connection,
    Arguments { port, namespace }: Arguments,
) -> Result<(), CommandError> {
    if let Some(name) = namespace
        .as_ref()
        .filter(|name| !names::is_plain_name(name))
    {
        return Err(CommandError::BadNamespace(name.clone()));
    }
    runtime()?.block_on(async {
        let cluster = connection
            .configure()?
            .config
            .cluster_url
            .authority()
            .map(ToString::to_string);
        let session = Session::open(connection, namespace.as_deref()).await?;
        let taken = |cause| CommandError::Listen { port, cause };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(taken)?;
        say(&format!(
            "The dashboard is at http://{}/ until Ctrl-C.",
            listener.local_addr().map_err(taken)?
        ))?;
        Ok(web::serve(
            listener,
            session,
            cluster.unwrap_or_default(),
            &namespace.unwrap_or_default(),
        )
        .await?)
    })
}
