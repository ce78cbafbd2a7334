//! The bookings and pending gangs that follow from objects that a user has read, by the controller's own code.
//!
//! No record is advanced: what is stored counts. What the user could not read is never taken to be in the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::{
    Existing, GroupKind, Labels, QueueStatus, Reason, Resources, Time, Why, WrapperSpec,
    WrapperStatus, flavored, is_extended,
};
use muster_dialects::read_status;
use muster_dispatch::{FitKind, Gang, Inquiry};
use muster_workload::item::Owner;
use muster_workload::view::{Key, Pod, Raw};
use smol_str::SmolStr;

use crate::cluster::Cluster;
use crate::metrics::Metrics;
use crate::protocol::{Served, Source};
use crate::reconcile::{Reconcilers, Replica, Waiter, skip_node_fit};
use crate::settings::Settings;
use crate::translated_spec::SpecFault;
use crate::watches::{ObjectUpdate, Update};
use crate::writes::Writes;

/// What a user has read of a cluster.
#[derive(Default)]
pub struct SnapshotInput {
    pub objects: Vec<(Source, Vec<Raw>)>,
    /// Wrappers of every dialect, and QuotaSubtrees.
    pub custom: Vec<(&'static Names, Raw)>,
    pub kinds: Vec<(GroupKind, Served)>,
    /// By namespace and name.
    pub config_maps: BTreeMap<(SmolStr, String), Labels>,
    /// Whether the nodes, and the pods of all namespaces, were read.
    pub has_nodes: bool,
    /// The kinds of volumes and devices that were not read in all namespaces.
    pub unread_fit_kinds: Vec<FitKind>,
    /// Whether the API server runs ExtendedResourceToleration. If that is not known, true puts no taint in the way.
    pub tolerates_extended_resources: bool,
    /// Whether the work and the pods of all namespaces were read.
    pub has_all_work: bool,
    /// Of the waiting work, only one queue's was read, and that with a reservation.
    pub has_only_competitors: bool,
    /// Whether the settings are the controller's, and not the defaults in their place.
    pub has_flags: bool,
    /// What could not be read, in sentences for the user.
    pub unseen: Vec<String>,
}

pub struct Snapshot {
    cluster: Cluster,
    reconcilers: Reconcilers,
    waiting: BTreeMap<Key, Waiter>,
    /// The live pods that have no wrapper's labels.
    plain_pods: Vec<Raw>,
    pub now: Time,
    /// The lists that were read.
    sources: Vec<Source>,
    unread_fit_kinds: Vec<FitKind>,
    /// The waiting wrappers whose fit depends on one of those kinds.
    unfitted: BTreeSet<Key>,
    pub has_nodes: bool,
    pub has_all_work: bool,
    pub has_only_competitors: bool,
    pub has_flags: bool,
    pub unseen: Vec<String>,
}

/// Whether a waiting wrapper with this reason lacks nothing but room.
pub fn lacks_only_room(reason: Reason) -> bool {
    use Reason::*;
    let limits = [
        QueueMaxReached,
        QueueMaxRunningReached,
        ResourceQuotaExceeded,
    ];
    limits.contains(&reason)
        || [Queued, NodesFull, NoSuitableNode, RoomReserved, Preempting].contains(&reason)
}

impl Snapshot {
    pub fn new(settings: Settings, input: SnapshotInput, now: Time) -> Self {
        let SnapshotInput {
            objects,
            custom,
            kinds,
            config_maps,
            has_nodes,
            unread_fit_kinds,
            tolerates_extended_resources,
            has_all_work,
            has_only_competitors,
            has_flags,
            unseen,
        } = input;
        let (settings, metrics) = (Arc::new(settings), Arc::new(Metrics::default()));
        let (mut cluster, mut writes) =
            (Cluster::new(settings.clone()), Writes::new(metrics.clone()));
        let mut reconcilers = Reconcilers::new(settings.clone(), metrics);
        cluster.set_tolerates_extended_resources(tolerates_extended_resources);
        let sources = Vec::from_iter(objects.iter().map(|(source, _)| source.clone()));
        let of_source = |wanted: Source| {
            objects
                .iter()
                .filter(move |(source, _)| *source == wanted)
                .flat_map(|(_, all)| all)
        };
        let plain_pods = of_source(Source::Pods)
            .filter(|pod| pod.meta.membership().is_none())
            .cloned()
            .collect();
        let status = |queue: &Raw| Some((queue.meta.name.clone(), read_status(queue).ok()??));
        let statuses = of_source(Source::Queues).filter_map(status).collect();
        for update in updates(&settings, kinds, objects, custom) {
            for change in cluster.apply(update, false, now) {
                let replica = Replica {
                    is_ready: true,
                    ..Replica::default()
                };
                reconcilers.notify(change, &mut cluster, &mut writes, replica, now);
            }
        }
        cluster.check_admission_policy();
        let waiting =
            reconcilers.book_as_stored(&mut cluster, &mut writes, &config_maps, has_nodes, now);
        let mut snapshot = Self {
            cluster,
            reconcilers,
            waiting: BTreeMap::new(),
            plain_pods,
            now,
            sources,
            unread_fit_kinds,
            unfitted: BTreeSet::new(),
            has_nodes,
            has_all_work,
            has_only_competitors,
            has_flags,
            unseen,
        };
        waiting
            .into_iter()
            .for_each(|(key, waiter)| snapshot.enqueue(key, waiter));
        if !has_all_work {
            snapshot.add_unseen_usage(statuses);
        }
        snapshot
    }

