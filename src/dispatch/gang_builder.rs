//! Makes a `Gang` from a wrapper's items, with all that the cluster will add to their pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{GroupKind, Labels, Reason, Why, WrapperStatus, labels};
use muster_workload::item::{Group, Item, ValidatedItems};
use muster_workload::resources::{ContainerDefaults, EffectiveResources};
use muster_workload::view::{PodInfo, PriorityClass, RuntimeClass};
use smol_str::SmolStr;

use crate::model::{Gang, GangItem, PodRequirements, TaskGroupBooking};
use crate::quota::EffectiveQueueSpec;

pub struct GangBuilder<'a> {
    pub namespace: &'a str,
    pub wrapper: &'a str,
    pub queue: &'a EffectiveQueueSpec,
    pub defaults: ContainerDefaults,
    pub priority_classes: &'a BTreeMap<SmolStr, PriorityClass>,
    pub runtime_classes: &'a BTreeMap<SmolStr, RuntimeClass>,
    pub plural: &'a dyn Fn(&GroupKind) -> Option<SmolStr>,
}

impl GangBuilder<'_> {
    /// Why the items' pods could not be created or placed, however much room there is.
    pub fn obstacle(&self, validated: &ValidatedItems) -> Option<Why> {
        let of_group = |item: &Item, group: &Group| {
            let (spec, item) = (&group.spec, &item.name);
            let absent = |kind, name: &str, known: bool| {
                let message =
                    || format!("item {item:?} names the {kind} {name}, which does not exist");
                (!name.is_empty() && !known).then(|| Why::new(Reason::ClassNotFound, message()))
            };
            let contradiction = self.queue.node_selector.iter().find_map(|(key, ours)| {
                let theirs = spec.node_selector.get(key).filter(|theirs| *theirs != ours)?;
                let message =
                    format!("item {item:?} selects nodes with {key}={theirs}, but its queue's have {key}={ours}");
                Some(Why::new(Reason::NoSuitableNode, message))
            });
            let (priority, runtime) = (
                spec.priority_class_name.as_str(),
                spec.runtime_class_name.as_str(),
            );
            absent(
                "PriorityClass",
                priority,
                self.priority_classes.contains_key(priority),
            )
            .or_else(|| {
                absent(
                    "RuntimeClass",
                    runtime,
                    self.runtime_classes.contains_key(runtime),
                )
            })
            .or(contradiction)
        };
        validated
            .items
            .iter()
            .find_map(|item| item.groups.iter().find_map(|group| of_group(item, group)))
    }

    fn requirements(&self, item: &Item, group: &Group, record: &WrapperStatus) -> PodRequirements {
        let (spec, queue) = (&group.spec, self.queue);
        let runtime = self.runtime_classes.get(spec.runtime_class_name.as_str());
        let mut size = EffectiveResources::of_template(
            spec,
            &self.defaults,
            runtime.map(|class| &class.overhead.pod_fixed),
        );
        size.requests.raise_to(&group.min_resource);
        size.requests.add(&(&queue.pod_overhead).into());
        match record.group(&item.name, &group.name) {
            // What was booked stays booked, whatever has been done to LimitRanges and queues since.
            Some(booked) if record.state.has_begun() || record.is_keeping_room() => {
                size.requests = (&booked.request).into()
            }
            Some(earlier) => size.requests.raise_to(&(&earlier.observed_request).into()),
            None => {}
        }
        let mut labels = group.labels.clone();
        let own = [
            (labels::WRAPPER, self.wrapper),
            (labels::ITEM, &item.name),
            (labels::TASK_GROUP, &group.name),
        ];
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut info = PodInfo::new(self.namespace, labels, spec, size);
        if info.priority_class.is_empty() {
            let defaults = self
                .priority_classes
                .iter()
                .filter(|(_, class)| class.global_default);
            info.priority_class = defaults
                .min_by_key(|(_, class)| class.value)
                .map(|(name, _)| name.clone())
                .unwrap_or_default();
        }
        let added = runtime.map(|class| &class.scheduling);
        let selectors = [
            Some(&spec.node_selector),
            added.map(|added| &added.node_selector),
            Some(&queue.node_selector),
        ];
        let tolerations = [
            Some(&spec.tolerations),
            added.map(|added| &added.tolerations),
            Some(&queue.tolerations),
        ];
        PodRequirements {
            info: Arc::new(info),
            topology: group.topology.clone().filter(|_| record.backend.is_none()),
            placed_by_backend: record.backend.is_some(),
            node_name: spec.node_name.clone(),
            node_selector: selectors
                .into_iter()
                .flatten()
                .flat_map(Labels::clone)
                .collect(),
            required_affinity: spec
                .affinity
                .node_affinity
                .required
                .as_ref()
                .map(|terms| terms.node_selector_terms.clone()),
            preferred_affinity: spec.affinity.node_affinity.preferred.clone(),
            tolerations: tolerations
                .into_iter()
                .flatten()
                .flatten()
                .cloned()
                .collect(),
        }
    }

    /// The whole gang, as at admission.
    pub fn gang(&self, validated: &ValidatedItems, record: &WrapperStatus) -> Gang {
        let gang_item = |item: &Item| {
            let booking = |group: &Group| TaskGroupBooking {
                name: if item.groups.len() == 1 {
                    item.name.as_str().into()
                } else {
                    format!("{}/{}", item.name, group.name).into()
                },
                requirements: Arc::new(self.requirements(item, group, record)),
                count: group.min_member,
                max: group.max_member,
                ..TaskGroupBooking::default()
            };
            let objects = item
                .target
                .as_ref()
                .filter(|_| !item.optional && item.existing.is_none())
                .and_then(|target| {
                    Some(
                        target
                            .counts
                            .with_itself(&target.kind, &(self.plural)(&target.kind)?),
                    )
                });
            GangItem {
                after: item.after.clone(),
                outlives_completion: item.outlives_completion,
                groups: item.groups.iter().map(booking).collect(),
                objects: objects.unwrap_or_default(),
                due: item.after.is_empty(),
                may_start: false,
            }
        };
        Gang {
            items: validated.items.iter().map(gang_item).collect(),
        }
    }
}
