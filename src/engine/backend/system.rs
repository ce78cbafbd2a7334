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
    /// With the back end's own message, which may be empty.
    Waiting(String),
    Granted,
    /// The back end has evicted the gang, and must be told when its pods are gone.
    Revoked(String),
    /// The object is of no further use.
    Finished,
}

/// What Muster reports in the status of a back end's object.
pub enum StatusUpdate<'a> {
    /// `spare` has, for each submitted group, how many of its booked pods are no longer needed.
    Runs {
        submission: &'a Submission<'a>,
        is_up: bool,
        spare: &'a [u32],
    },
    /// The pods of an evicted gang are gone.
    PodsGone,
    Finished {
        succeeded: bool,
        message: &'a str,
    },
}

pub trait Backend: Sync {
    /// The kind of the object that stands for a gang.
    fn kind(&self) -> Option<GroupKind>;

    /// That object, without its name, labels and owner.
    fn object(&self, submission: &Submission) -> Value;

    fn answer(&self, _object: &Value) -> Answer {
        Answer::Granted
    }

    /// What to add to the pods of each submitted group, once the gang is granted.
    fn additions(
        &self,
        submission: &Submission,
        object: &Value,
        flavors: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead>;

    /// Takes out of an item's object what would make the back end charge for it a second time.
    fn prevent_double_charge(&self) -> Option<fn(&mut Value)> {
        None
    }

    /// Warnings about what the back end cannot enforce for these items.
    fn caveats(&self, validated: &ValidatedItems) -> Vec<String>;

    /// A merge patch of the object's spec, once it asks for more pods at once than are left. `needed` is how many
    /// of the pods that the object first counted can still run.
    fn relax(&self, _object: &Value, _needed: u32, _is_placed: bool) -> Option<Value> {
        None
    }

    /// Whether Muster must keep the object's status up to date, and have extra pods admitted one by one, as for Kueue.
    fn takes_status_updates(&self) -> bool {
        false
    }

    /// A merge patch of the object's status, unless the status already has the update.
    fn report(&self, _object: &Value, _update: &StatusUpdate, _now: Time) -> Option<Value> {
        None
    }
}