    /// Queues a wrapper, unless it has an obstacle that can be judged from what was read.
    fn enqueue(&mut self, key: Key, mut waiter: Waiter) {
        let wrappers = self.reconcilers.wrappers();
        let Some(((_, record, spec), stored)) =
            wrappers.describe(&key).zip(wrappers.stored_record(&key))
        else {
            return;
        };
        waiter
            .obstacles
            .retain(|why| self.can_judge(&key, why.reason));
        if (self.unread_fit_kinds.iter()).any(|kind| depends_on(&waiter.gang, *kind)) {
            for gang in [&mut waiter.gang]
                .into_iter()
                .chain(&mut waiter.pending.gang)
            {
                skip_node_fit(Arc::make_mut(gang));
            }
            self.unfitted.insert(key.clone());
        }
        // The record adds what only the controller can know, such as a back end's answer.
        if waiter.obstacles.is_empty() && !lacks_only_room(stored.reason) {
            waiter
                .obstacles
                .push(Why::new(stored.reason, &stored.message));
        }
        if !waiter.obstacles.is_empty() || spec.translation.spec.suspend {
            waiter.pending.gang = None;
        }
        let (_, dispatcher) = self.cluster.split();
        dispatcher.set_pending(&key, Some(waiter.pending.clone()));
        if let Some(since) = record.reserved_at {
            dispatcher.restore_reservation(&key, since);
        }
        if let Some(since) = record.eviction_delayed_at {
            dispatcher.restore_held_up(&key, since);
        }
        self.waiting.insert(key, waiter);
    }

    /// Whether all was read that an obstacle with this reason is worked out from.
    fn can_judge(&self, key: &Key, reason: Reason) -> bool {
        let has = |source| self.sources.contains(&source);
        match reason {
            Reason::QueueNotFound => has(Source::Queues),
            Reason::NamespaceNotAllowed => self.cluster.cache().namespace(&key.namespace).is_some(),
            Reason::ClassNotFound => {
                has(Source::Queues) && has(Source::PriorityClasses) && has(Source::RuntimeClasses)
            }
            _ => true,
        }
    }

    /// Other namespaces' work shows only in the Queues' status. Children come first, since they add to their parents.
    fn add_unseen_usage(&mut self, mut statuses: Vec<(SmolStr, QueueStatus)>) {
        statuses.sort_by(|a, b| b.0.cmp(&a.0));
        for (name, status) in statuses {
            let mut usage = Resources::from(&status.usage);
            for flavor in &status.flavors {
                for (resource, amount) in &flavor.usage {
                    usage.set(&flavored(resource, &flavor.name), *amount);
                }
            }
            self.cluster
                .split()
                .1
                .raise_account(&name, &usage, status.running);
        }
    }

    /// Whether all was read that decides on which nodes a waiting wrapper fits.
    pub fn has_nodes_for(&self, key: &Key) -> bool {
        self.has_nodes && !self.unfitted.contains(key)
    }

    /// `None` unless the wrapper waits, and is not an item of another.
    pub fn inquiry<'a>(&'a self, key: &'a Key) -> Option<Inquiry<'a>> {
        let Waiter { pending, gang, .. } = self.waiting.get(key)?;
        Some(
            self.cluster
                .dispatcher()
                .inquiry(key, pending, gang, self.now),
        )
    }

    pub fn wrapper(&self, key: &Key) -> Option<(&Owner, &WrapperStatus)> {
        self.reconcilers
            .wrappers()
            .describe(key)
            .map(|(owner, record, _)| (owner, record))
    }

    pub fn spec(&self, key: &Key) -> Option<&WrapperSpec> {
        self.reconcilers
            .wrappers()
            .describe(key)
            .map(|(.., spec)| &spec.translation.spec)
    }

    /// The plain work that a wrapper stands for.
    pub fn existing(&self, key: &Key) -> Option<&Existing> {
        let (.., spec) = self.reconcilers.wrappers().describe(key)?;
        spec.validated.existing().map(Arc::as_ref)
    }

    /// Why no attempt can be made of a wrapper.
    pub fn fault(&self, key: &Key) -> Option<&SpecFault> {
        self.reconcilers.wrappers().describe(key)?.2.fault.as_ref()
    }

    /// What keeps a waiting wrapper from being queued, whatever the room.
    pub fn obstacle(&self, key: &Key) -> Option<&Why> {
        self.waiting.get(key)?.obstacles.first()
    }

