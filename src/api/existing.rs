//! The reference from a Wrapper to the plain work that it stands for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GroupKind, Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Existing {
    /// The API group and version of the object.
    pub api_version: String,
    /// The kind of the object.
    pub kind: String,
    /// The name of the object. For a gang of pods, it is the value of their label `muster.dev/group` or `spark-app-selector`.
    pub name: String,
    /// The UID of the object. It is absent for a gang of pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    /// When the object, or the gang's oldest pod, was created. The wrapper's age in its queue counts from this time.
    #[serde(default)]
    pub created_at: Time,
    /// True if the object was running before it came under Muster's control. Muster then charges it to its queue without
    /// making it wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_running: bool,
    /// For a gang of pods that a driver creates as it needs them, this says where that driver is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: Option<Driver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Driver {
    /// The driver is the gang's first pod. The gang ends as that pod does.
    InGang,
    /// The driver is not part of the gang, as with a notebook. The gang ends when it has no pods left.
    Outside,
}

impl Existing {
    /// What stands in place of a kind for a gang of pods. `pods/NAME` would be kubectl's name for one pod.
    pub const GANG: &str = "Gang";

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }

    /// Whether it is one bare pod, or a gang of them.
    pub fn is_pods(&self) -> bool {
        self.group_kind() == GroupKind::POD
    }

    pub fn is_gang_of_pods(&self) -> bool {
        self.uid.is_empty()
    }

    /// The kind under which users see it.
    pub fn shown_kind(&self) -> &str {
        if self.is_gang_of_pods() {
            Self::GANG
        } else {
            &self.kind
        }
    }

    /// Its name in messages, such as `job/train` or `gang/mpi`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.shown_kind().to_lowercase(), self.name)
    }
}
