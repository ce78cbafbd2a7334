//! Chooses the cluster and the credentials as kubectl does, and connects.

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::oidc;
use crate::app::api_error::{ApiError, explain, within};

const DEADLINE: Duration = Duration::from_secs(15);

/// kubectl's flags for that.
#[derive(Clone, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config, or in a pod its account]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {}", explain(&**.0))]
    Kubeconfig(Box<dyn Error + Send + Sync>),
    #[error("cannot use the pod's account: {}", explain(.0))]
    InCluster(InClusterError),
    #[error(transparent)]
    Oidc(#[from] oidc::RenewalError),
    #[error("cannot connect to {url}: {cause}")]
    Unreachable { url: Uri, cause: ApiError },
}

fn unusable(error: impl Error + Send + Sync + 'static) -> ConnectError {
    ConnectError::Kubeconfig(error.into())
}

/// Whether `~/.kube/config` chooses a cluster, or is broken. In a pod, kubectl then uses it too, and not the account.
fn has_default_kubeconfig() -> bool {
    let path = std::env::home_dir()
        .map(|home| home.join(".kube/config"))
        .filter(|path| path.exists());
    let chooses = |file: Kubeconfig| file.current_context.is_some_and(|name| !name.is_empty());
    path.is_some_and(|path| Kubeconfig::read_from(path).map_or(true, chooses))
}

/// The `proxy-url` of the context's cluster.
fn own_proxy(file: &Kubeconfig, context: Option<&str>) -> Option<Uri> {
    let name = context.or(file.current_context.as_deref())?;
    let context = file
        .contexts
        .iter()
        .find(|one| one.name == name)?
        .context
        .as_ref()?;
    let cluster = file
        .clusters
        .iter()
        .find(|one| one.name == context.cluster)?
        .cluster
        .as_ref()?;
    cluster.proxy_url.as_ref()?.parse().ok()
}

/// Chooses the proxy by kubectl's rules, which kube does not follow: NO_PROXY does not apply to the kubeconfig's own
/// proxy, the environment's proxy does not apply to a cluster on this machine, and a proxy without a scheme speaks
/// HTTP.
fn proxy(own: Option<Uri>, of_environment: Option<Uri>, cluster: &Uri) -> Option<Uri> {
    let host = cluster.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback());
    let proxy = own.or(of_environment.filter(|_| !is_local))?;
    let with_scheme = proxy
        .scheme()
        .is_none()
        .then(|| format!("http://{proxy}").parse().ok())
        .flatten();
    Some(with_scheme.unwrap_or(proxy))
}

impl Connection {
    /// The context's namespace, or `default` where there is none to read. No cluster is asked.
    pub async fn namespace(&self) -> String {
        self.read()
            .await
            .map_or_else(|_| "default".into(), |config| config.default_namespace)
    }

    pub async fn configure(&self) -> Result<Config, ConnectError> {
        let config = self.read().await?;
        if !oidc::has_expired(&config) {
            return Ok(config);
        }
        oidc::renew(self.kubeconfig.as_deref(), self.context.as_deref())?;
        self.read().await
    }

    async fn read(&self) -> Result<Config, ConnectError> {
        let is_set = |name| std::env::var_os(name).is_some();
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            // A pod's account must not stand in for a kubeconfig that was asked for and is broken.
            None if !is_set("KUBECONFIG")
                && self.context.is_none()
                && is_set("KUBERNETES_SERVICE_HOST")
                && !has_default_kubeconfig() =>
            {
                return Config::incluster().map_err(ConnectError::InCluster);
            }
            None => Kubeconfig::read(),
        };
        let file = file.map_err(unusable)?;
        let own_proxy = own_proxy(&file, self.context.as_deref());
        let mut config = Config::from_custom_kubeconfig(file, &options)
            .await
            .map_err(unusable)?;
        config.proxy_url = proxy(own_proxy, config.proxy_url.take(), &config.cluster_url);
        Ok(config)
    }
}

pub fn client_of(mut config: Config) -> Result<Client, ConnectError> {
    // kube would otherwise send a create again by itself.
    config.default_retry = false;
    Client::try_from(config).map_err(unusable)
}

/// Returns a client that has reached the API server, and the cluster's version.
pub async fn connect(config: Config) -> Result<(Client, String), ConnectError> {
    let url = config.cluster_url.clone();
    let client = client_of(config)?;
    let version = within(DEADLINE, client.apiserver_version()).await;
    Ok((
        client,
        version
            .map_err(|cause| ConnectError::Unreachable { url, cause })?
            .git_version,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_chosen_as_kubectl_chooses_it() {
        let chosen = |own: &str, environment: &str, cluster: &str| {
            proxy(
                own.parse().ok(),
                environment.parse().ok(),
                &cluster.parse().unwrap(),
            )
            .map(|uri| uri.to_string())
        };
        assert_eq!(
            chosen("", "proxy.test:3128", "https://api.test").unwrap(),
            "http://proxy.test:3128/"
        );
        assert_eq!(
            chosen("socks5://own.test:1", "", "https://127.0.0.1").unwrap(),
            "socks5://own.test:1/"
        );
        for local in [
            "https://127.0.0.1:6443",
            "https://localhost",
            "https://[::1]:6443",
        ] {
            assert_eq!(chosen("", "http://proxy.test", local), None);
        }
    }
}
