//! A user's reads of a cluster, with that user's own rights.

use futures::future::join_all;
use kube::Client;
use muster_api::WrapperSpec;
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ConnectError, Connection, try_send};
use crate::app::api_error::ApiError;
use crate::app::report::Work;

const PAGE: u32 = 500;
/// Has a list answered from the API server's cache, which may lag a moment. Before Kubernetes 1.31, or with an old etcd,
/// a list with a selector otherwise reads every object from etcd.
pub const FROM_CACHE: (&str, &str) = ("resourceVersion", "0");

pub struct Session {
    pub client: Client,
    /// The namespace that was asked for, or else the context's.
    pub namespace: String,
}

/// Work of every dialect, and why some kinds could not be read.
#[derive(Default)]
pub struct Listing {
    pub work: Vec<Work>,
    pub unread: Vec<ApiError>,
    pub kinds_read: usize,
}

impl Session {
    pub async fn open(
        connection: &Connection,
        namespace: Option<&str>,
    ) -> Result<Self, ConnectError> {
        let endpoint = connection.configure()?;
        let namespace = namespace
            .unwrap_or(&endpoint.config.default_namespace)
            .to_owned();
        Ok(Self {
            client: endpoint.connect().await?.0,
            namespace,
        })
    }

    pub async fn call<T: serde::de::DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<T, ApiError> {
        let (body, _) = try_send(&self.client, request).await?;
        serde_json::from_str(&body).map_err(|cause| ApiError::of(&cause))
    }

    /// The name by which the API server knows the user.
    pub async fn user(&self) -> Result<String, ApiError> {
        let version = "authentication.k8s.io/v1";
        let review = json!({"apiVersion": version, "kind": "SelfSubjectReview"});
        let path = Collection::all(version, "selfsubjectreviews").path("");
        let review: Value = self.call(Request::create(&path, &review, false)).await?;
        let name = review["status"]["userInfo"]["username"].as_str();
        Ok(name.unwrap_or_default().into())
    }

    /// Lists a collection in pages. An empty namespace is the whole cluster. `query` has such pairs as `labelSelector`.
    pub async fn list(
        &self,
        of: &Collection,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<Raw>, ApiError> {
        #[derive(Deserialize)]
        struct Page {
            /// Kubernetes 1.30 leaves it out of an empty list of admission policies.
            #[serde(default)]
            items: Vec<Raw>,
            metadata: Next,
        }
        #[derive(Deserialize)]
        struct Next {
            #[serde(default)]
            r#continue: String,
        }
        let (mut all, mut next) = (Vec::new(), String::new());
        loop {
            let mut pairs = form_urlencoded::Serializer::new(String::new());
            let pairs = pairs
                .extend_pairs(query)
                .append_pair("continue", &next)
                .finish();
            let page: Page = self
                .call(Request::get(format!(
                    "{}?limit={PAGE}&{pairs}",
                    of.path(namespace)
                )))
                .await?;
            all.extend(page.items);
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Lists the work of every dialect. Kinds that the cluster does not have are left out.
    pub async fn work(&self, namespace: &str, query: &[(&str, &str)]) -> Listing {
        let dialects = muster_dialects::known();
        let collections = Vec::from_iter(
            dialects
                .iter()
                .map(|dialect| Collection::of(dialect.names())),
        );
        let lists = join_all(
            collections
                .iter()
                .map(|collection| self.list(collection, namespace, query)),
        )
        .await;
        let mut listing = Listing {
            kinds_read: lists.iter().flatten().count(),
            ..Listing::default()
        };
        for (dialect, list) in dialects.iter().zip(lists) {
            match list {
                Ok(objects) => listing
                    .work
                    .extend(objects.into_iter().map(|object| Work::new(dialect, object))),
                Err(error) => listing
                    .unread
                    .extend(Some(error).filter(|error| error.code != Some(404))),
            }
        }
        listing
    }

    /// Lists a kind in the whole cluster, in the first of these versions that is served. `None` if none is.
    pub(super) async fn list_first_served(
        &self,
        group: &str,
        versions: &[&str],
        plural: &str,
    ) -> Result<Option<Vec<Raw>>, ApiError> {
        for version in versions {
            let of = Collection::all(&format!("{group}/{version}"), plural);
            match self.list(&of, "", &[]).await {
                Err(error) if error.code == Some(404) => {}
                objects => return objects.map(Some),
            }
        }
        Ok(None)
    }

    /// Lists the native Wrappers that match a selector.
    pub(super) async fn wrappers(
        &self,
        namespace: &str,
        selector: (&str, &str),
    ) -> Result<Vec<Work>, ApiError> {
        let (of, dialects) = (
            Collection::of(&WrapperSpec::NAMES),
            muster_dialects::known(),
        );
        let objects = self.list(&of, namespace, &[selector]).await?;
        let native = dialects
            .iter()
            .find(|dialect| *dialect.names() == WrapperSpec::NAMES);
        let work = objects
            .into_iter()
            .filter_map(|object| Some(Work::new(native?, object)));
        Ok(work.collect())
    }
}
