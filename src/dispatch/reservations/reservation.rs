//! The room that one waiting gang keeps, and which gangs must leave it free.

use std::sync::Arc;

use muster_api::Time;

use super::plan::{Plan, ReservedResources};
use crate::ledger::{Ledger, VictimId};
use crate::model::QueueId;
use crate::queued_gang::QueuedGang;
use crate::quota::QueueTree;

/// A preemptor's claim on the room of its victims. Once its wrapper's record says Preempting, it lasts between cycles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreemptionClaim {
    /// The victims that are chosen and not evicted yet.
    pub victims: Vec<VictimId>,
    /// Set once the victims are evicted. It is higher than that of every claim that had evicted before.
    pub eviction_order: Option<u64>,
    /// The free room that was reserved for earlier gangs when the victims were chosen. The preemptor leaves it free.
    pub reserved_for_others: ReservedResources,
    /// What the plan leaves to other gangs, as `Plan::new` needs it.
    pub ahead: ReservedResources,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// The reservation of a queue's first gang.
    Backfill,
    /// The same, made early for the sake of guaranteed gangs of its own queue, which are tried before that gang. It
    /// binds only those, and is dropped when its gang is tried.
    Provisional,
    Claim(Box<PreemptionClaim>),
}

/// The gangs that a reservation lets pass, because holding them up would keep room idle for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum YieldsTo {
    #[default]
    Nobody,
    /// Gangs of its own queue that are within a guarantee.
    Guaranteed,
    All,
}

/// What a plan with nodes was made from. It tells a later cycle whether to plan again.
#[derive(Clone, Debug)]
pub struct PlanBasis {
    /// The event clock, and `Nodes::pod_moves`, at the time.
    pub event_clock: u64,
    pub pod_moves: u64,
    /// What the plan left to earlier gangs.
    pub ahead: ReservedResources,
}

impl PlanBasis {
    pub fn new(ledger: &Ledger, ahead: ReservedResources) -> Self {
        Self {
            event_clock: ledger.events().clock(),
            pod_moves: ledger.nodes().pod_moves(),
            ahead,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reservation {
    /// The variant that the room is for.
    pub gang: Arc<QueuedGang>,
    pub kind: Kind,
    pub plan: Plan,
    /// The gang is beyond `BACKFILL_DEPTH`, so its plan has no nodes.
    pub is_quota_only: bool,
    /// `None` for a plan without nodes.
    pub basis: Option<PlanBasis>,
    /// When the gang first had a reservation. Its queue's patience counts from then.
    pub since: Time,

    pub is_overdue: bool,
    /// The gang is within a guarantee.
    pub is_entitled: bool,
    pub yields: YieldsTo,
    /// Since when the gang has waited only for guaranteed work that passed it.
    pub overtaken_since: Option<Time>,
}

impl Reservation {
    pub fn new(gang: Arc<QueuedGang>, kind: Kind, plan: Plan, since: Time) -> Self {
        let yields = YieldsTo::Nobody;
        Self {
            gang,
            kind,
            plan,
            is_quota_only: false,
            basis: None,
            since,

            is_overdue: false,
            is_entitled: false,
            yields,
            overtaken_since: None,
        }
    }

    pub fn claim(&self) -> Option<&PreemptionClaim> {
        if let Kind::Claim(claim) = &self.kind {
            Some(claim)
        } else {
            None
        }
    }

    /// Whether this is the empty claim of a gang whose record says Preempting, as after a restart. Its flavor is not known.
    pub fn is_restored_claim(&self) -> bool {
        self.claim()
            .is_some_and(|claim| claim.eviction_order.is_none())
            && self.plan == Plan::default()
    }

    /// Whether a later gang in `queue` must leave this room free. `entitled` are the queues whose guarantee covers that
    /// gang. A guarantee sets it apart from other queues only: that of an ancestor of both does not.
    pub fn binds(&self, tree: &QueueTree, queue: QueueId, entitled: &[QueueId]) -> bool {
        match (&self.kind, self.yields) {
            (Kind::Claim(_), _) => true,
            (_, YieldsTo::All) => false,
            (_, yields) if self.gang.queue() == queue => {
                yields == YieldsTo::Nobody || entitled.is_empty()
            }
            (Kind::Provisional, _) => false,
            (Kind::Backfill, _) => entitled
                .iter()
                .all(|guaranteed| tree.is_within(self.gang.queue(), *guaranteed)),
        }
    }
}
