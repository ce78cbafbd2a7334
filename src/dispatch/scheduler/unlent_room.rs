//! Quick upper bounds on the room that lending limits leave to a gang, of all that its queue tree can have.
//!
//! Nearly every start and end changes that room, as it does the room on the nodes. So no event retries the parked queues
//! for it, and each cycle checks their gangs against these bounds instead.

use std::rc::Rc;

use muster_api::{Quantity, Resources};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::fit_cache::{ReservationSet, longest_passing_run};
use super::state::CycleState;
use crate::ledger::{Ledger, Victim};
use crate::model::QueueId;
use crate::pending::{NO_RUN_FITS, UNLIMITED_RUN};
use crate::preemption::leaving;
use crate::quota::Limit;

/// One for each of `LentResources::names`.
pub type Amounts = SmallVec<[Quantity; 2]>;

/// The resources of which other queues' lending limits can keep some from one queue.
#[derive(Clone, Debug)]
pub struct LentResources {
    queue: QueueId,
    root: QueueId,
    names: Vec<SmolStr>,
    /// What each of the queue's own possible victims holds, with its priority.
    victims: Vec<(i32, Amounts)>,
}

impl LentResources {
    /// `None` if there are none. The answer holds until a Queue, a node or a booking of this queue changes.
    pub fn of(ledger: &Ledger, queue: QueueId) -> Option<Box<Self>> {
        let (queues, bookings) = (ledger.queues(), ledger.bookings());
        let (tree, lending) = (queues.tree(), queues.lending());
        let root = tree.lineage(queue).last()?;
        let names = lending.kept_by_others(tree, root, queue);
        let mut lent = (!names.is_empty()).then(|| Self {
            queue,
            root,
            names,
            victims: Vec::new(),
        })?;
        for (priority, slot) in bookings.victims_in(queue, tree.effective(queue).evicts_lower()) {
            let held = lent.amounts(&Victim::whole(bookings.at(slot)).amounts());
            lent.victims.push((priority, held));
        }
        Some(Box::new(lent))
    }

    pub fn amounts(&self, all: &Resources) -> Amounts {
        self.names.iter().map(|name| all.get(name)).collect()
    }
}

/// What other gangs take of one resource, as a gang sees it that must respect some reservations.
struct Taken {
    hard: Quantity,
    /// With all that lending limits keep.
    used: Quantity,
    /// For each of those reservations, in the order of their starts: the longest run that passes it, and what it and the
    /// earlier ones keep.
    reserved: Vec<(i64, Quantity)>,
    /// What the reservations keep that are not claims, and all that the claims will take.
    by_backfill: Quantity,
    claimed: Quantity,
    /// What is on its way out.
    leaving: Quantity,
}

impl Taken {
    fn new(
        state: &CycleState,
        lent: &LentResources,
        name: &SmolStr,
        binding: ReservationSet,
    ) -> Option<Self> {
        let (ledger, limit) = (&*state.ledger, Limit::Unlent(lent.root, name.clone()));
        let (hard, used) = ledger.queues().unlent(lent.root, lent.queue, name)?;
        let all = state.reservations.with_nodes();
        let mut binding = Vec::from_iter(
            all.filter_map(|(number, other)| binding.contains(number).then_some(other)),
        );
        binding.sort_by_key(|other| other.plan.start);
        let reserved = binding.iter().scan(Quantity::ZERO, |kept, other| {
            *kept = kept.plus(other.plan.kept.of(&limit));
            Some((longest_passing_run([*other].into_iter(), state.now), *kept))
        });
        let backfill = binding.iter().filter(|other| other.claim().is_none());
        let leaving = leaving(ledger, &state.reservations, None);
        Some(Self {
            hard,
            used,
            reserved: reserved.collect(),
            by_backfill: sum(backfill.map(|other| other.plan.kept.of(&limit))),
            claimed: sum(state
                .reservations
                .claims()
                .map(|other| other.plan.total.of(&limit))),
            leaving: sum(leaving.iter().map(|it| it.frees(&limit, ledger.quotas()))),
        })
    }
}

