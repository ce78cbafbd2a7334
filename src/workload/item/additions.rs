//! What a quota back end adds to a wrapper's pods.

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
    /// These two can be set only before a pod exists.
    #[serde(skip)]
    pub scheduler_name: String,
    #[serde(skip)]
    pub gate: Option<&'static str>,
}

impl PodAdditions {
    pub fn merge(&mut self, other: &Self) {
        self.labels.extend(other.labels.clone());
        self.annotations.extend(other.annotations.clone());
        self.node_selector.extend(other.node_selector.clone());
        self.tolerations.extend(other.tolerations.iter().cloned());
    }

    /// What can still be added to a pod while it is gated.
    pub fn patch(&self, pod: &mut Value) {
        add_to_map(pod, &["metadata", "labels"], &self.labels);
        add_to_map(pod, &["metadata", "annotations"], &self.annotations);
        add_to_map(pod, &["spec", "nodeSelector"], &self.node_selector);
        self.tolerations.iter().for_each(|toleration| add_to_list(pod, "spec", "tolerations", json!(toleration)));
    }

    pub fn apply_to_template(&self, template: &mut Value) {
        self.patch(template);
        let scheduler = Some(self.scheduler_name.clone()).filter(|name| !name.is_empty());
        add_to_map(
            template,
            &["spec"],
            &scheduler.map(|name| ("schedulerName".to_owned(), name)).into_iter().collect(),
        );
        self.gate.into_iter().for_each(|gate| add_to_list(template, "spec", "schedulingGates", json!({"name": gate})));
    }
}

/// All that a back end has to say about one attempt's objects.
#[derive(Clone, Debug, Default)]
pub struct BackendAdditions {
    /// By item and task group.
    pub groups: BTreeMap<(String, String), PodAdditions>,
    /// For pods that were admitted one by one, in place of their group's.
    pub pods: BTreeMap<Uid, PodAdditions>,
    /// Removes from an object or a pod template what would have the back end charge for it again.
    pub strip_queue_labels: Option<fn(&mut Value)>,
}

impl BackendAdditions {
    pub fn of(&self, item: &str, group: &str) -> Option<&PodAdditions> {
        self.groups.iter().find(|((known, name), _)| known == item && name == group).map(|(_, additions)| additions)
    }

    /// For a wrapper that is the object of `item`. Its own items have their groups' names.
    pub fn within(&self, item: &str, own: impl Iterator<Item = (String, String)>) -> Self {
        let groups = own.filter_map(|(inner, group)| {
            let additions = self.of(item, &group)?.clone();
            Some(((inner, group), additions))
        });
        Self { groups: groups.collect(), pods: self.pods.clone(), strip_queue_labels: self.strip_queue_labels }
    }
}
