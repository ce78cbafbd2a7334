//! The reconciler of wrappers, in every dialect. This file keeps their entries up to date with the watches and replies;
//! `step.rs` is one reconcile of one wrapper.

mod additions;
mod backend_sync;
mod book;
mod diagnosis;
mod effects;
mod entry;
mod existing;
mod gang;
mod item_replies;
mod nesting;
mod node_health;
mod notice;
mod observe;
mod obstacles;
mod prepare;
mod provisioning_sync;
mod refusals;
mod runs;
mod saved_log;
mod status;
mod step;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::usage::Run;
use muster_api::{GroupKind, Labels, State, Time, WrapperStatus};
use muster_dialects::Measure;
use muster_dialects::{Dialect, schedule};
use muster_dispatch::{Assignment, DEFAULT_QUEUE, Dispatcher, Queues};
use muster_workload::item::Owner;
use muster_workload::lifecycle::ObjectState;
use muster_workload::view::{Key, Object, Pod, Raw};
use smol_str::SmolStr;
use tracing::{info, warn};

use self::entry::Entry;
pub use self::gang::skip_node_fit;
pub use self::step::{Stepped, Waiter};
use self::store::Store;
use super::outbox::Outbox;
use super::plain::Check;
use super::schedules::RunChange;
use super::{booking_requests, plain_events, schedules};
use crate::backend;
use crate::cache::{Cache, Index, wrapper_key};
use crate::metrics::Metrics;
use crate::protocol::{Action, Reply};
use crate::settings::Settings;
use crate::translated_spec::TranslatedSpec;
use crate::work_queue::WorkQueue;
use crate::writes::Writes;

