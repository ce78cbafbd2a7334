//! Gets the token of a user with `auth-provider: oidc`, and has kubectl renew it.
//!
//! kube's own renewal does not store the new refresh token. A provider such as Dex accepts each only once, so that
//! would leave the kubeconfig useless, to kubectl too.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde_json::Value;

use super::credential::Credential;
use super::error::{ConfigError, ConnectError};
use super::flags::ConnectionFlags;
use super::kubeconfig;

/// kubectl renews a token only this shortly before its end.
const MARGIN_SECONDS: i64 = 10;
const SECRETS: [&str; 3] = ["id-token", "refresh-token", "client-secret"];

/// The `config` of the auth-provider.
pub type Settings = HashMap<String, String>;

/// The `exp` claim of a JSON Web Token.
fn expiry(token: &str) -> Option<f64> {
    let claims = token.split('.').nth(1)?.replace('-', "+").replace('_', "/");
    let padding = "=".repeat(claims.len().next_multiple_of(4) - claims.len());
    let ByteString(claims) = serde_json::from_value((claims + &padding).into()).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}

fn unexpired(settings: &Settings) -> Option<Credential> {
    let token = settings.get("id-token").filter(|token| !token.is_empty())?;
    let renewal =
        |end: f64| Timestamp::from_second((end as i64).saturating_sub(MARGIN_SECONDS)).ok();
    let credential = Credential {
        token: Some(token.clone()),
        identity: None,
        expires: expiry(token).and_then(renewal),
    };
    (!credential.has_expired()).then_some(credential)
}

fn stored(flags: &ConnectionFlags) -> Result<Settings, ConfigError> {
    let user = kubeconfig::select(&kubeconfig::read(flags)?, flags)?.user;
    Ok(user
        .auth_provider
        .map(|provider| provider.config)
        .unwrap_or_default())
}

/// `flags` name the user's entry. `at_start` is what that entry held when the command started.
pub fn token(flags: &ConnectionFlags, at_start: &Settings) -> Result<Credential, ConnectError> {
    if let Some(credential) = unexpired(at_start) {
        return Ok(credential);
    }
    // Another program may have renewed the token since then.
    let before = stored(flags)?;
    if let Some(credential) = unexpired(&before) {
        return Ok(credential);
    }
    // kubectl stores the new token before it sends its request, so the request itself may fail.
    let complaint = run_kubectl(flags);
    unexpired(&stored(flags)?).ok_or_else(|| {
        // kubectl quotes the issuer's answer, and some issuers repeat the token that they refuse.
        let secrets = SECRETS
            .iter()
            .filter_map(|key| before.get(*key))
            .filter(|secret| !secret.is_empty());
        ConnectError::Oidc(secrets.fold(complaint, |text, secret| text.replace(secret, "[hidden]")))
    })
}

/// Any request makes kubectl renew the token and write it to the kubeconfig. Returns what to report if it did not.
fn run_kubectl(flags: &ConnectionFlags) -> String {
    let output = Command::new("kubectl")
        .args(["get", "--raw=/version", "--request-timeout=15s"])
        .args(flags.arguments())
        .stdin(Stdio::null())
        .output();
    match output {
        Ok(output) if output.status.success() => "it stored no valid token".into(),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(cause) => format!("cannot run kubectl: {cause}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_token_is_read_from_its_claims_in_the_url_alphabet_without_padding() {
        // {"exp":17,"a":"??>~"}, and {"exp":170}
        assert_eq!(expiry("h.eyJleHAiOjE3LCJhIjoiPz8-fiJ9.s"), Some(17.0));
        assert_eq!(expiry("h.eyJleHAiOjE3MH0.s"), Some(170.0));
        assert_eq!(expiry("opaque"), None);
    }
}
