//! What the watches have shown of the cluster. Only `Cluster` changes the cache; reconcilers read it.
//!
//! Nodes, Queues, ResourceQuotas, budgets, volumes and slices are not here, because the dispatcher keeps them.

mod expectations;
mod force_deleted;
mod index;
mod kinds;
mod plain;

use std::collections::BTreeMap;

use muster_api::crd::Names;
use muster_dialects::subtree::Forest;
use muster_dispatch::ClusterDevices;
use muster_workload::resources::ContainerDefaults;
use muster_workload::view::{LimitRange, Namespace, PriorityClass, Raw, RuntimeClass};
use smol_str::SmolStr;

pub use self::expectations::Expectations;
pub use self::force_deleted::ForceDeletedPods;
pub use self::index::{Affected, Index, in_namespace, wrapper_key};
pub use self::kinds::{KindError, Kinds, NEW_CRD_GRACE};
pub use self::plain::{Candidate, PlainIndex, Top, gang_name, work_key};
use crate::backend;
use crate::backend::Flavors;
use crate::policy_check::Gap;
use crate::protocol::Source;
use crate::settings::Scope;
use crate::watches::ObjectUpdate;

#[derive(Default)]
pub struct Cache {
    scope: Scope,
    index: Index,
    plain: PlainIndex,
    kinds: Kinds,
    namespaces: BTreeMap<SmolStr, Namespace>,
    limit_ranges: BTreeMap<(SmolStr, SmolStr), LimitRange>,
    priority_classes: BTreeMap<SmolStr, PriorityClass>,
    runtime_classes: BTreeMap<SmolStr, RuntimeClass>,
    flavors: Flavors,
    devices: ClusterDevices,
    quota_forest: Forest,
    policy_gaps: Vec<(&'static Names, Gap)>,
}

/// Inserts or removes an entry. Returns whether the map has changed.
fn store<K: Ord, T: PartialEq>(map: &mut BTreeMap<K, T>, key: K, value: Option<T>) -> bool {
    let has_changed = map.get(&key) != value.as_ref();
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    has_changed
}

impl Cache {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }

    /// Stores a namespace, a LimitRange, a class or a flavor. Returns whether anything that Muster reads of it changed.
    pub fn store(&mut self, source: &Source, update: &ObjectUpdate) -> bool {
        let name = update.name.clone();
        match source {
            Source::Namespaces => store(&mut self.namespaces, name, update.read(Namespace::read)),
            Source::LimitRanges => store(
                &mut self.limit_ranges,
                (update.key.namespace.clone(), name),
                update.read(LimitRange::read),
            ),
            Source::PriorityClasses => {
                store(&mut self.priority_classes, name, update.read(Raw::read))
            }
            Source::RuntimeClasses => {
                store(&mut self.runtime_classes, name, update.read(Raw::read))
            }
            Source::Flavors => store(&mut self.flavors, name, update.read(backend::read_flavor)),
            _ => false,
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn index_mut(&mut self) -> &mut Index {
        &mut self.index
    }

    pub fn plain(&self) -> &PlainIndex {
        &self.plain
    }

    pub fn plain_mut(&mut self) -> &mut PlainIndex {
        &mut self.plain
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub fn kinds_mut(&mut self) -> &mut Kinds {
        &mut self.kinds
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    /// The queue that a namespace's annotation names.
    pub fn default_queue(&self, namespace: &str) -> Option<&String> {
        self.namespace(namespace)?.default_queue.as_ref()
    }

    /// Whether Muster starts work in a namespace.
    pub fn is_in_scope(&self, namespace: &str) -> bool {
        match &self.scope {
            Scope::All => true,
            Scope::Listed(names) => names.contains(namespace),
            Scope::Selected(selector) => self
                .namespace(namespace)
                .is_some_and(|known| selector.matches(&known.labels)),
        }
    }

    pub fn namespaces_in_scope(&self) -> impl Iterator<Item = &SmolStr> {
        self.namespaces.keys().filter(|name| self.is_in_scope(name))
    }

    /// False for a namespace outside a listed scope, where Muster's rights are only to read pods.
    pub fn may_write_in(&self, namespace: &str) -> bool {
        !matches!(&self.scope, Scope::Listed(names) if !names.contains(namespace))
    }

    pub fn priority_classes(&self) -> &BTreeMap<SmolStr, PriorityClass> {
        &self.priority_classes
    }

    pub fn runtime_classes(&self) -> &BTreeMap<SmolStr, RuntimeClass> {
        &self.runtime_classes
    }

    pub fn never_preempts(&self, priority_class: &str) -> bool {
        self.priority_classes
            .get(priority_class)
            .is_some_and(|class| class.preemption_policy == "Never")
    }

    pub fn devices(&self) -> &ClusterDevices {
        &self.devices
    }

    pub fn devices_mut(&mut self) -> &mut ClusterDevices {
        &mut self.devices
    }

    pub fn flavors(&self) -> &Flavors {
        &self.flavors
    }

    /// With several LimitRanges, Kubernetes does not define which one applies, so the largest amount is assumed.
    pub fn container_defaults(&self, namespace: &SmolStr) -> ContainerDefaults {
        let mut defaults = ContainerDefaults::default();
        let from = self
            .limit_ranges
            .range((namespace.clone(), SmolStr::default())..);
        for (_, range) in from.take_while(|((known, _), _)| known == namespace) {
            for (all, one) in [
                (&mut defaults.requests, &range.defaults.requests),
                (&mut defaults.limits, &range.defaults.limits),
            ] {
                for (name, amount) in one {
                    all.entry(name.clone())
                        .and_modify(|known| *known = *amount.max(known))
                        .or_insert(*amount);
                }
            }
        }
        defaults
    }

    /// The trees that all QuotaSubtrees make together.
    pub fn quota_forest(&self) -> &Forest {
        &self.quota_forest
    }

    /// Returns whether the shape of a tree has changed.
    pub fn set_quota_forest(&mut self, forest: Forest) -> bool {
        std::mem::replace(&mut self.quota_forest, forest).trees != self.quota_forest.trees
    }

    /// The APIs that may start no new work because the admission policy does not cover them.
    pub fn policy_gaps(&self) -> &[(&'static Names, Gap)] {
        &self.policy_gaps
    }

    /// Returns whether the gaps have changed.
    pub fn set_policy_gaps(&mut self, gaps: Vec<(&'static Names, Gap)>) -> bool {
        std::mem::replace(&mut self.policy_gaps, gaps) != self.policy_gaps
    }
}
