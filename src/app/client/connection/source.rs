//! Where a credential that can expire comes from: a token file, OIDC or an exec plug-in.

use std::path::{Path, PathBuf};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecAuthCluster, ExecConfig};
use serde_json::json;

use super::credential::Credential;
use super::error::{ConfigError, ConnectError};
use super::flags::ConnectionFlags;
use super::{oidc, plugin};

const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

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

    pub fn fetch(&self) -> Result<Credential, ConnectError> {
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

pub fn bearer(token: &str) -> Result<HeaderValue, ConfigError> {
    let mut header =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| ConfigError::Token)?;
    header.set_sensitive(true);
    Ok(header)
}
