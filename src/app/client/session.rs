//! A user's reads of a cluster, with that user's own rights.

use futures::future::join_all;
use kube::Client;
use muster_api::names;
use muster_dialects::schedule;
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;
use serde::Deserialize;

use super::{ConnectError, Connection, try_send};
use crate::app::api_error::ApiError;
use crate::app::report::schedule::Schedule;
use crate::app::report::{Work, is_called};

const PAGE: u32 = 500;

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

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("{0:?} is not the name of an object")]
    BadName(String),
    #[error("there is no {reference} in namespace {namespace}")]
    NotFound {
        reference: String,
        namespace: String,
    },
    #[error("{reference} could be {}; say which", matches.join(" or "))]
    Ambiguous {
        reference: String,
        matches: Vec<String>,
    },
    #[error("cannot find {reference}: {cause}")]
    Request { reference: String, cause: ApiError },
}

/// What a name on the command line stands for.
pub enum Found {
    Work(Box<Work>),
    Schedule(Box<Schedule>),
}

impl Found {
    pub fn object(&self) -> &Raw {
        match self {
            Self::Work(work) => &work.object,
            Self::Schedule(schedule) => &schedule.object,
        }
    }

    pub fn path(&self) -> String {
        match self {
            Self::Work(work) => work.path(),
            Self::Schedule(schedule) => schedule.path(),
        }
    }

    pub fn reference(&self) -> String {
        match self {
            Self::Work(work) => work.reference(),
            Self::Schedule(schedule) => schedule.reference(),
        }
    }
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

    /// Lists a collection in pages. An empty namespace is the whole cluster. `query` has such pairs as `labelSelector`.
    pub async fn list(
        &self,
        of: &Collection,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<Raw>, ApiError> {
        #[derive(Deserialize)]
        struct Page {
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

    /// Reads a schedule. If schedules are forbidden, that is an error only when the user named their kind.
    async fn schedule(&self, kind: &str, name: &str) -> Result<Option<Schedule>, ApiError> {
        if !kind.is_empty() && !is_called(&schedule::NAMES, kind) {
            return Ok(None);
        }
        match self
            .call(Request::get(
                Collection::of(&schedule::NAMES).object_path(&self.namespace, name),
            ))
            .await
        {
            Ok(object) => Ok(Some(Schedule::new(
                object,
                self.work(&self.namespace, &[]).await.work,
            ))),
            Err(error)
                if error.code == Some(404) || (error.code == Some(403) && kind.is_empty()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Finds an object in the session's namespace by a reference such as `train` or `sparkapplication/pi`. If work and
    /// a schedule have the same name, the work is chosen.
    pub async fn find(&self, reference: &str) -> Result<Found, FindError> {
        let (kind, name) = reference.split_once('/').unwrap_or(("", reference));
        if !names::is_plain_name(name) {
            return Err(FindError::BadName(name.into()));
        }
        let Listing {
            mut work, unread, ..
        } = self
            .work(
                &self.namespace,
                &[("fieldSelector", &format!("metadata.name={name}"))],
            )
            .await;
        work.retain(|work| kind.is_empty() || work.is_called(kind));
        let cannot = |cause| FindError::Request {
            reference: reference.into(),
            cause,
        };
        if work.is_empty()
            && let Some(schedule) = self.schedule(kind, name).await.map_err(cannot)?
        {
            return Ok(Found::Schedule(Box::new(schedule)));
        }
        match (work.pop(), unread.first()) {
            (Some(only), _) if work.is_empty() => Ok(Found::Work(Box::new(only))),
            (Some(last), _) => {
                let all = Vec::from_iter(work.iter().chain([&last]).map(Work::reference));
                Err(FindError::Ambiguous {
                    reference: reference.into(),
                    matches: all,
                })
            }
            (None, Some(error)) => Err(cannot(error.clone())),
            (None, None) => Err(FindError::NotFound {
                reference: reference.into(),
                namespace: self.namespace.clone(),
            }),
        }
    }
}
