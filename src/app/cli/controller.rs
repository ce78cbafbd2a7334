//! `muster controller`.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use super::error::CommandError;
use crate::app::client::{Connection, runtime};
use crate::app::options::{ControllerFlags, LogFormat};

pub fn run(connection: &Connection, arguments: &ControllerFlags) -> Result<(), CommandError> {
    let filter = EnvFilter::try_new(&arguments.log)?;
    let settings = arguments.options.settings()?;
    // Muster logs the client's errors itself, so kube's lines would repeat them.
    let filter = filter.add_directive("kube_client::client::builder=off".parse()?);
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    match arguments.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let result = runtime()?.block_on(arguments.process.run(connection, settings));
    if let (Err(cause), LogFormat::Json) = (&result, arguments.log_format) {
        tracing::error!("{cause}");
        std::process::exit(1);
    }
    Ok(result?)
}
