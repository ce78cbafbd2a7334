//! What each quota system must provide.

use std::collections::BTreeMap;

use muster_api::{GroupKind, Time};
use muster_workload::item::{PodAdditions, ValidatedItems};
use serde_json::Value;
use smol_str::SmolStr;

use super::submission::Submission;

/// Kueue's ResourceFlavors, by name.
pub type Flavors = BTreeMap<SmolStr, PodAdditions>;

/// A Workload was admitted to a flavor that the watch has not shown yet. The wrapper waits for it.
#[derive(Debug, thiserror::Error)]
#[error("the ResourceFlavor {0} has not been read")]
pub struct FlavorNotRead(pub String);

/// What a back end's object says of a gang.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// In the system's own words, if it has any.
    Waiting(String),
    Granted,
    /// It wants the room back, and is to be told when the pods are gone.
    Revoked(String),
    /// The object is of no further use.
    Finished,
}

/// What a back end is told.
pub enum StatusUpdate<'a> {
    /// For each of the offer's groups: how many of its booked pods it has no more need of.
    Runs {
        submission: &'a Submission<'a>,
        is_up: bool,
        spare: &'a [u32],
    },
    /// The pods whose room it wanted back are gone.
    PodsGone,
    Finished {
        succeeded: bool,
        message: &'a str,
    },
}

pub trait Backend: Sync {
    /// The kind of the object that stands for a gang.
    fn kind(&self) -> Option<GroupKind>;

    /// That object, without its identity.
    fn object(&self, submission: &Submission) -> Value;

    fn answer(&self, _object: &Value) -> Answer {
        Answer::Granted
    }

    /// For each of the offer's groups, once the answer is yes.
    fn additions(
        &self,
        submission: &Submission,
        object: &Value,
        flavors: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead>;

    fn strip_queue_labels(&self) -> Option<fn(&mut Value)> {
        None
    }

    /// What it cannot enforce for these items.
    fn caveats(&self, validated: &ValidatedItems) -> Vec<String>;

    /// A merge patch of the object's spec, once fewer pods must be placed together than it says. `needed` is how many
    /// of the pods that it first counted can still run.
    fn relax(&self, _object: &Value, _needed: u32, _is_placed: bool) -> Option<Value> {
        None
    }

    /// Whether its object has a status that the owner keeps up, and admits pods beyond a gang one by one.
    fn takes_status_updates(&self) -> bool {
        false
    }

    /// A merge patch of the object's status, unless that says so already.
    fn report(&self, _object: &Value, _news: &StatusUpdate, _now: Time) -> Option<Value> {
        None
    }
}
