//! Credentials that can expire while a command runs, and a client that renews them.
//!
//! All clients of a process share one credential. It is fetched again only after it has expired or the API server has
//! answered 401, and by one request at a time.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use kube::client::Body;
use kube::config::{AuthInfo, ExecAuthCluster, ExecConfig};
use kube::{Client, Config};
use serde_json::json;
use tower::BoxError;

use super::error::{ConfigError, ConnectError};
use super::flags::ConnectionFlags;
use super::{client_of, oidc, plugin};

const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

/// A client certificate and its key, in PEM format.
type Identity = (String, String);

pub struct Credential {
    pub token: Option<String>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= Timestamp::now())
    }
}

pub enum Source {
    /// kube reads token files too, but fails on the line break at the end of most.
    TokenFile(PathBuf),
    Oidc(Box<ConnectionFlags>, oidc::Settings),
    Plugin(Box<ExecConfig>, ExecAuthCluster),
}

impl Source {
    /// Chooses among the user's credentials in kubectl's order. Afterwards `user` holds only what kube is to send
    /// itself: a fixed token or password, a certificate, and whom to impersonate.
    pub fn take(
        user: &mut AuthInfo,
        flags: ConnectionFlags,
        cluster: ExecAuthCluster,
    ) -> Result<Option<Self>, ConfigError> {
        let (provider, exec) = (user.auth_provider.take(), user.exec.take());
        if let Some(provider) = provider.as_ref().filter(|provider| provider.name != "oidc") {
            return Err(ConfigError::Provider(provider.name.clone()));
        }
        if let Some(path) = user.token_file.take() {
            // Beside a token, the file wins only if it can be read.
            if user.token.is_none() || read_token(path.as_ref()).is_ok() {
                user.token = None;
                return Ok(Some(Self::TokenFile(path.into())));
            }
        }
        // kube panics on a token that cannot be a header. Only serde can read kube's secret strings.
        if let Some(token) = json!(user)["token"].as_str() {
            return bearer(token).map(|_| None);
        }
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        Ok(match (provider, exec) {
            _ if user.username.is_some() => None,
            (Some(provider), _) => Some(Self::Oidc(flags.into(), provider.config)),
            (None, Some(exec)) if !has_certificate => Some(Self::Plugin(exec.into(), cluster)),
            _ => None,
        })
    }

    fn fetch(&self) -> Result<Credential, ConnectError> {
        Ok(match self {
            Self::TokenFile(path) => read_token(path)?,
            Self::Oidc(flags, at_start) => oidc::token(flags, at_start)?,
            Self::Plugin(exec, cluster) => plugin::run(exec, cluster)?,
        })
    }
}

fn read_token(path: &Path) -> Result<Credential, ConfigError> {
    match std::fs::read_to_string(path) {
        Ok(text) if text.trim().is_empty() => Err(ConfigError::EmptyTokenFile(path.into())),
        Ok(text) => Ok(Credential {
            token: Some(text.trim().into()),
            identity: None,
            expires: Some(Timestamp::now() + TOKEN_FILE_LIFETIME),
        }),
        Err(cause) => Err(ConfigError::Read {
            path: path.into(),
            cause,
        }),
    }
}

fn bearer(token: &str) -> Result<HeaderValue, ConfigError> {
    let mut header =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| ConfigError::Token)?;
    header.set_sensitive(true);
    Ok(header)
}

pub struct Credentials {
    source: Source,
    /// Locked for as long as a fetch takes, which may be a login in a browser.
    cached: Mutex<Option<Arc<Credential>>>,
}

impl Credentials {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            cached: Mutex::default(),
        }
    }

    /// Blocks while a plug-in or kubectl runs.
    fn current(&self) -> Result<Arc<Credential>, ConnectError> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(credential) = cached
            .as_ref()
            .filter(|credential| !credential.has_expired())
        {
            return Ok(credential.clone());
        }
        match (self.source.fetch(), &self.source, cached.as_ref()) {
            (Ok(credential), ..) => Ok(cached.insert(credential.into()).clone()),
            // A token file may be removed once the program has read it.
            (Err(_), Source::TokenFile(_), Some(last)) => Ok(last.clone()),
            (Err(cause), ..) => Err(cause),
        }
    }

    /// Drops a credential that the API server has refused, unless another request is already replacing it.
    fn forget(&self, refused: &Arc<Credential>) {
        if let Ok(mut cached) = self.cached.try_lock() {
            cached.take_if(|credential| Arc::ptr_eq(credential, refused));
        }
    }

    /// Fetches the first credential at once, so that a slow login counts against no request's deadline.
    pub fn client(self: Arc<Self>, config: Config) -> Result<Client, ConnectError> {
        let (identity, namespace) = (
            self.current()?.identity.clone(),
            config.default_namespace.clone(),
        );
        let client = client_with(&config, identity.as_ref())?;
        let sender = Arc::new(Sender {
            credentials: self,
            config,
            client: Mutex::new((identity, client)),
        });
        let service = tower::service_fn(move |request| sender.clone().send(request));
        Ok(Client::new(service, namespace))
    }
}

fn client_with(config: &Config, identity: Option<&Identity>) -> Result<Client, ConnectError> {
    let mut config = config.clone();
    if let Some((certificate, key)) = identity {
        let base64 = |pem: &str| json!(ByteString(pem.into())).as_str().map(String::from);
        config.auth_info.client_certificate_data = base64(certificate);
        config.auth_info.client_key_data = base64(key).map(Into::into);
    }
    client_of(config)
}

struct Sender {
    credentials: Arc<Credentials>,
    config: Config,
    /// A certificate belongs to a connection, so a new certificate needs a new client.
    client: Mutex<(Option<Identity>, Client)>,
}

impl Sender {
    fn client(&self, identity: &Option<Identity>) -> Result<Client, ConnectError> {
        let mut client = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if client.0 != *identity {
            *client = (
                identity.clone(),
                client_with(&self.config, identity.as_ref())?,
            );
        }
        Ok(client.1.clone())
    }

    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let credentials = self.credentials.clone();
        let cached = credentials
            .cached
            .try_lock()
            .ok()
            .and_then(|cached| cached.clone());
        let credential = match cached.filter(|credential| !credential.has_expired()) {
            Some(credential) => credential,
            None => tokio::task::spawn_blocking(move || credentials.current()).await??,
        };
        if let Some(token) = &credential.token {
            request.headers_mut().insert(AUTHORIZATION, bearer(token)?);
        }
        let response = self.client(&credential.identity)?.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.credentials.forget(&credential);
        }
        Ok(response)
    }
}
