//! Why no connection was made. No message holds a token, a key or a password.

use std::io;
use std::path::PathBuf;

use http::Uri;
use kube::config::{InClusterError, KubeconfigError};

use super::plugin::PluginError;
use crate::app::api_error::{ApiError, explain};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] ConfigError),
    #[error("cannot use the pod's account: {}", explain(.0))]
    InCluster(InClusterError),
    /// `origin` is the name of the field or the variable. The URL itself may hold a password.
    #[error("{origin} is not the URL of an http, https or socks5 proxy")]
    Proxy { origin: &'static str },
    #[error(transparent)]
    Plugin(#[from] PluginError),
    /// Holds kubectl's standard error, or why it could not be started.
    #[error("the kubeconfig's OIDC token has expired, and kubectl could not renew it: {0}")]
    Oidc(String),
    #[error("cannot connect to {url}{}: {cause}", proxy.as_ref().map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default())]
    Unreachable {
        url: Box<Uri>,
        proxy: Option<String>,
        cause: ApiError,
    },
}

/// A fault in the kubeconfig, or in the flags that override it.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {}", path.display(), explain(&**cause))]
    File {
        path: PathBuf,
        cause: Box<KubeconfigError>,
    },
    #[error("found no file{}; set KUBECONFIG or --kubeconfig", listed(" at ", .0))]
    NoFile(Vec<PathBuf>),
    #[error("there is no current context{}; choose one with --context", listed(" in ", .0))]
    NoContext(Vec<PathBuf>),
    #[error("it has no {0} named {1:?}")]
    NoEntry(&'static str, String),
    #[error("the selected {0} is not valid")]
    InvalidEntry(&'static str),
    #[error(
        "the {kind} has both {one} and {other}, from the file or from flags; only one is allowed"
    )]
    Exclusive {
        kind: &'static str,
        one: &'static str,
        other: &'static str,
    },
    #[error(
        "groups, a UID or extra fields can be impersonated only together with a user; add --as"
    )]
    NobodyToImpersonate,
    #[error("the selected context has no cluster with a server")]
    NoServer,
    #[error("the server {0:?} is not an http or https URL")]
    Server(String),
    #[error("the certificate authority is not a certificate in PEM format")]
    Authority,
    #[error("the token has a character that HTTP does not allow, such as a line break")]
    Token,
    #[error("the token file {} is empty", .0.display())]
    EmptyTokenFile(PathBuf),
    #[error("the auth-provider {0:?} is not supported, by kubectl either; use an exec plug-in")]
    Provider(String),
    #[error("{}", explain(&**.0))]
    Kube(Box<dyn std::error::Error + Send + Sync>),
}

fn listed(preposition: &str, paths: &[PathBuf]) -> String {
    match Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", ") {
        list if list.is_empty() => list,
        list => format!("{preposition}{list}"),
    }
}
