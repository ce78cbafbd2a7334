//! The controller's other flags: those of its process.

use std::net::SocketAddr;

use super::Options;

#[derive(clap::Args)]
pub struct Process {
    /// Serve /metrics, /healthz, /readyz and /watches at this address, such as 127.0.0.1:8080 [default: no port is
    /// opened]
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// The namespace of the Lease with which the replicas elect a leader [default: the namespace of the pod or of the
    /// kubeconfig's context]
    #[arg(long, value_name = "NAME", value_parser = muster_engine::settings::Scope::name)]
    pub lease_namespace: Option<String>,
    /// Start working at once, without a Lease. No other Muster controller may be running
    #[arg(long, conflicts_with = "lease_namespace")]
    pub no_leader_election: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One JSON object on each line
    Json,
}

#[derive(clap::Args)]
pub struct ControllerFlags {
    #[command(flatten)]
    pub process: Process,
    /// The format of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// What to log: a level such as `debug`, or a list of tracing directives
    #[arg(long, env = "RUST_LOG", value_name = "FILTER", default_value = "info")]
    pub log: String,
    #[command(flatten)]
    pub options: Options,
}