/// One resource, for one queue.
struct Room {
    taken: Rc<Taken>,
    /// What is kept for the queue and its ancestors. Its gangs can always have that much.
    own: Quantity,
}

impl Room {
    fn free(&self, freed: Quantity) -> Quantity {
        self.taken
            .hard
            .plus(self.own)
            .plus(freed)
            .minus(self.taken.used)
    }

    fn longest_run(&self, asked: Quantity) -> i64 {
        let (free, reserved) = (self.free(Quantity::ZERO), &self.taken.reserved);
        if asked <= self.own {
            UNLIMITED_RUN
        } else if asked > free {
            NO_RUN_FITS
        } else {
            let harmless = reserved.partition_point(|(_, kept)| kept.plus(asked) <= free);
            reserved
                .get(harmless)
                .map_or(UNLIMITED_RUN, |(run, _)| *run)
        }
    }

    fn may_suffice(&self, asked: Quantity, freed: Quantity) -> bool {
        let Taken {
            by_backfill,
            claimed,
            leaving,
            ..
        } = *self.taken;
        let reserved = by_backfill.min(self.free(Quantity::ZERO));
        asked <= self.own || asked.plus(reserved).plus(claimed) <= self.free(freed.plus(leaving))
    }
}

fn sum(amounts: impl Iterator<Item = Quantity>) -> Quantity {
    amounts.fold(Quantity::ZERO, Quantity::plus)
}

/// The room for one queue's gangs that have the same reservations to respect. `None` stands for no limit.
#[derive(Default)]
pub struct Rooms(SmallVec<[Option<Room>; 2]>);

impl Rooms {
    fn each(&self, asked: &Amounts) -> impl Iterator<Item = (usize, &Room, Quantity)> {
        let pairs = self.0.iter().zip(asked).enumerate();
        pairs.filter_map(|(index, (room, asked))| Some((index, room.as_ref()?, *asked)))
    }

    /// The longest run, in milliseconds, with which a gang that asks for this may start. Negative if it cannot.
    pub fn longest_run(&self, asked: &Amounts) -> i64 {
        let each = self
            .each(asked)
            .map(|(_, room, asked)| room.longest_run(asked));
        each.fold(UNLIMITED_RUN, i64::min)
    }

    /// False only if the queue's own wrappers below this priority are sure to hold too little.
    pub fn may_suffice(&self, asked: &Amounts, lent: &LentResources, priority: i32) -> bool {
        self.each(asked).all(|(index, room, asked)| {
            let lower = lent.victims.iter().filter(|(theirs, _)| *theirs < priority);
            room.may_suffice(asked, sum(lower.map(|(_, held)| held[index])))
        })
    }
}

/// It lasts for one cycle.
#[derive(Default)]
pub struct UnlentRoom {
    known: FxHashMap<(QueueId, SmolStr, ReservationSet), Option<Rc<Taken>>>,
    /// The event clock and the `Reservations::with_nodes_version` that `known` holds for.
    versions: (u64, usize),
}

impl UnlentRoom {
    /// For a queue without elastic pools.
    pub fn rooms(
        &mut self,
        state: &CycleState,
        lent: &LentResources,
        binding: ReservationSet,
    ) -> Rooms {
        let queues = state.ledger.queues();
        let versions = (
            state.ledger.events().clock(),
            state.reservations.with_nodes_version(),
        );
        if std::mem::replace(&mut self.versions, versions) != versions {
            self.known.clear();
        }
        let room = |name: &SmolStr| {
            let known = self.known.entry((lent.root, name.clone(), binding));
            let count = || Taken::new(state, lent, name, binding).map(Rc::new);
            Some(Room {
                taken: known.or_insert_with(count).clone()?,
                own: queues.lending().kept_for(queues.tree(), lent.queue, name),
            })
        };
        Rooms(lent.names.iter().map(room).collect())
    }
}
