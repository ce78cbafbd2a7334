//! What the cluster holds of one wrapper, sorted by item.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{
    ItemStatus, PODS, PodCounts, PodFailure, ProvisioningRequest, Resources, Time, Why,
    WrapperStatus,
};
use serde_json::Value;

use crate::item::{
    Group, Item, JobProgress, ValidatedItems, capacity, default_end_rules, job_progress,
};
use crate::view::{Object, Phase, Pod};

/// What is known of an item's object.
#[derive(Clone, Debug, Default)]
pub enum ObjectState {
    /// The cache does not have the object. It may exist all the same, since the cache can lag.
    #[default]
    Unknown,
    Present(Arc<Object>),
    /// The cache does not have the object, but a reply or a deletion event showed this version. A live read is due at
    /// the given time.
    LastSeen(Arc<Object>, Time),
    /// A live read did not find it.
    Absent,
    /// Creating it failed for a transient reason.
    Delayed(String),
    /// Creating it failed for a permanent reason.
    Refused(Why),
    /// A dry run found no fault with it.
    Checked,
}

/// What the API server's replies have shown of an item. It is lost on a restart, and then found out again.
#[derive(Clone, Debug, Default)]
pub struct ApiFeedback {
    pub object_state: ObjectState,
    pub warnings: Vec<String>,
    /// Pods that have failed since the last step. They may be gone already.
    pub failures: Vec<PodFailure>,
    /// Why the item's pods are not created or do not start, from a Warning event or a dry run.
    pub cause: Option<String>,
    /// When `cause` was last looked for.
    pub asked_at: Option<Time>,
}

/// What the cluster shows of one item in the latest attempt.
#[derive(Debug, Default)]
pub struct ObservedItem {
    pub object_state: ObjectState,
    pub warnings: Vec<String>,
    pub failures: Vec<PodFailure>,
    pub cause: Option<String>,
    /// The object as JSON, parsed on first use.
    tree: OnceCell<Value>,
    /// The results of `can_run`, by the position of the group.
    capacities: OnceCell<Vec<Option<u32>>>,
    pub pods: Vec<Arc<Pod>>,
    /// Pods that match one of its selectors and are not labelled yet, each with the position of its group.
    pub joining: Vec<(Arc<Pod>, usize)>,
}

/// What the cluster shows of a ProvisioningRequest. The texts quote the autoscaler.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Waiting(String),
    Provisioned,
    Failed(String),
    /// The autoscaler no longer keeps the nodes for pods that are not on them.
    Expired(String),
    /// The nodes are being taken back.
    Revoked(String),
}

#[derive(Clone, Debug, Default)]
pub struct ObservedProvisioning {
    /// The positions of the items whose pods a pool that takes requests could supply.
    pub pool_items: BTreeSet<usize>,
    /// The requests that an unplanned entry of the record's `provisioning` needs, by its position, once that is known.
    pub plans: BTreeMap<usize, Vec<ProvisioningRequest>>,
    /// By the name of the request. One that is still to be created has none.
    pub answers: BTreeMap<String, Answer>,
    /// A request or a template of an attempt that has ended.
    pub leftover: Option<String>,
}

#[derive(Debug, Default)]
pub struct Observed {
    /// In the order of the record's items.
    pub items: Vec<ObservedItem>,
    /// Everything that the wrapper has made, in any attempt.
    pub objects: Vec<Arc<Object>>,
    pub pods: Vec<Arc<Pod>>,
    /// Pods that the wrapper is charged for but does not delete: those of nested wrappers, and those whose creation the
    /// watch has not shown yet.
    pub charged_only_pods: Vec<Arc<Pod>>,
    /// A create has been sent and not answered.
    pub creating: bool,
    /// A back end's object, such as a Kueue Workload, that must be updated or gone before the next attempt.
    pub pending_backend_object: Option<String>,
    pub provisioning: ObservedProvisioning,
    /// A request about its pods or objects that the API server keeps refusing: what was asked, and the answer.
    pub refusal: Option<String>,
    /// The refused request is a deletion, which keeps the wrapper from releasing its resources.
    pub is_deletion_refused: bool,
}

impl Observed {
    pub fn new(
        record: &WrapperStatus,
        mut objects: Vec<Arc<Object>>,
        pods: Vec<Arc<Pod>>,
        feedback: &BTreeMap<String, ApiFeedback>,
    ) -> Self {
        let see = |status: &ItemStatus| {
            let ApiFeedback {
                object_state,
                warnings,
                failures,
                cause,
                ..
            } = feedback.get(&status.name).cloned().unwrap_or_default();
            let cached = objects
                .iter()
                .find(|object| is_object_of(object, record.attempt, status));
            let object_state = cached.cloned().map_or(object_state, ObjectState::Present);
            let pods = pods
                .iter()
                .filter(|pod| pod.is_of(record.attempt, &status.name))
                .cloned()
                .collect();
            ObservedItem {
                object_state,
                warnings,
                failures,
                cause,
                pods,
                ..ObservedItem::default()
            }
        };
        let items: Vec<_> = record.items.iter().map(see).collect();
        for seen in &items {
            if let ObjectState::LastSeen(object, _) = &seen.object_state {
                objects.push(object.clone());
            }
        }
        Self {
            items,
            objects,
            pods,
            ..Self::default()
        }
    }

