//! A waiting gang as the dispatcher keeps it, and as a cycle sees it while trying it.
//!
//! A gang has one *variant* for each flavor that it can use, or else is its own only variant. The gangs of a class share
//! their variants' `Demand`s. A variant's `QueuedGang` is made only when it is tried, and a reservation keeps it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use muster_api::{MakeRoom, Resources, Time};
use muster_workload::item::ObjectCounts;
use muster_workload::view::Key;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::ledger::Ledger;
use crate::model::{ChargedQueues, Gang, PendingGang, PodRequirements, QueueId, Rank};
use crate::quota::{EffectiveQueueSpec, Needs, QueuePath, QueueTree};

/// `PodRequirements::signature`, stored once for all gangs that have it, so that comparing two compares pointers.
#[derive(Clone, Debug)]
pub struct PodSignature(pub Arc<PodRequirements>);

impl PartialEq for PodSignature {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for PodSignature {}

impl Hash for PodSignature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ItemSignature {
    pub after: Vec<usize>,
    pub outlives_completion: bool,
    pub due: bool,
    pub objects: ObjectCounts,
    /// Each task group's pod, and its number of members.
    pub groups: Vec<(PodSignature, u32)>,
    /// The `unjoined` pods of each task group. Empty if there are none.
    pub unjoined: Vec<u32>,
}

/// Equal for gangs that ask for the same, in the same queues. They may differ in priority, age and run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchedulingSignature {
    pub queues: ChargedQueues,
    pub namespace: SmolStr,
    pub make_room: MakeRoom,
    pub returning: bool,
    /// `PendingGang::flavors` and `PendingGang::returns_to`.
    pub flavors: Vec<SmolStr>,
    pub returns_to: Option<SmolStr>,
    pub items: Vec<ItemSignature>,
}

/// What all gangs with one signature have in common.
#[derive(Debug)]
pub struct Demand {
    pub signature: SchedulingSignature,
    pub path: QueuePath,
    pub request: Resources,
    /// See `Gang::node_kind`.
    pub node_kind: u64,
    /// See `backfill_depth`.
    pub backfill_depth: usize,
    /// Set in a variant.
    pub flavor: Option<SmolStr>,
    /// Set in the demand of a gang that must run in a flavor.
    pub flavors: Option<Box<FlavorDemands>>,
}

#[derive(Debug)]
pub struct FlavorDemands {
    /// The queue's spec that these were made from.
    pub spec: Arc<EffectiveQueueSpec>,
    pub variants: Vec<Arc<Demand>>,
    /// See `Choices::passed_over`.
    pub passed_over: Vec<(SmolStr, String)>,
}

impl Demand {
    /// In the order that the gang prefers. Empty if it must have a flavor and can use none.
    pub fn variants(self: &Arc<Self>) -> &[Arc<Self>] {
        self.flavors
            .as_ref()
            .map_or(std::slice::from_ref(self), |flavors| &flavors.variants)
    }

    /// The index of the variant that has the flavor of another.
    pub fn variant_like(self: &Arc<Self>, other: &Self) -> Option<usize> {
        self.variants()
            .iter()
            .position(|variant| variant.flavor == other.flavor)
    }

    /// Whether this variant is the one that a returning gang has kept its room in.
    pub fn is_last_flavor(&self) -> bool {
        self.flavor.is_some() && self.flavor == self.signature.returns_to
    }

    pub fn fit_key(&self, spec: &EffectiveQueueSpec) -> FitKey {
        (
            self.signature.items.clone(),
            (!spec.pools.is_empty()).then(|| self.path.queue()),
        )
    }
}

#[derive(Clone, Debug)]
pub struct QueuedGang {
    pub key: Key,
    pub pending: PendingGang,
    pub gang: Arc<Gang>,
    pub demand: Arc<Demand>,
}

impl QueuedGang {
    pub fn queue(&self) -> QueueId {
        self.demand.path.queue()
    }

    /// The gang as it would run in one of `Demand::variants`.
    pub fn variant(self: &Arc<Self>, index: usize) -> Arc<Self> {
        let demand = &self.demand.variants()[index];
        let flavored = self.demand.flavors.as_ref().zip(demand.flavor.as_ref());
        let flavored =
            flavored.and_then(|(flavors, name)| flavors.spec.flavors.apply(&self.gang, name));
        flavored.map_or_else(
            || self.clone(),
            |flavored| {
                Arc::new(Self {
                    key: self.key.clone(),
                    pending: self.pending.clone(),
                    gang: Arc::new(flavored.gang),
                    demand: demand.clone(),
                })
            },
        )
    }

    /// The wrapper's namespace and name, for messages.
    pub fn name(&self) -> String {
        format!("{}/{}", self.key.namespace, self.pending.sort_key.name)
    }

    /// As if all priorities were equal.
    pub fn rank_by_age(&self) -> Rank<'_> {
        Rank {
            priority: 0.0,
            sort_key: &self.pending.sort_key,
            key: &self.key,
        }
    }

    /// `cap` is the queue's `maxPriority`. A returning gang ranks first, because its room was never free for others.
    pub fn rank(&self, now: Time, cap: Option<i32>) -> Rank<'_> {
        let PendingGang {
            sort_key,
            returning,
            ..
        } = &self.pending;
        Rank {
            priority: if *returning {
                f64::INFINITY
            } else {
                sort_key.priority_at(now, cap)
            },
            sort_key,
            key: &self.key,
        }
    }
}

/// Gangs fit the nodes alike if they have the same items and, where elastic pools matter, the same queue.
pub type FitKey = (Vec<ItemSignature>, Option<QueueId>);

/// The queues whose guarantee covers a gang, as `Queues::entitled` lists them.
pub type Entitled = SmallVec<[QueueId; 4]>;

/// The variant that a cycle is trying, with what that needs from the ledger. It need not be its queue's first gang.
/// It holds only until the ledger changes.
pub struct TriedGang {
    pub queued: Arc<QueuedGang>,
    pub spec: Arc<EffectiveQueueSpec>,
    /// What the gang asks of its queues' limits and its namespace's ResourceQuotas.
    pub needs: Needs,
    pub entitled: Entitled,
}

impl TriedGang {
    pub fn new(ledger: &Ledger, queued: Arc<QueuedGang>) -> Self {
        let (queues, Demand { path, request, .. }) = (ledger.queues(), &*queued.demand);
        let mut needs = queues.needs(path, request, true);
        needs.extend(ledger.quotas().needs(&queued.key.namespace, &queued.gang));
        let (spec, entitled) = (
            queues.tree().effective(path.queue()).clone(),
            queues.entitled(path, request).collect(),
        );
        Self {
            spec,
            needs,
            entitled,
            queued,
        }
    }

    pub fn key(&self) -> &Key {
        &self.queued.key
    }

    pub fn fit_key(&self) -> FitKey {
        self.queued.demand.fit_key(&self.spec)
    }

    pub fn pending(&self) -> &PendingGang {
        &self.queued.pending
    }

    /// See `Preemptor::reclaim_depth`. With additional queues, a guarantee at any depth of their trees may count.
    pub fn reclaim_depth(&self, tree: &QueueTree) -> usize {
        let has_additional_queues = self.queued.demand.path.charged().len() > 1;
        self.entitled.first().map_or(0, |queue| {
            if has_additional_queues {
                usize::MAX
            } else {
                tree.depth(*queue)
            }
        })
    }
}
