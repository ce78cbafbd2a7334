//! Quick upper bounds on the room that lending limits leave to a gang, of all that its queue tree can have.
//!
//! Nearly every start and end changes that room, as it does the room on the nodes. So no event retries the parked queues
//! for it, and each cycle checks their gangs against these bounds instead.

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

/// One resource, for a gang that must respect some reservations.
#[derive(Clone, Copy)]
struct Room {
    hard: Quantity,
    /// With what other queues keep.
    used: Quantity,
    /// What is kept for the gang's own queues. It can always have that much.
    own: Quantity,
    reserved: Quantity,
    longest_passing_run: i64,
    /// The parts of `reserved` that are not claims, and all that the claims will take.
    reserved_by_backfill: Quantity,
    claimed: Quantity,
    /// What is on its way out.
    leaving: Quantity,
}

impl Room {
    fn new(
        state: &CycleState,
        lent: &LentResources,
        name: &SmolStr,
        binding: ReservationSet,
    ) -> Option<Self> {
        let (ledger, limit) = (&*state.ledger, Limit::Unlent(lent.root, name.clone()));
        let (hard, used) = ledger.queues().unlent(lent.root, lent.queue, name)?;
        let binding = state
            .reservations
            .with_nodes()
            .filter_map(|(number, other)| binding.contains(number).then_some(other));
        let keeping = binding.filter(|other| !other.plan.kept.of(&limit).is_zero());
        let backfill = keeping.clone().filter(|other| other.claim().is_none());
        let leaving = leaving(ledger, &state.reservations, None);
        Some(Self {
            hard,
            used,
            own: Quantity::ZERO,
            reserved: sum(keeping.clone().map(|other| other.plan.kept.of(&limit))),
            longest_passing_run: longest_passing_run(keeping, state.now),
            reserved_by_backfill: sum(backfill.map(|other| other.plan.kept.of(&limit))),
            claimed: sum(state
                .reservations
                .claims()
                .map(|other| other.plan.total.of(&limit))),
            leaving: sum(leaving.iter().map(|it| it.frees(&limit, ledger.quotas()))),
        })
    }

    fn has(&self, asked: Quantity, reserved: Quantity, freed: Quantity) -> bool {
        asked <= self.own || self.used.plus(reserved).plus(asked) <= self.hard.plus(freed)
    }
}

fn sum(amounts: impl Iterator<Item = Quantity>) -> Quantity {
    amounts.fold(Quantity::ZERO, Quantity::plus)
}

/// The room for one queue's gangs that have the same reservations to respect. `None` stands for no limit.
#[derive(Clone, Default)]
pub struct Rooms(Vec<Option<Room>>);

impl Rooms {
    fn each(&self, asked: &Amounts) -> impl Iterator<Item = (usize, &Room, Quantity)> {
        let pairs = self.0.iter().zip(asked).enumerate();
        pairs.filter_map(|(index, (room, asked))| Some((index, room.as_ref()?, *asked)))
    }

    /// The longest run, in milliseconds, with which a gang that asks for this may start. Negative if it cannot.
    pub fn longest_run(&self, asked: &Amounts) -> i64 {
        let of_resource = |(_, room, asked): (_, &Room, _)| match Quantity::ZERO {
            none if room.has(asked, room.reserved, none) => UNLIMITED_RUN,
            none if room.has(asked, none, none) => room.longest_passing_run,
            _ => NO_RUN_FITS,
        };
        self.each(asked)
            .map(of_resource)
            .fold(UNLIMITED_RUN, i64::min)
    }

    /// False only if the queue's own wrappers below this priority are sure to hold too little.
    pub fn may_suffice(&self, asked: &Amounts, lent: &LentResources, priority: i32) -> bool {
        self.each(asked).all(|(index, room, asked)| {
            let lower = lent.victims.iter().filter(|(theirs, _)| *theirs < priority);
            let freed = sum(lower.map(|(_, held)| held[index])).plus(room.leaving);
            let reserved = room.reserved_by_backfill.min(room.hard.minus(room.used));
            room.has(asked, reserved.plus(room.claimed), freed)
        })
    }
}

/// It lasts for one cycle.
#[derive(Default)]
pub struct UnlentRoom {
    /// As for a queue for which nothing is kept.
    known: FxHashMap<(QueueId, SmolStr, ReservationSet), Option<Room>>,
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
            let shared = (*known.or_insert_with(|| Room::new(state, lent, name, binding)))?;
            let own = queues.lending().kept_for(queues.tree(), lent.queue, name);
            Some(Room {
                used: shared.used.minus(own),
                own,
                ..shared
            })
        };
        Rooms(lent.names.iter().map(room).collect())
    }
}
