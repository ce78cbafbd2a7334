//! ResourceQuotas. Kubernetes charges a pod only once it exists, so what admitted gangs have yet to create is
//! reserved here.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{Quantity, Reason, Resources, Why};
use muster_workload::devices::is_class_resource;
use muster_workload::view::{Key, Pod, PodInfo, Quota};
use smol_str::SmolStr;

use super::limits::{Limit, Need, QuotaKey, shortfalls};
use crate::model::{Gang, TaskGroupBooking};

/// This key counts finished pods too.
const ALL_PODS: &str = "count/pods";

fn is_plain(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
}

#[derive(Clone, Debug, Default)]
struct TrackedQuota {
    quota: Quota,
    /// What the pods in the cache add up to. The quota's own status can lag behind them, and they behind it.
    pods: Resources,
    reservations: BTreeMap<Key, Resources>,
    reserved: Resources,
}

impl TrackedQuota {
    fn covers(&self, pod: &PodInfo) -> bool {
        self.quota.scopes.iter().all(|scope| scope.matches(pod))
    }

    /// What one pod counts for, by the quota's keys.
    fn charge(&self, pod: &PodInfo) -> Resources {
        let amount = |key: &str| match key.split_once('.') {
            _ if key == "pods" || key == ALL_PODS => Quantity::ONE,
            _ if is_plain(key) || key.starts_with("hugepages-") => pod.size.requests.get(key),
            _ if is_class_resource(key) => pod.size.requests.get(key),
            Some(("requests", name)) => pod.size.requests.get(name),
            Some(("limits", name)) if is_plain(name) => pod.size.limits.get(name),
            _ => Quantity::ZERO,
        };
        self.quota
            .hard
            .keys()
            .filter(|_| self.covers(pod))
            .map(|key| (key, amount(key)))
            .collect()
    }

    /// Whether a key counts live pods, so that the cache knows its usage better than the quota's status.
    fn counts_live_pods(key: &str) -> bool {
        key == "pods"
            || is_plain(key)
            || key.starts_with("hugepages-")
            || key.starts_with("limits.")
            || (key.starts_with("requests.") && key != "requests.storage")
    }

    /// What a gang will still add.
    fn demand(&self, gang: &Gang) -> Resources {
        let of = |group: &TaskGroupBooking, count: u32| {
            self.charge(&group.requirements.info).times(count)
        };
        let existing =
            |group: &TaskGroupBooking| (group.pods.len() as u32 + group.unjoined).min(group.count);
        let mut demand = gang.peak(|group| of(group, group.count));
        demand.set(
            ALL_PODS,
            gang.groups()
                .map(|group| of(group, group.count))
                .sum::<Resources>()
                .get(ALL_PODS),
        );
        demand.subtract(&gang.groups().map(|group| of(group, existing(group))).sum());
        for objects in gang.items.iter().map(|item| &item.objects) {
            let class = objects.volume_class.as_deref();
            if self
                .quota
                .scopes
                .iter()
                .all(|scope| class.is_some_and(|class| scope.matches_volume(class)))
            {
                demand.add(
                    &objects
                        .amounts
                        .iter()
                        .filter(|(key, _)| self.quota.hard.contains_key(*key))
                        .collect(),
                );
            }
        }
        demand
    }

