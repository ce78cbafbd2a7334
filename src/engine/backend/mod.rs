//! Other quota systems that a queue can hand its decision to: the objects to add, and the verdicts to read.
//!
//! A back end decides in place of node fit. A queue's limits and the namespace's quotas still hold, and are checked once
//! the back end has said yes. Nothing is remembered: each step works from the record and the back end's objects.

mod choice;
mod extras;
mod kueue;
mod offer;
mod plan;
mod pod_groups;
#[cfg(test)]
mod tests;
mod workload;
mod yunikorn;

use std::collections::BTreeMap;

use muster_api::{BackendStatus, GroupKind, System, Time};
use muster_workload::item::{PodAdditions, ValidatedItems};
use serde_json::Value;
use smol_str::SmolStr;

pub use self::choice::{caveats, choose};
pub use self::kueue::{FLAVORS, WORKLOAD, read_flavor};
pub use self::offer::Offer;
pub use self::plan::{Case, Deed, Plan, is_own_object};

/// Kueue's ResourceFlavors, by name.
pub type Flavors = BTreeMap<SmolStr, PodAdditions>;

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    /// In the system's own words, if it has any.
    Waiting(String),
    Granted,
    /// It wants the room back, and is to be told when the pods are gone.
    Revoked(String),
    /// The object is of no further use.
    Spent,
}

/// What a back end is told.
enum News<'a> {
    /// For each of the offer's groups: how many of its booked pods it has no more need of.
    Runs {
        offer: &'a Offer<'a>,
        is_up: bool,
        spare: &'a [u32],
    },
    /// The pods whose room it wanted back are gone.
    Yielded,
    Finished {
        succeeded: bool,
        message: &'a str,
    },
}

trait Backend: Sync {
    /// The kind of the object that stands for a gang.
    fn kind(&self) -> Option<GroupKind>;

    /// That object, without its identity.
    fn object(&self, offer: &Offer) -> Value;

    fn answer(&self, _object: &Value) -> Answer {
        Answer::Granted
    }

    /// For each of the offer's groups, once the answer is yes. An error says what is not known yet.
    fn additions(&self, offer: &Offer, object: &Value, flavors: &Flavors) -> Result<Vec<PodAdditions>, String>;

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
    fn keeps_accounts(&self) -> bool {
        false
    }

    /// A merge patch of the object's status, unless that says so already.
    fn report(&self, _object: &Value, _news: &News, _now: Time) -> Option<Value> {
        None
    }
}

fn of(system: System) -> &'static dyn Backend {
    match system {
        System::Kueue => &kueue::Kueue,
        System::Volcano => &pod_groups::Volcano,
        System::Coscheduling => &pod_groups::Coscheduling,
        System::YuniKorn => &yunikorn::YuniKorn,
    }
}

/// The kind of which Muster makes an object for a wrapper.
pub fn kind(backend: &BackendStatus) -> Option<GroupKind> {
    of(backend.name).kind().filter(|_| !backend.integrated)
}

/// Whether work waits its turn as pending pods, so that a long start is no fault.
pub fn queues_pods(backend: &BackendStatus) -> bool {
    backend.name != System::Kueue
}
