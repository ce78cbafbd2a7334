//! Runs the exec plug-in of a kubeconfig's user.
//!
//! kube can do that too, but it runs the plug-in three times for each client, and before every request in a token's
//! last minute. It never renews a certificate, tells the plug-in that a pipe is interactive, and puts the output of a
//! failed plug-in, which may hold a credential, into its error.

use std::io::{self, ErrorKind, IsTerminal};
use std::process::{Command, ExitStatus, Stdio};

use jiff::Timestamp;
use kube::config::{ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::credential::Credential;
use super::flags::given;

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";

/// Names only the command, since its arguments and its environment may hold credentials.
#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig's exec plug-in {command:?} {fault}")]
pub struct PluginError {
    command: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("needs the apiVersion {V1} or {V1_BETA}")]
    Version,
    #[error("needs an interactiveMode: Never, IfAvailable or Always")]
    NoMode,
    #[error("has interactiveMode Always, but standard input is not a terminal")]
    NoTerminal,
    #[error("was not found{}", hint.as_ref().map(|hint| format!("\n{}", hint.trim_end())).unwrap_or_default())]
    NotFound { hint: Option<String> },
    #[error("cannot be started: {0}")]
    Start(io::Error),
    #[error("failed ({0})")]
    Failed(ExitStatus),
    #[error("did not print an ExecCredential of the apiVersion that the kubeconfig names")]
    Output,
    #[error("returned neither a token nor a certificate with its key")]
    NoCredential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    api_version: String,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

pub fn run(exec: &ExecConfig, cluster: &ExecAuthCluster) -> Result<Credential, PluginError> {
    let command = exec.command.clone().unwrap_or_default();
    let credential = output(&command, exec, cluster).and_then(|output| credential(exec, &output));
    credential.map_err(|fault| PluginError { command, fault })
}

fn is_interactive(exec: &ExecConfig) -> Result<bool, Fault> {
    match (&exec.interactive_mode, io::stdin().is_terminal()) {
        (None, _) if given(&exec.api_version) == Some(V1) => Err(Fault::NoMode),
        (Some(ExecInteractiveMode::Always), false) => Err(Fault::NoTerminal),
        (Some(ExecInteractiveMode::Never), _) => Ok(false),
        (_, is_terminal) => Ok(is_terminal),
    }
}

fn output(command: &str, exec: &ExecConfig, cluster: &ExecAuthCluster) -> Result<Vec<u8>, Fault> {
    if !matches!(given(&exec.api_version), Some(V1 | V1_BETA)) {
        return Err(Fault::Version);
    }
    let is_interactive = is_interactive(exec)?;
    let mut request = json!({
        "kind": "ExecCredential",
        "apiVersion": exec.api_version,
        "spec": {"interactive": is_interactive},
    });
    if exec.provide_cluster_info {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = exec.env.iter().flatten().filter_map(|variable| {
        Some((
            variable.get("name")?,
            variable.get("value").map_or("", String::as_str),
        ))
    });
    let output = Command::new(command)
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stderr(Stdio::inherit())
        .output();
    match output {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(Fault::Failed(output.status)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Fault::NotFound {
            hint: given(&exec.install_hint).map(String::from),
        }),
        Err(cause) => Err(Fault::Start(cause)),
    }
}

fn credential(exec: &ExecConfig, output: &[u8]) -> Result<Credential, Fault> {
    // A parser's message could quote the credential.
    let output = serde_json::from_slice(output)
        .ok()
        .or_else(|| serde_saphyr::from_slice(output).ok());
    let Output { status, .. } = output
        .filter(|output: &Output| Some(&output.api_version) == exec.api_version.as_ref())
        .ok_or(Fault::Output)?;
    let token = given(&status.token).map(String::from);
    let identity = match (
        given(&status.client_certificate_data),
        given(&status.client_key_data),
    ) {
        (Some(certificate), Some(key)) => Some((certificate.to_owned(), key.to_owned())),
        (None, None) if token.is_some() => None,
        _ => return Err(Fault::NoCredential),
    };
    let expires = given(&status.expiration_timestamp).map(str::parse::<Timestamp>);
    Ok(Credential {
        token,
        identity,
        expires: expires.transpose().map_err(|_| Fault::Output)?,
    })
}
