//! A list and watch of any kind, whose objects stay text until the engine reads what it needs of them.

use std::borrow::Cow;

use futures::{Stream, StreamExt};
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::{Api, Client, Resource};
use kube_runtime::{WatchStreamExt, watcher};
use muster_api::GroupKind;
use muster_engine::{Collection, Event};
use muster_workload::view::Raw;
use serde::{Deserialize, Deserializer};

use crate::app::api_error::explain;

/// The watcher needs only an object's resourceVersion.
#[derive(Clone, Debug)]
struct Watched {
    raw: Raw,
    meta: ObjectMeta,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Raw::deserialize(deserializer)?;
        let meta = ObjectMeta {
            resource_version: Some(raw.meta.resource_version.to_string()),
            ..ObjectMeta::default()
        };
        Ok(Self { raw, meta })
    }
}

impl Resource for Watched {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

fn code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// Kubernetes 1.30 leaves `items` out of an empty list of admission policies, and kube cannot read that.
fn is_list_without_items(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::SerdeError(cause))
        if cause.to_string().starts_with("missing field `items`"))
}

pub fn events(
    client: Client,
    collection: &Collection,
    namespace: &str,
) -> impl Stream<Item = Event> + use<> {
    let fields = collection
        .name
        .as_ref()
        .map(|name| format!("metadata.name={name}"));
    selected(
        client,
        collection,
        namespace,
        Selectors {
            labels: collection.label.map(str::to_owned),
            fields,
        },
    )
}

#[derive(Clone, Default)]
pub struct Selectors {
    pub labels: Option<String>,
    pub fields: Option<String>,
}

/// Like `events`, with these selectors in place of the collection's own.
pub fn selected(
    client: Client,
    of: &Collection,
    namespace: &str,
    by: Selectors,
) -> impl Stream<Item = Event> + use<> {
    let Collection {
        api_version,
        plural,
        ..
    } = of.clone();
    let resource = ApiResource {
        group: GroupKind::of(&api_version, "").group.into(),
        version: api_version
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned(),
        api_version,
        kind: String::new(),
        plural: plural.clone(),
    };
    let config = watcher::Config {
        label_selector: by.labels,
        field_selector: by.fields,
        ..watcher::Config::default()
    };
    let api = match namespace {
        "" => Api::<Watched>::all_with(client, &resource),
        namespace => Api::namespaced_with(client, namespace, &resource),
    };
    watcher(api, config)
        .default_backoff()
        .map(move |event| match event {
            Ok(watcher::Event::Init) => Event::Listing,
            Ok(watcher::Event::InitDone) => Event::Listed,
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                Event::Applied(object.raw)
            }
            Ok(watcher::Event::Delete(object)) => Event::Deleted(object.raw),
            // The watcher lists again after its back-off, and starts to watch once there is an object.
            Err(error) if is_list_without_items(&error) => Event::Listed,
            Err(error) => Event::Failed {
                code: code(&error),
                message: explain(&error),
            },
        })
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::pin::pin;

    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn a_list_without_items_is_an_empty_list() {
        let list =
            br#"{"kind":"ValidatingAdmissionPolicyList","metadata":{"resourceVersion":"203"}}"#;
        let server = tower::service_fn(async |_| {
            Ok::<_, Infallible>(http::Response::new(Body::from(list.to_vec())))
        });
        let policies = Collection::all(
            "admissionregistration.k8s.io/v1",
            "validatingadmissionpolicies",
        );
        let mut seen = pin!(events(Client::new(server, "default"), &policies, ""));
        assert!(matches!(seen.next().await, Some(Event::Listing)));
        assert!(matches!(seen.next().await, Some(Event::Listed)));
    }
}
