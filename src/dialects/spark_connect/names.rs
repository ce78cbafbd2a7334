//! The original operator's names for a server's parts.

pub const NAME_LABEL: &str = "sparkoperator.k8s.io/connect-name";
/// The server's value of the label `spark-role`.
pub const SERVER_ROLE: &str = "connect-server";

/// The name of the server's pod, and by default that of its Service.
pub fn server_name(name: &str) -> String {
    format!("{name}-server")
}
