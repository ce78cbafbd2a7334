//! What a gang has the right to evict: lower priorities in its own queue, and borrowers while it is within a guarantee.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use muster_api::{Quantity, Resources, Time};
use muster_workload::view::Key;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::preemptor::Preemptor;
use super::protection::{Cause, protected_until};
use crate::ledger::{Booking, Ledger, Victim, distinct};
use crate::model::{End, QueueId};
use crate::quota::QueuePath;
use crate::reservations::Reservations;

/// How a wrapper borrows from the preemptor.
#[derive(Clone, Copy)]
struct Loan {
    /// One of the borrower's queues. It and each ancestor below `lender` must be above its guarantee.
    queue: QueueId,
    /// The nearest ancestor that the borrower and the preemptor share.
    lender: QueueId,
}

/// Compared field by field. Less important victims go first, whatever else an order of candidates looks at.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Importance {
    /// Extra pods go before whole gangs.
    is_whole_gang: bool,
    /// The depth at which the victim's queue branches off the preemptor's path. Distant borrowers go first, because a
    /// near one could otherwise reclaim from a distant one in turn.
    nearness: usize,
    priority: i32,
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub victim: Victim<'a>,
    /// For an extra pod: its task group, and how many extra pods that group has.
    extra: Option<(usize, usize)>,
    loan: Option<Loan>,
    /// Until when the victim cannot be evicted, if that is still to come, and why.
    pub protected_until: Option<(Time, Cause)>,
    pub importance: Importance,
    /// When the victim started, or last wrote a checkpoint.
    pub since: Time,
}

/// The victims that preemptors other than this one have chosen, with whether their records say Preempting.
fn chosen_by_others<'a>(
    ledger: &'a Ledger,
    reservations: &Reservations,
    preemptor: Option<&Key>,
) -> impl Iterator<Item = (Victim<'a>, bool)> {
    reservations
        .claims()
        .filter(move |other| Some(&other.gang.key) != preemptor)
        .flat_map(|other| {
            let victims = other.claim().into_iter().flat_map(|claim| &claim.victims);
            victims
                .filter_map(|victim| victim.find(ledger.bookings()))
                .map(|victim| (victim, other.gang.pending.preempting))
        })
}

/// What is on its way out, or is about to be evicted for another preemptor. Its room costs no further eviction.
pub fn leaving<'a>(
    ledger: &'a Ledger,
    reservations: &Reservations,
    preemptor: Option<&Key>,
) -> Vec<Victim<'a>> {
    let chosen = chosen_by_others(ledger, reservations, preemptor);
    let mut leaving =
        Vec::from_iter(chosen.filter_map(|(victim, is_stored)| is_stored.then_some(victim)));
    for booking in ledger
        .bookings()
        .stopping()
        .filter(|booking| !booking.summary.is_undeletable)
    {
        let pods = booking.request.pods().filter(|pod| {
            pod.is_ungated() && (pod.deleted.is_some() || booking.shrunk.contains_key(&pod.uid))
        });
        // The room of a stopping member stays booked for its replacement, so only extra pods free any.
        let pods = pods.take(booking.summary.extra_pods).map(|pod| Victim {
            booking,
            pod: Some(pod),
        });
        if booking.end() == End::Now {
            leaving.push(Victim::whole(booking))
        } else {
            leaving.extend(pods)
        }
    }
    leaving.sort_by_key(Victim::sort_key);
    leaving.dedup_by_key(|victim| victim.sort_key());
    leaving
}

/// Takes candidates one by one, and refuses each that would put a group below its minimum, or whose queue is back
/// within its guarantee by then.
#[derive(Clone)]
pub struct VictimTally<'a> {
    ledger: &'a Ledger,
    /// What no longer counts toward each queue's usage.
    discounts: FxHashMap<QueueId, Resources>,
    /// By slot: what the extra pods taken so far add up to, and how many there are of each task group.
    taken: FxHashMap<usize, (Resources, FxHashMap<usize, usize>)>,
}

impl<'a> VictimTally<'a> {
    pub fn new(ledger: &'a Ledger, leaving: &[Victim]) -> Self {
        let mut tally = Self {
            ledger,
            discounts: FxHashMap::default(),
            taken: FxHashMap::default(),
        };
        let tentative = ledger.bookings().tentative().map(Victim::whole);
        distinct(leaving)
            .chain(tentative)
            .for_each(|victim| tally.discount(victim.booking, &victim.amounts()));
        tally
    }

    fn discount(&mut self, booking: &Booking, amounts: &Resources) {
        booking
            .path
            .iter()
            .for_each(|queue| self.discounts.entry(queue).or_default().add(amounts));
    }

