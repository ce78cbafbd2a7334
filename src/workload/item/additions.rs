//! What a quota back end, a flavor or a ProvisioningRequest adds to a wrapper's pods.

use std::collections::BTreeMap;

use muster_api::{Labels, Toleration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json_edit::{add_to_list, add_to_map};
use crate::view::Uid;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAdditions {
    pub labels: Labels,
    pub annotations: Labels,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    /// This and `gate` cannot be changed on an existing pod, so they go only into templates.
    #[serde(skip)]
    pub scheduler_name: String,
    #[serde(skip)]
    pub gate: Option<&'static str>,
    /// Annotations that an existing pod is to lose.
    #[serde(skip)]
    pub removed_annotations: &'static [&'static str],
}

impl PodAdditions {
    pub fn merge(&mut self, other: &Self) {
        self.labels.extend(other.labels.clone());
        self.annotations.extend(other.annotations.clone());
        self.node_selector.extend(other.node_selector.clone());
        self.tolerations.extend(other.tolerations.iter().cloned());
    }

    /// Applies the additions that Kubernetes allows on a pod that exists and is still gated.
    pub fn patch(&self, pod: &mut Value) {
        add_to_map(pod, &["metadata", "labels"], &self.labels);
        add_to_map(pod, &["metadata", "annotations"], &self.annotations);
        for key in self.removed_annotations {
            pod["metadata"]["annotations"][key] = Value::Null;
        }
        add_to_map(pod, &["spec", "nodeSelector"], &self.node_selector);
        self.tolerations
            .iter()
            .for_each(|toleration| add_to_list(pod, "spec", "tolerations", json!(toleration)));
    }

    pub fn apply_to_template(&self, template: &mut Value) {
        self.patch(template);
        let scheduler = Some(self.scheduler_name.clone()).filter(|name| !name.is_empty());
        add_to_map(
            template,
            &["spec"],
            &scheduler
                .map(|name| ("schedulerName".to_owned(), name))
                .into_iter()
                .collect(),
        );
        self.gate.into_iter().for_each(|gate| {
            add_to_list(template, "spec", "schedulingGates", json!({"name": gate}))
        });
    }
}

/// All that is added to the objects of one attempt, apart from its queue's settings.
#[derive(Clone, Debug, Default)]
pub struct AttemptAdditions {
    /// The flavor in which all of its pods are charged.
    pub flavor: Option<String>,
    /// By item and task group.
    pub groups: BTreeMap<(String, String), PodAdditions>,
    /// For single pods, in place of their group's.
    pub pods: BTreeMap<Uid, PodAdditions>,
    /// Removes from an object or a pod template whatever would make the back end charge for it a second time, such as
    /// the name of a PodGroup.
    pub prevent_double_charge: Option<fn(&mut Value)>,
}

impl AttemptAdditions {
    pub fn of(&self, item: &str, group: &str) -> Option<&PodAdditions> {
        self.groups
            .iter()
            .find(|((known, name), _)| known == item && name == group)
            .map(|(_, additions)| additions)
    }

    /// The additions for the nested wrapper that is the object of `item`. `own` lists that wrapper's items and groups.
    /// Each group has the same name in both wrappers.
    pub fn within(&self, item: &str, own: impl Iterator<Item = (String, String)>) -> Self {
        let groups = own.filter_map(|(inner, group)| {
            let additions = self.of(item, &group)?.clone();
            Some(((inner, group), additions))
        });
        Self {
            flavor: self.flavor.clone(),
            groups: groups.collect(),
            pods: self.pods.clone(),
            prevent_double_charge: self.prevent_double_charge,
        }
    }
}
