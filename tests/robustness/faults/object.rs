//! One version of one object in the in-memory API server. It is read here by hand, so that the checks share no mistake
//! with `view/`.

use std::cell::OnceCell;
use std::fmt;

use muster_api::{Quantity, Time, labels};
use muster_workload::view::{Raw, Uid};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::size::Size;

/// A collection is its API version and its plural.
pub const PODS: &str = "v1/pods";
pub const NODES: &str = "v1/nodes";
pub const QUOTAS: &str = "v1/resourcequotas";
pub const CONFIG_MAPS: &str = "v1/configmaps";
pub const JOBS: &str = "batch/v1/jobs";
pub const REPLICA_SETS: &str = "apps/v1/replicasets";
pub const DEPLOYMENTS: &str = "apps/v1/deployments";
pub const STATEFUL_SETS: &str = "apps/v1/statefulsets";
pub const SECRETS: &str = "v1/secrets";
pub const POD_TEMPLATES: &str = "v1/podtemplates";
pub const VOLUMES: &str = "v1/persistentvolumes";
pub const VOLUME_CLAIMS: &str = "v1/persistentvolumeclaims";
pub const DEVICE_CLASSES: &str = "resource.k8s.io/v1/deviceclasses";
pub const SLICES: &str = "resource.k8s.io/v1/resourceslices";
pub const CLAIMS: &str = "resource.k8s.io/v1/resourceclaims";
pub const CLAIM_TEMPLATES: &str = "resource.k8s.io/v1/resourceclaimtemplates";
pub const REQUESTS: &str = "autoscaling.x-k8s.io/v1/provisioningrequests";
pub const QUEUES: &str = "muster.dev/v1alpha1/queues";
pub const WRAPPERS: &str = "muster.dev/v1alpha1/wrappers";
pub const USAGE_RECORDS: &str = "muster.dev/v1alpha1/usagerecords";
pub const WORKLOADS: &str = "kueue.x-k8s.io/v1beta2/workloads";

/// Nothing removes it until the cluster is repaired.
pub const FOREIGN_FINALIZER: &str = "example.com/keep";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub collection: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Id {
    pub fn new(collection: &str, namespace: &str, name: &str) -> Self {
        Self {
            collection: collection.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} {}/{}",
            self.collection.rsplit('/').next().unwrap(),
            self.namespace,
            self.name
        )
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> u32 {
    value.as_u64().unwrap_or_default() as u32
}

/// Every amount in the simulation is a whole number.
pub fn whole(amount: &Value) -> Option<u32> {
    (!amount.is_null()).then(|| (Quantity::deserialize(amount).unwrap().milli() / 1000) as u32)
}

pub fn time(value: &Value) -> Option<Time> {
    value
        .as_str()
        .map(|text| Time::try_from(text.to_owned()).unwrap())
}

/// A claim template's name says what it asks for, as in `2-large` or `1-any`. Returns the count and the kind.
pub fn claimed(pod_spec: &Value) -> Option<(u32, &str)> {
    let (count, kind) =
        text(&pod_spec["resourceClaims"][0]["resourceClaimTemplateName"]).split_once('-')?;
    Some((count.parse().unwrap(), kind))
}

#[derive(Debug)]
pub struct Object {
    pub id: Id,
    pub tree: Value,
    pub version: u64,
    pub uid: Uid,
    /// Each is empty or zero if the object has none.
    pub owner: Uid,
    pub wrapper: Uid,
    pub attempt: u32,
    pub node: SmolStr,
    /// What a pod asks for, or a node offers.
    pub size: Size,
    pub is_deleting: bool,
    /// Only a pod is either.
    pub is_live: bool,
    pub is_gated: bool,
    raw: OnceCell<Raw>,
}

impl Object {
    pub fn new(id: Id, mut tree: Value, version: u64) -> Self {
        tree["metadata"]["resourceVersion"] = version.to_string().into();
        let (meta, spec) = (&tree["metadata"], &tree["spec"]);
        Self {
            uid: text(&meta["uid"]).into(),
            owner: text(&meta["ownerReferences"][0]["uid"]).into(),
            wrapper: text(&meta["labels"][labels::WRAPPER_UID]).into(),
            attempt: text(&meta["labels"][labels::ATTEMPT])
                .parse()
                .unwrap_or_default(),
            node: text(&spec["nodeName"]).into(),
            size: match id.collection.as_str() {
                NODES => Size::of(&tree["status"]["allocatable"]),
                _ => Size {
                    devices: claimed(spec).map_or(0, |(count, _)| count),
                    ..list(&spec["containers"])
                        .iter()
                        .map(|it| Size::of(&it["resources"]["requests"]))
                        .sum()
                },
            },
            is_deleting: !meta["deletionTimestamp"].is_null(),
            is_live: id.collection == PODS
                && matches!(text(&tree["status"]["phase"]), "Pending" | "Running"),
            is_gated: !list(&spec["schedulingGates"]).is_empty(),
            raw: OnceCell::new(),
            id,
            tree,
            version,
        }
    }

    pub fn raw(&self) -> &Raw {
        self.raw.get_or_init(|| {
            serde_json::from_str(&serde_json::to_string(&self.tree).unwrap()).unwrap()
        })
    }

    pub fn label(&self, key: &str) -> &str {
        text(&self.tree["metadata"]["labels"][key])
    }

    pub fn annotation(&self, key: &str) -> &str {
        text(&self.tree["metadata"]["annotations"][key])
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        list(&self.tree["metadata"]["finalizers"])
            .iter()
            .any(|own| own == name)
    }

    pub fn holds(&self, condition: &str) -> bool {
        list(&self.tree["status"]["conditions"])
            .iter()
            .any(|own| own["type"] == condition && own["status"] == "True")
    }

    pub fn phase(&self) -> &str {
        text(&self.tree["status"]["phase"])
    }

    /// A live pod that is past the gate.
    pub fn is_ungated(&self) -> bool {
        self.is_live && !self.is_gated
    }

    /// A pod past the gate counts until it has ended, or has been deleted with no grace period left.
    pub fn is_charged(&self) -> bool {
        self.is_ungated() && !self.is_forced()
    }

    pub fn is_forced(&self) -> bool {
        self.is_deleting && self.tree["metadata"]["deletionGracePeriodSeconds"] == 0
    }

    /// It is deleted, and someone else's finalizer keeps it.
    pub fn is_kept(&self) -> bool {
        self.is_deleting && self.has_finalizer(FOREIGN_FINALIZER)
    }

    /// How many pods a Job, ReplicaSet or Deployment runs at once.
    pub fn scale(&self) -> Option<u32> {
        match self.id.collection.as_str() {
            JOBS => Some(number(&self.tree["spec"]["parallelism"])),
            REPLICA_SETS | DEPLOYMENTS | STATEFUL_SETS => {
                Some(number(&self.tree["spec"]["replicas"]))
            }
            _ => None,
        }
    }

    pub fn is_suspended(&self) -> bool {
        let is_annotated = self.tree["metadata"]["annotations"][labels::SUSPEND] == "true";
        self.tree["spec"]["suspend"] == true || (is_annotated && self.id.collection == WRAPPERS)
    }

    /// Whether it has succeeded, once it has ended.
    pub fn result(&self) -> Option<bool> {
        let state = text(&self.tree["status"]["wrapper"]["state"]);
        let succeeded =
            self.phase() == "Succeeded" || self.holds("Complete") || state == "Completed";
        (succeeded || self.phase() == "Failed" || self.holds("Failed") || state == "Failed")
            .then_some(succeeded)
    }
}
