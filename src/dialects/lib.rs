//! The APIs that Muster serves. A dialect translates its object into a `WrapperSpec`, and the engine's record back into
//! its own status. It decides nothing.

mod apache;
mod causes;
pub mod codeflare;
mod delegated_rights;
pub mod edits;
mod error;
pub mod kubeflow;
pub mod mcad;
mod native;
mod overrides;
pub mod predecessor;
mod restored;
pub mod schedule;
pub mod spark;
pub mod subtree;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod yunikorn;

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::ReadError;

pub use delegated_rights::DelegatedRights;
pub use error::{RecordError, SpecError};
use muster_api::crd::Names;
use muster_api::{GroupKind, Labels, Time, Why, WrapperSpec, WrapperStatus, labels};
use muster_workload::item::{AllowedKinds, Owner};
use muster_workload::lifecycle::Observed;
use muster_workload::view::Raw;
pub use overrides::apply_overrides;
pub use restored::restored;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::predecessor::Migration;
use crate::subtree::Trees;

#[derive(Clone, Debug, Default)]
pub struct Translation {
    pub spec: WrapperSpec,
    pub warnings: Vec<String>,
    /// Keeps it out of line.
    pub obstacle: Option<Why>,
}

/// The `data` of ConfigMaps, by their names.
pub type ConfigMaps = BTreeMap<String, BTreeMap<String, String>>;

/// What a spec is made from.
pub struct Context<'a> {
    pub object: &'a Raw,
    pub owner: &'a Owner,
    /// As last stored.
    pub record: &'a WrapperStatus,
    /// The attempt that is under way, or else the next one.
    pub attempt: u32,
    /// Those that `needs` named. No attempt begins before all are read, but one may be absent at other times.
    pub config_maps: &'a ConfigMaps,
    pub trees: &'a Trees,
}

impl Context<'_> {
    /// The labels that make a pod a member of a task group. A maker that sets them saves Muster a write for each pod.
    /// A wrapper that is yet to be created has no UID, and so none: its pods join by their group's selector.
    pub fn member_labels(&self, item: &str, group: &str) -> Labels {
        if self.owner.uid.is_empty() {
            return Labels::new();
        }
        let mut labels = self.owner.labels(self.attempt, item);
        labels.insert(labels::TASK_GROUP.into(), group.into());
        labels
    }
}

/// A Kubernetes Event about the object.
#[derive(Clone, Debug, PartialEq)]
pub struct KubeEvent {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

/// What a status is made from.
pub struct Report<'a> {
    /// As last stored, with its earlier status.
    pub object: &'a Raw,
    pub spec: &'a WrapperSpec,
    pub record: &'a WrapperStatus,
    pub observed: &'a Observed,
    pub now: Time,
}

/// What `spec.suspend` is to a user who wants work stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuspendField {
    StopsRun,
    /// An attempt that has begun runs on.
    DelaysNextAttempt,
    /// There is none, or another system sets it.
    NotUserControlled,
}

pub trait Dialect: Send + Sync {
    fn names(&self) -> &'static Names;

    /// Its name in `--disable`. Muster's own API has none.
    fn switch(&self) -> Option<&'static str>;

    /// Its CustomResourceDefinition.
    fn definition(&self) -> Value;

    /// What its objects borrow of Muster's rights, for the admission policy.
    fn delegated_rights(&self) -> DelegatedRights;