    /// True for a lower priority of the preemptor's own queue, and for a borrower that is still above its guarantee.
    fn is_still_evictable(&self, Candidate { victim, loan, .. }: &Candidate) -> bool {
        let (tree, guarantees) = (
            self.ledger.queues().tree(),
            self.ledger.queues().guarantees(),
        );
        loan.iter()
            .flat_map(|loan| {
                tree.lineage(loan.queue)
                    .take_while(|queue| *queue != loan.lender)
            })
            .all(|queue| {
                let discount = self.discounts.get(&queue);
                let usage = |resource: &str| {
                    tree.usage(queue)
                        .get(resource)
                        .minus(discount.map_or(Quantity::ZERO, |d| d.get(resource)))
                };
                guarantees.is_within(
                    tree,
                    (queue, queue),
                    victim.booking.path.queue(),
                    &victim.amounts(),
                    usage,
                ) != Some(true)
            })
    }

    pub fn take(&mut self, candidate: &Candidate) -> bool {
        if !self.is_still_evictable(candidate) {
            return false;
        }
        let (amounts, counts) = self.taken.entry(candidate.victim.booking.slot).or_default();
        let more = match candidate
            .extra
            .map(|(group, extra)| (counts.entry(group).or_default(), extra))
        {
            Some((taken, extra)) if *taken >= extra => return false,
            Some((taken, _)) => {
                *taken += 1;
                candidate.victim.amounts().into_owned()
            }
            None => candidate.victim.amounts().beyond(amounts),
        };
        amounts.add(&more);
        self.discount(candidate.victim.booking, &more);
        true
    }
}

/// One preemptor's rights against other wrappers.
pub struct CandidateFinder<'a, 'p> {
    ledger: &'a Ledger,
    reservations: &'p Reservations,
    preemptor: &'p Preemptor<'p>,
    /// Sorted.
    leaving: &'p [Victim<'a>],
    /// What other gangs have chosen. It may yet be spared, so it is neither counted on nor chosen again.
    chosen: Vec<Victim<'a>>,
    tally: &'p VictimTally<'a>,
    now: Time,
    /// The answers of `is_entitled_below`.
    entitlements: FxHashMap<(QueueId, QueueId), Option<bool>>,
}

