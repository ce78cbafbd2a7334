//! The steps that `convert`, `check` and `submit` share.

use muster_api::{Labels, names};
use muster_engine::{Collection, Request};
use serde::Deserialize;
use serde_json::Value;

use super::error::CreateError;
use super::flags::Namespace;
use super::output;
use crate::app::api_error::ApiError;
use crate::app::client::{Session, discover, try_send};
use crate::app::draft;
use crate::app::draft::{Draft, DraftError, Located, Validated, Validator};

pub fn wrap<'a>(
    validator: &Validator,
    written: Vec<Draft<'a>>,
) -> Result<Vec<Draft<'a>>, Located<DraftError>> {
    let (drafts, warnings) = draft::wrap(validator, written)?;
    warnings.iter().for_each(output::warn);
    Ok(drafts)
}

fn namespace_of(draft: &Draft, place: &Namespace, default: &str) -> Result<String, DraftError> {
    match (draft.meta("namespace"), place.namespace.as_deref()) {
        ("", flag) => Ok(flag.unwrap_or(default).into()),
        (own, Some(flag)) if own != flag => Err(DraftError::NamespaceConflict {
            own: own.into(),
            flag: flag.into(),
        }),
        (own, _) if names::dns_label(own) != own => Err(DraftError::BadNamespace),
        (own, _) => Ok(own.into()),
    }
}

/// Validates a draft and prints its warnings. Also returns its namespace.
pub fn validate(
    validator: &Validator,
    draft: &Draft,
    place: &Namespace,
    default: &str,
) -> Result<(String, Option<Validated>), Located<DraftError>> {
    let namespace = namespace_of(draft, place, default).map_err(|error| draft.locate(error))?;
    let validated = validator
        .validate(draft, &namespace)
        .map_err(|error| draft.locate(error))?;
    validated
        .iter()
        .flat_map(|validated| &validated.warnings)
        .for_each(|warning| output::warn(draft.says(warning)));
    Ok((namespace, validated))
}

/// Reads the ConfigMaps that shape the drafts and are not among them, as far as they exist and may be read.
pub async fn read_inputs(
    session: &Session,
    validator: &mut Validator,
    drafts: &[Draft<'_>],
    place: &Namespace,
) {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: Labels,
    }
    for draft in drafts {
        let Ok(namespace) = namespace_of(draft, place, &session.namespace) else {
            continue;
        };
        for name in validator
            .missing_config_maps(draft)
            .into_iter()
            .filter(|name| names::is_plain_name(name))
        {
            let path = Collection::all("v1", "configmaps").object_path(&namespace, &name);
            if let Ok(ConfigMap { data }) = session.call(Request::get(path)).await {
                validator.config_maps.insert(name, data);
            }
        }
    }
}

pub async fn set_user(session: &Session, validator: &Validator, drafts: &mut [Draft<'_>]) {
    let work = drafts.iter_mut().filter(|draft| validator.is_work(draft));
    with_user(session, |user| work.for_each(|draft| draft.set_user(user))).await;
}

/// Only some clusters can record the submitter themselves. If the name cannot be had, the work goes without.
pub async fn with_user(session: &Session, record: impl FnOnce(&str)) {
    match session.user().await {
        Ok(user) => record(&user),
        // The create will tell of a cluster that does not answer, or that refuses the credential.
        Err(ApiError {
            code: None | Some(401),
            ..
        }) => {}
        Err(cause) => output::warn(format!("the work may not be recorded as yours: {cause}")),
    }
}

/// Returns the object as the API server has it, and the server's warnings.
pub async fn create(
    session: &Session,
    draft: &Draft<'_>,
    namespace: &str,
    dry_run: bool,
) -> Result<(Value, Vec<String>), CreateError> {
    let kind = draft.kind();
    let served = discover(&session.client, &kind)
        .await
        .map_err(CreateError::Discovery)?;
    let served = served.ok_or_else(|| CreateError::UnknownKind(kind.clone()))?;
    if !draft.api_version().splitn(2, '/').all(names::is_plain_name) {
        return Err(CreateError::BadVersion);
    }
    let path = Collection::all(draft.api_version(), &served.plural).path(if served.namespaced {
        namespace
    } else {
        ""
    });
    match try_send(
        &session.client,
        Request::create(&path, &draft.object, dry_run),
    )
    .await
    {
        Ok((body, warnings)) => Ok((
            serde_json::from_str(&body).map_err(|cause| ApiError::of(&cause))?,
            warnings,
        )),
        // For a version that it does not serve, the API server's 404 does not say what is wrong.
        Err(ApiError {
            code: Some(404),
            message,
        }) if served.api_version != draft.api_version() && !message.starts_with("namespaces") => {
            let (served, written) = (served.api_version, draft.api_version().into());
            Err(CreateError::VersionNotServed {
                kind: kind.kind.into(),
                served,
                written,
            })
        }
        Err(error) => Err(error.into()),
    }
}
