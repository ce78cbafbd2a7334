//! The waiting gangs that have one scheduling signature. What stops one of them for certain stops them all, so a cycle
//! costs about the same whether a class has one gang or fifty thousand.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{MakeRoom, Why};
use smallvec::SmallVec;

use super::requeue::Unschedulable;
use crate::model::EventLog;
use crate::order::Tier;
use crate::queued_gang::{Demand, PodSignature};
use crate::quota::Queues;
use crate::standing::{Access, Standing};

#[derive(Clone, Debug, Default)]
struct Message {
    why: Option<Why>,
    /// For some variants, by index: names a protected borrower that the gangs could otherwise evict.
    protections: BTreeMap<usize, String>,
    /// The event clock when `why` was worked out.
    at: u64,
    has_changed: bool,
}

/// What is known of a class in one flavor.
#[derive(Clone, Debug)]
pub struct Variant {
    pub demand: Arc<Demand>,
    /// A copy from `demand`, which every cycle reads.
    pub pods: SmallVec<[(PodSignature, u32); 1]>,
    /// The last round of victim searches in which one failed, and the priority that it searched with.
    pub failed_search: Option<(u64, i32)>,
    /// As of the last `EquivalenceClass::tier`. See `Standing::variants`.
    pub tier: Tier,
    pub access: Access,
    /// With the event clock at the time.
    parked: Option<(Unschedulable, u64)>,
}

impl Variant {
    fn new(demand: &Arc<Demand>) -> Self {
        let items = demand.signature.items.iter();
        Self {
            demand: demand.clone(),
            pods: items.flat_map(|item| item.groups.iter().cloned()).collect(),
            failed_search: None,
            tier: Tier::Ordinary,
            access: Access::Open,
            parked: None,
        }
    }

    pub fn park(&mut self, reason: Unschedulable, events: &EventLog) {
        self.parked = Some((reason, events.clock()));
    }

    /// Why the variant is parked, unless an event has made it due for another try.
    pub fn parked(&self, events: &EventLog) -> Option<Unschedulable> {
        let namespace = || self.demand.signature.namespace.clone();
        self.parked
            .filter(|(reason, at)| !reason.is_due_for_retry(events, *at, namespace))
            .map(|(reason, _)| reason)
    }
}

#[derive(Clone, Debug)]
pub struct EquivalenceClass {
    pub demand: Arc<Demand>,
    /// One for each of `Demand::variants`.
    pub variants: SmallVec<[Variant; 1]>,
    /// Copies from `demand`, which every cycle reads for every class.
    pub make_room: MakeRoom,
    pub has_additional_queues: bool,
    /// No gang of the class runs for a shorter time, in milliseconds, or has a higher priority.
    /// These bounds are not tightened when a gang leaves.
    pub shortest_run: i64,
    pub highest_priority: i32,
    /// How many of its gangs say `preempting`.
    pub preemptors: usize,
    pub(super) size: usize,
    /// With the `Queues::entitlement_version` that it holds for.
    tier: Option<(Tier, u64)>,
    wants_message: bool,
    message: Box<Message>,
}

impl EquivalenceClass {
    pub(super) fn new(demand: Arc<Demand>) -> Self {
        let signature = &demand.signature;
        Self {
            variants: demand.variants().iter().map(Variant::new).collect(),
            make_room: signature.make_room,
            has_additional_queues: !signature.queues.additional.is_empty(),
            shortest_run: i64::MAX,
            highest_priority: i32::MIN,
            preemptors: 0,
            size: 0,
            tier: None,
            wants_message: false,
            message: Box::default(),
            demand,
        }
    }

    /// Whether every variant is parked as one that can never fit.
    pub fn never_fits(&self, events: &EventLog) -> bool {
        let mut variants = self.variants.iter();
        variants.all(|variant| variant.parked(events) == Some(Unschedulable::NeverFits))
    }

    /// Whether its gangs have a second turn, in the lowest tier.
    pub fn has_choice(&self) -> bool {
        self.variants.len() > 1
    }

    /// The tier, if it was last worked out for this `Queues::entitlement_version`.
    pub fn tier_at(&self, version: u64) -> Option<Tier> {
        self.tier
            .filter(|(_, known)| *known == version)
            .map(|(tier, _)| tier)
    }

    /// `version` is the `Queues::entitlement_version` of the class's queue.
    pub fn tier(&mut self, queues: &Queues, version: u64) -> Tier {
        match self.tier {
            Some((tier, known)) if known == version && !self.has_additional_queues => tier,
            _ => {
                let standing = Standing::of(queues, &self.demand);
                for (variant, own) in self.variants.iter_mut().zip(standing.variants) {
                    (variant.tier, variant.access) = own;
                }
                self.tier.insert((standing.tier, version)).0
            }
        }
    }

    /// Building a message can take a look at every node, so a cycle does it only for classes that ask.
    pub fn wants_message(&self) -> bool {
        self.wants_message
    }

    /// Has the next cycle work out the message, unless nothing has happened since `at` that could change it.
    pub(super) fn request_message(&mut self, at: Option<u64>) {
        self.wants_message |= self.message.why.is_none() || at != Some(self.message.at);
    }

    pub fn set_message(&mut self, why: Why, events: &EventLog) {
        self.message.has_changed |= self.message.why.as_ref() != Some(&why);
        (self.message.why, self.message.at, self.wants_message) =
            (Some(why), events.clock(), false);
    }

    pub fn set_protection(&mut self, variant: usize, message: Option<String>) {
        let protections = &mut self.message.protections;
        self.message.has_changed |= protections.get(&variant) != message.as_ref();
        match message {
            Some(message) => protections.insert(variant, message),
            None => protections.remove(&variant),
        };
    }

    pub(super) fn why(&self) -> Option<Why> {
        let mut why = self.message.why.clone()?;
        why.message.extend(
            self.message
                .protections
                .values()
                .flat_map(|protection| ["; ", protection]),
        );
        Some(why)
    }

    pub(super) fn take_message_changed(&mut self) -> bool {
        std::mem::take(&mut self.message.has_changed)
    }
}
