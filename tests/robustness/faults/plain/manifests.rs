//! What users submit as plain work. Each is held as the admission policy demands: it is suspended, or has the gate.

use muster_api::labels;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::faults::manifests::{Form, Work};
use crate::faults::object::{DEPLOYMENTS, JOBS, PODS};

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Plain {
    SuspendedJob,
    GatedJob,
    Deployment,
    LonePod,
    Gang,
}

impl Plain {
    pub fn collection(self) -> &'static str {
        match self {
            Self::SuspendedJob | Self::GatedJob => JOBS,
            Self::Deployment => DEPLOYMENTS,
            Self::LonePod | Self::Gang => PODS,
        }
    }

    /// The form of Wrapper that runs in the same way.
    pub fn form(self, is_endless: bool) -> Form {
        match self {
            Self::Deployment => Form::Replicas,
            _ if is_endless => Form::Endless,
            _ => Form::Job,
        }
    }
}

impl Work {
    pub fn is_plain(&self, kind: Plain) -> bool {
        self.traits.plain == Some(kind)
    }

    pub fn is_bare_pods(&self) -> bool {
        self.id.collection == PODS
    }

    /// Its name in Muster's messages.
    pub fn title(&self) -> String {
        let prefix = match self.traits.plain {
            None => "",
            Some(Plain::SuspendedJob | Plain::GatedJob) => "job/",
            Some(Plain::Deployment) => "deployment/",
            Some(Plain::LonePod) => "pod/",
            Some(Plain::Gang) => "gang/",
        };
        format!("{prefix}{}", self.id.name)
    }

    /// The labels and annotations that its user edits, as a merge patch.
    pub fn queueing(&self) -> Value {
        let priority = (!self.traits.never_preempts).then(|| self.priority.to_string());
        json!({"metadata": {
            "labels": {labels::QUEUE: self.queue, labels::PRIORITY: priority},
            "annotations": {labels::SUSPEND: self.suspend.then_some("true")},
        }})
    }

    /// For a gang, one of its pods.
    pub fn plain_manifest(&self, name: &str) -> Value {
        let kind = self.traits.plain.unwrap();
        let (mut object, template) = match kind {
            Plain::SuspendedJob | Plain::GatedJob => (self.job("", self.pods), "/spec/template"),
            Plain::Deployment => (self.replica_set(), "/spec/template"),
            Plain::LonePod | Plain::Gang => (self.pod(), ""),
        };
        let gates = (kind != Plain::SuspendedJob).then(|| json!([{"name": labels::GATE}]));
        let label = self.traits.labels_its_pods.then_some(self.queue);
        json_patch::merge(
            object.pointer_mut(template).unwrap(),
            &json!({"metadata": {"labels": {labels::QUEUE: label}}, "spec": {"schedulingGates": gates}}),
        );
        let own = match kind {
            Plain::SuspendedJob | Plain::GatedJob => json!({"spec": {
                "suspend": kind == Plain::SuspendedJob,
                "completions": self.pods + if self.is_greedy { 2 } else { 0 },
                "ttlSecondsAfterFinished": self.is_fleeting.then_some(0),
            }}),
            Plain::Deployment => json!({"kind": "Deployment"}),
            Plain::LonePod => json!({}),
            Plain::Gang => json!({"metadata": {
                "labels": {labels::GROUP: self.id.name},
                "annotations": {labels::GROUP_SIZE: self.pods.to_string()},
            }}),
        };
        let identity = json!({"metadata": {"name": name, "namespace": self.id.namespace}});
        for patch in [
            own,
            identity,
            self.queueing(),
            self.traits.needs.of_object(),
        ] {
            json_patch::merge(&mut object, &patch);
        }
        object
    }
}
