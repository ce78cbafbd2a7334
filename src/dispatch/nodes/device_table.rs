//! The cluster's devices, by the nodes that can use them, and the devices that claims have been given.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use muster_api::{Labels, Quantity, Resources};
use muster_workload::devices::{
    Allocation, ClaimSource, Device, DeviceCatalog, DeviceChoice, DeviceClass, DeviceId,
    DeviceSelector, DeviceSet, PodClaim, Reach, ResourceSlice, SelectorError,
};
use muster_workload::view::PodInfo;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

/// Tenants choose selectors, so a set forgets their results once it has this many.
const MAX_CACHED_SELECTORS: usize = 256;

/// How many claims a device is assumed to take if it allows several.
const SHARES_OF_DEVICE: u32 = 256;

/// One bit for each device of a set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matches {
    pub matching: u128,
    /// A selector has an error for these, as for an attribute that the device lacks.
    pub failing: u128,
    /// Muster could not evaluate a selector for some device.
    is_guess: bool,
}

/// Devices, with the results of the selectors that have been evaluated on them.
#[derive(Debug)]
pub struct IndexedSet {
    pub set: DeviceSet,
    /// One bit for each device that has a taint, is a partition, or allows several claims.
    pub special: u128,
    /// By `DeviceSelector::id`. Most sets meet only a few selectors, and a search reads thousands of sets.
    results: Mutex<SmallVec<[(u64, Matches); 2]>>,
}

impl IndexedSet {
    fn new(set: DeviceSet) -> Arc<Self> {
        let is_special = |device: &Device| {
            !device.taints.is_empty()
                || !device.consumes.is_empty()
                || device.attributes.allows_multiple_allocations()
        };
        let bits = set.devices.iter().enumerate();
        Arc::new(Self {
            special: bits.fold(0, |all, (bit, it)| all | u128::from(is_special(it)) << bit),
            set,
            results: Mutex::default(),
        })
    }

    fn answers(&self, selector: &DeviceSelector) -> Vec<Result<bool, SelectorError>> {
        let attributes = Vec::from_iter(self.set.devices.iter().map(|device| &device.attributes));
        match selector.compiled() {
            Ok(compiled) => compiled.matches(&self.set.driver, &attributes),
            Err(error) => vec![Err(error.clone()); attributes.len()],
        }
    }

    /// What Muster cannot evaluate is taken to match, which leaves the choice to the scheduler.
    fn evaluate(&self, selector: &DeviceSelector) -> Matches {
        let mut found = Matches {
            matching: 0,
            failing: 0,
            is_guess: false,
        };
        for (bit, result) in self.answers(selector).into_iter().enumerate() {
            match result {
                Ok(is_match) => found.matching |= u128::from(is_match) << bit,
                Err(error) if error.is_unsupported() => {
                    (found.matching, found.is_guess) = (found.matching | 1 << bit, true)
                }
                Err(_) => found.failing |= 1 << bit,
            }
        }
        found
    }

    /// As in kube-scheduler, a selector sees only the devices that the earlier ones have matched.
    pub fn matches<'a>(&self, selectors: impl Iterator<Item = &'a DeviceSelector>) -> Matches {
        let mut results = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        if results.len() >= MAX_CACHED_SELECTORS {
            results.clear();
        }
        let mut all = Matches {
            matching: u128::MAX.unbounded_shr(u128::BITS - self.set.devices.len() as u32),
            failing: 0,
            is_guess: false,
        };
        for selector in selectors {
            if all.matching == 0 {
                break;
            }
            let known = results.iter().find(|(id, _)| *id == selector.id);
            let one = known.map(|(_, one)| *one).unwrap_or_else(|| {
                let one = self.evaluate(selector);
                results.push((selector.id, one));
                one
            });
            all.failing |= all.matching & one.failing;
            all.matching &= one.matching;
            all.is_guess |= one.is_guess;
        }
        all
    }
}

#[derive(Clone, Debug)]
struct StoredSlice {
    pool: (SmolStr, SmolStr),
    generation: i64,
    sets: Vec<Arc<IndexedSet>>,
    counters: Vec<(DeviceId, Quantity)>,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceTable {
    /// It has the classes only.
    catalog: DeviceCatalog,
    slices: FxHashMap<SmolStr, StoredSlice>,
    /// The generation and the name of each pool's slices.
    pools: BTreeMap<(SmolStr, SmolStr), BTreeSet<(i64, SmolStr)>>,
    /// The names of the slices that have devices for one node, by its name, and under `None` those for several.
    by_node: FxHashMap<Option<SmolStr>, BTreeSet<SmolStr>>,
    counters: FxHashMap<DeviceId, Quantity>,
    /// By the claim's namespace and name.
    allocations: HashMap<(SmolStr, SmolStr), Allocation>,
    /// How many claims that no pod uses have each device.
    held: FxHashMap<DeviceId, usize>,
}

fn node_of(set: &IndexedSet) -> Option<SmolStr> {
    match &set.set.reach {
        Reach::Node(name) => Some(name.clone()),
        _ => None,
    }
}

impl DeviceTable {
    pub fn class(&self, name: &str) -> Option<&DeviceClass> {
        self.catalog.class(name)
    }

