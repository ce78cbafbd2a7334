//! Keeps track of the objects that another operator has left, and of their pods.
//!
//! All that is known of one is in its status and its pods' labels, so a restart finds the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Labelled, Labels, State, Time};
use muster_dialects::migration::{LiveRead, Migration, Progress, migration_of};
use muster_dialects::{ConfigMaps, Dialect, read_status};
use muster_workload::item::Owner;
use muster_workload::view::{Key, Pod, Raw, Uid};
use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

use super::Engine;
use super::edit_check::EditCheck;
use super::protocol::{Act, Purpose, Reply};

/// A namespace, and the key and value of the label that an object's pods have.
type Tag = (SmolStr, &'static str, SmolStr);

pub struct Inherited {
    pub dialect: Arc<dyn Dialect>,
    pub predecessor: &'static dyn Migration,
    pub object: Raw,
    tags: Vec<Tag>,
    /// It is kept only for its pods.
    pub is_gone: bool,
    /// As first seen. It tells an edit where status does not have the submitted spec.
    pub first_revision: String,
    /// What has been read of the ConfigMaps that an edited spec names.
    pub config_maps: ConfigMaps,
    pub absent_maps: BTreeSet<String>,
    /// Muster has written its status. If that still lacks the submitted spec, the CRD is too old to keep it.
    pub is_written: bool,
    pub edit_check: Option<EditCheck>,
    /// The generation of the last invalid edit that an Event was made of.
    pub warned_of: Option<i64>,
    /// By kind and name.
    pub readings: BTreeMap<SmolStr, LiveRead>,
    pub read_at: Time,
    /// `None` if it or its pods have changed since the last step.
    pub quiet_since: Option<Time>,
    /// A live list has shown no driver pod that the cache lacks, and its pods have not changed since.
    pub is_listed: bool,
}

#[derive(Default)]
pub struct Inheritance {
    pub objects: BTreeMap<Key, Inherited>,
    keys: BTreeMap<Tag, Key>,
    /// Pods that belong to no wrapper, and have the label of a predecessor.
    pods: BTreeMap<Tag, BTreeMap<Uid, Arc<Pod>>>,
}

impl Inheritance {
    pub fn pods_of(&self, key: &Key, known: &Inherited) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        let own = known.tags.iter().filter(|tag| self.keys.get(*tag) == Some(key));
        BTreeMap::from_iter(own.filter_map(|tag| self.pods.get(tag)).flatten()).into_values()
    }

    pub fn release(&mut self, key: &Key, known: &Inherited) {
        for tag in &known.tags {
            if self.keys.get(tag) == Some(key) {
                self.keys.remove(tag);
            }
        }
    }
}

impl Inherited {
    /// As a schedule sees it.
    pub fn state(&self) -> State {
        match self.predecessor.progress(&self.object.read().unwrap_or_default(), &[]) {
            Progress::Ended { succeeded: true, .. } => State::Completed,
            Progress::Ended { .. } => State::Failed,
            _ => State::Running,
        }
    }

    pub fn owner(&self) -> Owner {
        let meta = &self.object.meta;
        let (namespace, name, uid) = (meta.namespace.clone(), meta.name.clone(), meta.uid.clone());
        Owner { names: self.dialect.names(), namespace, name, uid }
    }

    fn observe(&mut self, object: Raw) {
        if object.meta.version() > self.object.meta.version() {
            if object.meta.generation != self.object.meta.generation {
                self.config_maps.clear();
                self.absent_maps.clear();
                self.edit_check = None;
            }
            self.object = object;
        }
    }
}

impl Engine {
    pub(super) fn is_inherited(&self, key: &Key) -> bool {
        self.inheritance.objects.contains_key(key)
    }

