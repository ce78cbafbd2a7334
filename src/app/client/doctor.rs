//! Reads the facts that `muster doctor` checks, and the tree of queues.

use std::collections::BTreeSet;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use muster_api::QueueSpec;
use muster_dialects::subtree;
use muster_engine::admission_policy::plain;
use muster_engine::{Collection, Request, admission_policy};
use serde_json::{Value, json};

use super::{Session, deployment};
use crate::app::api_error::{ApiError, FetchError};
use crate::app::install;
use crate::app::install::{Definition, NAME};
use crate::app::report::Right;
use crate::app::report::doctor::{Facts, Installed, Tenants, controller_rights, user_rights};
use crate::app::report::queues::{Origin, QueueTree};

const REVIEWS_AT_ONCE: usize = 16;

/// Returns the tree, and a warning if missing rights leave its numbers incomplete.
pub async fn queue_tree(
    session: &Session,
    has_default: bool,
) -> Result<(QueueTree, Option<String>), FetchError> {
    let queues = session
        .list(&Collection::of(&QueueSpec::NAMES), "", &[])
        .await
        .map_err(|error| match error.code {
            Some(404) => FetchError::NotInstalled,
            _ => FetchError::List {
                what: "the Queues".into(),
                cause: error,
            },
        })?;
    let mut subtrees = Vec::new();
    for names in &subtree::NAMES {
        subtrees.extend(
            session
                .list(&Collection::of(names), "", &[])
                .await
                .unwrap_or_default(),
        );
    }
    let tree = QueueTree::new(&queues, &subtrees, [], has_default);
    let uncounted = tree
        .all()
        .into_iter()
        .find(|one| matches!(one.origin, Origin::Default | Origin::QuotaSubtree));
    let Some(name) = uncounted.map(|branch| branch.name.clone()) else {
        return Ok((tree, None));
    };
    let (work, is_all) = session.visible_work().await;
    let unseen = format!(
        "you may not list work in all namespaces, so {name} counts only that of {}",
        session.namespace
    );
    Ok((
        QueueTree::new(&queues, &subtrees, &work, has_default).marked(is_all),
        (!is_all).then_some(unseen),
    ))
}

async fn values(
    session: &Session,
    version: &str,
    plural: &str,
    query: &[(&str, &str)],
) -> Result<Vec<Value>, FetchError> {
    let objects = session
        .list(&Collection::all(version, plural), "", query)
        .await;
    let objects = objects.map_err(|error| FetchError::unlisted(plural, error))?;
    objects.iter().map(|object| Ok(object.read()?)).collect()
}

async fn mutating_policies(session: &Session) -> Result<Vec<Value>, FetchError> {
    let plural = "mutatingadmissionpolicies";
    let objects = session
        .list_first_served(plain::GROUP, &plain::MUTATING_VERSIONS, plural)
        .await;
    let objects = objects.map_err(|error| FetchError::unlisted(plural, error))?;
    objects
        .iter()
        .flatten()
        .map(|object| Ok(object.read()?))
        .collect()
}

async fn installed(session: &Session, wanted: &Definition) -> Result<Installed, ApiError> {
    let path = Collection::all("apiextensions.k8s.io/v1", "customresourcedefinitions")
        .object_path("", &wanted.name);
    let found = match session.call(Request::get(path)).await {
        // Anyone may ask which kinds are served.
        Err(ApiError {
            code: Some(403), ..
        }) => {
            let spec = &wanted.object["spec"];
            let [group, version] = [&spec["group"], &spec["versions"][0]["name"]]
                .map(|word| word.as_str().unwrap_or_default());
            session
                .call(Request::get(format!("/apis/{group}/{version}")))
                .await
                .map(|list: Value| {
                    let mut all = list["resources"].as_array().into_iter().flatten();
                    if all.any(|one| one["name"] == spec["names"]["plural"]) {
                        Installed::Unread
                    } else {
                        Installed::No
                    }
                })
        }
        found => found.map(Installed::As),
    };
    found.or_else(|error| {
        if error.code == Some(404) {
            Ok(Installed::No)
        } else {
            Err(error)
        }
    })
}

