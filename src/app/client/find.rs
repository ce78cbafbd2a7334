//! Finds the work that a name on the command line stands for.

use std::time::Duration;

use futures::future::join_all;
use muster_api::{Span, Time, WrapperSpec, names};
use muster_dialects::schedule;
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;

use super::Session;
use super::session::FROM_CACHE;
use crate::app::api_error::ApiError;
use crate::app::report::plain::{Owner, wrappers_named};
use crate::app::report::schedule::Schedule;
use crate::app::report::{Kind, Unqueued, Work};

/// The controller gets this long to make the Wrapper of a new object, so that a command can follow `kubectl apply`.
const WRAPPER_DELAY: Span = Span::seconds(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// Users can write a cycle of owners.
const MAX_OWNERS: usize = 8;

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
    #[error("{object} is not queued: {advice}")]
    Unqueued { object: String, advice: Unqueued },
    #[error("{reference} is only a part of {work}; to change all of it, name {work}")]
    Part { reference: String, work: String },
    #[error(
        "{reference} is the Wrapper that Muster keeps for {work}. To delete the work, name {work}. To only queue it \
         again, delete the Wrapper with kubectl"
    )]
    Wrapper { reference: String, work: String },
}

/// How a name leads to work. Each is less direct than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Route {
    OwnName,
    /// It is the name of plain work's Wrapper.
    Wrapper,
    /// It is the name of one of the work's pods or objects.
    Part,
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

/// A name as the user wrote it, such as `train` or `job/train`.
struct Name<'a> {
    reference: &'a str,
    /// Empty if any kind will do.
    kind: &'a str,
    name: &'a str,
}

impl Name<'_> {
    fn allows(&self, kind: Kind) -> bool {
        self.kind.is_empty() || kind.is_called(self.kind)
    }

    fn unread(&self, cause: ApiError) -> FindError {
        let reference = self.reference.into();
        FindError::Request { reference, cause }
    }

    /// `None` if there is no work.
    fn only(&self, mut all: Vec<Work>) -> Result<Option<Work>, FindError> {
        all.sort_by_key(Work::reference);
        all.dedup_by_key(|work| work.object.meta.uid.clone());
        if all.len() > 1 {
            return Err(FindError::Ambiguous {
                reference: self.reference.into(),
                matches: all.iter().map(Work::reference).collect(),
            });
        }
        Ok(all.pop())
    }
}

/// Where an object's chain of owners ends.
enum Top {
    Work(Box<Work>),
    Unqueued(Kind, Box<Raw>),
}