    /// Takes note of any change to an object of a dialect. Returns whether that is all there is to do about it.
    pub(super) fn inherit(&mut self, dialect: usize, key: &Key, object: Option<&Raw>) -> bool {
        #[derive(Deserialize)]
        struct Status {
            wrapper: Option<IgnoredAny>,
        }
        let dialect = self.settings.dialects[dialect].clone();
        let Some(predecessor) = migration_of(dialect.names()) else { return false };
        let Some(object) = object else {
            self.inheritance.objects.entry(key.clone()).and_modify(|known| known.is_gone = true);
            self.dirty.insert(key.clone());
            return false;
        };
        let (meta, status) = (&object.meta, read_status::<Status>(object).ok().flatten());
        let tag = (meta.namespace.clone(), predecessor.pod_label(), meta.name.clone());
        let is_inherited = match (self.entries.get(key), status) {
            _ if meta.deleted.is_some() => {
                self.is_inherited(key) || meta.finalizers.iter().any(|name| predecessor.finalizers().contains(&&**name))
            }
            (_, Some(Status { wrapper: Some(_) })) => false,
            (Some(entry), _) => entry.is_newer(object) && dialect.record(object).is_err(),
            // Until the caches are filled, a driver that was made for it may not have been seen.
            (None, None) => self.is_inherited(key) || !self.is_ready() || self.inheritance.pods.contains_key(&tag),
            (None, Some(_)) => true,
        };
        let before = self.inheritance.objects.remove(key).inspect(|known| self.inheritance.release(key, known));
        if !is_inherited {
            return false;
        }
        if self.entries.remove(key).is_some() {
            self.drop_wrapper(key);
        }
        let mut known = before.unwrap_or_else(|| Inherited {
            first_revision: if dialect.reruns_when_edited() { dialect.revision(object) } else { String::new() },
            dialect,
            predecessor,
            object: object.clone(),
            tags: Vec::new(),
            is_gone: false,
            config_maps: ConfigMaps::new(),
            absent_maps: BTreeSet::new(),
            is_written: false,
            edit_check: None,
            warned_of: None,
            readings: BTreeMap::new(),
            read_at: Time::default(),
            quiet_since: None,
            is_listed: false,
        });
        known.is_gone = false;
        known.observe(object.clone());
        let items = predecessor.item_pods(&known.object.read().unwrap_or_default()).into_iter();
        known.tags = items.map(|(label, value)| (meta.namespace.clone(), label, value.into())).chain([tag]).collect();
        self.dirty.extend(known.tags.iter().filter_map(|tag| self.inheritance.keys.insert(tag.clone(), key.clone())));
        self.inheritance.objects.insert(key.clone(), known);
        self.run_changed(meta, true);
        self.writer.pardon(&Purpose { key: key.clone(), act: Act::Status });
        self.dirty.insert(key.clone());
        true
    }

    pub(super) fn inherited_pod_changed(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        if self.inheritance.objects.is_empty() && old.into_iter().chain(new).all(|pod| pod.member.is_some()) {
            return;
        }
        let Inheritance { objects, keys, pods } = &mut self.inheritance;
        let predecessors = self.settings.dialects.iter().filter_map(|dialect| migration_of(dialect.names()));
        let labels =
            BTreeSet::from_iter(predecessors.flat_map(|each| [each.pod_label()].into_iter().chain(each.item_labels())));
        for (pod, exists) in old.map(|pod| (pod, false)).into_iter().chain(new.map(|pod| (pod, true))) {
            for &label in &labels {
                let Some(name) = pod.info.labels.label(label) else { continue };
                let tag = (pod.namespace().clone(), label, SmolStr::from(name));
                if let Some(key) = keys.get(&tag) {
                    objects.entry(key.clone()).and_modify(|known| (known.quiet_since, known.is_listed) = (None, false));
                    self.dirty.insert(key.clone());
                }
                if exists && pod.member.is_none() {
                    pods.entry(tag).or_default().insert(pod.uid.clone(), pod.clone());
                } else if pods.get_mut(&tag).is_some_and(|pods| pods.remove(&pod.uid).is_some() && pods.is_empty()) {
                    pods.remove(&tag);
                }
            }
        }
    }

    pub(super) fn inherited_replied(&mut self, key: &Key, act: &Act, reply: &Reply) {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ConfigMap {
            data: Labels,
        }
        #[derive(Deserialize)]
        struct List {
            items: Vec<Raw>,
        }
        let Some(known) = self.inheritance.objects.get_mut(key) else { return };
        match (act, reply, reply.object()) {
            (Act::ConfirmAbsent(_), Reply::Done { body, .. }, _) => {
                let is_cached = |pod: &Raw| self.index.pod(&pod.meta.key()).is_some();
                known.is_listed = serde_json::from_str::<List>(body).is_ok_and(|list| list.items.iter().all(is_cached));
            }
            // Its name is too long for a label, so no pod has it.
            (Act::ConfirmAbsent(_), Reply::Refused { code: 400, .. }, _) => known.is_listed = true,
            (Act::Status, _, Some(object)) => {
                known.is_written = true;
                known.observe(object);
            }
            (Act::CheckEdit(..), ..) if let Some(check) = &mut known.edit_check => {
                check.take_reply(act, reply);
            }
            (Act::Input(name), Reply::Refused { code: 404, .. }, _) => {
                known.absent_maps.insert(name.to_string());
            }
            (Act::Input(name), _, Some(object)) => {
                known.config_maps.insert(name.to_string(), object.read::<ConfigMap>().unwrap_or_default().data);
            }
            (Act::Read(_, part), Reply::Refused { code: 404, .. }, _) => {
                known.readings.insert(part.clone(), LiveRead::Absent);
            }
            (Act::Read(_, part), _, Some(object)) => {
                let (own, meta) = (&known.object.meta, &object.meta);
                let is_labelled = meta.labels.get(known.predecessor.pod_label()).is_some_and(|name| *name == own.name)
                    || known
                        .predecessor
                        .has_made(&known.object.read().unwrap_or_default(), &object.read().unwrap_or_default());
                let is_its = meta.owners(known.dialect.names().kind).any(|uid| *uid == own.uid)
                    || (is_labelled && meta.membership().is_none());
                let reading =
                    if is_its { object.read().map_or(LiveRead::Unknown, LiveRead::Present) } else { LiveRead::Absent };
                known.readings.insert(part.clone(), reading);
            }
            _ => {}
        }
        self.dirty.insert(key.clone());
    }
}
