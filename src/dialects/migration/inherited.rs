//! The `Migration` trait, and what the engine and an implementation tell each other about an inherited object.

use std::sync::Arc;

use muster_api::{GroupKind, Time, WrapperStatus};
use muster_workload::lifecycle::Clock;
use muster_workload::view::Pod;
use serde_json::Value;

/// An object that the predecessor made for an inherited one.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub kind: GroupKind,
    pub name: String,
}

/// Why a part will never complete.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum PartFailure {
    #[error("{0} is gone")]
    Missing(Part),
    #[error("{0} is gone, so its result is not known")]
    ResultLost(Part),
    #[error("{part} failed: {cause:.512}")]
    Failed { part: Part, cause: String },
}

impl std::fmt::Display for Part {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind.kind, self.name)
    }
}

/// How far the predecessor had come.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The predecessor created nothing for the object, so Muster takes it over at once.
    New,
    /// The object is still to be run. Muster takes it over once these leftovers are deleted and its pods have ended.
    Waiting(Vec<Part>),
    /// The object is running. Muster watches these parts to learn its result.
    Running(Vec<Part>),
    Ended {
        succeeded: bool,
        at: Option<Time>,
    },
}

/// What a live read has shown of a part.
#[derive(Clone, Debug, PartialEq)]
pub enum LiveRead {
    Present(Value),
    Absent,
    /// Muster may not read its kind.
    Unknown,
}

/// What the cluster shows of an inherited object that is running.
pub struct InheritedState<'a> {
    pub parts: &'a [(Part, LiveRead)],
    pub pods: &'a [Arc<Pod>],
    /// When its pods last changed, or it was first seen.
    pub quiet_since: Time,
    /// A live list of pods after `quiet_since` has shown no driver pod that the cache lacks.
    pub is_listed: bool,
    pub clock: &'a Clock,
}

/// What the engine is to do next for an inherited object.
#[derive(Debug, PartialEq)]
pub enum Next {
    Wait,
    /// The whole status, which is written if it differs.
    Status(Value),
    DeleteParts,
    /// The cache has no driver pod, which only a live list can confirm.
    ListDrivers,
}

/// How to read and continue the objects that one predecessor has left.
pub trait Migration: Sync {
    /// The label that the predecessor puts on pods, whose value is the name of their object.
    fn pod_label(&self) -> &'static str;

    /// The labels that `item_pods` can name.
    fn item_labels(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Labels, with their values, of an object's pods that may lack `pod_label`.
    fn item_pods(&self, _object: &Value) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The predecessor's finalizers. Muster removes them from an object that is being deleted, since nothing else
    /// would.
    fn finalizers(&self) -> &'static [&'static str] {
        &[]
    }

    /// The parts that the garbage collector would leave behind. Muster deletes them before it removes a finalizer.
    fn unowned(&self, _object: &Value) -> Vec<Part> {
        Vec::new()
    }

    /// Whether the predecessor created `part` for `object`, although `part` has neither an owner reference nor
    /// `pod_label`.
    fn has_made(&self, _object: &Value, _part: &Value) -> bool {
        false
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress;

    /// What to do about an object that is `Running`.
    fn follow(&self, object: &Value, remains: &InheritedState) -> Next;

    /// The status that ends a `Running` object's run and has it run again, with no retry used. `None` if it has ended.
    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value>;

    /// Copies into the first record of an object the counts in its status that limit its retries.
    fn carry_over(&self, _status: &Value, _record: &mut WrapperStatus) {}

    /// Shows the warning about an invalid edit in a running object's status, or takes it out.
    fn warn_of_edit(&self, _status: &mut Value, _warning: Option<&str>) {}

    /// If an edit of the spec is a request to run again: the status that makes the object `Waiting`.
    fn invalidated(&self, _object: &Value) -> Option<Value> {
        None
    }
}
