//! ResourceQuotas. Kubernetes charges a pod only once it exists, so what admitted gangs have yet to create is
//! reserved here.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{Quantity, Reason, ResourceList, Resources, Why};
use muster_workload::view::{Key, Pod, PodInfo, Quota};
use smol_str::SmolStr;

use super::gang::{Gang, Slots};
use super::limits::{Limit, Need};

/// Finished pods count in it too.
const ALL_PODS: &str = "count/pods";

fn is_plain(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
}

/// In words, every limit that `request` would pass.
pub fn shortfalls(limits: &ResourceList, request: &Resources, used: impl Fn(&str) -> Quantity) -> Option<String> {
    let short = |(name, asked): (&str, Quantity)| {
        let (limit, used) = (*limits.get(name)?, used(name));
        let (free, short) = (limit.minus(used), used.plus(asked).minus(limit));
        let never = if asked > limit { ", which is more than the limit itself" } else { "" };
        (!short.is_zero()).then(|| format!("{name} is short by {short} ({asked} asked{never}; {free} free of {limit})"))
    };
    Some(request.iter().filter_map(short).collect::<Vec<_>>().join("; ")).filter(|words| !words.is_empty())
}

#[derive(Clone, Debug, Default)]
struct Book {
    quota: Quota,
    /// What the pods in the cache add up to. The quota's own status can lag behind them, and they behind it.
    pods: Resources,
    reservations: BTreeMap<Key, Resources>,
    reserved: Resources,
}

impl Book {
    fn covers(&self, pod: &PodInfo) -> bool {
        self.quota.scopes.iter().all(|scope| scope.matches(pod))
    }

    /// What one pod counts for, by the quota's keys.
    fn charge(&self, pod: &PodInfo) -> Resources {
        let amount = |key: &str| match key.split_once('.') {
            _ if key == "pods" || key == ALL_PODS => Quantity::ONE,
            _ if is_plain(key) || key.starts_with("hugepages-") => pod.size.requests.get(key),
            Some(("requests", name)) => pod.size.requests.get(name),
            Some(("limits", name)) if is_plain(name) => pod.size.limits.get(name),
            _ => Quantity::ZERO,
        };
        self.quota.hard.keys().filter(|_| self.covers(pod)).map(|key| (key, amount(key))).collect()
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
        let of = |slots: &Slots, count: u32| self.charge(&slots.shape.info).times(count);
        let existing = |slots: &Slots| (slots.pods.len() as u32).min(slots.count);
        let mut demand = gang.peak(|slots| of(slots, slots.count));
        demand.set(ALL_PODS, gang.groups().map(|slots| of(slots, slots.count)).sum::<Resources>().get(ALL_PODS));
        demand.subtract(&gang.groups().map(|slots| of(slots, existing(slots))).sum());
        for objects in gang.stages.iter().map(|stage| &stage.objects) {
            let class = objects.volume_class.as_deref();
            if self.quota.scopes.iter().all(|scope| class.is_some_and(|class| scope.matches_volume(class))) {
                demand.add(&objects.amounts.iter().filter(|(key, _)| self.quota.hard.contains_key(*key)).collect());
            }
        }
        demand
    }

