//! Builds clients, which renew a credential that expires while a command runs.
//!
//! All clients of a process share one credential. It is fetched again only after it has expired or the API server has
//! answered 401, and by one request at a time.

use std::sync::{Arc, Mutex, PoisonError};

use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use k8s_openapi::ByteString;
use kube::client::Body;
use kube::{Client, Config};
use serde_json::json;
use tower::BoxError;

use super::credential::{Credential, Identity};
use super::error::{ConfigError, ConnectError};
use super::source::{Source, bearer};

pub fn client_of(mut config: Config) -> Result<Client, ConnectError> {
    // kube would otherwise send a create again by itself.
    config.default_retry = false;
    Ok(Client::try_from(config).map_err(|cause| ConfigError::Kube(cause.into()))?)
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
