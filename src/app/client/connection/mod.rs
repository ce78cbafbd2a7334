//! Chooses the cluster and the credentials as kubectl does, and connects.
//!
//! `tests/e2e/connecting` compares the outcome with kubectl's, and `docs/reference/connecting.md` lists what differs.

mod clients;
mod credential;
mod error;
mod flags;
mod kubeconfig;
mod oidc;
mod plugin;
mod proxy;
mod source;
mod spark;
mod url;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kube::config::{AuthInfo, ExecAuthCluster, Kubeconfig};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use self::clients::Credentials;
pub use self::clients::client_of;
use self::error::ConfigError;
pub use self::error::ConnectError;
use self::flags::{ConnectionFlags, given};
use self::kubeconfig::Selection;
use self::source::Source;
use self::url::{server_url, without_userinfo};
use crate::app::api_error::within;

const DEADLINE: Duration = Duration::from_secs(15);
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

// Not a doc comment, which clap would take for the program's description.
#[derive(Clone, Default, clap::Args)]
pub struct Connection {
    #[command(flatten)]
    flags: ConnectionFlags,
    /// The files are read once, since one may be a pipe, as in `--kubeconfig <(...)`.
    #[arg(skip)]
    files: OnceLock<Kubeconfig>,
    /// Set for `spark-submit`, whose way to connect differs from kubectl's.
    #[arg(skip)]
    spark: Option<spark::Credentials>,
}

/// An API server, and the credentials to use with it.
#[derive(Clone)]
pub struct Endpoint {
    pub config: Config,
    /// Those that can expire. The others are in `config`.
    credentials: Option<Arc<Credentials>>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_in_pod() -> bool {
    variable("KUBERNETES_SERVICE_HOST").is_some()
}

/// In a pod, the pod's own namespace stands in for a context that names none.
fn fallback_namespace() -> String {
    let own = is_in_pod().then(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok());
    own.flatten().map_or_else(
        || "default".into(),
        |own| variable("POD_NAMESPACE").unwrap_or_else(|| own.trim().into()),
    )
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, ConfigError> {
    let all = CertificateDer::pem_slice_iter(pem)
        .flatten()
        .map(|certificate| certificate.to_vec());
    Some(Vec::from_iter(all))
        .filter(|all| !all.is_empty())
        .ok_or(ConfigError::Authority)
}

impl Connection {
    fn files(&self) -> Result<&Kubeconfig, ConfigError> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        let files = kubeconfig::read(&self.flags)?;
        Ok(self.files.get_or_init(|| files))
    }

    /// The context's namespace, or `default` where there is none to read. No cluster is asked.
    pub fn namespace(&self) -> String {
        let context = self
            .files()
            .and_then(|files| kubeconfig::context(files, &self.flags));
        let namespace = context.ok().and_then(|(_, context)| context.namespace);
        given(&namespace).map_or_else(fallback_namespace, String::from)
    }

    /// See `spark::Credentials::take`.
    pub fn with_spark_settings(&self, server: Option<&str>, conf: &mut muster_api::Labels) -> Self {
        let mut own = self.clone();
        own.spark = Some(spark::Credentials::take(&mut own.flags, server, conf));
        own
    }

    /// Makes a suggested kubectl or muster command act on this cluster, as this user.
    pub fn add_flags_to(&self, command: &mut String) {
        self.flags.add_to(command);
    }

    /// Reads files only: no plug-in runs, and no server is asked.
    pub fn configure(&self) -> Result<Endpoint, ConnectError> {
        let Selection {
            flags,
            cluster,
            mut user,
            namespace,
        } = kubeconfig::select(self.files()?, &self.flags)?;
        // kube's own conversion of a kubeconfig is not used, because it fails on a NO_PROXY that kubectl accepts.
        let mut config = match &cluster.server {
            Some(server) => Config::new(
                server_url(server).ok_or_else(|| ConfigError::Server(without_userinfo(server)))?,
            ),
            None if is_in_pod() && flags.cluster.is_none() => {
                Config::incluster().map_err(ConnectError::InCluster)?
            }
            None => return Err(no_server(&flags).into()),
        };
        if let Some(spark) = &self.spark {
            spark.apply(
                &mut config,
                &mut user,
                is_in_pod() && flags.context.is_none(),
            )?;
        }
        config.default_namespace = namespace.unwrap_or_else(fallback_namespace);
        config.proxy_url =
            proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, variable)?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name = cluster.tls_server_name.clone();
        let loaded =
            ExecAuthCluster::try_from(&cluster).map_err(|cause| ConfigError::Kube(cause.into()))?;
        if let Some(pem) = &loaded.certificate_authority_data {
            (config.root_cert, config.root_cert_file) = (Some(certificates(pem)?), None);
        }
        if config.cluster_url.scheme_str() == Some("http") {
            user = without_credentials(user);
        }
        let source = Source::take(&mut user, flags, loaded)?;
        if source.is_none() && user.token.is_none() {
            // The token of the pod's account, if that is in use.
            user.token_file = config.auth_info.token_file.take();
        }
        config.auth_info = user;
        Ok(Endpoint {
            config,
            credentials: source.map(|source| Credentials::new(source).into()),
        })
    }
}

fn no_server(selected: &ConnectionFlags) -> ConfigError {
    let paths = kubeconfig::paths(selected);
    if selected.context.is_some() || selected.cluster.is_some() {
        ConfigError::NoServer
    } else if paths.iter().any(|path| path.exists()) {
        ConfigError::NoContext(paths)
    } else {
        ConfigError::NoFile(paths)
    }
}

/// kubectl sends no credential over plain HTTP. It still impersonates, which works through `kubectl proxy`.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

impl Endpoint {
    /// A client with its own connections, on the current runtime.
    pub fn client(&self) -> Result<Client, ConnectError> {
        match self.credentials.clone() {
            Some(credentials) => credentials.client(self.config.clone()),
            None => client_of(self.config.clone()),
        }
    }

    /// Returns a client that has reached the API server, and the cluster's version.
    pub async fn connect(&self) -> Result<(Client, String), ConnectError> {
        let client = self.client()?;
        match within(DEADLINE, client.apiserver_version()).await {
            Ok(version) => Ok((client, version.git_version)),
            Err(cause) => Err(ConnectError::Unreachable {
                url: self.config.cluster_url.clone().into(),
                proxy: self
                    .config
                    .proxy_url
                    .as_ref()
                    .map(|url| without_userinfo(&url.to_string())),
                cause,
            }),
        }
    }
}
