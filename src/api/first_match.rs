//! A test of a pod's value that has several spellings, of which the first that is there counts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Labelled;

/// The only annotations that are kept of pods. All of them would cost more memory than the rest of a pod.
pub const SELECTABLE_ANNOTATIONS: [&str; 2] = [
    "yunikorn.apache.org/app-id",
    "yunikorn.apache.org/task-group-name",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FirstMatch {
    /// The labels and annotations in which the value may stand. Muster uses the first one that the pod has and that is
    /// not empty. Each entry gives either `label` or `annotation`.
    #[schemars(length(min = 1, max = 8))]
    pub from: Vec<LabelOrAnnotation>,
    /// The test passes if the pod's value is one of these.
    #[schemars(length(max = 64))]
    pub values: Vec<String>,
    /// If true, the test passes if the pod's value is none of the `values`, or if the pod has no value. Default: false.
    #[serde(default)]
    pub negate: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct LabelOrAnnotation {
    /// The name of a label of the pod.
    pub label: Option<String>,
    /// The name of an annotation of the pod. Muster can read only these two annotations of YuniKorn.
    #[schemars(extend("enum" = SELECTABLE_ANNOTATIONS))]
    pub annotation: Option<String>,
}

impl FirstMatch {
    pub fn matches(&self, labels: &dyn Labelled, annotations: &dyn Labelled) -> bool {
        let places = self
            .from
            .iter()
            .flat_map(|each| [(&each.label, labels), (&each.annotation, annotations)]);
        let value = places
            .filter_map(|(key, map)| map.label(key.as_ref()?))
            .find(|value| !value.is_empty());
        value.is_some_and(|value| self.values.iter().any(|known| known == value)) != self.negate
    }
}
