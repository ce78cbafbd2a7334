//! What holds a wrapper up, apart from room.

use muster_api::{Reason, State, Why, WrapperStatus, names};
use muster_workload::item::{Item, Target, ValidatedItems};
use muster_workload::lifecycle::{Clock, ObjectState, Verdict};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::Engine;
use super::entry::Entry;
use super::kinds::Lack;
use super::protocol::{Act, Collection, Request};

impl Engine {
    pub(super) fn access(&self, key: &Key, queue: &str) -> Result<(), Why> {
        let unseen = Default::default();
        let labels = self.index.namespaces.get(&key.namespace).map_or(&unseen, |namespace| &namespace.labels);
        self.dispatcher.queues.check_access(queue, &key.namespace, labels)
    }

    /// Whether a queue admits this wrapper. A restart of work that already runs there is no new work.
    pub(super) fn check_queue(&self, key: &Key, entry: &Entry, queue: &str) -> Result<(), Why> {
        let (queues, unseen) = (&self.dispatcher.queues, Default::default());
        let namespace = self.index.namespaces.get(&key.namespace).unwrap_or(&unseen);
        self.access(key, queue)?;
        queues.check_open(queue)?;
        if entry.record.keeps_room { Ok(()) } else { queues.check_new_work(queue, &key.namespace, namespace) }
    }

    /// Whether a queue, or one above it, is not open to the wrapper's namespace.
    pub(super) fn is_shut_out(&self, key: &Key, queue: &str) -> bool {
        self.access(key, queue).is_err_and(|why| why.reason == Reason::NamespaceNotAllowed)
    }

    pub(super) fn trespasses(&self, key: &Key, record: &WrapperStatus) -> bool {
        [&record.queue].into_iter().chain(&record.additional_queues).any(|queue| self.is_shut_out(key, queue))
    }

    /// Reads the ConfigMaps that its meaning depends on. An attempt that has begun does not wait for one to come back.
    pub(super) fn check_inputs(&mut self, key: &Key, entry: &Entry, clock: &Clock) -> Option<Why> {
        let (meaning, state) = (&entry.meaning, entry.record.state);
        let is_awaited = |name: &&String| {
            !entry.config_maps.contains_key(*name)
                && (!entry.absent_maps.contains(*name) || (state == State::Pending && meaning.required.contains(name)))
        };
        let is_needed = state == State::Pending || state.is_active() || entry.record.is_keeping_room();
        let awaited: Vec<_> = meaning.wanted.iter().filter(|_| is_needed).filter(is_awaited).collect();
        for name in awaited.iter().filter(|name| names::is_plain_name(name)) {
            let path = Collection::all("v1", "configmaps").object_path(&key.namespace, name);
            self.send(key, Act::Input(name.as_str().into()), clock, |_| Some(Request::get(path)));
        }
        let name = awaited.first()?;
        let is_absent = entry.absent_maps.contains(*name) || !names::is_plain_name(name);
        Some(Why::new(
            Reason::InputMissing,
            format!("the ConfigMap {name} {}", if is_absent { "does not exist" } else { "has not been read yet" }),
        ))
    }

    fn check_kind(
        &mut self,
        key: &Key,
        entry: &Entry,
        item: &Item,
        target: &Target,
        clock: &Clock,
    ) -> Result<(), Lack> {
        self.kinds.need(&target.kind, key, entry.meaning.since, clock)?;
        let is_ours = self.served.iter().any(|api| self.settings.names(*api).group_kind() == target.kind);
        if item.is_wrapper && !is_ours && entry.record.state == State::Pending {
            let cause = format!("the cluster's CRD of {} is not Muster's, so it cannot be an item", target.kind);
            return Err(if clock.passed(entry.meaning.since + super::kinds::GRACE) {
                Lack::ForGood(cause)
            } else {
                Lack::ForNow(cause)
            });
        }
        Ok(())
    }

