//! Works out what Muster still holds of plain work, from the objects of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{State, kueue, labels};
use muster_workload::plain::{PlainKind, SYSTEM_PREFIXES};
use serde::Deserialize;
use serde_json::Value;

use super::edits;
use crate::app::cli::install::cluster::{text, title};

/// It is not queued itself, but has the gate of its Deployment.
pub static REPLICA_SET: PlainKind = PlainKind {
    group: "apps",
    kind: "ReplicaSet",
    suspend: None,
    templates: &["/spec/template"],
};

/// Owner references can form a cycle.
const MAX_OWNERS: usize = 8;

#[derive(Default)]
pub struct Objects {
    pub work: Vec<(&'static PlainKind, Value)>,
    /// Those that Muster made for plain work.
    pub wrappers: Vec<Value>,
    pub enforced_namespaces: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Stop {
    #[error("it has {}=true", labels::SUSPEND)]
    Marked,
    #[error("a user has suspended its Wrapper {0}")]
    Suspended(String),
    #[error("its Wrapper {0} has failed")]
    Failed(String),
}

/// In the order in which to release them: a resumed object must not find the gate in its children.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// It is not suspended for Muster, but what it makes would wait.
    Template,
    Suspended,
    GatedPod,
    /// It would not run with Muster either.
    Stopped(Stop),
}

impl Hold {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Suspended | Self::GatedPod)
    }
}

pub struct Held {
    pub kind: &'static PlainKind,
    pub object: Value,
    pub hold: Hold,
    /// How many owners it has above it.
    depth: usize,
    /// The title of the user's object that this one is, or is a part of.
    pub work: String,
    /// The Wrapper of that work, unless it is admitted.
    pub waiting_wrapper: Option<Value>,
}

fn mark<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let metadata = &object["metadata"];
    metadata["labels"][key]
        .as_str()
        .or(metadata["annotations"][key].as_str())
}

fn has_finished(object: &Value) -> bool {
    let status = &object["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        matches!(
            text(condition, "/type"),
            "Complete" | "Completed" | "Succeeded" | "Failed"
        ) && condition["status"] == "True"
    }) || matches!(
        text(status, "/jobDeploymentStatus"),
        "Complete" | "Failed" | "ValidationFailed"
    )
}

/// An item of a wrapper, or a child of one.
fn belongs_to_wrapper(kind: &PlainKind, object: &Value) -> bool {
    let mut all = kind
        .template_pointers(object)
        .filter_map(|at| object.pointer(&at))
        .chain([object]);
    all.any(|one| mark(one, labels::WRAPPER_UID).is_some())
}

struct Index<'a> {
    enforced_namespaces: &'a BTreeSet<String>,
    /// By UID. A CronJob is not among them, since each of its Jobs is queued alone.
    owners: BTreeMap<&'a str, &'a Value>,
    /// By namespace, and the UID of the work or the name of the gang.
    wrappers: BTreeMap<(&'a str, &'a str), &'a Value>,
}

impl<'a> Index<'a> {
    fn new(objects: &'a Objects) -> Self {
        let owners = objects
            .work
            .iter()
            .filter(|(kind, _)| kind.kind != "CronJob");
        let wrappers = objects.wrappers.iter().filter_map(|wrapper| {
            let work = &wrapper["spec"]["items"][0]["existing"];
            let identity = work["uid"].as_str().or(work["name"].as_str())?;
            Some(((text(wrapper, "/metadata/namespace"), identity), wrapper))
        });
        Self {
            enforced_namespaces: &objects.enforced_namespaces,
            owners: owners
                .map(|(_, one)| (text(one, "/metadata/uid"), one))
                .collect(),
            wrappers: wrappers.collect(),
        }
    }

