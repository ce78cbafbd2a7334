//! Makes a `Gang` from a wrapper's items, with all that the cluster will add to their pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{
    GroupKind, Labels, PODS, Quantity, Reason, Toleration, Why, WrapperStatus, WrapperTopology,
    is_extended, labels,
};
use muster_workload::devices::DeviceCatalog;
use muster_workload::item::{Group, Item, Source, ValidatedItems};
use muster_workload::resources::{ContainerDefaults, EffectiveResources};
use muster_workload::view::{PodInfo, PriorityClass, RuntimeClass};
use smol_str::SmolStr;

use crate::gang_claims::{charge_shared_claims, coming_claims, with_devices};
use crate::model::{Gang, GangItem, GroupTopology, PodRequirements, TaskGroupBooking};
use crate::quota::EffectiveQueueSpec;

/// What the cluster makes of the devices that pods ask for.
#[derive(Clone, Debug, Default)]
pub struct ClusterDevices {
    pub catalog: DeviceCatalog,
    /// The API server has the admission plugin ExtendedResourceToleration.
    pub tolerates_extended_resources: bool,
}

pub struct GangBuilder<'a> {
    pub namespace: &'a str,
    pub wrapper: &'a str,
    pub queue: &'a EffectiveQueueSpec,
    pub defaults: ContainerDefaults,
    pub priority_classes: &'a BTreeMap<SmolStr, PriorityClass>,
    pub runtime_classes: &'a BTreeMap<SmolStr, RuntimeClass>,
    pub devices: &'a ClusterDevices,
    pub topology: Option<&'a WrapperTopology>,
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

    fn requirements(
        &self,
        validated: &ValidatedItems,
        item: &Item,
        group: &Group,
        record: &WrapperStatus,
    ) -> PodRequirements {
        let (spec, queue) = (&group.spec, self.queue);
        let runtime = self.runtime_classes.get(spec.runtime_class_name.as_str());
        let mut size = EffectiveResources::of_template(
            spec,
            &self.defaults,
            runtime.map(|class| &class.overhead.pod_fixed),
        );
        size.requests.raise_to(&group.min_resource);
        size.requests.add(&(&queue.pod_overhead).into());
        let extended = size
            .requests
            .iter()
            .filter(|(name, _)| self.devices.tolerates_extended_resources && is_extended(name));
        let for_extended = Vec::from_iter(extended.map(|(name, _)| Toleration {
            key: name.into(),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            ..Toleration::default()
        }));
        let mut labels = group.labels.clone();
        let own = [
            (labels::WRAPPER, self.wrapper),
            (labels::ITEM, &item.name),
            (labels::TASK_GROUP, &group.name),
        ];
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut info = PodInfo::new(self.namespace, labels, spec, size);
        if record.backend.is_none() {
            info = with_devices(info, &self.devices.catalog, validated);
        }
        match record.group(&item.name, &group.name) {
            // What was booked stays booked, whatever has been done to LimitRanges and queues since.
            Some(booked) if record.state.has_begun() || record.is_keeping_room() => {
                info.size.requests = (&booked.request).into();
                info.size.requests.set(PODS, Quantity::ONE);
            }
            Some(earlier) => info
                .size
                .requests
                .raise_to(&(&earlier.observed_request).into()),
            None => {}
        }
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
            Some(&for_extended),
        ];
        let topology = GroupTopology::new(
            &queue.topology_levels,
            self.topology,
            group.topology.as_ref(),
        );
        let topology = topology.filter(|_| record.backend.is_none()).map(Arc::new);
        PodRequirements {
            coming_claims: coming_claims(&info, item, group, validated),
            shared_devices: Default::default(),
            comes_later: group.expected == 0
                || (group.at_once < group.min_member && group.source != Source::Existing),
            members: topology.as_ref().map_or(0, |_| group.min_member),
            info: Arc::new(info),
            topology,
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
                requirements: Arc::new(self.requirements(validated, item, group, record)),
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
                has_requested_nodes: false,
            }
        };
        let mut gang = Gang {
            items: validated.items.iter().map(gang_item).collect(),
        };
        charge_shared_claims(&mut gang, &self.devices.catalog);
        gang
    }
}