    /// Returns whether the class has changed.
    pub fn set_class(&mut self, name: &SmolStr, class: Option<DeviceClass>) -> bool {
        self.catalog.set_class(name, class)
    }

    fn generation(&self, pool: &(SmolStr, SmolStr)) -> Option<i64> {
        Some(self.pools.get(pool)?.last()?.0)
    }

    /// The slices of a pool's newest generation, which are the only ones that count.
    fn current(&self, pool: &(SmolStr, SmolStr)) -> impl Iterator<Item = &StoredSlice> + use<'_> {
        let (newest, all) = (
            self.generation(pool),
            self.pools.get(pool).into_iter().flatten(),
        );
        all.filter(move |(generation, _)| Some(*generation) == newest)
            .filter_map(|(_, name)| self.slices.get(name))
    }

    fn index(&mut self, name: &SmolStr, slice: &StoredSlice, is_listed: bool) {
        let (entry, pool) = (
            (slice.generation, name.clone()),
            self.pools.entry(slice.pool.clone()).or_default(),
        );
        _ = if is_listed {
            pool.insert(entry)
        } else {
            pool.remove(&entry)
        };
        if pool.is_empty() {
            self.pools.remove(&slice.pool);
        }
        for node in slice.sets.iter().map(|set| node_of(set)) {
            let names = self.by_node.entry(node.clone()).or_default();
            _ = if is_listed {
                names.insert(name.clone())
            } else {
                names.remove(name)
            };
            if names.is_empty() {
                self.by_node.remove(&node);
            }
        }
    }

    /// Returns the nodes whose devices may have changed.
    pub fn set_slice(&mut self, name: &SmolStr, slice: Option<ResourceSlice>) -> Vec<Reach> {
        let new = slice.map(
            |ResourceSlice {
                 pool,
                 generation,
                 sets,
                 counters,
             }| {
                StoredSlice {
                    pool,
                    generation,
                    sets: sets.into_iter().map(IndexedSet::new).collect(),
                    counters,
                }
            },
        );
        let old = self.slices.remove(name);
        let mut reaches = Vec::new();
        for (slice, is_listed) in [(&old, false), (&new, true)] {
            let Some(slice) = slice else { continue };
            let before = self.generation(&slice.pool);
            self.index(name, slice, is_listed);
            if is_listed {
                self.slices.insert(name.clone(), slice.clone());
            }
            let is_whole_pool =
                before != self.generation(&slice.pool) || !slice.counters.is_empty();
            let of_pool = self
                .pools
                .get(&slice.pool)
                .into_iter()
                .flatten()
                .take_while(|_| is_whole_pool);
            let affected = of_pool
                .filter_map(|(_, name)| self.slices.get(name))
                .chain([slice]);
            reaches.extend(
                affected
                    .flat_map(|slice| &slice.sets)
                    .map(|set| set.set.reach.clone()),
            );
            if is_whole_pool {
                slice
                    .counters
                    .iter()
                    .for_each(|(id, _)| _ = self.counters.remove(id));
                let counters = Vec::from_iter(
                    self.current(&slice.pool)
                        .flat_map(|slice| slice.counters.clone()),
                );
                self.counters.extend(counters);
            }
        }
        reaches.dedup();
        reaches
    }

