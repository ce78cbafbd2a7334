//! What passes between the engine and the API server.

use http::Method;
use muster_api::GroupKind;
use muster_api::crd::Names;
use muster_workload::view::{Key, Raw, Uid};
use serde_json::Value;
use smol_str::SmolStr;

/// A kind that Muster serves if its CRD is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    /// By its position in the settings.
    Dialect(usize),
    Schedule,
    /// By the position of its API group.
    Subtree(usize),
}

/// One of the two kinds that make up the admission policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Policies,
    Bindings,
}

/// What is watched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Nodes,
    Namespaces,
    Pods,
    Quotas,
    LimitRanges,
    DisruptionBudgets,
    PriorityClasses,
    RuntimeClasses,
    Queues,
    Flavors,
    Definition(Api),
    Objects(Api),
    Items(GroupKind),
    Guard(Part),
}

/// One watch: a source in one namespace, or with an empty one, in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feed {
    pub source: Source,
    pub namespace: SmolStr,
}

/// What a watch covers.
#[derive(Clone, Debug, Default)]
pub struct Collection {
    pub api_version: String,
    pub plural: String,
    /// Only objects that have this label.
    pub label: Option<&'static str>,
    /// Only the object of this name.
    pub name: Option<String>,
}

#[derive(Debug)]
pub enum Event {
    /// A full list begins. What it does not apply before `Listed` is gone.
    Listing,
    Listed,
    Applied(Raw),
    Deleted(Raw),
    /// The watch is broken and will be tried again.
    Failed {
        code: Option<u16>,
        message: String,
    },
}

/// How the API server serves a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub api_version: String,
    pub plural: SmolStr,
    pub namespaced: bool,
}

#[derive(Debug)]
pub enum Input {
    Watched(Feed, Event),
    Discovered(GroupKind, Result<Option<Served>, String>),
    Replied(Purpose, Reply),
}

#[derive(Debug)]
pub enum Output {
    /// It replaces an earlier watch of that feed.
    Watch(Feed, Collection),
    Unwatch(Feed),
    Discover(GroupKind),
    /// Each gets exactly one reply.
    Send(Purpose, Request),
}

/// What a request is for. No two requests with one purpose are under way at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Purpose {
    /// The wrapper, or the object whose status is written.
    pub key: Key,
    pub act: Act,
}

/// Items are named with their attempt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    Create(u32, SmolStr),
    Check(u32, SmolStr),
    Read(u32, SmolStr),
    /// A live read of a driver or a run that the cache lacks. If it exists, the watch is behind.
    ConfirmAbsent(SmolStr),
    /// A ConfigMap that the wrapper's meaning depends on.
    Input(SmolStr),
    /// Creates a back end's object of this name.
    Hand(SmolStr),
    /// Patches the status of this version of one.
    Report(Uid, SmolStr),
    Status,
    Event(u64),
    QueueStatus(SmolStr),
    SubtreeStatus,
    Join(Uid),
    Nominate(Uid),
    Ungate(Uid),
    RemoveFinalizer(Uid),
    Grow(Uid, u32),
    Untrack(Uid),
    Delete(Uid),
    /// Deletes a pod again with a shorter grace period, in seconds.
    Force(Uid, u32),
    /// Gives a victim the condition DisruptionTarget.
    MarkPreempted(Uid),
    Unnominate(Uid),
    /// Reads the Warning events that may say why an item does not start.
    ReadEvents(u32, SmolStr),
    /// A dry run of a pod that an item's maker is to create.
    CheckPod(u32, SmolStr),
    /// A dry run of a pod of an edited spec: its revision, and how many of its pods have yet to pass.
    CheckEdit(SmolStr, usize),
    ReadLog(Uid),
    SaveLog(Uid),
}

#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub body: String,
    /// Nothing waits for it, so it must not hold up others.
    pub aside: bool,
}

#[derive(Debug)]
pub enum Reply {
    Done {
        body: String,
        warnings: Vec<String>,
    },
    Refused {
        code: u16,
        message: String,
    },
    /// No answer came, so it may or may not have been carried out.
    Lost(String),
}

impl Source {
    /// Whether nothing can be decided without it.
    pub fn is_essential(&self) -> bool {
        !matches!(self, Self::Items(_) | Self::Guard(_) | Self::Flavors)
    }
}