/// What a reply has shown to be stored, before the watch shows it.
#[expect(
    clippy::large_enum_variant,
    reason = "it is only returned, never stored"
)]
pub enum Written {
    Wrapper { names: &'static Names, version: u64 },
    Pod(Raw),
}

pub struct Wrappers {
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    store: Store,
    /// The attempts that have ended since `take_ended`.
    ended: Vec<(Key, Run)>,
}

impl Wrappers {
    pub fn new(settings: Arc<Settings>, metrics: Arc<Metrics>) -> Self {
        Self {
            store: Store::new(&settings),
            settings,
            metrics,
            ended: Vec::new(),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.store.iter().map(|(key, _)| key)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.store.get(key).is_some()
    }

    pub fn object(&self, key: &Key) -> Option<&Raw> {
        Some(&self.store.get(key)?.object)
    }

    pub fn stored_record(&self, key: &Key) -> Option<&WrapperStatus> {
        Some(&self.store.get(key)?.stored)
    }

    /// The spec is empty while the entry is compacted.
    pub fn describe(&self, key: &Key) -> Option<(&Owner, &WrapperStatus, &TranslatedSpec)> {
        self.store
            .get(key)
            .map(|entry| (&entry.owner, &*entry.record, &*entry.spec))
    }

    pub fn as_run(&self, key: &Key) -> Option<schedule::Run> {
        let entry = self.store.get(key)?;
        schedules::run_of(entry.owner.names, &entry.object.meta, entry.stored.state)
    }

    /// The records of the wrappers that have been given a queue.
    pub fn records(&self) -> impl Iterator<Item = (&Names, &WrapperStatus)> {
        let all = self
            .store
            .iter()
            .map(|(_, entry)| (entry.owner.names, &*entry.record));
        all.filter(|(_, record)| !record.queue.is_empty())
    }

    /// What the wrappers add to the gauges of their dialects' original operators.
    pub fn measures(&self) -> impl Iterator<Item = Measure> {
        let all = self.store.iter();
        all.flat_map(|(_, entry)| entry.dialect.measure_now(&entry.object, &entry.stored))
    }

    pub fn pending(&self) -> impl Iterator<Item = &Key> {
        self.store
            .iter()
            .filter(|(_, entry)| entry.record.state == State::Pending)
            .map(|(key, _)| key)
    }

    pub fn starting_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Key> {
        self.store.starting_in(namespace)
    }

    /// The wrappers whose steps depend on this one: its items that are wrappers, and the one that it is an item of.
    pub fn nested_with(&self, key: &Key, index: &Index) -> impl Iterator<Item = Key> {
        nesting::inner_keys(key, &self.store, index)
            .chain(self.store.get(key).and_then(Entry::outer_key))
    }

    pub fn is_storing_an_admission(&self) -> bool {
        self.store
            .iter()
            .any(|(_, entry)| entry.status_writes.sent.is_some() && entry.is_being_admitted())
    }

    /// Takes a new object from the watch.
    pub fn add(
        &mut self,
        dialect: usize,
        object: Raw,
        cache: &Cache,
        out: &mut Outbox,
    ) -> Option<RunChange> {
        let run = object
            .meta
            .deleted
            .is_none()
            .then(|| RunChange::new(&object.meta, true))?;
        self.adopt(self.settings.dialects[dialect].clone(), object);
        self.store.note_expanded(out.key(), cache.index());
        out.requeue();
        Some(run)
    }

    pub fn adopt(&mut self, dialect: Arc<dyn Dialect>, object: Raw) {
        let (key, name) = (object.meta.key(), object.meta.name.clone());
        match Entry::new(dialect, object) {
            Ok(entry) => self.store.insert(&key, Box::new(entry)),
            Err(cause) => {
                warn!(namespace = %key.namespace, %name, "leaving a wrapper alone: {cause}")
            }
        }
    }

    /// Takes another version of a wrapper, from the watch or a reply. A wrapper that is being deleted counts as gone,
    /// because Kubernetes removes what it made.
    pub fn update(
        &mut self,
        object: Option<Raw>,
        cache: &Cache,
        queues: &Queues,
        is_leading: bool,
        out: &mut Outbox,
    ) -> Option<RunChange> {
        let key = out.key();
        let known = &self.store.get(key)?.object;
        if object
            .as_ref()
            .is_some_and(|object| object.meta.version() <= known.meta.version())
        {
            return None;
        }
        let mut entry = self.store.remove(key)?;
        let (before, name) = (entry.stored.clone(), entry.owner.name.clone());
        let log = |cause: &_| warn!(namespace = %key.namespace, %name, "leaving a wrapper alone: {cause}");
        let object = object.filter(|object| object.meta.deleted.is_none());
        if let Some(object) = object.as_ref().filter(|_| is_leading) {
            self.metrics
                .add_measures(entry.dialect.measure_change(&entry.object, object));
        }
        let events = object.and_then(|object| entry.observe(object).inspect_err(log).ok());
        if is_leading {
            let records = (&*before, events.as_ref().map(|_| &*entry.stored));
            let run = runs::just_ended(&entry, records, out.clock().now, cache, queues);
            self.ended.extend(run.map(|run| (key.clone(), run)));
        }
        out.writes().reset_backoff(key, Action::Status);
        out.requeue();
        let Some(events) = events else {
            return Some(RunChange::new(&entry.object.meta, false));
        };
        match &entry.existing {
            Some(work) => plain_events::emit(work, events, cache, out),
            None => out.emit(&entry.owner, events),
        }
        let WrapperStatus {
            state,
            reason,
            attempt,
            ..
        } = *entry.stored;
        let run = (state != before.state && is_leading).then(|| {
            info!(namespace = %key.namespace, %name, attempt, %reason, "{state:?}");
            self.metrics
                .record_changed(entry.owner.names, queues, &before, &entry.stored);
            RunChange::new(&entry.object.meta, true)
        });
        self.store.insert(key, entry);
        self.store.note_expanded(key, cache.index());
        run
    }

    pub fn take_ended(&mut self) -> Vec<(Key, Run)> {
        std::mem::take(&mut self.ended)
    }

    /// The attempts that ended between two times, as far as the records tell, oldest first.
    pub fn ended_between(
        &mut self,
        (from, until): (Time, Time),
        cache: &Cache,
        queues: &Queues,
    ) -> Vec<Run> {
        let all = self.store.iter();
        let recent = all.filter(|(_, entry)| {
            runs::may_have_ended_since(&entry.stored, from) && entry.outer_key().is_none()
        });
        let mut found = Vec::new();
        for key in Vec::from_iter(recent.map(|(key, _)| key.clone())) {
            self.store.edit(&key, |entry, _| {
                entry.translate(&self.settings, cache, until);
                let attempts = runs::past_attempts(&entry.stored)
                    .filter(|(_, ended, _)| from < *ended && *ended < until);
                found.extend(
                    attempts.map(|attempt| {
                        runs::describe(entry, &entry.stored, attempt, cache, queues)
                    }),
                );
            });
            self.store.note_expanded(&key, cache.index());
        }
        found.sort_by_key(|run| run.ended);
        found
    }

    /// Drops all that is kept or queued for a key that is no longer a wrapper. Its booking is left to the caller.
    pub fn forget(&mut self, dispatcher: &mut Dispatcher, out: &mut Outbox) {
        let key = out.key();
        self.store.remove(key);
        dispatcher.set_pending(key, None);
        out.work().set_selectors(key, Vec::new());
        out.writes().statuses().forget_wrapper(key);
        out.writes().cancel_creates(key);
    }

    pub fn pod_changed(&mut self, old: Option<&Pod>, new: Option<&Pod>, queues: &Queues) {
        // The failure is noted now, because the pod's maker may delete it before the next step.
        if let Some(pod) = new.filter(|_| old.is_none_or(|old| old.failure.is_none()))
            && let Some((failure, member)) = pod.failure.as_ref().zip(pod.member.as_ref())
            && let Some(entry) = self.store.get_mut(&wrapper_key(pod.namespace(), member))
            && entry.record.attempt == member.attempt
            && entry.record.item(&member.item).is_some()
        {
            entry
                .item_feedback(&member.item)
                .failures
                .push(failure.clone());
        }
        if let Some(old) = old {
            self.metrics.pod_changed(queues, old, new);
        }
    }

    pub fn item_changed(&self, object: &Object, writes: &mut Writes, work: &mut WorkQueue) {
        // Once the watch has shown a back end's object, another of that name may be created at once.
        if let Some(member) = object.as_item().filter(|_| backend::is_own_object(object)) {
            let action = Action::CreateBackendObject(object.name.clone());
            writes.reset_backoff(&wrapper_key(&object.namespace, member), action);
        }
        // An item that is a wrapper must be charged for its own pods as soon as the outer wrapper no longer sees it.
        work.extend(Some(nesting::key_of(object)).filter(|key| self.contains(key)));
    }

    /// Keeps the last state of an item that has left the watch. It may have ended and been deleted between two steps,
    /// or may only have lost its label.
    pub fn note_item_state(
        &mut self,
        object: &Arc<Object>,
        exists: bool,
        work: &mut WorkQueue,
        now: Time,
    ) {
        let Some(member) = object.as_item() else {
            return;
        };
        let key = wrapper_key(&object.namespace, member);
        let Some(entry) = self
            .store
            .get_mut(&key)
            .filter(|entry| entry.record.attempt == member.attempt)
        else {
            return;
        };
        let Some(status) = entry
            .record
            .item(&member.item)
            .filter(|status| status.object_name == object.name)
        else {
            return;
        };
        if !exists && entry.record.state.is_active() && !status.state.is_over() {
            entry.item_feedback(&member.item).object_state =
                ObjectState::LastSeen(object.clone(), now);
        } else if let Some(feedback) = entry.feedback.get_mut(&status.name) {
            feedback.object_state = ObjectState::Unknown;
        }
        work.add(&key);
    }

    /// Queues these keys, and has their gangs built again.
    pub fn rebuild_gangs(&mut self, keys: impl IntoIterator<Item = Key>, work: &mut WorkQueue) {
        for key in keys {
            if let Some(entry) = self.store.get_mut(&key) {
                entry.gang = None;
            }
            work.add(&key);
        }
    }

    pub fn rebuild_gangs_in(&mut self, namespace: &SmolStr, work: &mut WorkQueue) {
        self.rebuild_gangs(Vec::from_iter(self.store.keys_in(namespace).cloned()), work);
    }

    /// As `rebuild_gangs_in`, for the gangs whose pods claim devices.
    pub fn rebuild_claiming_gangs_in(&mut self, namespace: &SmolStr, work: &mut WorkQueue) {
        let claims = |key: &&Key| {
            let gang = self.store.get(key).and_then(|entry| entry.gang.as_ref());
            gang.is_some_and(|gang| {
                gang.groups()
                    .any(|group| group.requirements.info.devices.is_some())
            })
        };
        let keys = Vec::from_iter(self.store.keys_in(namespace).filter(claims).cloned());
        self.rebuild_gangs(keys, work);
    }

    pub fn rebuild_unfinished_gangs(
        &mut self,
        is_affected: impl Fn(&WrapperStatus) -> bool,
        work: &mut WorkQueue,
    ) {
        let affected = self
            .store
            .iter()
            .filter(|(_, entry)| !entry.stored.state.is_final() && is_affected(&entry.record));
        self.rebuild_gangs(Vec::from_iter(affected.map(|(key, _)| key.clone())), work);
    }

    pub fn queue_changed(&mut self, name: &str, queues: &Queues, work: &mut WorkQueue) {
        // A new alias takes work from other queues. Work that came by an alias that is gone is in this queue.
        let aliases = queues
            .valid_spec(name)
            .into_iter()
            .flat_map(|spec| &spec.aliases);
        let namespaces = BTreeSet::from_iter(aliases.map(|alias| alias.namespace.as_str()));
        let may_move = self.store.iter().filter(|(key, entry)| {
            !entry.stored.state.has_begun() && namespaces.contains(key.namespace.as_str())
        });
        work.extend(may_move.map(|(key, _)| key.clone()));
        // A new child closes its parent to new work, and a new selector can close the default queue.
        let may_close =
            |queue: &str| queue == DEFAULT_QUEUE || name.starts_with(&format!("{queue}."));
        let is_affected = |record: &WrapperStatus| {
            let charged = booking_requests::charged_queues(record);
            charged.is_within(name)
                || (record.state == State::Pending && charged.iter().any(may_close))
        };
        self.rebuild_unfinished_gangs(is_affected, work);
    }

    pub fn node_labels_changed(&self, labels: &Labels, work: &mut WorkQueue) {
        let affected = self
            .store
            .iter()
            .filter(|(_, entry)| node_health::must_leave(entry, labels));
        work.extend(affected.map(|(key, _)| key.clone()));
    }

    pub fn quota_trees_changed(&mut self, work: &mut WorkQueue) {
        for (key, entry) in self.store.iter_mut() {
            if entry.dialect.uses_quota_trees() && !entry.stored.state.is_final() {
                entry.invalidate_spec();
                work.add(key);
            }
        }
    }

    pub fn replied(
        &mut self,
        action: &Action,
        reply: &Reply,
        cache: &Cache,
        queues: &Queues,
        is_leading: bool,
        out: &mut Outbox,
    ) -> (Option<Written>, Option<RunChange>) {
        let key = out.key();
        let created_pod = || {
            reply
                .object()
                .filter(|object| matches!(action, Action::Create(..)) && is_pod(object))
        };
        // A wrapper can be deleted, or begin another attempt, while one of its pods is being created.
        let Some(entry) = self.store.get_mut(key) else {
            return (created_pod().map(Written::Pod), None);
        };
        match action {
            Action::Status => {
                let Some(object) = status::take_reply(entry, reply, out) else {
                    return (None, None);
                };
                let written = Written::Wrapper {
                    names: entry.owner.names,
                    version: object.meta.version(),
                };
                return (
                    Some(written),
                    self.update(Some(object), cache, queues, is_leading, out),
                );
            }
            Action::Create(attempt, item)
            | Action::DryRunItem(attempt, item)
            | Action::Read(attempt, item) => {
                let pod = if entry.record.attempt == *attempt {
                    item_replies::take(&mut self.store, action, item, reply, cache, out)
                } else {
                    created_pod()
                };
                return (pod.map(Written::Pod), None);
            }
            Action::Delete(uid) => item_replies::take_deletion(entry, uid, reply),
            Action::ReadConfigMap(name) if entry.config_maps.take_reply(name, reply) => {
                entry.invalidate_spec()
            }
            Action::DryRunEdit(..)
                if entry
                    .edit_check
                    .as_mut()
                    .is_some_and(|check| check.take_reply(action, reply)) =>
            {
                entry.invalidate_spec()
            }
            Action::ReadEvents(attempt, item) | Action::DryRunPod(attempt, item)
                if entry.record.attempt == *attempt =>
            {
                diagnosis::take_reply(entry, action, item, reply)
            }
            Action::ReadLog(uid) | Action::SaveLog(uid) => {
                saved_log::take_reply(entry, action, uid, reply)
            }
            Action::CreateBackendObject(_) => backend_sync::take_reply(entry, reply),
            _ => {}
        }
        (None, None)
    }

    pub fn reconcile(
        &mut self,
        cache: &Cache,
        dispatcher: &mut Dispatcher,
        is_status_due: bool,
        out: &mut Outbox,
    ) -> Stepped {
        let key = out.key();
        // Outside its scope Muster starts no work, but still sees to a wrapper that already has a record.
        let is_new = |entry: &Entry| entry.stored.queue.is_empty() && !entry.is_being_admitted();
        if !cache.is_in_scope(&key.namespace) && self.store.get(key).is_some_and(is_new) {
            dispatcher.set_pending(key, None);
            return Stepped::default();
        }
        let stepped = self.store.edit(key, |entry, others| {
            step::step_wrapper(
                entry,
                others,
                &self.settings,
                cache,
                dispatcher,
                is_status_due,
                out,
            )
        });
        self.store.note_expanded(key, cache.index());
        stepped.unwrap_or_default()
    }

    /// Begins an attempt in the record. The wrapper's next step stores it.
    pub fn admit(
        &mut self,
        key: &Key,
        assignment: Assignment,
        cache: &Cache,
        dispatcher: &mut Dispatcher,
        now: Time,
    ) {
        self.store.edit(key, |entry, others| {
            let was_compacted = entry.is_compacted();
            entry.translate(&self.settings, cache, now);
            // An expanded entry has the items of its stored record, and a waiting wrapper's are stored late or never.
            if was_compacted {
                prepare::prepare(entry, others, cache, dispatcher);
            }
            entry.admit(assignment.flavor.as_deref(), now);
            Arc::make_mut(&mut entry.record).expected_run = dispatcher.expected_run(key);
            provisioning_sync::after_admission(entry, &assignment, cache, dispatcher, now);
            entry.store_assignment(assignment);
        });
    }

    /// Takes what the reconciler of plain work has found. Returns whether that is news.
    pub fn set_check(&mut self, key: &Key, check: Check) -> bool {
        self.store
            .get_mut(key)
            .is_some_and(|entry| entry.check.replace(Box::new(check)) != entry.check)
    }

    pub fn compact_idle(&mut self, cache: &Cache) {
        self.store.compact_down_to(0, cache.index());
    }

    /// Books a wrapper as its stored record says, with ConfigMaps that have been read already.
    pub fn book_as_stored(
        &mut self,
        config_maps: &BTreeMap<(SmolStr, String), Labels>,
        has_nodes: bool,
        cache: &Cache,
        dispatcher: &mut Dispatcher,
        out: &mut Outbox,
    ) -> Option<Waiter> {
        let (key, now) = (out.key(), out.clock().now);
        self.store.edit(key, |entry, others| {
            if entry.stored.state.is_final() && !cache.index().pods_of(key).any(|pod| pod.is_live())
            {
                return None;
            }
            entry.translate(&self.settings, cache, now);
            for name in &entry.spec.clone().config_maps {
                if entry.config_maps.insert(
                    name,
                    config_maps
                        .get(&(key.namespace.clone(), name.clone()))
                        .cloned(),
                ) {
                    entry.invalidate_spec();
                }
            }
            entry.translate(&self.settings, cache, now);
            entry.check = Some(Box::new(Check::Ready));
            step::book_as_stored(
                entry,
                others,
                &self.settings,
                has_nodes,
                cache,
                dispatcher,
                out,
            )
        })?
    }
}

fn is_pod(object: &Raw) -> bool {
    #[derive(serde::Deserialize)]
    struct Head {
        kind: String,
    }
    object
        .read::<Head>()
        .is_ok_and(|head| head.kind == GroupKind::POD.kind)
}
