//! Takes over from the operators that Muster replaces. All of this crate's code for that is in this module.
//!
//! An object with another operator's status and no record is *inherited*. Its pods are charged and its run is followed
//! to its end, and it becomes a wrapper only if it is still to run. All that must last is in its status and its pods'
//! labels, so a restart finds the same.

mod charge;
mod edits;
mod follow;
mod inherited;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Labelled, WrapperStatus};
use muster_dialects::migration::migration_of;
use muster_dialects::{Dialect, read_status, schedule};
use muster_dispatch::{BookingRequest, Dispatcher};
use muster_workload::view::{Key, Pod, Raw, Uid};
use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

use self::inherited::Inherited;
use super::outbox::Outbox;
use super::schedules::RunChange;
use super::{removal, schedules};
use crate::cache::{Cache, Index};
use crate::protocol::{Action, Reply};
use crate::settings::Settings;
use crate::work_queue::WorkQueue;

/// A namespace, and the key and value of a label by which an inherited object's pods are known.
type PodLabel = (SmolStr, &'static str, SmolStr);

/// What has become of an inherited object in a reconcile.
pub enum Migrated {
    NotYet,
    Deleted(RunChange),
    ToWrapper(Arc<dyn Dialect>, Raw),
}

pub struct InheritedObjects {
    settings: Arc<Settings>,
    objects: BTreeMap<Key, (Inherited, Vec<PodLabel>)>,
    /// The object that each label belongs to. A new object of the same name takes the label over.
    owners: BTreeMap<PodLabel, Key>,
    /// The pods that belong to no wrapper and have such a label.
    pods: BTreeMap<PodLabel, BTreeMap<Uid, Arc<Pod>>>,
}

impl InheritedObjects {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            objects: BTreeMap::new(),
            owners: BTreeMap::new(),
            pods: BTreeMap::new(),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    /// Whether a pod is charged as a part of an inherited object.
    pub fn has_pod(&self, pod: &Pod) -> bool {
        let mut labels = self
            .owners
            .keys()
            .filter(|(namespace, ..)| namespace == pod.namespace());
        labels.any(|(_, name, value)| pod.info.labels.label(name) == Some(value))
    }

    pub fn kind_and_name(&self, key: &Key) -> Option<(&'static str, &str)> {
        let (known, _) = self.objects.get(key)?;
        Some((known.dialect.names().kind, &known.object.meta.name))
    }

    pub fn as_run(&self, key: &Key) -> Option<schedule::Run> {
        let (known, _) = self
            .objects
            .get(key)
            .filter(|(known, _)| known.object.meta.deleted.is_none())?;
        schedules::run_of(known.dialect.names(), &known.object.meta, known.state())
    }

    fn remove(&mut self, key: &Key) -> Option<Inherited> {
        let (known, labels) = self.objects.remove(key)?;
        for label in labels {
            if self.owners.get(&label) == Some(key) {
                self.owners.remove(&label);
            }
        }
        Some(known)
    }

    /// Sees every change to an object of a dialect, and returns whether the object is inherited. `as_wrapper` is the
    /// version that Muster has been running as a wrapper, if any.
    pub fn update(
        &mut self,
        dialect: usize,
        object: Option<&Raw>,
        as_wrapper: Option<&Raw>,
        is_ready: bool,
        out: &mut Outbox,
    ) -> bool {
        #[derive(Deserialize)]
        struct Status {
            wrapper: Option<IgnoredAny>,
        }
        let (key, dialect) = (out.key(), self.settings.dialects[dialect].clone());
        let Some(predecessor) = migration_of(dialect.names()) else {
            return false;
        };
        let Some(object) = object else {
            self.objects
                .entry(key.clone())
                .and_modify(|(known, _)| known.is_gone = true);
            out.requeue();
            return false;
        };
        let (meta, status) = (&object.meta, read_status::<Status>(object).ok().flatten());
        let label = (
            meta.namespace.clone(),
            predecessor.pod_label(),
            meta.name.clone(),
        );
        let is_inherited = match (as_wrapper, status) {
            _ if meta.deleted.is_some() => {
                self.contains(key)
                    || meta
                        .finalizers
                        .iter()
                        .any(|name| predecessor.finalizers().contains(&&**name))
            }
            (_, Some(Status { wrapper: Some(_) })) => false,
            (Some(known), _) => {
                meta.version() > known.meta.version() && dialect.record(object).is_err()
            }
            // Until the caches are filled, a driver that the old operator made for it may not have been seen.
            (None, None) => self.contains(key) || !is_ready || self.pods.contains_key(&label),
            (None, Some(_)) => true,
        };
        let before = self.remove(key);
        if !is_inherited {
            return false;
        }
        let mut known =
            before.unwrap_or_else(|| Inherited::new(dialect, predecessor, object.clone()));
        known.is_gone = false;
        known.observe(object.clone());
        let of_items = predecessor.item_pods(&known.tree()).into_iter();
        let labels = Vec::from_iter(
            of_items
                .map(|(name, value)| (meta.namespace.clone(), name, value.into()))
                .chain([label]),
        );
        out.work().extend(
            labels
                .iter()
                .filter_map(|label| self.owners.insert(label.clone(), key.clone())),
        );
        self.objects.insert(key.clone(), (known, labels));
        out.writes().reset_backoff(key, Action::Status);
        out.requeue();
        true
    }

    pub fn pod_changed(
        &mut self,
        old: Option<&Arc<Pod>>,
        new: Option<&Arc<Pod>>,
        work: &mut WorkQueue,
    ) {
        if self.objects.is_empty() && old.into_iter().chain(new).all(|pod| pod.member.is_some()) {
            return;
        }
        let Self {
            settings,
            objects,
            owners,
            pods,
        } = self;
        let predecessors = settings
            .dialects
            .iter()
            .filter_map(|dialect| migration_of(dialect.names()));
        let names = BTreeSet::from_iter(
            predecessors.flat_map(|each| [each.pod_label()].into_iter().chain(each.item_labels())),
        );
        for (pod, exists) in old
            .map(|pod| (pod, false))
            .into_iter()
            .chain(new.map(|pod| (pod, true)))
        {
            for &name in &names {
                let Some(value) = pod.info.labels.label(name) else {
                    continue;
                };
                let label = (pod.namespace().clone(), name, SmolStr::from(value));
                if let Some(key) = owners.get(&label) {
                    objects
                        .entry(key.clone())
                        .and_modify(|(known, _)| known.note_pod_change());
                    work.add(key);
                }
                if exists && pod.member.is_none() {
                    pods.entry(label)
                        .or_default()
                        .insert(pod.uid.clone(), pod.clone());
                } else if pods
                    .get_mut(&label)
                    .is_some_and(|pods| pods.remove(&pod.uid).is_some() && pods.is_empty())
                {
                    pods.remove(&label);
                }
            }
        }
    }

    pub fn replied(&mut self, key: &Key, action: &Action, reply: &Reply, index: &Index) {
        if let Some((known, _)) = self.objects.get_mut(key) {
            known.take_reply(action, reply, index);
        }
    }

    pub fn reconcile(
        &mut self,
        cache: &Cache,
        dispatcher: &mut Dispatcher,
        out: &mut Outbox,
    ) -> Migrated {
        let (key, index) = (out.key(), cache.index());
        let Some((known, labels)) = self.objects.get_mut(key) else {
            return Migrated::NotYet;
        };
        if !cache.is_in_scope(&key.namespace) && !known.is_gone {
            dispatcher.set_booking(key, BookingRequest::default());
            return Migrated::NotYet;
        }
        let own = labels
            .iter()
            .filter(|label| self.owners.get(*label) == Some(key));
        let labelled = BTreeMap::from_iter(own.filter_map(|label| self.pods.get(label)).flatten())
            .into_values();
        // The object has pods with Muster's labels if its record was pruned while it ran.
        let pods = Vec::from_iter(labelled.chain(index.pods_of(key)).cloned());
        charge::charge(known, &pods, &self.settings, cache, dispatcher, out);
        index
            .objects_of(key)
            .for_each(|object| removal::remove_finalizer(object, cache.kinds(), out));
        if known.is_gone {
            let run = RunChange::new(&known.object.meta, false);
            if !pods.iter().any(|pod| pod.is_live()) {
                self.remove(key);
                out.requeue();
            }
            return Migrated::Deleted(run);
        }
        if known.object.meta.deleted.is_some() {
            follow::finalize(known, &self.settings, cache.kinds(), out);
            return Migrated::NotYet;
        }
        if follow::follow(known, &pods, &self.settings, cache, dispatcher, out) {
            return Migrated::NotYet;
        }
        out.requeue();
        self.remove(key).map_or(Migrated::NotYet, |known| {
            Migrated::ToWrapper(known.dialect, known.object)
        })
    }
}

/// Copies into a first record what the old operator's status says of earlier runs.
pub fn carry_over(dialect: &dyn Dialect, object: &Raw, record: &mut WrapperStatus) {
    if let Some((predecessor, status)) =
        migration_of(dialect.names()).zip(read_status(object).ok().flatten())
    {
        predecessor.carry_over(&status, record);
    }
}
