//! The cluster as Muster knows it: the cache and the dispatcher. Updates from the watches go in, and `Change`s for the
//! reconcilers come out.
//!
//! Every change of a pod goes through here, so the cache and the dispatcher always have the same version of it.

use std::sync::Arc;

use muster_api::{Budget, GroupKind, Labels, QueueSpec, QueueStatus, ReadError, Time};
use muster_dialects::read_status;
use muster_dialects::subtree::Forest;
use muster_dispatch::{Dispatcher, FitKind, FitUpdate, Queues};
use muster_workload::plain::is_traced;
use muster_workload::view::{DisruptionBudget, Gate, Key, Node, Object, Pod, Quota, Raw};
use serde::Deserialize;
use smol_str::SmolStr;
use tracing::warn;

use crate::cache::{Affected, Cache, Expectations, ForceDeletedPods};
use crate::policy_check::PolicyCheck;
use crate::protocol::{Purpose, Reply, Request, Source};
use crate::settings::{Api, Settings};
use crate::toleration_probe::TolerationProbe;
use crate::watches::{ObjectUpdate, Update};

/// What an update means for the reconcilers.
pub enum Change {
    /// Pods or objects in the index have changed.
    Index(Vec<Affected>),
    Pod {
        old: Option<Arc<Pod>>,
        new: Option<Arc<Pod>>,
    },
    /// An object of an item kind, or a pod. If it is gone, this is its last known state.
    Item {
        object: Arc<Object>,
        exists: bool,
    },
    /// The keys of plain work whose object or pods have changed.
    Plain(Vec<Key>),
    /// A wrapper, a schedule or a QuotaSubtree, which its reconciler keeps.
    Custom(Api, ObjectUpdate),
    Queue {
        update: ObjectUpdate,
        has_new_spec: bool,
    },
    /// A node has new labels: these.
    NodeLabels(Labels),
    Namespace(SmolStr),
    /// The LimitRanges or the ResourceQuotas of this namespace.
    LimitRanges(SmolStr),
    ResourceQuotas(SmolStr),
    /// A PriorityClass, a RuntimeClass or a DeviceClass, or which tolerations the API server adds to pods.
    Classes,
    /// The ResourceClaimTemplates or the shared ResourceClaims of this namespace.
    DeviceClaims(SmolStr),
    Flavors,
    KindDiscovered(GroupKind),
    /// The watch of an item kind has been listed, has failed or has been stopped.
    KindWatch(GroupKind),
    PolicyGaps,
}

pub struct Cluster {
    settings: Arc<Settings>,
    cache: Cache,
    dispatcher: Dispatcher,
    expectations: Expectations,
    force_deleted: ForceDeletedPods,
    policy_check: PolicyCheck,
    toleration_probe: TolerationProbe,
}