    /// A quota on CPU or memory refuses a pod that does not state that amount.
    fn unstated(&self, gang: &Gang) -> Option<String> {
        let hard = &self.quota.hard;
        let limits =
            |key: &str| hard.contains_key(key) || key.strip_prefix("requests.").is_some_and(|k| hard.contains_key(k));
        let pods = gang.groups().filter(|slots| slots.count > 0).map(|slots| &slots.shape.info);
        let (key, container) =
            pods.filter(|pod| self.covers(pod)).flat_map(|pod| &pod.size.unset).find(|(key, _)| limits(key))?;
        Some(format!("requires {key}, which container {container} does not state"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Quotas(BTreeMap<SmolStr, BTreeMap<SmolStr, Book>>);

impl Quotas {
    /// Returns whether what it counts has changed, so that every gang of the namespace must reserve anew.
    pub fn set<'a>(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        quota: Option<Quota>,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> bool {
        let books = self.0.entry(namespace.clone()).or_default();
        match (quota, books.get_mut(name)) {
            (Some(quota), Some(book))
                if quota.scopes == book.quota.scopes && quota.hard.keys().eq(book.quota.hard.keys()) =>
            {
                book.quota = quota;
                false
            }
            (Some(quota), _) => {
                let mut book = Book { quota, ..Book::default() };
                book.pods = pods.filter(|pod| pod.is_live()).map(|pod| book.charge(&pod.info)).sum();
                books.insert(name.clone(), book);
                true
            }
            (None, _) => {
                books.remove(name);
                self.0.retain(|_, books| !books.is_empty());
                false
            }
        }
    }

    fn books(&mut self, namespace: &str) -> impl Iterator<Item = &mut Book> {
        self.0.get_mut(namespace).into_iter().flat_map(BTreeMap::values_mut)
    }

    pub fn count_pod(&mut self, pod: &PodInfo, change: fn(&mut Resources, &Resources)) {
        for book in self.books(&pod.namespace) {
            let charge = book.charge(pod);
            change(&mut book.pods, &charge);
        }
    }

    /// Returns whether any reservation has changed.
    pub fn reserve(&mut self, key: &Key, gang: &Gang) -> bool {
        let mut changed = false;
        for book in self.books(&key.namespace) {
            let (demand, before) = (book.demand(gang), book.reservations.remove(key).unwrap_or_default());
            changed |= demand != before;
            book.reserved.subtract(&before);
            book.reserved.add(&demand);
            if !demand.is_empty() {
                book.reservations.insert(key.clone(), demand);
            }
        }
        changed
    }

    /// For plans. A quota's status lags behind pods that have ended, and must not cause an eviction.
    pub fn needs(&self, namespace: &SmolStr, gang: &Gang) -> Vec<Need> {
        let mut needs = Vec::new();
        for (name, book) in self.0.get(namespace).into_iter().flatten() {
            for (key, asked) in book.demand(gang).iter() {
                let used = if Book::counts_live_pods(key) { book.pods.get(key) } else { book.quota.used.get(key) };
                let (limit, hard) =
                    (Limit::Quota(namespace.clone(), name.clone(), key.into()), book.quota.hard.get(key));
                needs.push(Need {
                    limit,
                    asked,
                    used: used.plus(book.reserved.get(key)),
                    hard: hard.copied().unwrap_or_default(),
                });
            }
            // A gang that a quota will always refuse needs what it can never have.
            if book.unstated(gang).is_some() {
                let limit = Limit::Quota(namespace.clone(), name.clone(), SmolStr::default());
                needs.push(Need { limit, asked: Quantity::ONE, used: Quantity::ZERO, hard: Quantity::ZERO });
            }
        }
        needs
    }

    /// What a quota gets back of one key when a wrapper with these pods ends.
    pub fn held<'a>(&self, wrapper: &Key, name: &str, key: &str, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Quantity {
        let book = self.0.get(&wrapper.namespace).and_then(|books| books.get(name));
        let Some(book) = book.filter(|_| Book::counts_live_pods(key)) else { return Quantity::ZERO };
        let reserved = book.reservations.get(wrapper).map_or(Quantity::ZERO, |reserved| reserved.get(key));
        pods.map(|pod| book.charge(&pod.info).get(key)).fold(reserved, Quantity::plus)
    }

    /// For a forecast, in which no one keeps the quotas' status up to date.
    pub fn forget_pod_usage(&mut self) {
        for Book { quota, .. } in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            quota.used = quota.used.iter().filter(|(key, _)| !Book::counts_live_pods(key)).collect();
        }
    }

    pub fn exist_in(&self, namespace: &str) -> bool {
        self.0.contains_key(namespace)
    }

    /// For an admitted gang: the quota that would refuse the pods that it has yet to create, even if no one else made any.
    pub fn shortfall(&self, namespace: &str, gang: &Gang) -> Option<String> {
        self.0.get(namespace)?.iter().find_map(|(name, book)| {
            let demand = book.demand(gang).iter().filter(|(key, _)| Book::counts_live_pods(key)).collect();
            let short = shortfalls(&book.quota.hard, &demand, |key| book.pods.get(key))?;
            Some(format!("ResourceQuota {name} has too little room: {short}"))
        })
    }

    pub fn check_room(&self, namespace: &str, gang: &Gang) -> Result<(), Why> {
        let refusal = |(name, book): (&SmolStr, &Book)| {
            let used = |key: &str| book.quota.used.get(key).max(book.pods.get(key)).plus(book.reserved.get(key));
            let short =
                || Some(format!("has too little room: {}", shortfalls(&book.quota.hard, &book.demand(gang), used)?));
            let cause = book.unstated(gang).or_else(short)?;
            Some(Why::new(Reason::ResourceQuotaExceeded, format!("ResourceQuota {name} {cause}")))
        };
        self.0.get(namespace).into_iter().flatten().find_map(refusal).map_or(Ok(()), Err)
    }
}
