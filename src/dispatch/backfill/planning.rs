//! Finds the wrappers that a gang must wait for.
//!
//! Running wrappers are assumed to end as predicted, or at their run timeouts. Those with neither are assumed to end
//! last, oldest first. A gang that is admitted meanwhile is either expected to end before the planned start, or keeps out
//! of the plan.

use rustc_hash::FxHashSet;

use crate::ledger::{Booking, Ledger, Victim};
use crate::model::End;
use crate::nodes::{NodeSnapshot, is_count_exact, place_gang};
use crate::queued_gang::TriedGang;
use crate::quota::Limit;
use crate::reservations::{Plan, ReservedResources};
use crate::snapshot::Snapshot;

/// A cycle reserves nodes for at most this many gangs that want the same kind of node. Later gangs reserve only limits.
pub const BACKFILL_DEPTH: usize = 16;

/// The same for a gang in one of so many flavors. They divide the depth, so that a cycle plans about as much as without them.
pub fn backfill_depth(flavors: usize) -> usize {
    const LEAST: usize = 4;
    (BACKFILL_DEPTH / flavors.max(1)).max(LEAST)
}

/// A gang that waits until a known time for a limit also counts on the nodes of this many wrappers that end earlier.
/// Without them, it would keep nodes idle that others could use until then.
const EARLIER_ENDS: usize = 64;

/// Removes the first wrappers to end that give back enough of each limit. Returns false if one can never be met.
fn remove_for_limits(snapshot: &mut Snapshot, removed: &mut FxHashSet<usize>) -> bool {
    for (index, need) in snapshot.needs().iter().enumerate() {
        let counts = |booking: &&Booking| !matches!(&need.limit, Limit::Quota(quota) if quota.namespace != booking.key.namespace);
        let mut ending = snapshot
            .ledger()
            .bookings()
            .ending(need.limit.queue())
            .filter(counts);
        while !snapshot.is_met(index) {
            let Some(booking) = ending.next().filter(|_| need.asked <= need.hard) else {
                return false;
            };
            if removed.insert(booking.slot) {
                snapshot.remove(Victim::whole(booking));
            }
        }
    }
    true
}

fn last_end(snapshot: &Snapshot) -> End {
    snapshot
        .victims()
        .iter()
        .map(|victim| victim.booking.end())
        .max()
        .unwrap_or(End::Now)
}

/// Removes wrappers in the order of their ends until the gang fits. Returns whether it does.
pub fn remove_first_to_end(snapshot: &mut Snapshot) -> bool {
    let mut removed = FxHashSet::default();
    if !remove_for_limits(snapshot, &mut removed) || snapshot.gang().is_none() {
        return snapshot.may_fit();
    }
    let ending = snapshot
        .ledger()
        .bookings()
        .ending(None)
        .filter(|booking| !removed.contains(&booking.slot));
    let (mut rest, last) = (ending.map(Victim::whole).peekable(), last_end(snapshot));
    let is_earlier = |victim: &Victim| matches!(last, End::By(_)) && victim.booking.end() <= last;
    std::iter::from_fn(|| rest.next_if(is_earlier))
        .take(EARLIER_ENDS)
        .for_each(|victim| snapshot.remove(victim));
    snapshot.remove_until_fit(rest)
}

/// Whether a gang's limits would have room once every wrapper that can end has ended.
pub fn limits_could_ever_be_met(ledger: &Ledger, tried: &TriedGang) -> bool {
    let alone = ReservedResources::default();
    let mut snapshot = Snapshot::of_limits(ledger, &tried.needs, &alone);
    tried.needs.iter().all(|need| need.asked <= need.hard)
        && remove_for_limits(&mut snapshot, &mut FxHashSet::default())
}

/// Whether each of a gang's task groups would have room on the nodes by then, and its groups can be packed together onto
/// empty nodes. Packing is a heuristic, so on nodes that are in use the answer would come and go with unrelated pods.
pub fn nodes_could_ever_fit(ledger: &Ledger, tried: &TriedGang) -> bool {
    let (gang, pools) = (&tried.queued.gang, &tried.spec.pools);
    let alone = ReservedResources::default();
    let mut snapshot = Snapshot::new(ledger, gang, pools, &[], &alone);
    let mut rest = ledger.bookings().ending(None);
    while !snapshot.may_fit() {
        let Some(booking) = rest.next() else {
            return false;
        };
        snapshot.remove(Victim::whole(booking));
    }
    let emptied = NodeSnapshot::emptied(ledger.nodes(), pools);
    is_count_exact(gang, &emptied) || place_gang(&emptied, gang).is_ok()
}

/// `None` if the gang never fits.
pub fn plan(mut snapshot: Snapshot) -> Option<Plan> {
    remove_first_to_end(&mut snapshot).then_some(())?;
    let last = last_end(&snapshot);
    // A wrapper without a run timeout may run for weeks, so the gang waits for none that it can do without.
    if last == End::Unknown {
        snapshot.put_back_unneeded(0..snapshot.victims().len());
    }
    Some(Plan {
        start: if let End::By(time) = last {
            Some(time)
        } else {
            None
        },
        ..snapshot.plan()?
    })
}