impl Act {
    pub fn method(&self) -> Method {
        match self {
            Self::Read(..) | Self::ConfirmAbsent(_) | Self::Input(_) | Self::ReadEvents(..) | Self::ReadLog(_) => {
                Method::GET
            }
            Self::Create(..)
            | Self::Check(..)
            | Self::CheckPod(..)
            | Self::CheckEdit(..)
            | Self::Hand(_)
            | Self::Event(_) => Method::POST,
            Self::Status | Self::QueueStatus(_) | Self::SubtreeStatus => Method::PUT,
            Self::Delete(_) | Self::Force(..) => Method::DELETE,
            _ => Method::PATCH,
        }
    }
}

impl Reply {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Done { .. } => Some(200),
            Self::Refused { code, .. } => Some(*code),
            Self::Lost(_) => None,
        }
    }

    /// Whether the request may have been carried out, although the reply does not say so.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Done { .. } => false,
            Self::Refused { code, message } => *code >= 500 && !self.is_too_large() && !message.contains("webhook"),
            Self::Lost(_) => true,
        }
    }

    /// etcd's limits reach a client as a 500.
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::Refused { code, message }
            if *code == 413 || message.contains("request is too large") || message.contains("message larger than max"))
    }

    pub fn object(&self) -> Option<Raw> {
        let Self::Done { body, .. } = self else { return None };
        serde_json::from_str(body).ok()
    }
}

impl Collection {
    pub fn all(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned(), ..Self::default() }
    }

    pub fn of(names: &Names) -> Self {
        Self::all(&names.api_version(), names.plural)
    }

    /// The path of its objects in a namespace, or with an empty one, in the cluster.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }

    pub fn object_path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.path(namespace))
    }
}

const JSON: &str = "application/json";
const MANAGER: &str = "fieldManager=muster";

impl Request {
    fn new(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self { method, path, content_type, body: body.to_string(), aside: false }
    }

    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, content_type: JSON, body: String::new(), aside: false }
    }

    /// `query` has such pairs as `labelSelector`.
    pub fn list(path: &str, query: &[(&str, &str)]) -> Self {
        Self::get(format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()))
    }

    /// Unknown fields are warned of and not refused, since the operators that Muster replaces took them.
    pub fn create(path: &str, object: &Value, dry_run: bool) -> Self {
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        Self::new(Method::POST, format!("{path}?{MANAGER}&fieldValidation=Warn{dry_run}"), JSON, object)
    }

    /// Replaces the status of exactly this version of an object.
    pub fn status(names: &Names, meta: &muster_workload::view::Meta, status: Value) -> Self {
        let path = Collection::of(names).object_path(&meta.namespace, &meta.name);
        let metadata =
            serde_json::json!({"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version});
        let mut object =
            serde_json::json!({"apiVersion": names.api_version(), "kind": names.kind, "metadata": metadata});
        object["status"] = status;
        Self::new(Method::PUT, format!("{path}/status?{MANAGER}&fieldValidation=Ignore"), JSON, &object)
    }

    /// A strategic merge patch of exactly the object with this UID.
    pub fn patch(path: &str, uid: &str, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = uid.into();
        Self::new(Method::PATCH, format!("{path}?{MANAGER}"), "application/strategic-merge-patch+json", &patch)
    }

    pub fn merge_patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, format!("{path}?{MANAGER}"), "application/merge-patch+json", patch)
    }

    /// A server-side apply, which creates the object if it is missing.
    pub fn apply(path: &str, object: &Value) -> Self {
        Self::new(Method::PATCH, format!("{path}?{MANAGER}&force=true"), "application/apply-patch+yaml", object)
    }

    pub fn json_patch(path: &str, operations: &Value) -> Self {
        Self::new(Method::PATCH, format!("{path}?{MANAGER}"), "application/json-patch+json", operations)
    }

    pub fn delete(path: String, uid: &str, grace_seconds: Option<u32>) -> Self {
        Self::delete_if(path, serde_json::json!({"uid": uid}), grace_seconds)
    }

    /// For what is deleted because it has ended: an edit since this version may have made it run again.
    pub fn delete_unchanged(path: String, meta: &muster_workload::view::Meta) -> Self {
        Self::delete_if(path, serde_json::json!({"uid": meta.uid, "resourceVersion": meta.resource_version}), None)
    }

    /// Without Background, a Job's pods would be orphaned.
    fn delete_if(path: String, preconditions: Value, grace_seconds: Option<u32>) -> Self {
        let options = serde_json::json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": preconditions,
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
        });
        Self::new(Method::DELETE, path, JSON, &options)
    }
}