impl Cluster {
    pub fn new(settings: Arc<Settings>) -> Self {
        let mut dispatcher = Dispatcher::new(settings.default_queue);
        dispatcher.await_history();
        Self {
            cache: Cache::new(settings.scope.clone()),
            dispatcher,
            expectations: Expectations::default(),
            force_deleted: ForceDeletedPods::default(),
            policy_check: PolicyCheck::new(settings.clone()),
            toleration_probe: TolerationProbe::default(),
            settings,
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn dispatcher(&self) -> &Dispatcher {
        &self.dispatcher
    }

    pub fn queues(&self) -> &Queues {
        self.dispatcher.queues()
    }

    pub fn policy_check(&self) -> &PolicyCheck {
        &self.policy_check
    }

    pub fn toleration_probe(&self) -> &TolerationProbe {
        &self.toleration_probe
    }

    /// The dry run that shows which tolerations the API server adds, if one is due.
    pub fn probe_tolerations(&mut self, now: Time) -> Option<(Purpose, Request)> {
        self.toleration_probe
            .step(self.cache.namespaces_in_scope(), now)
    }

    pub fn tolerations_probed(&mut self, reply: &Reply, now: Time) -> Option<Change> {
        let tolerates = self.toleration_probe.replied(reply, now)?;
        self.set_tolerates_extended_resources(tolerates)
    }

    pub fn set_tolerates_extended_resources(&mut self, tolerates: bool) -> Option<Change> {
        let known = &mut self.cache.devices_mut().tolerates_extended_resources;
        (std::mem::replace(known, tolerates) != tolerates).then_some(Change::Classes)
    }

    /// What a reconciler gets: it reads the cache, and books with the dispatcher.
    pub fn split(&mut self) -> (&Cache, &mut Dispatcher) {
        (&self.cache, &mut self.dispatcher)
    }

    pub fn apply(&mut self, update: Update, is_leading: bool, now: Time) -> Vec<Change> {
        match update {
            Update::Object(source, update) => self.apply_object(source, update, is_leading, now),
            Update::ServedApis(apis) => {
                self.cache.kinds_mut().set_served_apis(apis);
                Vec::new()
            }
            Update::KindDiscovered(kind, result) => {
                self.cache.kinds_mut().discovered(&kind, result, now);
                vec![Change::KindDiscovered(kind)]
            }
            Update::KindListed(kind, namespace, result) => {
                self.cache.kinds_mut().listed(&kind, namespace, result);
                vec![Change::KindWatch(kind)]
            }
            Update::KindRemoved(kind) => {
                self.cache.kinds_mut().remove(&kind);
                vec![Change::KindWatch(kind)]
            }
            Update::PolicyListed(kind, result) => {
                self.policy_check.listed(kind, result);
                Vec::new()
            }
        }
    }

    fn apply_object(
        &mut self,
        source: Source,
        update: ObjectUpdate,
        is_leading: bool,
        now: Time,
    ) -> Vec<Change> {
        let (namespace, name) = (&update.key.namespace, &update.name);
        let change = match source {
            Source::Pods => return self.apply_pod(&update, now),
            Source::Items(kind) => return self.apply_item(&kind, &update),
            Source::Fit(kind) => return self.apply_fit(kind, &update),
            Source::Objects(api) => Some(Change::Custom(api, update)),
            Source::Queues => Some(self.apply_queue(update, is_leading)),
            Source::Nodes => {
                let node = update.read(Node::read);
                let relabelled = node
                    .as_ref()
                    .zip(self.dispatcher.node(name))
                    .filter(|(new, old)| new.labels != old.labels);
                let change = relabelled.map(|(new, _)| Change::NodeLabels(new.labels.clone()));
                self.toleration_probe
                    .note(node.iter().flat_map(|node| &node.taints));
                self.dispatcher.set_node(name, node);
                change
            }
            Source::Quotas => {
                let pods = self.cache.index().pods_in(namespace);
                self.dispatcher
                    .set_quota(namespace, name, update.read(Quota::read), pods);
                Some(Change::ResourceQuotas(namespace.clone()))
            }
            Source::DisruptionBudgets => {
                self.dispatcher.set_disruption_budget(
                    namespace,
                    name,
                    update.read(DisruptionBudget::read),
                );
                None
            }
            Source::AdmissionPolicy(kind) => {
                self.policy_check.store(kind, name, update.read(Raw::read));
                None
            }
            Source::Namespaces => self.cache.store(&source, &update).then(|| {
                let labels = self.cache.namespace(name).map(|known| known.labels.clone());
                self.dispatcher.set_namespace_labels(name, labels);
                Change::Namespace(name.clone())
            }),
            Source::LimitRanges => self
                .cache
                .store(&source, &update)
                .then(|| Change::LimitRanges(namespace.clone())),
            Source::PriorityClasses | Source::RuntimeClasses => self
                .cache
                .store(&source, &update)
                .then_some(Change::Classes),
            Source::Flavors => self
                .cache
                .store(&source, &update)
                .then_some(Change::Flavors),
            // `Watches` acts on these itself.
            Source::Definition(_) | Source::PlainDefinition(_) => None,
        };
        Vec::from_iter(change)
    }

    fn apply_fit(&mut self, kind: FitKind, update: &ObjectUpdate) -> Vec<Change> {
        let (namespace, name) = (&update.key.namespace, &update.name);
        let update = FitUpdate {
            kind,
            namespace,
            name,
            object: update.new.as_ref(),
        };
        if let Err(cause) = self.dispatcher.set_fit_object(update) {
            warn!(%namespace, %name, "cannot read one of the {}: {cause}", kind.plural());
        }
        let has_changed = update.apply_to(&mut self.cache.devices_mut().catalog);
        let (index, catalog) = (self.cache.index(), &self.cache.devices().catalog);
        let resolved = |pod: &Arc<Pod>| {
            let info = Arc::new(pod.info.with_devices(catalog)?);
            Some(Pod {
                info,
                ..Pod::clone(pod)
            })
        };
        let (change, pods): (_, Vec<_>) = match kind {
            _ if !has_changed => {
                let owners = update
                    .object
                    .iter()
                    .flat_map(|claim| claim.meta.owners("Pod"));
                let pods = owners.filter_map(|uid| resolved(index.pod(namespace, uid)?));
                (None, pods.collect())
            }
            FitKind::DeviceClasses => (
                Some(Change::Classes),
                index.pods().filter_map(resolved).collect(),
            ),
            _ => (
                Some(Change::DeviceClaims(namespace.clone())),
                index.pods_in(namespace).filter_map(resolved).collect(),
            ),
        };
        let affected = pods.into_iter().flat_map(|pod| self.assume_pod(pod));
        change
            .into_iter()
            .chain([Change::Index(affected.collect())])
            .collect()
    }

    fn apply_queue(&mut self, update: ObjectUpdate, is_leading: bool) -> Change {
        #[derive(Deserialize)]
        struct Queue {
            #[serde(default)]
            spec: QueueSpec,
        }
        let object = update.new.as_ref();
        let spec = object.map(|object| object.read::<Queue>().map(|queue| queue.spec));
        let pools = spec.iter().flatten().flat_map(|spec| &spec.elastic_pools);
        self.toleration_probe
            .note(pools.flat_map(|pool| &pool.taints));
        let has_new_spec = self.dispatcher.set_queue(&update.name, spec);
        // A standby books nothing, so it takes the usage history for fair shares from the leader's status.
        let status = object.and_then(|object| read_status::<QueueStatus>(object).ok().flatten());
        let mut conditions = status.iter().flat_map(|status| &status.conditions);
        if let Some(budget) = conditions.find(|own| own.r#type == Budget::CONDITION) {
            self.dispatcher
                .restore_budget(&update.name, budget.status == "False");
        }
        if let Some(recent) = status
            .and_then(|status| status.recent_usage)
            .filter(|_| !is_leading)
        {
            self.dispatcher.restore_recent_usage(&update.name, &recent);
        }
        Change::Queue {
            update,
            has_new_spec,
        }
    }

    fn apply_pod(&mut self, update: &ObjectUpdate, now: Time) -> Vec<Change> {
        let old = self
            .cache
            .index()
            .pod(&update.key.namespace, &update.key.uid)
            .map(|old| &**old);
        let mut new = update.read(|raw| {
            let (mut pod, plain) = (Pod::read(raw, old)?, &self.settings.plain);
            if plain.kueue_labels && pod.member.is_none() && plain.is_labelled(&raw.meta) {
                pod.take_over_kueue_gates(raw)?;
            }
            Ok::<_, ReadError>(pod)
        });
        self.force_deleted.observe(&update.key, new.as_mut(), now);
        let mut changes = self.set_pod(&update.key, new);
        changes.extend(self.apply_item(&GroupKind::POD, update));
        changes
    }

    fn apply_item(&mut self, kind: &GroupKind, update: &ObjectUpdate) -> Vec<Change> {
        let read = |raw: &Option<Raw>| {
            raw.as_ref()
                .map(|raw| Arc::new(Object::new(kind.clone(), raw)))
        };
        let index = self.cache.index_mut();
        let (cached, new) = (index.object(&update.key.uid).cloned(), read(&update.new));
        let affected = match &new {
            Some(object) => index.put_object(object.clone()),
            None => index.remove_object(&update.key.uid),
        };
        let pod = index.pod(&update.key.namespace, &update.key.uid).cloned();
        let is_wanted = if *kind == GroupKind::POD {
            pod.is_some()
        } else {
            is_traced(kind)
        };
        let stored = update.new.as_ref().zip(new.as_ref()).filter(|_| is_wanted);
        let plain = self.cache.plain_mut();
        let work = plain.set(&update.key, stored, pod.as_deref(), &self.settings);
        let exists = new.is_some();
        let item = new
            .or_else(|| read(&update.last))
            .or(cached)
            .map(|object| Change::Item { object, exists });
        [Change::Index(affected), Change::Plain(work)]
            .into_iter()
            .chain(item)
            .collect()
    }

    fn set_pod(&mut self, key: &Key, mut new: Option<Pod>) -> Vec<Change> {
        self.expectations.remove(key);
        if let Some(pod) = &mut new
            && let Some(info) = pod.info.with_devices(&self.cache.devices().catalog)
        {
            pod.info = Arc::new(info);
        }
        let index = self.cache.index_mut();
        let old = index.pod(&key.namespace, &key.uid).cloned();
        // The watch still shows the gate of a pod that has been released. Taking its word would free the pod's room.
        if let (Some(old), Some(new)) = (&old, &mut new)
            && new.gate == Gate::Closed
            && matches!(old.gate, Gate::Lifting | Gate::Nominated)
        {
            (new.gate, new.node, new.pin) = (old.gate, old.node.clone(), old.pin.clone());
            new.is_nomination_refused = old.is_nomination_refused;
        }
        // A pod that was not nominated keeps its planned node until kube-scheduler has bound it, or failed to.
        if let (Some(old), Some(new)) = (&old, &mut new)
            && (old.gate, new.gate) == (Gate::Lifting, Gate::Open)
            && new.node.is_none()
            && new.uses_default_scheduler
            && !new.is_unschedulable()
        {
            new.node.clone_from(&old.node);
        }
        if let (Some(old), Some(new)) = (&old, &mut new)
            && old.is_member_assumed
            && new.gate != Gate::Open
        {
            (new.member, new.is_member_assumed) = (old.member.clone(), true);
        }
        self.dispatcher.set_pod(old.as_deref(), new.as_ref());
        let new = new.map(Arc::new);
        let affected = match &new {
            Some(pod) => index.put_pod(pod.clone()),
            None => index.remove_pod(key),
        };
        vec![Change::Pod { old, new }, Change::Index(affected)]
    }

    /// Counts a pod from a reply until the watch shows it. `None` if there is no need to.
    pub fn expect_pod(&mut self, object: &Raw, now: Time) -> Option<Vec<Change>> {
        let (key, pod) = (
            object.meta.key(),
            self.expectations.unseen_pod(object, self.cache.index())?,
        );
        let changes = self.set_pod(&key, Some(pod));
        self.expectations.expect(&key, now);
        Some(changes)
    }

    pub fn expire_expectations(&mut self, now: Time) -> Vec<Change> {
        let mut changes = Vec::new();
        while let Some(key) = self.expectations.pop_expired(now) {
            changes.extend(self.set_pod(&key, None));
        }
        changes
    }

    pub fn abandon_force_deleted_pods(&mut self, now: Time) -> Vec<Change> {
        let mut changes = Vec::new();
        while let Some(key) = self.force_deleted.pop_abandoned(now) {
            if let Some(pod) = self
                .cache
                .index()
                .pod(&key.namespace, &key.uid)
                .filter(|pod| pod.is_live())
            {
                changes.extend(self.set_pod(
                    &key,
                    Some(Pod {
                        abandoned: true,
                        ..Pod::clone(pod)
                    }),
                ));
            }
        }
        changes
    }

    /// Replaces a pod with a copy in another state of its gate or its membership, which only Muster knows of.
    pub fn assume_pod(&mut self, pod: Pod) -> Vec<Affected> {
        let old = self.cache.index().pod(pod.namespace(), &pod.uid);
        self.dispatcher.set_pod(old.map(|old| &**old), Some(&pod));
        self.cache.index_mut().put_pod(Arc::new(pod))
    }

    /// As `assume_pod`, for a pod that the dispatcher itself has released and already counts.
    pub fn note_released(&mut self, pod: Arc<Pod>) -> Vec<Affected> {
        self.cache.index_mut().put_pod(pod)
    }

    /// Returns whether the shape of a tree has changed.
    pub fn set_quota_forest(&mut self, new: Forest) -> bool {
        for name in self
            .cache
            .quota_forest()
            .queues
            .keys()
            .chain(new.queues.keys())
        {
            self.dispatcher
                .set_queue(name, new.queues.get(name).cloned().map(Ok));
        }
        self.cache.set_quota_forest(new)
    }

    pub fn check_admission_policy(&mut self) -> Option<Change> {
        let gaps = self
            .policy_check
            .evaluate(self.cache.kinds().served_apis())?;
        self.cache
            .set_policy_gaps(gaps)
            .then_some(Change::PolicyGaps)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.expectations.next_deadline(),
            self.force_deleted.next_deadline(),
            self.dispatcher.next_cycle(),
            self.toleration_probe.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
