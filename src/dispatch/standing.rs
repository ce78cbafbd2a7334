//! The tier of a gang that may have several variants, and which of them it may use in that tier.
//!
//! A guarantee in one flavor moves a gang ahead of other queues. In that early turn the gang may borrow another flavor
//! only if no other queue's work waits for it. It gets a second turn in the lowest tier, in which all flavors are open.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::order::Tier;
use crate::queued_gang::Demand;
use crate::quota::Queues;

/// Whether a variant is open to its gang in an early turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Open,
    IfUnwanted,
    Closed,
}

/// Indexes into `Demand::variants`.
pub type Variants = SmallVec<[usize; 4]>;

#[derive(Clone, Debug)]
pub struct Standing {
    /// Leaving `Overdue` aside.
    pub tier: Tier,
    /// For each variant: the tier that it would have alone, and its access.
    pub variants: SmallVec<[(Tier, Access); 2]>,
}

pub fn is_out_of_stock(queues: &Queues, variant: &Demand) -> bool {
    let flavor = variant.flavor.as_ref();
    flavor.is_some_and(|flavor| queues.out_of_stock_until(flavor).is_some())
}

/// A gang's variants in the order in which they are tried.
pub fn in_order(queues: &Queues, demand: &Arc<Demand>) -> Variants {
    let variants = demand.variants();
    let mut order = Variants::from_iter(0..variants.len());
    order.sort_by_key(|index| is_out_of_stock(queues, &variants[*index]));
    order
}

impl Standing {
    pub fn of(queues: &Queues, demand: &Arc<Demand>) -> Self {
        let (variants, is_returning) = (demand.variants(), demand.signature.returning);
        let alone = |variant: &Demand| {
            let entitled = queues.entitled(&variant.path, &variant.request);
            Tier::of(queues, variant.path.queue(), entitled, is_returning)
        };
        if let [only] = variants {
            let tier = alone(only);
            return Self {
                tier,
                variants: smallvec::smallvec![(tier, Access::Open)],
            };
        }
        // A flavor that is out of stock earns no early turn, or the gang would take it before the others.
        let has_stock = variants
            .iter()
            .any(|variant| !is_out_of_stock(queues, variant));
        let access = |variant: &Arc<Demand>| {
            let tier = alone(variant);
            let access = match tier {
                _ if has_stock && is_out_of_stock(queues, variant) => Access::Closed,
                Tier::Guaranteed(_) => Access::Open,
                _ if variant.is_last_flavor() => Access::Open,
                _ => Access::IfUnwanted,
            };
            (tier, access)
        };
        let each = SmallVec::from_iter(variants.iter().map(access));
        let usable = || {
            variants
                .iter()
                .zip(&each)
                .filter(|(_, (_, access))| *access != Access::Closed)
        };
        // A guarantee in another flavor must not help a returning gang to keep borrowed room.
        let last = usable().find(|(variant, _)| variant.is_last_flavor());
        let deciding = last.or_else(|| usable().max_by_key(|(_, (tier, _))| *tier));
        Self {
            tier: deciding.map_or(Tier::Ordinary, |(_, (tier, _))| *tier),
            variants: each,
        }
    }
}