impl<'a, 'p> CandidateFinder<'a, 'p> {
    pub fn new(
        ledger: &'a Ledger,
        reservations: &'p Reservations,
        preemptor: &'p Preemptor<'p>,
        (leaving, tally): (&'p [Victim<'a>], &'p VictimTally<'a>),
        now: Time,
    ) -> Self {
        let chosen = chosen_by_others(ledger, reservations, Some(preemptor.key))
            .map(|(victim, _)| victim)
            .collect();
        Self {
            ledger,
            reservations,
            preemptor,
            leaving,
            chosen,
            tally,
            now,
            entitlements: FxHashMap::default(),
        }
    }

    /// Whether the preemptor is within the guarantee of `top`, or of a queue between `top` and `ours`. The second matters
    /// when a sibling borrows part of the guarantee, and queues outside `top` the rest.
    fn is_entitled_below(&mut self, ours: QueueId, top: QueueId) -> Option<bool> {
        let (tree, guarantees) = (
            self.ledger.queues().tree(),
            self.ledger.queues().guarantees(),
        );
        let Preemptor {
            key,
            path,
            request,
            is_charged,
            ..
        } = self.preemptor;
        let claims = self
            .reservations
            .claims()
            .filter(|other| other.gang.key != **key)
            .map(|other| &other.gang.demand);
        let is_within = |queue: QueueId| {
            let coming = claims
                .clone()
                .filter(|other| other.path.contains(queue))
                .map(|other| &other.request);
            let all = coming
                .chain([tree.usage(queue)])
                .chain(Some(*request).filter(|_| !is_charged));
            let usage = |resource: &str| {
                all.clone()
                    .map(|amounts| amounts.get(resource))
                    .fold(Quantity::ZERO, Quantity::plus)
            };
            guarantees.is_within(tree, (queue, top), path.queue(), request, usage)
        };
        let below = || {
            tree.lineage(ours)
                .take_while(|queue| Some(*queue) != tree.parent(top))
        };
        *self
            .entitlements
            .entry((ours, top))
            .or_insert_with(|| below().map(is_within).max()?)
    }

    /// How a wrapper in these queues would borrow from the preemptor. Each can be charged to several queues, so every pair is
    /// compared. The preemptor must be within its guarantee wherever their paths split, or the two could reclaim from each
    /// other through different pairs.
    fn loan(&mut self, theirs: &QueuePath) -> Option<Loan> {
        let (tree, path, mut loan) = (self.ledger.queues().tree(), self.preemptor.path, None);
        for (&ours, &queue) in path
            .charged()
            .iter()
            .flat_map(|ours| theirs.charged().iter().map(move |queue| (ours, queue)))
        {
            let Some(lender) = tree
                .lineage(queue)
                .find(|ancestor| tree.is_within(ours, *ancestor))
            else {
                continue;
            };
            let child_toward = |id| {
                tree.lineage(id)
                    .find(|child| tree.parent(*child) == Some(lender))
            };
            let Some(top) = child_toward(ours) else {
                continue;
            };
            // A queue that both are charged to does not set them apart.
            let is_shared = theirs.contains(top)
                || child_toward(queue).is_some_and(|their_top| path.contains(their_top));
            // Work in a parent that is also charged to one of its children is judged by that child's guarantee.
            let has_child = || {
                theirs
                    .charged()
                    .iter()
                    .any(|other| *other != queue && tree.is_within(*other, queue))
            };
            if is_shared || (queue == lender && has_child()) {
                continue;
            }
            let may_reclaim = tree.effective(ours).reclaims()
                && tree.depth(lender) < self.preemptor.reclaim_depth;
            match self.is_entitled_below(ours, top) {
                Some(false) => return None,
                Some(true) if may_reclaim => loan = loan.or(Some(Loan { queue, lender })),
                _ => {}
            }
        }
        loan
    }

    fn is_taken(&self, victim: &Victim) -> bool {
        self.leaving
            .binary_search_by_key(&victim.sort_key(), Victim::sort_key)
            .is_ok()
            || self
                .chosen
                .iter()
                .any(|other| other.sort_key() == victim.sort_key())
    }

    /// What the preemptor may evict of a booking, if that were the first thing evicted.
    pub fn candidates(&mut self, booking: &'a Booking) -> SmallVec<[Candidate<'a>; 1]> {
        let (tree, path, victim, mut candidates) = (
            self.ledger.queues().tree(),
            self.preemptor.path,
            Victim::whole(booking),
            SmallVec::new(),
        );
        let capped = |path: &QueuePath, priority: i32| {
            priority.min(
                tree.effective(path.queue())
                    .max_priority
                    .unwrap_or(i32::MAX),
            )
        };
        let priority = capped(&booking.path, booking.summary.priority);
        let is_lower = booking.path == *path && priority < capped(path, self.preemptor.priority);
        let loan = (self.preemptor.reclaim_depth > 0)
            .then(|| self.loan(&booking.path))
            .flatten();
        if !booking.summary.can_be_victim || (loan.is_none() && !is_lower) || self.is_taken(&victim)
        {
            return candidates;
        }
        let importance = Importance {
            is_whole_gang: true,
            nearness: loan.map_or(usize::MAX, |loan| tree.depth(loan.lender)),
            priority,
        };
        let whole = Candidate {
            victim,
            extra: None,
            loan,
            protected_until: None,
            importance,
            since: booking.request.unsaved_since(),
        };
        for (index, group) in booking
            .request
            .gang
            .groups()
            .enumerate()
            .take_while(|_| booking.summary.extra_pods > 0)
        {
            let pods = group.active_pods().map(|pod| {
                (
                    Victim {
                        booking,
                        pod: Some(pod),
                    },
                    pod.created,
                )
            });
            let pods = Vec::from_iter(pods.filter(|(pod, _)| !self.is_taken(pod)));
            let (extra, importance) = (
                pods.len().saturating_sub(group.count as usize),
                Importance {
                    is_whole_gang: false,
                    ..importance
                },
            );
            let youngest_first = pods.into_iter().rev().take_while(|_| extra > 0);
            candidates.extend(youngest_first.map(|(victim, since)| Candidate {
                victim,
                extra: Some((index, extra)),
                importance,
                since,
                ..whole
            }));
        }
        if !is_lower
            || path
                .charged()
                .iter()
                .any(|queue| tree.effective(*queue).evicts_lower())
        {
            let protected_until = protected_until(
                self.ledger,
                booking,
                self.preemptor,
                loan.is_some(),
                self.now,
            );
            candidates.push(Candidate {
                protected_until,
                ..whole
            });
        }
        candidates.retain(|candidate| self.tally.is_still_evictable(candidate));
        candidates
    }

    /// The candidates of the first `most` bookings that have any, or `None` if there are no more than that. Bookings with
    /// extra pods come first, then those of distant queues, of low priority, and the youngest.
    pub fn first_candidates(
        &mut self,
        bookings: &[&'a Booking],
        most: usize,
    ) -> Option<Vec<Candidate<'a>>> {
        (bookings.len() > most).then_some(())?;
        let order = |(index, Booking { path, summary, .. }): (usize, &&Booking)| {
            let shared_queues = path
                .iter()
                .filter(|queue| self.preemptor.path.contains(*queue))
                .count();
            Reverse((
                summary.extra_pods == 0,
                shared_queues,
                summary.priority,
                Reverse(summary.admitted),
                index,
            ))
        };
        let mut ordered = BinaryHeap::from_iter(bookings.iter().enumerate().map(order));
        let mut each = std::iter::from_fn(|| ordered.pop())
            .map(|Reverse((.., index))| bookings[index])
            .map(|booking| self.candidates(booking))
            .filter(|candidates| !candidates.is_empty());
        let first = each.by_ref().take(most).flatten().collect();
        each.next().map(|_| first)
    }
}
