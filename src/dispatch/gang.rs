//! What a wrapper asks of the cluster: for each item its pods and objects, and the order in which they come.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use muster_api::{
    GroupKind, Labels, PODS, Quantity, Reason, ResourceList, Resources, Why, WrapperStatus, is_extended, labels,
};
use muster_workload::item::{Group, Item, ObjectCounts, ValidatedItems};
use muster_workload::resources::{ContainerDefaults, EffectiveResources};
use muster_workload::view::{Pod, PodInfo, PriorityClass, RuntimeClass};
use petgraph::graph::{DiGraph, NodeIndex};
use smol_str::SmolStr;

use super::queues::Terms;
use super::shape::Shape;

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[derive(Clone, Debug, Default)]
pub struct Gang {
    /// One for each item.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub after: Vec<usize>,
    /// It runs beside everything that comes after it.
    pub lasts: bool,
    pub groups: Vec<Slots>,
    /// Its object, until quotas can be trusted to count that themselves.
    pub objects: ObjectCounts,
    /// It needs its nodes now.
    pub due: bool,
    /// All that its pods need exists, so they may pass the gate.
    pub may_start: bool,
}

/// A task group's room.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    pub name: Arc<str>,
    pub shape: Arc<Shape>,
    pub count: u32,
    pub max: Option<u32>,
    /// Its item has ended, so the pods that it still has stand in room that later items are to take over.
    pub finished: bool,
    /// Its live pods, oldest first.
    pub pods: Vec<Arc<Pod>>,
}

/// All that the cluster adds to a wrapper's pods.
pub struct Setting<'a> {
    pub namespace: &'a str,
    pub wrapper: &'a str,
    pub terms: &'a Terms,
    pub defaults: ContainerDefaults,
    pub priority_classes: &'a BTreeMap<SmolStr, PriorityClass>,
    pub runtime_classes: &'a BTreeMap<SmolStr, RuntimeClass>,
    pub plural: &'a dyn Fn(&GroupKind) -> Option<SmolStr>,
}

impl Setting<'_> {
    /// Why the pods of a blueprint could not be created or placed, whatever the room.
    pub fn obstacle(&self, validated: &ValidatedItems) -> Option<Why> {
        let of_group = |item: &Item, group: &Group| {
            let (spec, item) = (&group.spec, &item.name);
            let absent = |kind, name: &str, known: bool| {
                let message = || format!("item {item:?} names the {kind} {name}, which does not exist");
                (!name.is_empty() && !known).then(|| Why::new(Reason::ClassNotFound, message()))
            };
            let contradiction = self.terms.node_selector.iter().find_map(|(key, ours)| {
                let theirs = spec.node_selector.get(key).filter(|theirs| *theirs != ours)?;
                let message =
                    format!("item {item:?} selects nodes with {key}={theirs}, but its queue's have {key}={ours}");
                Some(Why::new(Reason::NoSuitableNode, message))
            });
            let (priority, runtime) = (spec.priority_class_name.as_str(), spec.runtime_class_name.as_str());
            absent("PriorityClass", priority, self.priority_classes.contains_key(priority))
                .or_else(|| absent("RuntimeClass", runtime, self.runtime_classes.contains_key(runtime)))
                .or(contradiction)
        };
        validated.items.iter().find_map(|item| item.groups.iter().find_map(|group| of_group(item, group)))
    }

    fn shape(&self, item: &Item, group: &Group, record: &WrapperStatus) -> Shape {
        let (spec, terms) = (&group.spec, self.terms);
        let runtime = self.runtime_classes.get(spec.runtime_class_name.as_str());
        let mut size =
            EffectiveResources::of_template(spec, &self.defaults, runtime.map(|class| &class.overhead.pod_fixed));
        size.requests.raise_to(&group.min_resource);
        size.requests.add(&(&terms.pod_overhead).into());
        match record.group(&item.name, &group.name) {
            // What was booked stays booked, whatever has been done to LimitRanges and queues since.
            Some(booked) if record.state.has_begun() || record.is_keeping_room() => {
                size.requests = (&booked.request).into()
            }
            Some(earlier) => size.requests.raise_to(&(&earlier.observed_request).into()),
            None => {}
        }
        let mut labels = group.labels.clone();
        let own = [(labels::WRAPPER, self.wrapper), (labels::ITEM, &item.name), (labels::TASK_GROUP, &group.name)];
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut info = PodInfo::new(self.namespace, labels, spec, size);
        if info.priority_class.is_empty() {
            let defaults = self.priority_classes.iter().filter(|(_, class)| class.global_default);
            info.priority_class =
                defaults.min_by_key(|(_, class)| class.value).map(|(name, _)| name.clone()).unwrap_or_default();
        }
        let added = runtime.map(|class| &class.scheduling);
        let selectors =
            [Some(&spec.node_selector), added.map(|added| &added.node_selector), Some(&terms.node_selector)];
        let tolerations = [Some(&spec.tolerations), added.map(|added| &added.tolerations), Some(&terms.tolerations)];
        Shape {
            info: Arc::new(info),
            topology: group.topology.clone().filter(|_| record.backend.is_none()),
            placed_elsewhere: record.backend.is_some(),
            node_name: spec.node_name.clone(),
            node_selector: selectors.into_iter().flatten().flat_map(Labels::clone).collect(),
            required: spec.affinity.node_affinity.required.as_ref().map(|terms| terms.node_selector_terms.clone()),
            preferred: spec.affinity.node_affinity.preferred.clone(),
            tolerations: tolerations.into_iter().flatten().flatten().cloned().collect(),
        }
    }

    /// The whole gang, as at admission.
    pub fn gang(&self, validated: &ValidatedItems, record: &WrapperStatus) -> Gang {
        let stage = |item: &Item| {
            let slots = |group: &Group| Slots {
                name: if item.groups.len() == 1 {
                    item.name.as_str().into()
                } else {
                    format!("{}/{}", item.name, group.name).into()
                },
                shape: Arc::new(self.shape(item, group, record)),
                count: group.min_member,
                max: group.max_member,
                ..Slots::default()
            };
            let objects = item
                .target
                .as_ref()
                .filter(|_| !item.optional)
                .and_then(|target| Some(target.counts.with_itself(&target.kind, &(self.plural)(&target.kind)?)));
            Stage {
                after: item.after.clone(),
                lasts: item.outlives_completion,
                groups: item.groups.iter().map(slots).collect(),
                objects: objects.unwrap_or_default(),
                due: item.after.is_empty(),
                may_start: false,
            }
        };
        Gang { stages: validated.items.iter().map(stage).collect() }
    }
}