/// Returns those of `rights` that are denied to a service account (namespace and name), or without one, to the user.
pub(super) async fn denied(
    session: &Session,
    account: Option<(&str, &str)>,
    rights: Vec<Right>,
) -> Result<Vec<Right>, FetchError> {
    let kind = if account.is_some() {
        "SubjectAccessReview"
    } else {
        "SelfSubjectAccessReview"
    };
    let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
    let review = async |right: Right| {
        let mut spec = json!({"resourceAttributes": right});
        if let Some((namespace, name)) = account {
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}")
            ]);
        }
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        let answer: Value = session.call(Request::create(&path, &review, false)).await?;
        Ok::<_, ApiError>((answer["status"]["allowed"] != true).then_some(right))
    };
    let answers: Vec<_> = stream::iter(rights)
        .map(review)
        .buffered(REVIEWS_AT_ONCE)
        .try_collect()
        .await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn tenants(session: &Session) -> Result<Tenants, FetchError> {
    let list = async |of: Collection| {
        session
            .list(&of, "", &[])
            .await
            .map_err(|error| FetchError::unlisted(&of.plural, error))
    };
    let (queues, namespaces) = (
        list(Collection::of(&QueueSpec::NAMES)).await?,
        list(Collection::all("v1", "namespaces")).await?,
    );
    let listing = session.work("", &[]).await;
    match listing.unread.into_iter().next() {
        Some(error) => Err(FetchError::unlisted("work", error)),
        None => Ok(Tenants {
            queues,
            namespaces,
            work: listing.work,
        }),
    }
}

pub async fn read_facts(session: &Session) -> Result<Facts, FetchError> {
    let (controllers, options) = deployment::controllers(session).await;
    let (settings, mut seen, own) = (
        options.settings()?,
        BTreeSet::new(),
        format!("metadata.name={NAME}"),
    );
    let all = install::parts(&settings)
        .into_iter()
        .flat_map(|part| part.definitions);
    let wanted = Vec::from_iter(all.filter(|one| seen.insert(one.name.clone())));
    let live = join_all(wanted.iter().map(|one| installed(session, one)))
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    let definitions = wanted
        .into_iter()
        .zip(live.map_err(FetchError::Definitions)?)
        .collect();
    let controller_lacks = match controllers.as_deref() {
        Ok([first, ..]) => Some(
            denied(
                session,
                Some((&first.namespace, &first.account)),
                controller_rights(&settings, first),
            )
            .await,
        ),
        _ => None,
    };
    let admission =
        async |plural| values(session, admission_policy::API_VERSION, plural, &[]).await;
    let (mutating, validating) = (
        admission("mutatingwebhookconfigurations").await,
        admission("validatingwebhookconfigurations").await,
    );
    let (policies, bindings) = (
        admission("validatingadmissionpolicies").await,
        admission("validatingadmissionpolicybindings").await,
    );
    Ok(Facts {
        now: jiff::Timestamp::now().into(),
        namespace: session.namespace.clone(),
        controllers: controllers.map_err(|error| match error.code {
            Some(403) => FetchError::Forbidden("deployments".into()),
            _ => error.into(),
        }),
        definitions,
        user_lacks: denied(session, None, user_rights(&settings, &session.namespace)).await,
        controller_lacks,
        policies: policies.and_then(|policies| Ok((policies, bindings?))),
        mutating_policies: mutating_policies(session).await,
        leases: values(
            session,
            "coordination.k8s.io/v1",
            "leases",
            &[("fieldSelector", &own)],
        )
        .await,
        deployments: values(session, "apps/v1", "deployments", &[]).await,
        webhooks: mutating.and_then(|mutating| Ok((mutating, validating?))),
        queues: queue_tree(session, settings.default_queue)
            .await
            .map(|(tree, _)| tree),
        tenants: tenants(session).await,
        settings,
    })
}
