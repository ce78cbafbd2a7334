//! Whether limits and nodes have room for a gang, once some wrappers are gone.

use muster_api::Quantity;

use crate::ledger::{Booking, Ledger, Victim, loads_of};
use crate::model::{End, QueueId};
use crate::nodes::{GangPlacement, NodeSnapshot, ShortGroup, place_gang};
use crate::queued_gang::TriedGang;
use crate::quota::{Limit, Need};
use crate::reservations::ReservedResources;

pub(super) fn sum<'a>(all: impl IntoIterator<Item = &'a ReservedResources>) -> ReservedResources {
    let mut sum = ReservedResources::default();
    all.into_iter().for_each(|one| sum.add(one));
    sum
}

/// For a lending limit, this counts afresh what the other queues would keep, from the bookings that stay.
pub(super) fn freed(ledger: &Ledger, need: &Need, gone: &[&Booking]) -> Quantity {
    let Limit::Unlent(top, resource) = &need.limit else {
        let each = gone
            .iter()
            .map(|booking| Victim::whole(booking).frees(&need.limit, ledger.quotas()));
        return each.fold(Quantity::ZERO, Quantity::plus);
    };
    let held = |gone: &[&Booking]| {
        let stay = ledger
            .bookings()
            .iter()
            .filter(|booking| gone.iter().all(|other| other.key != booking.key));
        let stay = Vec::from_iter(stay);
        usage_of(&stay, *top, resource).plus(kept_below(ledger, &stay, *top, need, resource))
    };
    assert_eq!(held(&[]), need.used, "the kept amounts have drifted");
    need.used.minus(held(gone))
}

fn usage_of(bookings: &[&Booking], queue: QueueId, resource: &str) -> Quantity {
    let charged = bookings
        .iter()
        .filter(|booking| booking.path.contains(queue));
    charged
        .map(|booking| booking.charged.get(resource))
        .fold(Quantity::ZERO, Quantity::plus)
}

fn kept_below(
    ledger: &Ledger,
    bookings: &[&Booking],
    queue: QueueId,
    need: &Need,
    resource: &str,
) -> Quantity {
    let (queues, tree) = (ledger.queues(), ledger.queues().tree());
    let kept = |child: QueueId| {
        let limit = tree
            .valid_spec(child)
            .and_then(|spec| spec.charged_lending_limit().remove(resource));
        let guarantee = queues.guarantees().lendable(child).get(resource);
        let floor = limit
            .filter(|_| !need.own_floors.contains(&child))
            .map_or(Quantity::ZERO, |limit| guarantee.minus(limit));
        floor
            .minus(usage_of(bookings, child, resource))
            .max(kept_below(ledger, bookings, child, need, resource))
    };
    let children = tree
        .ids()
        .filter(|child| tree.parent(*child) == Some(queue));
    children.map(kept).fold(Quantity::ZERO, Quantity::plus)
}

pub(super) fn could_ever_fit(ledger: &Ledger, tried: &TriedGang) -> bool {
    let ending = Vec::from_iter(
        ledger
            .bookings()
            .iter()
            .filter(|booking| booking.end() != End::Never),
    );
    let removed = loads_of(
        &Vec::from_iter(ending.iter().copied().map(Victim::whole)),
        ledger.nodes(),
    );
    let (gang, nodes) = (
        &tried.queued.gang,
        NodeSnapshot::new(ledger.nodes(), &tried.spec.pools),
    );
    fit(ledger, tried, &ReservedResources::default(), &ending, false).is_some()
        && ShortGroup::find(
            &NodeSnapshot {
                removed: Some(&removed),
                ..nodes
            },
            gang,
        )
        .is_none()
        && place_gang(&NodeSnapshot::emptied(nodes.nodes, nodes.pools), gang).is_ok()
}

/// Where a gang would run beside what is reserved, if these bookings were gone.
pub(super) fn fit(
    ledger: &Ledger,
    tried: &TriedGang,
    reserved: &ReservedResources,
    gone: &[&Booking],
    with_nodes: bool,
) -> Option<GangPlacement> {
    tried
        .needs
        .iter()
        .all(|need| need.is_met(reserved.of(&need.limit), freed(ledger, need, gone)))
        .then_some(())?;
    let removed = loads_of(
        &Vec::from_iter(gone.iter().copied().map(Victim::whole)),
        ledger.nodes(),
    );
    let nodes = NodeSnapshot {
        removed: Some(&removed),
        reserved: Some(&reserved.nodes),
        ..NodeSnapshot::new(ledger.nodes(), &tried.spec.pools)
    };
    if with_nodes {
        place_gang(&nodes, &tried.queued.gang).ok()
    } else {
        Some(GangPlacement::default())
    }
}
