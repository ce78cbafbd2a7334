//! The controller's other flags: those of its process.

use std::net::SocketAddr;

use super::Options;

#[derive(clap::Args)]
pub struct Process {
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8080
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// Where the replicas keep their Lease [default: the pod's or the kubeconfig context's namespace]
    #[arg(long, value_name = "NAME", value_parser = muster_engine::settings::Scope::name)]
    pub lease_namespace: Option<String>,
    /// Start to write at once, with no Lease. No other Muster may be running
    #[arg(long, conflicts_with = "lease_namespace")]
    pub no_leader_election: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(clap::Args)]
pub struct ControllerFlags {
    #[command(flatten)]
    pub process: Process,
    /// How to log, to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// What to log: a level such as debug, or a list of tracing directives
    #[arg(long, env = "RUST_LOG", value_name = "FILTER", default_value = "info")]
    pub log: String,
    #[command(flatten)]
    pub options: Options,
}
