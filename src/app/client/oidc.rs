//! Renews the token of a kubeconfig with `auth-provider: oidc`, by running kubectl.
//!
//! kube's own renewal does not store the new refresh token. A provider such as Dex accepts each only once, so that
//! would leave the kubeconfig useless, to kubectl too.

use std::path::Path;
use std::process::{Command, Stdio};

use k8s_openapi::ByteString;
use kube::Config;
use serde_json::Value;

/// kubectl renews a token only this shortly before its end.
const MARGIN_SECONDS: f64 = 10.0;

/// Holds kubectl's standard error, or why it could not be started.
#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig's OIDC token has expired, and kubectl could not renew it: {0}")]
pub struct RenewalError(String);

/// The `exp` claim of a JSON Web Token.
fn expiry(token: &str) -> Option<f64> {
    let claims = token.split('.').nth(1)?.replace('-', "+").replace('_', "/");
    let padding = "=".repeat(claims.len().next_multiple_of(4) - claims.len());
    let ByteString(claims) = serde_json::from_value((claims + &padding).into()).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}

pub fn has_expired(config: &Config) -> bool {
    let Some(provider) = config
        .auth_info
        .auth_provider
        .as_ref()
        .filter(|one| one.name == "oidc")
    else {
        return false;
    };
    let limit = jiff::Timestamp::now().as_second() as f64 + MARGIN_SECONDS;
    provider
        .config
        .get("id-token")
        .is_none_or(|token| expiry(token).is_some_and(|end| end < limit))
}

/// Any request makes kubectl renew the token and write it to the kubeconfig.
pub fn renew(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<(), RenewalError> {
    let mut kubectl = Command::new("kubectl");
    kubectl
        .args(["get", "--raw=/version", "--request-timeout=15s"])
        .stdin(Stdio::null());
    kubectl.args(
        kubeconfig
            .into_iter()
            .flat_map(|path| [Path::new("--kubeconfig"), path]),
    );
    kubectl.args(context.map(|name| format!("--context={name}")));
    let cause = match kubectl.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(cause) => cause.to_string(),
    };
    Err(RenewalError(cause))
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