    /// Whether the kinds of its items can be used. An attempt's item whose kind is gone for good is gone too.
    pub(super) fn check_kinds(
        &mut self,
        key: &Key,
        entry: &mut Entry,
        validated: &ValidatedItems,
        clock: &Clock,
    ) -> Verdict {
        let (state, mut verdict) = (entry.record.state, Verdict::Nothing);
        for (item, status) in validated.items.iter().zip(&entry.record.items) {
            let Some(target) = item.target.as_ref().filter(|_| state == State::Pending || state.is_active()) else {
                continue;
            };
            let why = |reason, cause| Why::new(reason, format!("item {:?}: {cause}", item.name));
            match self.check_kind(key, entry, item, target, clock) {
                Ok(()) => {}
                Err(Lack::ForGood(cause)) if state.is_active() => {
                    let refused = ObjectState::Refused(Why::new(Reason::ItemRefused, cause));
                    entry.feedback.entry(item.name.clone()).or_default().object_state =
                        if status.uid.is_empty() { refused } else { ObjectState::Absent };
                }
                Err(_) if item.optional => {}
                Err(Lack::ForNow(cause)) => verdict = Verdict::Wait(why(Reason::KindUnavailable, cause)),
                Err(Lack::ForGood(cause)) => return Verdict::Refuse(why(Reason::ItemRefused, cause)),
            }
        }
        verdict
    }

    /// What keeps a waiting wrapper out of line, whatever the room.
    pub(super) fn obstacle(&mut self, key: &Key, entry: &Entry, kinds: Verdict) -> Option<Verdict> {
        let (meaning, queue) = (&entry.meaning, &entry.record.queue);
        if let Some(fault) = meaning.fault.clone().or_else(|| entry.size_fault()) {
            return Some(Verdict::Refuse(Why::new(Reason::InvalidSpec, fault)));
        }
        if kinds != Verdict::Nothing {
            return Some(kinds);
        }
        let class = meaning.translation.spec.priority_class_name.as_deref();
        let class = class.filter(|class| !self.index.priority_classes.contains_key(*class));
        // A record that is older than its object came out of the backup too.
        let has_lost_record = entry.record.attempt == 0 && Some(entry.record.since) >= entry.object.meta.created;
        let door = match entry.outer_key() {
            Some(_) => self.outer_consent(entry),
            None if has_lost_record && let Some(why) = &meaning.restored => Err(why.clone()),
            None if let Some(why) = &meaning.translation.obstacle => Err(why.clone()),
            None if let Err(why) = self.check_policy(entry) => Err(why),
            None => [queue]
                .into_iter()
                .chain(&entry.record.additional_queues)
                .try_for_each(|queue| self.check_queue(key, entry, queue)),
        };
        self.check_scope(&key.namespace)
            .and(door)
            .err()
            .or(class.map(|class| Why::new(Reason::ClassNotFound, format!("the PriorityClass {class} does not exist"))))
            .or_else(|| self.with_setting(key, entry, |setting| setting.obstacle(&meaning.validated)))
            .or_else(|| self.predecessor(key, entry))
            .or_else(|| self.inner_predecessor(key, entry))
            .map(Verdict::Wait)
    }

    /// An item that is a wrapper can be gone before its objects and pods are, and they are of the last attempt too.
    fn inner_predecessor(&mut self, key: &Key, entry: &Entry) -> Option<Why> {
        let inner = entry.meaning.validated.items.iter().filter(|item| item.is_wrapper);
        let (name, remains) = inner.filter_map(|item| item.target.as_ref()).find_map(|target| {
            let name = SmolStr::from(names::shortened(&target.name));
            let was_ours = |old: &Key| self.entries.get(old).is_none_or(|it| it.outer_key().as_ref() == Some(key));
            let remains =
                self.index.namesakes(&key.namespace, &name).filter(was_ours).find_map(|old| self.remains(&old))?;
            Some((name, remains))
        })?;
        self.index.successors.entry((key.namespace.clone(), name)).or_default().insert(key.clone());
        Some(Why::new(Reason::OldObjectsRemain, format!("an earlier wrapper among its items still has {remains}")))
    }

    fn remains(&self, old: &Key) -> Option<String> {
        let object = self.index.objects_of(old).find(|object| object.as_item().is_some()).map(ToString::to_string);
        object.or(self.index.pods_of(old).find(|pod| pod.is_ungated()).map(|pod| format!("Pod {}", pod.name)))
    }

    /// A deleted wrapper of the same name whose objects are still there would clash with this one's.
    fn predecessor(&mut self, key: &Key, entry: &Entry) -> Option<Why> {
        let name = SmolStr::from(names::shortened(&entry.owner.name));
        let namesakes = self.index.namesakes(&key.namespace, &name);
        let remains =
            namesakes.filter(|old| old != key && !self.entries.contains_key(old)).find_map(|old| self.remains(&old))?;
        self.index.successors.entry((key.namespace.clone(), name)).or_default().insert(key.clone());
        Some(Why::new(Reason::OldObjectsRemain, format!("an earlier wrapper of this name still has {remains}")))
    }
}