impl Slots {
    pub fn request(&self) -> &Resources {
        self.shape.info.requests()
    }

    pub fn booked(&self) -> Resources {
        self.request().times(self.count)
    }
}

impl Gang {
    pub fn groups(&self) -> impl Iterator<Item = &Slots> {
        self.stages.iter().flat_map(|stage| &stage.groups)
    }

    /// What is booked for one pod, as status shows it.
    pub fn pod_request(&self, stage: usize, group: usize) -> ResourceList {
        self.stages[stage].groups[group].request().without(PODS).to_list()
    }

    pub fn request(&self) -> Resources {
        self.peak(Slots::booked)
    }

    /// For each resource, the most that stages which can run at once need together.
    pub fn peak(&self, need: impl Fn(&Slots) -> Resources) -> Resources {
        let needs: Vec<Resources> = self.stages.iter().map(|stage| stage.groups.iter().map(&need).sum()).collect();
        let mut peak: Resources = needs.iter().cloned().sum();
        if self.stages.iter().all(|stage| stage.after.is_empty()) {
            return peak;
        }
        let names: BTreeSet<_> = needs.iter().flat_map(|need| need.iter().map(|(name, _)| name)).collect();
        for name in names {
            peak.set(name, peak.get(name).minus(self.handed_on(|stage| needs[stage].get(name))));
        }
        peak
    }

    /// How much later stages can take over from earlier ones, as a maximum flow. By Dilworth's theorem, the sum less
    /// this is the heaviest set of stages of which none comes after another.
    fn handed_on(&self, need: impl Fn(usize) -> Quantity) -> Quantity {
        const UNLIMITED: u128 = u128::MAX / 4;
        let (source, sink) = (0, 1);
        let (start, end) = (|stage: usize| 2 + 2 * stage as u32, |stage: usize| 3 + 2 * stage as u32);
        let mut edges = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            edges.push((source, end(index), if stage.lasts { 0 } else { need(index).milli() }));
            edges.push((start(index), sink, need(index).milli()));
            edges.push((start(index), end(index), UNLIMITED));
            edges.extend(stage.after.iter().map(|before| (end(*before), start(index), UNLIMITED)));
        }
        let network = DiGraph::<(), u128>::from_edges(edges);
        Quantity::from_milli(petgraph::algo::dinics(&network, NodeIndex::from(source), NodeIndex::from(sink)).0)
    }

    /// Equal for gangs that compete for the same kind of node.
    pub fn kind_of_nodes(&self) -> u64 {
        let kinds = self.groups().map(|Slots { shape, .. }| {
            let devices = shape.info.requests().iter().map(|(name, _)| name).filter(|name| is_extended(name));
            hash((Vec::from_iter(devices), &shape.node_name, &shape.node_selector, &shape.required))
        });
        hash(BTreeSet::from_iter(kinds))
    }

    /// Equal for gangs that fit, or fail to fit, alike and for the same reason.
    pub fn fingerprint(&self) -> u64 {
        let mut state = DefaultHasher::new();
        for stage in &self.stages {
            (&stage.after, stage.lasts, &stage.objects, stage.groups.len()).hash(&mut state);
            stage.groups.iter().for_each(|slots| (&slots.shape, slots.count).hash(&mut state));
        }
        state.finish()
    }
}