    fn sets_listed(
        &self,
        node: Option<&SmolStr>,
    ) -> impl Iterator<Item = &Arc<IndexedSet>> + use<'_> {
        let (names, node) = (
            self.by_node.get(&node.cloned()).into_iter().flatten(),
            node.cloned(),
        );
        let slices = names.filter_map(|name| self.slices.get(name));
        let current = slices.filter(|slice| Some(slice.generation) == self.generation(&slice.pool));
        current
            .flat_map(|slice| &slice.sets)
            .filter(move |set| node_of(set) == node)
    }

    /// The devices that are not tied to one node.
    pub fn networked(&self) -> impl Iterator<Item = &Arc<IndexedSet>> {
        self.sets_listed(None)
    }

    /// The devices that a node can use. kube-scheduler takes pools in no fixed order, so a plan must assume the worst: the
    /// devices that other nodes could use too come first.
    pub fn sets_of(&self, name: &SmolStr, labels: &Labels) -> Vec<Arc<IndexedSet>> {
        let networked = self
            .networked()
            .filter(|set| set.set.reach.includes(name, labels));
        networked
            .chain(self.sets_listed(Some(name)))
            .cloned()
            .collect()
    }

    /// For each class, the most claims that these devices can serve.
    pub fn amounts(&self, sets: &[Arc<IndexedSet>]) -> Resources {
        let of_class = |(name, class): (&SmolStr, &DeviceClass)| {
            let of_set = |set: &Arc<IndexedSet>| {
                let matching = set.matches(class.spec.selectors.iter()).matching;
                let devices = set
                    .set
                    .devices
                    .iter()
                    .enumerate()
                    .filter(move |(bit, _)| matching >> bit & 1 == 1);
                let shares = devices.map(|(_, device)| {
                    if device.attributes.allows_multiple_allocations() {
                        SHARES_OF_DEVICE
                    } else {
                        1
                    }
                });
                shares.sum::<u32>()
            };
            self.catalog
                .devices_of(name, sets.iter().map(of_set).fold(0, u32::saturating_add))
        };
        self.catalog
            .classes()
            .take_while(|_| !sets.is_empty())
            .map(of_class)
            .sum()
    }

    /// What a shared counter has in all. Without its slice, it has nothing.
    pub fn counter(&self, id: DeviceId) -> Quantity {
        self.counters.get(&id).copied().unwrap_or_default()
    }

    pub fn allocation(&self, namespace: &SmolStr, claim: &SmolStr) -> Option<&Allocation> {
        self.allocations.get(&(namespace.clone(), claim.clone()))
    }

    pub fn allocation_of(&self, pod: &PodInfo, claim: &PodClaim) -> Option<&Allocation> {
        self.allocation(&pod.namespace, claim.object.as_ref()?)
    }

    /// Why Muster cannot tell for some device of these sets whether it suits a choice.
    pub fn unevaluated(
        &self,
        sets: &[Arc<IndexedSet>],
        choice: &DeviceChoice,
    ) -> Option<SelectorError> {
        let of_class = &self.class(&choice.device_class_name)?.spec.selectors;
        let selectors = || of_class.iter().chain(&choice.selectors);
        let guessed = sets.iter().find(|set| set.matches(selectors()).is_guess)?;
        let answers = selectors().flat_map(|selector| guessed.answers(selector));
        answers
            .filter_map(Result::err)
            .find(SelectorError::is_unsupported)
    }

    /// Why no node can serve a pod's claims. With `may_come`, a template or a claim that is missing is no reason.
    pub fn missing_object(&self, pod: &PodInfo, may_come: bool) -> Option<String> {
        pod.devices.as_ref()?.claims.iter().find_map(|claim| {
            let is_allocated = self.allocation_of(pod, claim).is_some();
            let (kind, name) = match (&claim.spec, &claim.source) {
                _ if is_allocated => return None,
                (Some(spec), _) => {
                    let mut classes = spec.choices().map(|choice| &choice.device_class_name);
                    (
                        "DeviceClass",
                        classes.find(|name| self.class(name).is_none())?,
                    )
                }
                _ if may_come => return None,
                (None, ClaimSource::Template(name)) => ("ResourceClaimTemplate", name),
                (None, _) => ("ResourceClaim", claim.object.as_ref()?),
            };
            Some(format!("the {kind} {name} does not exist"))
        })
    }

    pub fn has_held(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn is_held(&self, device: DeviceId) -> bool {
        self.has_held() && self.held.contains_key(&device)
    }

    pub fn set_allocation(
        &mut self,
        namespace: &SmolStr,
        claim: &SmolStr,
        new: Option<Allocation>,
    ) {
        let held = |allocation: &Option<Allocation>| {
            Vec::from_iter(
                allocation
                    .iter()
                    .filter(|it| it.is_held)
                    .flat_map(|it| it.devices.iter().copied()),
            )
        };
        let key = (namespace.clone(), claim.clone());
        for device in held(&self.allocations.remove(&key)) {
            self.held.entry(device).and_modify(|claims| *claims -= 1);
        }
        self.held.retain(|_, claims| *claims > 0);
        held(&new)
            .into_iter()
            .for_each(|device| *self.held.entry(device).or_default() += 1);
        self.allocations.extend(new.map(|new| (key, new)));
    }
}