    /// In CEL: an update of `oldObject` to `object` for which the policy asks nothing, beyond one of free fields.
    fn unchecked_update(&self) -> Option<&'static str> {
        None
    }

    /// In CEL: what else must hold of a create or update that the policy checks, each with the words of its refusal.
    fn requirements(&self) -> Vec<(String, &'static str)> {
        Vec::new()
    }

    /// Whether its CRD has the name of another dialect's, and is installed only in place of that.
    fn is_alternative(&self) -> bool {
        false
    }

    /// Where in its status the record is kept, as a JSON pointer into the schema's properties.
    fn record_schema(&self) -> &'static str {
        "/properties/status/properties/wrapper"
    }

    /// The engine's record in an object. An error means that the object is not Muster's to start.
    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError>;

    /// The operator that served it before, by whose rules an object without a record is read.
    fn predecessor(&self) -> Option<&'static dyn Migration> {
        None
    }

    /// A hash of the part of an object that makes its items. Empty if that cannot be edited.
    fn revision(&self, _object: &Raw) -> String {
        String::new()
    }

    /// Whether a new revision that is valid ends what has begun or ended, and starts afresh with all its retries.
    fn reruns_when_edited(&self) -> bool {
        false
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::NotUserControlled
    }

    /// Whether its objects can be items of other wrappers.
    fn can_be_item(&self) -> bool {
        false
    }

    /// Kinds that its own items may have, beyond those that any wrapper's may.
    fn own_kinds(&self) -> Vec<GroupKind> {
        Vec::new()
    }

    /// The ConfigMaps of the object's namespace that `spec` reads.
    fn needs(&self, _object: &Raw) -> Vec<String> {
        Vec::new()
    }

    /// Whether `spec` reads the quota trees, and must be asked again when they change.
    fn uses_quota_trees(&self) -> bool {
        false
    }

    /// The wrapper that an object means. It is asked again whenever the object is edited or an attempt has ended.
    fn spec(&self, context: &Context) -> Result<Translation, SpecError>;

    /// For an object that is inherited, or of which no spec can be made: how many seconds it is kept once it has ended.
    fn time_to_live(&self, _object: &Raw) -> Option<i64> {
        None
    }

    /// The whole status. Given its own result as the earlier status, it must return the same again, however much later.
    fn status(&self, report: &Report) -> Value;

    /// What to tell of a change from one stored status, which may be null, to the next. Under load it is dropped.
    fn events(&self, _name: &str, _before: &Value, _after: &Value) -> Vec<KubeEvent> {
        Vec::new()
    }
}

/// Every dialect, with the default settings.
pub fn known() -> Vec<Arc<dyn Dialect>> {
    all(Default::default(), Default::default(), &Default::default())
}

pub fn all(
    kubeflow: kubeflow::Settings,
    codeflare: codeflare::Settings,
    allowed: &AllowedKinds,
) -> Vec<Arc<dyn Dialect>> {
    let v1beta1 = mcad::Mcad::Codeflare(codeflare.mcad_version);
    vec![
        Arc::new(native::Native),
        Arc::new(mcad::Mcad::Ibm),
        Arc::new(kubeflow::Kubeflow::new(kubeflow, allowed)),
        Arc::new(apache::Apache),
        Arc::new(yunikorn::YuniKorn),
        Arc::new(codeflare::Codeflare(codeflare)),
        Arc::new(v1beta1),
    ]
}

#[derive(Deserialize)]
struct WithSpec<Spec> {
    spec: Spec,
}

#[derive(Deserialize)]
struct WithStatus<Status> {
    status: Option<Status>,
}

pub fn read_spec<Spec: serde::de::DeserializeOwned>(object: &Raw) -> Result<Spec, ReadError> {
    Ok(object.read::<WithSpec<Spec>>()?.spec)
}

pub fn read_status<Status: serde::de::DeserializeOwned>(object: &Raw) -> Result<Option<Status>, ReadError> {
    Ok(object.read::<WithStatus<Status>>()?.status)
}

/// The record at `status.wrapper`. Without one, `is_untouched` tells whether the object is still to be run.
fn embedded_record(object: &Raw, is_untouched: impl Fn(&Value) -> bool) -> Result<Option<WrapperStatus>, RecordError> {
    #[derive(Deserialize)]
    struct Status {
        wrapper: Option<WrapperStatus>,
    }
    match read_status::<Status>(object)? {
        Some(Status { wrapper: None }) if !is_untouched(&read_status(object)?.unwrap_or_default()) => {
            Err(RecordError::ForeignStatus)
        }
        status => Ok(status.and_then(|status| status.wrapper)),
    }
}

/// A free-form object that is accepted, and reported as ignored.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
struct Unused(#[schemars(with = "muster_api::Template")] IgnoredAny);
