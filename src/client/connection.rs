//! Which cluster, and as whom.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::time::timeout;

use super::explain;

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

fn unusable(error: &(dyn std::error::Error + 'static)) -> String {
    format!("cannot use the kubeconfig: {}", explain(error))
}

/// Whether `~/.kube/config` chooses a cluster, or is broken. In a pod, kubectl then uses it too, and not the account.
fn has_default_kubeconfig() -> bool {
    let path = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    let chooses = |file: Kubeconfig| file.current_context.is_some_and(|name| !name.is_empty());
    path.is_some_and(|path| Kubeconfig::read_from(path).map_or(true, chooses))
}

impl Connection {
    /// The context's namespace, or `default` where there is none to read. No cluster is asked.
    pub async fn namespace(&self) -> String {
        self.configure().await.map_or_else(|_| "default".into(), |config| config.default_namespace)
    }

    pub async fn configure(&self) -> Result<Config, String> {
        let is_set = |name| std::env::var_os(name).is_some();
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            // A pod's account must not stand in for a kubeconfig that was asked for and is broken.
            None if !is_set("KUBECONFIG")
                && self.context.is_none()
                && is_set("KUBERNETES_SERVICE_HOST")
                && !has_default_kubeconfig() =>
            {
                return Config::incluster()
                    .map_err(|error| format!("cannot use the pod's account: {}", explain(&error)));
            }
            None => Kubeconfig::read(),
        };
        let file = file.map_err(|error| unusable(&error))?;
        Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unusable(&error))
    }
}

pub fn client_of(mut config: Config) -> Result<Client, String> {
    // kube would otherwise send a create again by itself.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| unusable(&error))
}

/// Returns the cluster's version too.
pub async fn connect(config: Config) -> Result<(Client, String), String> {
    let url = config.cluster_url.clone();
    let client = client_of(config)?;
    let cause = match timeout(DEADLINE, client.apiserver_version()).await {
        Ok(Ok(version)) => return Ok((client, version.git_version)),
        Ok(Err(error)) => explain(&error),
        Err(_) => format!("no answer within {DEADLINE:?}"),
    };
    Err(format!("cannot connect to {url}: {cause}"))
}