    /// The first obstacle that stays until the work or the cluster's set-up is changed.
    pub fn lasting_obstacle(&self, key: &Key) -> Option<&Why> {
        use Reason::*;
        let Waiter {
            obstacles, pending, ..
        } = self.waiting.get(key)?;
        obstacles.iter().find(|why| match why.reason {
            // A queue that is held will be opened again, but one with queues below it takes no work.
            QueueClosed => {
                let is_open = |queue| self.cluster.queues().check_open(queue).is_ok();
                self.sources.contains(&Source::Queues) && pending.queues.iter().all(is_open)
            }
            reason => [
                InvalidSpec,
                QueueNotFound,
                QueueInvalid,
                NamespaceNotAllowed,
                ClassNotFound,
                NoSuitableNode,
            ]
            .contains(&reason),
        })
    }

    /// The kind and name of an object that another operator started.
    pub fn inherited(&self, key: &Key) -> Option<(&'static str, &str)> {
        self.reconcilers.inherited(key)
    }

    /// The name that the pods of a wrapper have in their labels, for a wrapper that is gone or was not read.
    pub fn name_in_labels(&self, key: &Key) -> Option<&str> {
        let members = self
            .cluster
            .cache()
            .index()
            .pods_of(key)
            .filter_map(|pod| pod.member.as_ref());
        members
            .map(|member| member.wrapper_name.as_str())
            .find(|name| !name.is_empty())
    }

    /// The queue that is charged for what a wrapper holds.
    pub fn queue_of(&self, key: &Key) -> Option<&str> {
        Some(&self.cluster.dispatcher().charged_queues(key)?.queue)
    }

    pub fn plain_pods(&self) -> impl Iterator<Item = (&Raw, &Pod)> {
        let index = self.cluster.cache().index();
        self.plain_pods
            .iter()
            .filter_map(|raw| Some((raw, &**index.pod(&raw.meta.namespace, &raw.meta.uid)?)))
    }
}

/// Whether objects of this kind can decide where a gang fits.
fn depends_on(gang: &Gang, kind: FitKind) -> bool {
    use FitKind::*;
    gang.groups().any(|group| {
        let info = &group.requirements.info;
        match kind {
            VolumeClaims | Volumes | StorageClasses | CsiNodes => !info.volumes.is_empty(),
            ResourceSlices | ResourceClaims | ResourceClaimTemplates => info.devices.is_some(),
            // A class may serve any extended resource, or a name that starts with `deviceclass.`.
            DeviceClasses => {
                let may_be_served =
                    |name: &str| is_extended(name) || name.starts_with("deviceclass.");
                info.devices.is_some()
                    || info.requests().iter().any(|(name, _)| may_be_served(name))
            }
        }
    })
}

/// What the watches would have delivered of these objects.
fn updates(
    settings: &Settings,
    kinds: Vec<(GroupKind, Served)>,
    objects: Vec<(Source, Vec<Raw>)>,
    custom: Vec<(&'static Names, Raw)>,
) -> Vec<Update> {
    let apis = settings.apis();
    let mut updates = vec![Update::ServedApis(
        apis.iter().map(|api| settings.names(*api)).collect(),
    )];
    updates.extend(
        kinds
            .into_iter()
            .map(|(kind, served)| Update::KindDiscovered(kind, Ok(Some(served)))),
    );
    for (source, objects) in objects {
        updates.extend(
            objects
                .into_iter()
                .map(|object| Update::Object(source.clone(), ObjectUpdate::applied(object))),
        );
        if let Source::AdmissionPolicy(kind) = source {
            updates.push(Update::PolicyListed(kind, Ok(())));
        }
    }
    for (names, object) in custom {
        let api = apis.iter().find(|api| settings.names(**api) == names);
        updates.extend(
            api.map(|api| Update::Object(Source::Objects(*api), ObjectUpdate::applied(object))),
        );
    }
    updates
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::{job, raw};

    use super::*;
    use crate::testing::settings;

    #[test]
    fn an_obstacle_that_will_pass_does_not_hide_one_that_lasts() {
        let spec = format!(
            "{{queue: a, priorityClassName: gone, items: [{{name: a, template: {}}}]}}",
            job(1, "cpu: 1")
        );
        let wrapper = raw(&format!(
            "{{metadata: {{namespace: team, name: w, uid: w}}, spec: {spec}}}"
        ));
        let (key, held) = (
            wrapper.meta.key(),
            raw("{metadata: {name: root.a}, spec: {state: Held}}"),
        );
        let objects = vec![
            (Source::Queues, vec![held]),
            (Source::PriorityClasses, vec![]),
            (Source::RuntimeClasses, vec![]),
        ];
        let input = SnapshotInput {
            objects,
            custom: vec![(&WrapperSpec::NAMES, wrapper)],
            ..SnapshotInput::default()
        };
        let snapshot = Snapshot::new(settings(&[]), input, Time::default());
        let reasons = [snapshot.obstacle(&key), snapshot.lasting_obstacle(&key)]
            .map(|why| why.unwrap().reason);
        assert_eq!(reasons, [Reason::QueueClosed, Reason::ClassNotFound]);
    }
}
