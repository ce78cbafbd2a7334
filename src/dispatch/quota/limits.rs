//! A queue's `max` and `maxRunning`, lending limits and a ResourceQuota's keys, in one form. Plans treat them all alike.

use std::sync::Arc;

use muster_api::{Quantity, ResourceList, Resources, describe_resource};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::model::QueueId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit {
    /// A queue's `max` for a resource.
    Max(QueueId, SmolStr),
    MaxRunning(QueueId),
    /// What a queue can have of a resource, by its `max` or for the root by the ready nodes. What lending limits below it
    /// keep for other queues counts as used.
    Unlent(QueueId, SmolStr),
    Quota(Arc<QuotaKey>),
}

/// One key of a ResourceQuota's `hard`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaKey {
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub key: SmolStr,
}

impl Limit {
    pub fn queue(&self) -> Option<QueueId> {
        match self {
            Self::Max(queue, _) | Self::Unlent(queue, _) | Self::MaxRunning(queue) => Some(*queue),
            Self::Quota(_) => None,
        }
    }
}

/// What a gang asks of one limit.
#[derive(Clone, Debug)]
pub struct Need {
    pub limit: Limit,
    pub asked: Quantity,
    pub used: Quantity,
    pub hard: Quantity,
    /// For `Limit::Unlent`: the gang's own queues that have a lending limit. They keep nothing from it.
    pub own_floors: Vec<QueueId>,
}

pub type Needs = SmallVec<[Need; 2]>;

impl Need {
    /// Whether the limit has room for the gang, if others take `reserved` more and give `freed` back.
    pub fn is_met(&self, reserved: Quantity, freed: Quantity) -> bool {
        self.used.minus(freed).plus(reserved).plus(self.asked) <= self.hard
    }

    pub fn is_met_now(&self) -> bool {
        self.is_met(Quantity::ZERO, Quantity::ZERO)
    }
}

/// Describes every limit that `request` would pass. `None` if it passes none.
pub fn shortfalls(
    limits: &ResourceList,
    request: &Resources,
    used: impl Fn(&str) -> Quantity,
) -> Option<String> {
    let short = |(name, asked): (&str, Quantity)| {
        let (limit, used) = (*limits.get(name)?, used(name));
        let (free, short) = (limit.minus(used), used.plus(asked).minus(limit));
        let never = if asked > limit {
            ", which is more than the limit itself"
        } else {
            ""
        };
        (!short.is_zero()).then(|| {
            let name = describe_resource(name);
            format!("{name} is short by {short} ({asked} asked{never}; {free} free of {limit})")
        })
    };
    Some(
        request
            .iter()
            .filter_map(short)
            .collect::<Vec<_>>()
            .join("; "),
    )
    .filter(|message| !message.is_empty())
}