    /// Matches the pods in `loose`, which belong to no wrapper, against the attempt's selectors, and fills in each
    /// item's `joining`.
    pub fn select<'a>(
        &mut self,
        validated: &ValidatedItems,
        record: &WrapperStatus,
        loose: impl Iterator<Item = &'a Arc<Pod>>,
    ) {
        let began = record.admitted_at.unwrap_or_default().whole_seconds();
        for pod in loose.filter(|pod| {
            if pod.is_live() {
                pod.deleted.is_none()
            } else {
                pod.created >= began
            }
        }) {
            let mut choices = Vec::new();
            for (index, ((item, status), seen)) in validated
                .items
                .iter()
                .zip(&record.items)
                .zip(&self.items)
                .enumerate()
            {
                for (position, (group, booked)) in
                    item.groups.iter().zip(&status.task_groups).enumerate()
                {
                    if status.due_at.is_some() && group.takes(pod) {
                        let members = seen
                            .pods
                            .iter()
                            .filter(|pod| pod.is_live() && pod.is_in(&group.name))
                            .count();
                        let joining = seen.joining_pods(position).count();
                        let too_large = !Resources::from(&booked.request)
                            .covers(&pod.info.requests().without(PODS));
                        choices.push((
                            members + joining >= group.min_member as usize,
                            too_large,
                            index,
                            position,
                        ));
                    }
                }
            }
            // Where selectors overlap, a pod goes to a group that has a slot of its size.
            if let Some((.., index, position)) = choices.into_iter().min() {
                self.items[index].joining.push((pod.clone(), position));
            }
        }
    }

    /// Describes something of the last attempt that still exists. The next attempt must not begin until there is
    /// nothing.
    pub fn leftover(&self) -> Option<String> {
        let live = self.pods.iter().filter(|pod| pod.is_live());
        match (live.clone().next(), self.objects.first()) {
            (Some(pod), _) => Some(format!("{} pods, such as {}", live.count(), pod.name)),
            (None, Some(object)) => Some(object.to_string()),
            (None, None) => self
                .creating
                .then(|| "an object that is being created".into())
                .or(self.pending_backend_object.clone())
                .or(self.provisioning.leftover.clone()),
        }
    }
}

fn is_object_of(object: &Object, attempt: u32, status: &ItemStatus) -> bool {
    object.name == status.object_name
        && object.kind.kind == status.kind
        && object
            .as_item()
            .is_some_and(|member| member.attempt == attempt)
}

impl ObservedItem {
    pub fn object(&self) -> Option<&Arc<Object>> {
        match &self.object_state {
            ObjectState::Present(object) | ObjectState::LastSeen(object, _) => Some(object),
            _ => None,
        }
    }

    /// Its object, or null.
    pub fn tree(&self) -> &Value {
        self.tree.get_or_init(|| {
            self.object()
                .map(|object| object.tree())
                .unwrap_or_default()
        })
    }

    pub fn progress(&self) -> Option<JobProgress> {
        (self.object()?.kind.names() == ("batch", "Job")).then(|| job_progress(self.tree()))
    }

    /// Whether the object has finished by its kind's default rules. `None` if there is no object, or the kind never
    /// finishes.
    pub fn is_finished(&self) -> Option<bool> {
        Some(default_end_rules(&self.object()?.kind)?.is_finished(self.tree()))
    }

    /// The most pods of one of its groups that its object can still run at once, if the object says so.
    pub fn can_run(&self, item: &Item, group: &Group) -> Option<u32> {
        if item
            .existing
            .as_ref()
            .is_some_and(|work| work.is_pods() && work.driver.is_none())
        {
            let pods = self.pods.iter().filter(|pod| pod.is_in(&group.name));
            let succeeded = pods.filter(|pod| pod.phase == Phase::Succeeded).count();
            return Some(group.min_member.saturating_sub(succeeded as u32));
        }
        let kind = &self.object()?.kind;
        let capacities = self.capacities.get_or_init(|| {
            let is_finished = self.is_finished() == Some(true);
            item.groups
                .iter()
                .map(|group| {
                    if is_finished {
                        Some(0)
                    } else {
                        capacity(kind, self.tree(), group)
                    }
                })
                .collect()
        });
        *capacities.get(
            item.groups
                .iter()
                .position(|known| known.name == group.name)?,
        )?
    }

    /// The pods that are to join the group at this position.
    pub fn joining_pods(&self, group: usize) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        let own = self.joining.iter().filter(move |(_, at)| *at == group);
        own.map(|(pod, _)| pod)
    }

    pub fn has_live_pods(&self) -> bool {
        !self.joining.is_empty() || self.pods.iter().any(|pod| pod.is_live())
    }

    pub fn pod_counts(&self) -> PodCounts {
        let count = |phase| self.pods.iter().filter(|pod| pod.phase == phase).count() as u32;
        PodCounts {
            pending: count(Phase::Pending),
            running: count(Phase::Running),
            succeeded: count(Phase::Succeeded)
                .max(self.progress().map_or(0, |progress| progress.succeeded)),
            failed: self.pods.iter().filter(|pod| pod.failure.is_some()).count() as u32,
        }
    }
}
