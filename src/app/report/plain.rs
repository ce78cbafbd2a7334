//! The user's own object or pods, for which Muster has made a Wrapper.

use muster_api::{Existing, Labels, kueue, labels, names};
use muster_dialects::driven;
use muster_engine::Collection;
use muster_workload::plain::{Settings, wrapper_name};
use muster_workload::view::{Meta, Raw};
use serde::Deserialize;
use serde_json::Value;

use super::Kind;

/// The labels in which an operator gives a pod the name of its top object.
const OWNER_LABELS: [(&str, &str); 3] = [
    ("JobSet", "jobset.sigs.k8s.io/jobset-name"),
    ("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name"),
    ("RayCluster", "ray.io/cluster"),
];

#[derive(Clone, Debug)]
pub struct Plain {
    pub kind: Kind,
    pub existing: Existing,
    /// For a gang, the label that has its name.
    gang_label: &'static str,
}

/// The name of the gang that a pod asks for, by Muster's label, by Kueue's, or as a driver or an executor.
pub fn gang_of(pod: &Meta) -> Option<&str> {
    let settings = Settings {
        kueue_labels: true,
        ..Settings::default()
    };
    settings
        .gang_name(pod)
        .or_else(|| Some(driven::member(&pod.labels)?.gang))
}

/// Selects the Wrappers of plain work of this name. `None` if no label can have the name.
pub fn wrappers_named(name: &str) -> Option<String> {
    let value = names::shortened(name);
    let is_valid = names::is_plain_name(name)
        && !value.contains(':')
        && value.ends_with(|last: char| last.is_ascii_alphanumeric());
    is_valid.then(|| format!("{}={value}", labels::OBJECT))
}

impl Plain {
    /// `None` unless the Wrapper is one that the controller would have made. What it refers to becomes part of
    /// requests and of suggested commands.
    pub fn of(wrapper: &Raw) -> Option<Self> {
        #[derive(Deserialize)]
        struct Wrapper {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            items: (Item,),
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Item {
            existing: Existing,
            #[serde(default)]
            task_groups: Value,
        }
        wrapper.meta.labels.get(labels::OBJECT)?;
        let Item {
            existing,
            task_groups,
        } = wrapper.read::<Wrapper>().ok()?.spec.items.0;
        let kind = Kind::of_plain(&existing)?;
        let is_sound = wrapper_name(&existing) == wrapper.meta.name
            && (kind == Kind::GANG || names::is_plain_name(&existing.name))
            && existing
                .api_version
                .splitn(2, '/')
                .all(names::is_plain_name);
        let shared = &task_groups[0]["podTemplate"]["metadata"]["labels"];
        let shared = Labels::deserialize(shared).unwrap_or_default();
        let gang_label = [labels::GROUP, kueue::GROUP, driven::GANG_LABEL]
            .into_iter()
            .find(|key| shared.contains_key(*key));
        is_sound.then(|| Self {
            kind,
            existing,
            gang_label: gang_label.unwrap_or(labels::GROUP),
        })
    }

    /// The kind of its objects, which for a gang are pods.
    pub fn object_kind(&self) -> Kind {
        match self.kind {
            Kind::GANG => Kind::POD,
            kind => kind,
        }
    }

    pub fn collection(&self) -> Collection {
        Collection::all(&self.existing.api_version, &self.object_kind().plural())
    }

    /// Its objects as arguments of kubectl. `None` for a gang whose name no label can have.
    pub fn kubectl_target(&self) -> Option<String> {
        let name = &self.existing.name;
        match self.kind {
            Kind::GANG => {
                wrappers_named(name).map(|_| format!("pods -l {}={name}", self.gang_label))
            }
            kind => Some(kind.reference(name)),
        }
    }

    /// Whether an object of its collection and namespace is the work, or one of the gang's pods. A pod that another
    /// wrapper has started, such as an earlier gang of this name, is not.
    pub fn is(&self, object: &Meta, wrapper: &Meta) -> bool {
        match (self.kind, object.membership()) {
            (Kind::GANG, Some(member)) => member.wrapper == wrapper.uid,
            (Kind::GANG, None) => gang_of(object) == Some(&self.existing.name),
            _ => object.uid == self.existing.uid,
        }
    }

    /// Whether the pod alone shows that the work has made it. This is for gated pods, which lack the Wrapper's labels.
    pub fn has_made(&self, pod: &Raw) -> bool {
        let (meta, work) = (&pod.meta, &self.existing);
        let has_name = |(kind, key): &(&str, &str)| {
            *kind == work.kind && meta.labels.get(*key) == Some(&work.name)
        };
        let is_of_replica_set = |hash: &String| {
            let name = format!("{}-{hash}", work.name);
            work.kind == "Deployment"
                && Owner::of(pod)
                    .is_some_and(|set| set.kind == Kind::REPLICA_SET && set.name == name)
        };
        meta.controller().is_some_and(|uid| *uid == work.uid)
            || OWNER_LABELS.iter().any(has_name)
            || meta
                .labels
                .get("pod-template-hash")
                .is_some_and(is_of_replica_set)
    }
}

/// An object's controller.
pub struct Owner {
    pub kind: Kind,
    pub name: String,
}

impl Owner {
    /// `None` if the object has no controller, or one of a kind that has nothing to do with plain work.
    pub fn of(object: &Raw) -> Option<Self> {
        let controller = object.meta.controller_kind()?;
        let kind = Kind::related().find(|kind| kind.group_kind() == controller)?;
        let whole: Value = object.read().ok()?;
        let mut owners = whole["metadata"]["ownerReferences"].as_array()?.iter();
        let name = owners.find(|owner| owner["controller"] == true)?["name"].as_str()?;
        names::is_plain_name(name).then(|| Self {
            kind,
            name: name.into(),
        })
    }
}
