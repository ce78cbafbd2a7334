//! Translation in both directions: a dialect's object into a `WrapperSpec`, and the engine's record into its status.
//!
//! Every method is a pure function of its arguments, and makes no scheduling decision.

use std::collections::BTreeMap;

use muster_api::crd::Names;
use muster_api::{GroupKind, ItemStatus, Labels, Time, Why, WrapperSpec, WrapperStatus, labels};
use muster_workload::item::Owner;
use muster_workload::lifecycle::{Observed, ObservedItem};
use muster_workload::view::Raw;
use serde_json::Value;

use crate::error::{RecordError, SpecError};
use crate::measures::Measure;
use crate::subtree::Trees;

pub trait Translator: Send + Sync {
    /// The group, version and kind of the dialect's objects.
    fn names(&self) -> &'static Names;

    /// Translates an object into a wrapper. The engine calls it again when the object is edited or an attempt ends.
    fn translate(&self, context: &Context) -> Result<Translation, SpecError>;

    /// Builds the object's whole status. Given its own result as the stored status, it must return that result again,
    /// however much later, or the engine would write the status for ever.
    fn status(&self, report: &Report) -> Value;

    /// Reads the engine's record back from an object's status. `None` if the object has none yet.
    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError>;

    /// The Events for a change from one stored status, which may be null, to the next. They are dropped under load.
    fn events(&self, _name: &str, _before: &Value, _after: &Value) -> Vec<KubeEvent> {
        Vec::new()
    }

    /// What a change of the object's stored status adds to the metrics of the dialect's original operator.
    fn measure_change(&self, _before: &Raw, _after: &Raw) -> Vec<Measure> {
        Vec::new()
    }

    /// What an object adds to that operator's gauges now. A record that is not active may lack its items.
    fn measure_now(&self, _object: &Raw, _record: &WrapperStatus) -> Vec<Measure> {
        Vec::new()
    }

    /// A hash of the fields that an object's items are made from. Empty if the CRD forbids edits to them.
    fn revision(&self, _object: &Raw) -> String {
        String::new()
    }

    /// Whether a valid edit that changes the revision runs the work again from the start, even if it had finished.
    fn reruns_when_edited(&self) -> bool {
        false
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::NotUserControlled
    }

    /// Whether the dialect's objects can be items of other wrappers.
    fn can_be_item(&self) -> bool {
        false
    }

    /// Item kinds that this dialect may use even if they are not among the `AllowedKinds`.
    fn own_kinds(&self) -> Vec<GroupKind> {
        Vec::new()
    }

    /// The ConfigMaps in the object's namespace that `translate` reads.
    fn config_map_names(&self, _object: &Raw) -> Vec<String> {
        Vec::new()
    }

    /// Whether `translate` reads the quota trees, and so must be called again when they change.
    fn uses_quota_trees(&self) -> bool {
        false
    }

    /// How many seconds a finished object is kept. Used where there is no translation to take it from: for an object
    /// that is invalid, or that another operator ran.
    fn time_to_live(&self, _object: &Raw) -> Option<i64> {
        None
    }
}

/// The input of `Translator::translate`.
pub struct Context<'a> {
    pub object: &'a Raw,
    pub owner: &'a Owner,
    /// The record as it was last stored.
    pub record: &'a WrapperStatus,
    /// The number of the attempt that is under way, or else of the next one.
    pub attempt: u32,
    /// Those that `config_map_names` listed. All are present when an attempt begins, but not always at other times.
    pub config_maps: &'a ConfigMaps,
    pub trees: &'a Trees,
}

/// The `data` of ConfigMaps, by their names.
pub type ConfigMaps = BTreeMap<String, BTreeMap<String, String>>;

impl Context<'_> {
    /// The labels that make a pod a member of a task group. If the pod's creator, such as a Spark driver, sets them,
    /// Muster saves a write for each pod. Empty for a wrapper that has no UID yet: its pods join by their selector.
    pub fn member_labels(&self, item: &str, group: &str) -> Labels {
        if self.owner.uid.is_empty() {
            return Labels::new();
        }
        let mut labels = self.owner.labels(self.attempt, item);
        labels.insert(labels::TASK_GROUP.into(), group.into());
        labels
    }

    /// When the attempt's wait began. Unlike the time of admission, it is known before the items are made, and stays the
    /// same throughout the attempt.
    pub fn waiting_since(&self) -> Time {
        let mut history = self.record.history.iter();
        let previous = history.rfind(|past| past.attempt < self.attempt);
        previous
            .map(|past| past.ended_at)
            .or(self.object.meta.created)
            .unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Translation {
    pub spec: WrapperSpec,
    pub warnings: Vec<String>,
    /// A transient reason why the wrapper cannot be queued yet. It waits, where a `SpecError` would fail it.
    pub obstacle: Option<Why>,
}

/// The input of `Translator::status`.
pub struct Report<'a> {
    /// The object as it was last stored, with its previous status.
    pub object: &'a Raw,
    pub spec: &'a WrapperSpec,
    pub record: &'a WrapperStatus,
    pub observed: &'a Observed,
    pub now: Time,
}

impl<'a> Report<'a> {
    /// What the record and the cluster show of an item.
    pub fn item(&self, name: &str) -> Option<(&'a ItemStatus, &'a ObservedItem)> {
        let mut all = self.record.items.iter().zip(&self.observed.items);
        all.find(|(status, _)| status.name == name)
    }
}

/// A Kubernetes Event about the object.
#[derive(Clone, Debug, PartialEq)]
pub struct KubeEvent {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

/// What happens when a user sets an object's `spec.suspend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuspendField {
    StopsRun,
    /// An attempt that has begun runs on.
    DelaysNextAttempt,
    /// The API has no such field, or another system such as Kueue sets it.
    NotUserControlled,
}