    /// The object, its controller, and so on upwards.
    fn with_owners(&self, object: &'a Value) -> Vec<&'a Value> {
        let controller = |object: &&Value| {
            let references = object["metadata"]["ownerReferences"].as_array()?;
            let reference = references.iter().find(|one| one["controller"] == true)?;
            self.owners.get(text(reference, "/uid")).copied()
        };
        std::iter::successors(Some(object), controller)
            .take(MAX_OWNERS)
            .collect()
    }

    fn wrapper_of(&self, object: &'a Value) -> Option<&'a Value> {
        let gang = [
            labels::GROUP,
            kueue::GROUP,
            muster_dialects::driven::GANG_LABEL,
        ]
        .into_iter()
        .filter_map(|key| mark(object, key));
        let mut identities = [text(object, "/metadata/uid")]
            .into_iter()
            .chain(gang.filter(|_| object["kind"] == "Pod"));
        identities.find_map(|identity| {
            self.wrappers
                .get(&(text(object, "/metadata/namespace"), identity))
                .copied()
        })
    }

    /// Whether it was suspended for Muster while no controller ran. A later edit may be a user's own suspension.
    fn was_created_to_wait(&self, kind: &PlainKind, object: &Value) -> bool {
        let is_labelled = |at| {
            object
                .pointer(at)
                .is_some_and(|all| all[labels::QUEUE].is_string())
        };
        let is_queued = is_labelled("/metadata/labels")
            || is_labelled("/spec/jobTemplate/metadata/labels")
            || self
                .enforced_namespaces
                .contains(text(object, "/metadata/namespace"));
        is_queued && (object["metadata"]["generation"] == 1 || kind.kind == "CronJob")
    }

    fn held(&self, kind: &'static PlainKind, object: &'a Value) -> Option<Held> {
        let family = self.with_owners(object);
        let wrapped = family
            .iter()
            .find_map(|one| Some((*one, self.wrapper_of(one)?)));
        let (work, wrapper) = match wrapped {
            Some((work, wrapper)) => (work, Some(wrapper)),
            None => (*family.last()?, None),
        };
        let has_gate = !edits::remove_gates(kind, object).is_empty();
        let is_musters = has_gate || wrapper.is_some() || self.was_created_to_wait(kind, object);
        let is_suspended = is_musters && family.len() == 1 && kind.is_suspended(object);
        if !has_gate && !is_suspended || family.iter().any(|one| has_finished(one)) {
            return None;
        }
        let name = wrapper.map_or("", |one| text(one, "/metadata/name"));
        let state = wrapper.and_then(|one| State::deserialize(&one["status"]["state"]).ok());
        let hold = match kind.kind {
            _ if mark(work, labels::SUSPEND) == Some("true") => Hold::Stopped(Stop::Marked),
            _ if wrapper.is_some_and(|one| one["spec"]["suspend"] == true) => {
                Hold::Stopped(Stop::Suspended(name.into()))
            }
            _ if state == Some(State::Failed) => Hold::Stopped(Stop::Failed(name.into())),
            "Pod" => Hold::GatedPod,
            "CronJob" => Hold::Template,
            _ if is_suspended => Hold::Suspended,
            _ => Hold::Template,
        };
        let is_admitted = state.is_some_and(State::is_active);
        Some(Held {
            kind,
            object: object.clone(),
            hold,
            depth: family.len() - 1,
            work: title(work),
            waiting_wrapper: wrapper.filter(|_| !is_admitted).cloned(),
        })
    }
}

/// In the order in which to release them.
pub fn find(objects: &Objects) -> Vec<Held> {
    let index = Index::new(objects);
    let plain = objects.work.iter().filter(|(kind, object)| {
        let namespace = text(object, "/metadata/namespace");
        !SYSTEM_PREFIXES
            .iter()
            .any(|prefix| namespace.starts_with(prefix))
            && object["metadata"]["deletionTimestamp"].is_null()
            && !belongs_to_wrapper(kind, object)
    });
    let mut held = Vec::from_iter(plain.filter_map(|(kind, object)| index.held(kind, object)));
    // An owner would put the gate back into its children.
    held.sort_by(|one, other| (&one.hold, one.depth).cmp(&(&other.hold, other.depth)));
    held
}
