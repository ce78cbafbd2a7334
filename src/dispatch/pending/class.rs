//! The waiting gangs that have one scheduling signature. What stops one of them for certain stops them all, so a cycle
//! costs about the same whether a class has one gang or fifty thousand.

use std::sync::Arc;

use muster_api::{MakeRoom, Why};
use smallvec::SmallVec;

use super::requeue::Unschedulable;
use crate::model::EventLog;
use crate::order::Tier;
use crate::queued_gang::{Demand, PodSignature};
use crate::quota::Queues;

#[derive(Clone, Debug, Default)]
struct Message {
    why: Option<Why>,
    /// Names a protected borrower that the gangs could otherwise evict.
    protection: Option<String>,
    /// The event clock when `why` was worked out.
    at: u64,
    has_changed: bool,
}

#[derive(Clone, Debug)]
pub struct EquivalenceClass {
    pub demand: Arc<Demand>,
    /// Copies from `demand`, which every cycle reads for every class.
    pub pods: SmallVec<[(PodSignature, u32); 1]>,
    pub make_room: MakeRoom,
    pub has_additional_queues: bool,
    /// No gang of the class runs for a shorter time, in milliseconds, or has a higher priority.
    /// These bounds are not tightened when a gang leaves.
    pub shortest_run: i64,
    pub highest_priority: i32,
    /// How many of its gangs say `preempting`.
    pub preemptors: usize,
    /// The last round of victim searches in which one failed for this class, and the priority that it searched with.
    pub failed_search: Option<(u64, i32)>,
    pub(super) size: usize,
    /// With the event clock at the time.
    parked: Option<(Unschedulable, u64)>,
    /// With the `Queues::entitlement_version` that it holds for.
    tier: Option<(Tier, u64)>,
    wants_message: bool,
    message: Box<Message>,
}

impl EquivalenceClass {
    pub(super) fn new(demand: Arc<Demand>) -> Self {
        let signature = &demand.signature;
        Self {
            pods: signature
                .items
                .iter()
                .flat_map(|item| item.groups.iter().cloned())
                .collect(),
            make_room: signature.make_room,
            has_additional_queues: !signature.queues.additional.is_empty(),
            shortest_run: i64::MAX,
            highest_priority: i32::MIN,
            preemptors: 0,
            failed_search: None,
            size: 0,
            parked: None,
            tier: None,
            wants_message: false,
            message: Box::default(),
            demand,
        }
    }

    pub fn park(&mut self, reason: Unschedulable, events: &EventLog) {
        self.parked = Some((reason, events.clock()));
    }

    /// Why the class is parked, unless an event has made it due for another try.
    pub fn parked(&self, events: &EventLog) -> Option<Unschedulable> {
        let namespace = || self.demand.signature.namespace.clone();
        self.parked
            .filter(|(reason, at)| !reason.is_due_for_retry(events, *at, namespace))
            .map(|(reason, _)| reason)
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
                let Demand {
                    signature,
                    path,
                    request,
                    ..
                } = &*self.demand;
                self.tier
                    .insert((
                        Tier::of(
                            queues,
                            path.queue(),
                            queues.entitled(path, request),
                            signature.returning,
                        ),
                        version,
                    ))
                    .0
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

    pub fn set_protection(&mut self, message: Option<String>) {
        self.message.has_changed |= self.message.protection != message;
        self.message.protection = message;
    }

    pub(super) fn why(&self) -> Option<Why> {
        let mut why = self.message.why.clone()?;
        why.message.extend(
            self.message
                .protection
                .iter()
                .flat_map(|protection| ["; ", protection]),
        );
        Some(why)
    }

    pub(super) fn take_message_changed(&mut self) -> bool {
        std::mem::take(&mut self.message.has_changed)
    }
}