    /// A quota on CPU or memory refuses a pod that does not state that amount.
    fn unstated_amount(&self, gang: &Gang) -> Option<String> {
        let hard = &self.quota.hard;
        let limits = |key: &str| {
            hard.contains_key(key)
                || key
                    .strip_prefix("requests.")
                    .is_some_and(|k| hard.contains_key(k))
        };
        let pods = gang
            .groups()
            .filter(|group| group.count > 0)
            .map(|group| &group.requirements.info);
        let (key, container) = pods
            .filter(|pod| self.covers(pod))
            .flat_map(|pod| &pod.size.unset)
            .find(|(key, _)| limits(key))?;
        Some(format!(
            "requires {key}, which container {container} does not state"
        ))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ResourceQuotas(BTreeMap<SmolStr, BTreeMap<SmolStr, TrackedQuota>>);

impl ResourceQuotas {
    /// Returns whether the quota's keys or scopes have changed, so that every gang of the namespace must reserve anew.
    pub fn set<'a>(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        quota: Option<Quota>,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> bool {
        let quotas = self.0.entry(namespace.clone()).or_default();
        match (quota, quotas.get_mut(name)) {
            (Some(quota), Some(tracked))
                if quota.scopes == tracked.quota.scopes
                    && quota.hard.keys().eq(tracked.quota.hard.keys()) =>
            {
                tracked.quota = quota;
                false
            }
            (Some(quota), _) => {
                let mut tracked = TrackedQuota {
                    quota,
                    ..TrackedQuota::default()
                };
                tracked.pods = pods
                    .filter(|pod| pod.is_live())
                    .map(|pod| tracked.charge(&pod.info))
                    .sum();
                quotas.insert(name.clone(), tracked);
                true
            }
            (None, _) => {
                quotas.remove(name);
                self.0.retain(|_, quotas| !quotas.is_empty());
                false
            }
        }
    }

    fn quotas(&mut self, namespace: &str) -> impl Iterator<Item = &mut TrackedQuota> {
        self.0
            .get_mut(namespace)
            .into_iter()
            .flat_map(BTreeMap::values_mut)
    }

    pub fn count_pod(&mut self, pod: &PodInfo, change: fn(&mut Resources, &Resources)) {
        for tracked in self.quotas(&pod.namespace) {
            let charge = tracked.charge(pod);
            change(&mut tracked.pods, &charge);
        }
    }

    /// Returns whether any reservation has changed.
    pub fn reserve(&mut self, key: &Key, gang: &Gang) -> bool {
        let mut changed = false;
        for tracked in self.quotas(&key.namespace) {
            let (demand, before) = (
                tracked.demand(gang),
                tracked.reservations.remove(key).unwrap_or_default(),
            );
            changed |= demand != before;
            tracked.reserved.subtract(&before);
            tracked.reserved.add(&demand);
            if !demand.is_empty() {
                tracked.reservations.insert(key.clone(), demand);
            }
        }
        changed
    }

    /// What a gang asks of each key, for plans. Usage comes from the pod cache where it can: a quota's status lags behind
    /// pods that have ended, and would cause a needless eviction.
    pub fn needs(&self, namespace: &SmolStr, gang: &Gang) -> Vec<Need> {
        let mut needs = Vec::new();
        for (name, tracked) in self.0.get(namespace).into_iter().flatten() {
            for (key, asked) in tracked.demand(gang).iter() {
                let used = if TrackedQuota::counts_live_pods(key) {
                    tracked.pods.get(key)
                } else {
                    tracked.quota.used.get(key)
                };
                let (limit, hard) = (
                    Limit::Quota(Arc::new(QuotaKey {
                        namespace: namespace.clone(),
                        name: name.clone(),
                        key: key.into(),
                    })),
                    tracked.quota.hard.get(key),
                );
                needs.push(Need {
                    limit,
                    asked,
                    used: used.plus(tracked.reserved.get(key)),
                    hard: hard.copied().unwrap_or_default(),
                    own_floors: Vec::new(),
                });
            }
            // A gang that a quota will always refuse gets a need that can never be met.
            if tracked.unstated_amount(gang).is_some() {
                let limit = Limit::Quota(Arc::new(QuotaKey {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    key: SmolStr::default(),
                }));
                needs.push(Need {
                    limit,
                    asked: Quantity::ONE,
                    used: Quantity::ZERO,
                    hard: Quantity::ZERO,
                    own_floors: Vec::new(),
                });
            }
        }
        needs
    }

    /// What a quota gets back of one key when a wrapper with these pods ends.
    pub fn freed_by<'a>(
        &self,
        wrapper: &Key,
        name: &str,
        key: &str,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> Quantity {
        let tracked = self
            .0
            .get(&wrapper.namespace)
            .and_then(|quotas| quotas.get(name));
        let Some(tracked) = tracked.filter(|_| TrackedQuota::counts_live_pods(key)) else {
            return Quantity::ZERO;
        };
        let reserved = tracked
            .reservations
            .get(wrapper)
            .map_or(Quantity::ZERO, |reserved| reserved.get(key));
        pods.map(|pod| tracked.charge(&pod.info).get(key))
            .fold(reserved, Quantity::plus)
    }

    /// Drops the pods' usage from the quotas' status. In a forecast, nothing would lower it when pods end.
    pub fn forget_pod_usage(&mut self) {
        for TrackedQuota { quota, .. } in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            quota.used = quota
                .used
                .iter()
                .filter(|(key, _)| !TrackedQuota::counts_live_pods(key))
                .collect();
        }
    }

    pub fn exist_in(&self, namespace: &str) -> bool {
        self.0.contains_key(namespace)
    }

    /// For an admitted gang: the quota that would refuse the pods that it has yet to create, even if no one else made any.
    pub fn shortfall(&self, namespace: &str, gang: &Gang) -> Option<String> {
        self.0.get(namespace)?.iter().find_map(|(name, tracked)| {
            let demand = tracked
                .demand(gang)
                .iter()
                .filter(|(key, _)| TrackedQuota::counts_live_pods(key))
                .collect();
            let short = shortfalls(&tracked.quota.hard, &demand, |key| tracked.pods.get(key))?;
            Some(format!("ResourceQuota {name} has too little room: {short}"))
        })
    }

    pub fn check_room(&self, namespace: &str, gang: &Gang) -> Result<(), Why> {
        let refusal = |(name, tracked): (&SmolStr, &TrackedQuota)| {
            let used = |key: &str| {
                tracked
                    .quota
                    .used
                    .get(key)
                    .max(tracked.pods.get(key))
                    .plus(tracked.reserved.get(key))
            };
            let short = || {
                Some(format!(
                    "has too little room: {}",
                    shortfalls(&tracked.quota.hard, &tracked.demand(gang), used)?
                ))
            };
            let cause = tracked.unstated_amount(gang).or_else(short)?;
            Some(Why::new(
                Reason::ResourceQuotaExceeded,
                format!("ResourceQuota {name} {cause}"),
            ))
        };
        self.0
            .get(namespace)
            .into_iter()
            .flatten()
            .find_map(refusal)
            .map_or(Ok(()), Err)
    }
}