impl Session {
    /// Reads a schedule. If schedules are forbidden, that is an error only when the user named their kind.
    async fn schedule(&self, name: &Name<'_>) -> Result<Option<Schedule>, ApiError> {
        if !name.allows(Kind::of(&schedule::NAMES)) {
            return Ok(None);
        }
        let path = Collection::of(&schedule::NAMES).object_path(&self.namespace, name.name);
        match self.call(Request::get(path)).await {
            Ok(object) => Ok(Some(Schedule::new(
                object,
                self.work(&self.namespace, &[]).await.work,
            ))),
            Err(error)
                if error.code == Some(404) || (error.code == Some(403) && name.kind.is_empty()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The plain work of this name. The Wrapper of an object that was replaced lingers for a moment, and is left out.
    async fn plain_work(&self, name: &str) -> Vec<Work> {
        let Some(selector) = wrappers_named(name) else {
            return Vec::new();
        };
        // The list of all dialects meets the same error, and reports it. A Wrapper that the cache lacks is found later,
        // through its object.
        let (of, mut all) = (Collection::of(&WrapperSpec::NAMES), Vec::new());
        let query = [("labelSelector", selector.as_str()), FROM_CACHE];
        let cached = self.list(&of, &self.namespace, &query).await;
        let mut current = Vec::new();
        for wrapper in cached.unwrap_or_default() {
            let fields = format!("metadata.name={}", wrapper.meta.name);
            let found = self.wrappers(&self.namespace, ("fieldSelector", &fields));
            current.extend(found.await.unwrap_or_default());
        }
        for work in current {
            let Some(plain) = work.plain.as_ref().filter(|_| work.name() == name) else {
                continue;
            };
            let is_replaced = plain.kind != Kind::GANG
                && matches!(self.object(plain.kind, name).await, Ok(Some(live)) if live.meta.uid != plain.existing.uid);
            all.extend((!is_replaced).then_some(work));
        }
        all
    }

    /// Follows an object's owners until one of them belongs to one of `all`.
    async fn top(&self, mut kind: Kind, mut object: Raw, all: &[Work]) -> Top {
        for _ in 0..MAX_OWNERS {
            if let Some(work) = all.iter().find(|work| work.has_part(kind, &object)) {
                return Top::Work(Box::new(work.clone()));
            }
            let Some(owner) = Owner::of(&object) else {
                break;
            };
            match self.object(owner.kind, &owner.name).await {
                // A CronJob is not queued itself, so the advice for its Job is about the Job.
                Ok(Some(found)) if owner.kind != Kind::CRON_JOB => {
                    (kind, object) = (owner.kind, found)
                }
                _ => break,
            }
        }
        Top::Unqueued(kind, Box::new(object))
    }

    /// Looks for objects that have the name but no Wrapper. Without a kind, only Kubernetes' own kinds are tried.
    async fn tops(&self, name: &Name<'_>) -> Result<Vec<Top>, ApiError> {
        let kinds = Kind::related()
            .filter(|kind| name.allows(*kind) && (kind.is_built_in() || !name.kind.is_empty()));
        let reads = kinds.map(async |kind| (kind, self.object(kind, name.name).await));
        let (mut objects, mut tops) = (Vec::new(), Vec::new());
        for (kind, object) in join_all(reads).await {
            match object {
                Err(error) if error.code == Some(403) && name.kind.is_empty() => {}
                object => objects.extend(object?.map(|object| (kind, object))),
            }
        }
        if !objects.is_empty() {
            let all = self.work(&self.namespace, &[]).await.work;
            for (kind, object) in objects {
                tops.push(self.top(kind, object, &all).await);
            }
        }
        Ok(tops)
    }

    /// One try. An error comes with the time until which another try may end otherwise.
    async fn look_for(&self, name: &Name<'_>) -> Result<(Found, Route), (FindError, Time)> {
        let last = |error| (error, Time::default());
        let work = |work, route| Ok((Found::Work(Box::new(work)), route));
        let fields = format!("metadata.name={}", name.name);
        let query = [("fieldSelector", fields.as_str())];
        let (listing, plain) = tokio::join!(
            self.work(&self.namespace, &query),
            self.plain_work(name.name)
        );
        let named = listing
            .work
            .into_iter()
            .filter(|work| name.allows(Kind::of(work.names())));
        let (gangs, plain): (Vec<_>, Vec<_>) = plain
            .into_iter()
            .partition(|work| !name.allows(work.kind()));
        if let Some(only) = name.only(named.chain(plain).collect()).map_err(last)? {
            let is_own = only.name() == name.name;
            return work(
                only,
                if is_own {
                    Route::OwnName
                } else {
                    Route::Wrapper
                },
            );
        }
        let unread = |cause| last(name.unread(cause));
        if let Some(schedule) = self.schedule(name).await.map_err(unread)? {
            return Ok((Found::Schedule(Box::new(schedule)), Route::OwnName));
        }
        let (mut wholes, mut unqueued) = (Vec::new(), Vec::new());
        for top in self.tops(name).await.map_err(unread)? {
            match top {
                Top::Work(whole) => wholes.push(*whole),
                Top::Unqueued(kind, object) => unqueued.push((kind, object)),
            }
        }
        if let Some(whole) = name.only(wholes).map_err(last)? {
            // The Wrapper may have been made since it was first looked for.
            let is_own = whole.name() == name.name && name.allows(whole.kind());
            return work(whole, if is_own { Route::OwnName } else { Route::Part });
        }
        // `pods/NAME` is a gang if no pod has that name.
        let gang = gangs.into_iter().find(|work| work.kind() == Kind::GANG);
        if let Some(gang) = gang.filter(|_| unqueued.is_empty() && name.allows(Kind::POD)) {
            return work(gang, Route::OwnName);
        }
        if let Some(error) = listing.unread.into_iter().next() {
            return Err(unread(error));
        }
        if unqueued.is_empty() && name.allows(Kind::GANG) {
            unqueued.extend(
                self.pod_of_gang(name.name)
                    .await
                    .map(|pod| (Kind::POD, Box::new(pod))),
            );
        }
        let causes = unqueued.iter().map(|(kind, object)| {
            let (advice, meta) = (Unqueued::of(*kind, object), &object.meta);
            let created = meta.created.filter(|_| advice == Unqueued::NoWrapper);
            let object = kind.reference(&meta.name);
            let until = created.map_or(Time::default(), |created| created + WRAPPER_DELAY);
            (FindError::Unqueued { object, advice }, until)
        });
        Err(causes.max_by_key(|(_, until)| *until).unwrap_or_else(|| {
            last(FindError::NotFound {
                reference: name.reference.into(),
                namespace: self.namespace.clone(),
            })
        }))
    }

    async fn pod_of_gang(&self, name: &str) -> Option<Raw> {
        for label in [
            muster_api::labels::GROUP,
            muster_dialects::driven::GANG_LABEL,
        ] {
            let (pods, selector) = (Collection::all("v1", "pods"), format!("{label}={name}"));
            let found = self
                .list(&pods, &self.namespace, &[("labelSelector", &selector)])
                .await
                .ok()?;
            if let Some(pod) = found.into_iter().next_back() {
                return Some(pod);
            }
        }
        None
    }

    /// Finds work in the session's namespace by a reference such as `train`, `job/train` or `sparkapplication/pi`. Work
    /// of that name is chosen before a schedule, and a schedule before the work that has a part of that name. It is an
    /// error if the name leads to the work less directly than by `farthest`.
    pub async fn find(&self, reference: &str, farthest: Route) -> Result<Found, FindError> {
        let (kind, name) = reference.split_once('/').unwrap_or(("", reference));
        if !names::is_plain_name(name) {
            return Err(FindError::BadName(name.into()));
        }
        let name = Name {
            reference,
            kind,
            name,
        };
        let now = || Time::from(jiff::Timestamp::now());
        // The cluster's clock may be ahead of this machine's.
        let deadline = now() + WRAPPER_DELAY;
        let (found, route) = loop {
            match self.look_for(&name).await {
                Ok(found) => break found,
                Err((error, until)) if until.min(deadline) <= now() => return Err(error),
                Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        };
        let (reference, work) = (reference.into(), found.reference());
        match route {
            Route::Wrapper if route > farthest => Err(FindError::Wrapper { reference, work }),
            Route::Part if route > farthest => Err(FindError::Part { reference, work }),
            _ => Ok(found),
        }
    }
}
