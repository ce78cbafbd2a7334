//! The steps that `convert`, `check` and `submit` share.

use muster_api::{Labels, names};
use muster_engine::{Collection, Reply, Request};
use serde::Deserialize;
use serde_json::Value;

use super::flags::Namespace;
use super::output;
use crate::app::client::{ApiError, Session, discover, send};
use crate::app::draft;
use crate::app::draft::{Draft, Validated, Validator};

pub fn wrap<'a>(validator: &Validator, written: Vec<Draft<'a>>) -> Result<Vec<Draft<'a>>, String> {
    let (drafts, warnings) = draft::wrap(validator, written)?;
    warnings.iter().for_each(|warning| output::warn(warning));
    Ok(drafts)
}

fn namespace_of(draft: &Draft, place: &Namespace, default: &str) -> Result<String, String> {
    match (draft.meta("namespace"), place.namespace.as_deref()) {
        ("", flag) => Ok(flag.unwrap_or(default).into()),
        (own, Some(flag)) if own != flag => Err(format!("metadata.namespace: it is {own}, but -n says {flag}")),
        (own, _) if names::dns_label(own) != own => {
            Err("metadata.namespace: that is not the name of a namespace".into())
        }
        (own, _) => Ok(own.into()),
    }
}

/// Validates a draft and prints its warnings. Also returns its namespace.
pub fn validate(
    validator: &Validator,
    draft: &Draft,
    place: &Namespace,
    default: &str,
) -> Result<(String, Option<Validated>), String> {
    let namespace = namespace_of(draft, place, default).map_err(|error| draft.says(&error))?;
    let validated = validator.validate(draft, &namespace).map_err(|error| draft.says(&error))?;
    validated.iter().flat_map(|validated| &validated.warnings).for_each(|warning| output::warn(&draft.says(warning)));
    Ok((namespace, validated))
}

/// Reads the ConfigMaps that shape the drafts and are not among them, as far as they exist and may be read.
pub async fn read_inputs(session: &Session, validator: &mut Validator, drafts: &[Draft<'_>], place: &Namespace) {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: Labels,
    }
    for draft in drafts {
        let Ok(namespace) = namespace_of(draft, place, &session.namespace) else { continue };
        for name in validator.missing_config_maps(draft).into_iter().filter(|name| names::is_plain_name(name)) {
            let path = Collection::all("v1", "configmaps").object_path(&namespace, &name);
            if let Ok(ConfigMap { data }) = session.call(Request::get(path)).await {
                validator.config_maps.insert(name, data);
            }
        }
    }
}

/// Returns the object as the API server has it, and the server's warnings.
pub async fn create(
    session: &Session,
    draft: &Draft<'_>,
    namespace: &str,
    dry_run: bool,
) -> Result<(Value, Vec<String>), ApiError> {
    let (kind, failure) = (draft.kind(), |message| ApiError { code: None, message });
    let served = discover(&session.client, &kind).await.map_err(failure)?;
    let served = served.ok_or_else(|| failure(format!("the cluster has no kind {kind}; its CRD is not installed")))?;
    if !draft.api_version().splitn(2, '/').all(names::is_plain_name) {
        return Err(failure("apiVersion: that is not a version such as v1 or batch/v1".into()));
    }
    let path =
        Collection::all(draft.api_version(), &served.plural).path(if served.namespaced { namespace } else { "" });
    match send(&session.client, Request::create(&path, &draft.object, dry_run)).await {
        Reply::Done { body, warnings } => {
            Ok((serde_json::from_str(&body).map_err(|cause| failure(cause.to_string()))?, warnings))
        }
        // For a version that it does not serve, the API server's 404 does not say what is wrong.
        Reply::Refused { code: 404, message }
            if served.api_version != draft.api_version() && !message.starts_with("namespaces") =>
        {
            let (theirs, ours) = (&served.api_version, draft.api_version());
            let message = format!("apiVersion: the cluster serves {} as {theirs}, and not as {ours}", kind.kind);
            let remedy = if kind.kind == "AppWrapper" { "; muster convert makes a Wrapper of it" } else { "" };
            Err(ApiError { code: Some(404), message: message + remedy })
        }
        Reply::Refused { code, message } => Err(ApiError { code: Some(code), message }),
        Reply::Lost(message) => Err(failure(message)),
    }
}
