//! What one limit gets back from several victims together.
//!
//! That is the sum of what each frees, except under a lending limit: once a victim's queue falls below its floor, the
//! queue keeps what the victim gives back.

use muster_api::Quantity;
use smallvec::SmallVec;

use super::state::Ledger;
use super::victim::Victim;
use crate::model::QueueId;
use crate::quota::Limit;

#[derive(Clone, Debug, Default)]
pub struct Freed {
    amount: Quantity,
    /// For each queue with a floor: what the victims give back in it, less what the queues below it keep of that.
    in_floors: Vec<(QueueId, Quantity)>,
}

impl Freed {
    /// `own_floors` is as in `Need`.
    pub fn by<'a>(
        ledger: &Ledger,
        limit: &Limit,
        own_floors: &[QueueId],
        victims: impl Iterator<Item = Victim<'a>>,
    ) -> Quantity {
        let mut freed = Self::default();
        victims.for_each(|victim| freed.count(ledger, limit, own_floors, victim, true));
        freed.amount
    }

    pub fn amount(&self) -> Quantity {
        self.amount
    }

    /// Counts a victim as gone, or as back again.
    pub fn count(
        &mut self,
        ledger: &Ledger,
        limit: &Limit,
        own_floors: &[QueueId],
        victim: Victim,
        is_gone: bool,
    ) {
        let change = if is_gone {
            Quantity::plus
        } else {
            Quantity::minus
        };
        let amount = victim.frees(limit, ledger.quotas());
        let Limit::Unlent(top, resource) = limit else {
            self.amount = change(self.amount, amount);
            return;
        };
        let (tree, lending) = (ledger.queues().tree(), ledger.queues().lending());
        let others = victim
            .booking
            .path
            .iter()
            .filter(|id| id != top && tree.is_within(*id, *top) && !own_floors.contains(id));
        let mut floors = SmallVec::<[_; 4]>::from_iter(
            others.filter_map(|id| Some((id, lending.above_floor(tree, id, resource)?))),
        );
        floors.sort_by_key(|(id, _)| std::cmp::Reverse(tree.depth(*id)));
        // By how much each of those queues keeps more, or less again.
        let mut kept = SmallVec::<[(QueueId, Quantity); 4]>::new();
        let reaching = |kept: &[(QueueId, Quantity)], id| {
            let below = kept.iter().filter(|(other, _)| tree.is_within(*other, id));
            below.fold(amount, |left, (_, kept)| left.minus(*kept))
        };
        for (id, above_floor) in floors {
            let known = self.in_floors.iter().position(|(other, _)| *other == id);
            let index = known.unwrap_or_else(|| {
                self.in_floors.push((id, Quantity::ZERO));
                self.in_floors.len() - 1
            });
            let before = self.in_floors[index].1;
            let after = change(before, reaching(&kept, id));
            self.in_floors[index].1 = after;
            let [less, more] =
                [before.min(after), before.max(after)].map(|given| given.minus(above_floor));
            kept.push((id, more.minus(less)));
        }
        self.amount = change(self.amount, reaching(&kept, *top));
    }
}
