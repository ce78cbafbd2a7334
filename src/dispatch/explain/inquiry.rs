//! All that stands between one waiting gang and its start, for `muster why`.
//!
//! A remedy is found by trying it: the changed gang goes through a real cycle, on a copy of the scheduler.
//!
//! The answers about limits and nodes are for one flavor: at first that in which the gang is nearest to starting.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use muster_api::{Reason, Resources, Span, Time, Why};
use muster_workload::view::{Key, Uid};
use smol_str::SmolStr;

use super::forecast::{Forecast, shown_rank};
use crate::backfill::remove_first_to_end;
use crate::ledger::{Booking, Ledger, Victim};
use crate::model::{End, Gang, PendingGang, TaskGroupBooking};
use crate::nodes::{NodeSnapshot, PodToPlace, is_suitable, nodes_with_room, place, place_gang};
use crate::order::{Order, Place, Tier};
use crate::quota::{Choices, EffectiveQueueSpec, Limit, Need};
use crate::reservations::ReservedResources;
use crate::scheduler::{Scheduler, by_flavor};
use crate::snapshot::Snapshot;
use crate::standing::Standing;

/// How many pods of one task group the nodes can take.
pub struct GroupFit<'a> {
    pub group: &'a TaskGroupBooking,
    /// `None` if an elastic pool or a back end places them.
    pub room: Option<usize>,
    pub fit_error: Option<Why>,
}

/// A wrapper that holds some of what the gang is short of.
pub struct Holder {
    pub key: Key,
    pub holds: Resources,
    pub end: End,
    /// It is among the first wrappers whose ends make the room.
    pub is_awaited: bool,
}

/// Each of these, alone, would have the gang admitted now.
#[derive(Default)]
pub struct Remedies<'a> {
    /// The gang's largest task group, with only so many pods.
    pub smaller: Option<(&'a TaskGroupBooking, u32)>,
    pub run: Option<Span>,
    pub priority: Option<i32>,
}

#[derive(Clone)]
pub struct Inquiry<'a> {
    pub key: &'a Key,
    pub pending: &'a PendingGang,
    /// Without a flavor. Given even where `pending` has no gang.
    pub gang: &'a Gang,
    /// `None` if the gang runs without a flavor.
    choices: Option<Rc<Choices>>,
    /// An index into `Choices::gangs`.
    choice: usize,
    now: Time,
    scheduler: &'a Scheduler,
    spec: Arc<EffectiveQueueSpec>,
    /// The scheduler after one cycle, with the reservations and messages that only a cycle makes.
    planned: Rc<OnceCell<Scheduler>>,
}

impl<'a> Inquiry<'a> {
    pub(crate) fn new(
        scheduler: &'a Scheduler,
        key: &'a Key,
        pending: &'a PendingGang,
        gang: &'a Gang,
        now: Time,
    ) -> Self {
        let spec = scheduler
            .ledger()
            .queues()
            .effective_spec(&pending.queues.queue);
        let first = Self {
            key,
            pending,
            gang,
            choices: spec.flavors.choices(pending, gang).map(Rc::new),
            choice: 0,
            now,
            scheduler,
            spec,
            planned: Rc::default(),
        };
        let nearest = first.flavors().into_iter().min_by_key(Self::distance);
        nearest.unwrap_or(first)
    }

    /// Whether the gang could never run in this flavor, whether it lacks room there now, and whether that is out of stock.
    fn distance(&self) -> (bool, bool, bool) {
        let needs = self.needs();
        let stock = self
            .flavor()
            .and_then(|flavor| self.ledger().queues().out_of_stock_until(flavor));
        (
            needs.iter().any(|need| need.asked > need.hard)
                || self.fit_error_when_empty().is_some(),
            !needs.iter().all(Need::is_met_now)
                || place_gang(&self.nodes(), self.flavored()).is_err(),
            stock.is_some_and(|until| until > self.now),
        )
    }

    fn chosen(&self) -> Option<&(SmolStr, Gang)> {
        self.choices.as_ref()?.gangs.get(self.choice)
    }

    /// The flavor that the answers about limits and nodes are for.
    pub fn flavor(&self) -> Option<&str> {
        Some(&self.chosen()?.0)
    }

    /// The gang as it would run in that flavor.
    fn flavored(&self) -> &Gang {
        self.chosen().map_or(self.gang, |(_, gang)| gang)
    }

    /// The same inquiry for each flavor that the gang can use, in its order. Empty if it runs without a flavor.
    pub fn flavors(&self) -> Vec<Self> {
        let count = self
            .choices
            .as_ref()
            .map_or(0, |choices| choices.gangs.len());
        (0..count)
            .map(|choice| Self {
                choice,
                ..self.clone()
            })
            .collect()
    }

    /// The flavors that the gang accepts and cannot use, each with the cause.
    pub fn passed_over(&self) -> &[(SmolStr, String)] {
        self.choices
            .as_ref()
            .map_or(&[], |choices| &choices.passed_over)
    }

    fn planned(&self) -> &Scheduler {
        self.planned.get_or_init(|| {
            let mut planned = self.scheduler.clone();
            planned.cycle(self.now);
            planned
        })
    }

    fn ledger(&self) -> &'a Ledger {
        self.scheduler.ledger()
    }

    fn nodes(&self) -> NodeSnapshot<'_> {
        NodeSnapshot::new(self.ledger().nodes(), &self.spec.pools)
    }

    /// Whether the next cycle would admit the gang.
    pub fn is_admitted(&self) -> bool {
        self.planned().pending().get(self.key).is_none()
    }

    /// What the next cycle would tell the gang.
    pub fn why(&self) -> Option<Why> {
        self.planned().why(self.key)
    }

    pub fn needs(&self) -> Vec<Need> {
        let (tree, quotas) = (self.ledger().queues().tree(), self.ledger().quotas());
        let of_queues = self.ledger().queues().needs(
            &tree.known_path(&self.pending.queues),
            &self.gang.request().charged_in(self.flavor()),
            true,
        );
        of_queues
            .into_iter()
            .chain(quotas.needs(&self.key.namespace, self.gang))
            .collect()
    }

    /// The name of the queue or ResourceQuota that a need is of.
    pub fn limit_name<'n>(&'n self, need: &'n Need) -> &'n str {
        match &need.limit {
            Limit::Max(queue, _) | Limit::Unlent(queue, _) | Limit::MaxRunning(queue) => {
                self.ledger().queues().tree().name(*queue)
            }
            Limit::Quota(quota) => &quota.name,
        }
    }

    pub fn quota_refusal(&self) -> Option<Why> {
        self.ledger()
            .quotas()
            .check_room(&self.key.namespace, self.gang)
            .err()
    }

    pub fn groups(&self) -> Vec<GroupFit<'a>> {
        // Groups that fit one by one may not fit together.
        let (nodes, together) = (
            self.nodes(),
            place_gang(&self.nodes(), self.flavored()).err(),
        );
        let fit = |(group, flavored): (&'a TaskGroupBooking, &TaskGroupBooking)| {
            if let Some(failure) = together
                .as_ref()
                .filter(|failure| std::ptr::eq(failure.wanted.group, flavored))
            {
                return GroupFit {
                    group,
                    room: Some(failure.placed),
                    fit_error: Some(failure.why(&nodes)),
                };
            }
            let (pod, count) = (
                PodToPlace::new(nodes.nodes, &flavored.requirements),
                group.count as usize,
            );
            let found = place(&nodes, &pod, count, None).nodes;
            let all = || {
                nodes_with_room(&nodes, &pod)
                    .map(|(_, room)| room)
                    .fold(0, usize::saturating_add)
            };
            let room = if found.len() < count {
                found.len()
            } else {
                all()
            };
            GroupFit {
                group,
                room: (!found.contains(&None)).then_some(room),
                fit_error: None,
            }
        };
        self.gang
            .groups()
            .zip(self.flavored().groups())
            .filter(|(group, _)| group.count > 0)
            .map(fit)
            .collect()
    }

    fn pods_without_room(&self) -> Vec<PodToPlace<'_>> {
        let flavored = self.flavored().groups().filter(|group| group.count > 0);
        let short = self
            .groups()
            .into_iter()
            .zip(flavored)
            .filter(|(fit, _)| fit.room.is_some_and(|room| room < fit.group.count as usize));
        short
            .map(|(_, group)| PodToPlace::new(self.ledger().nodes(), &group.requirements))
            .collect()
    }

    /// Why the gang would not fit the nodes even if they were empty.
    pub fn fit_error_when_empty(&self) -> Option<Why> {
        let nodes = NodeSnapshot::emptied(self.ledger().nodes(), &self.spec.pools);
        if self.choices.is_some() && self.chosen().is_none() {
            let causes = self.passed_over().iter().map(|(name, cause)| (name, cause));
            return Some(Why::new(Reason::NoSuitableNode, by_flavor(causes)));
        }
        Some(place_gang(&nodes, self.flavored()).err()?.why(&nodes))
    }

    /// Those that are awaited first, and then by their ends.
    pub fn holders(&self) -> Vec<Holder> {
        let (ledger, needs, pods, alone) = (
            self.ledger(),
            self.needs(),
            self.pods_without_room(),
            ReservedResources::default(),
        );
        let mut snapshot = Snapshot::new(ledger, self.flavored(), &self.spec.pools, &needs, &alone);
        let could_fit = remove_first_to_end(&mut snapshot);
        snapshot.put_back_unneeded(
            0..if could_fit {
                snapshot.victims().len()
            } else {
                0
            },
        );
        let is_wanted = |id| {
            self.nodes()
                .view(id)
                .is_some_and(|view| pods.iter().any(|pod| is_suitable(pod, &view)))
        };
        let is_in_the_way = |booking: &&Booking| {
            needs.iter().any(|need| {
                !need.is_met_now()
                    && !Victim::whole(booking)
                        .frees(&need.limit, ledger.quotas())
                        .is_zero()
            }) || booking.on_nodes.iter().any(|(id, _)| is_wanted(*id))
        };
        let holder = |booking: &Booking| Holder {
            key: booking.key.clone(),
            holds: booking.charged.of_flavor(None),
            end: booking
                .predicted_end()
                .map_or(booking.end(), |_| booking.request.end),
            is_awaited: could_fit
                && snapshot
                    .victims()
                    .iter()
                    .any(|victim| victim.booking.slot == booking.slot),
        };
        let mut holders =
            Vec::from_iter(ledger.bookings().iter().filter(is_in_the_way).map(holder));
        holders.sort_by_key(|holder| (!holder.is_awaited, holder.end, holder.key.clone()));
        holders
    }

    /// For each node that suits a task group which lacks room: the resources of which it has least, counted in pods.
    pub fn scarce(&self) -> BTreeMap<SmolStr, Resources> {
        let mut scarce = BTreeMap::<_, Resources>::new();
        for pod in self.pods_without_room() {
            for view in self.nodes().views().filter(|view| is_suitable(&pod, view)) {
                let rooms = Vec::from_iter(
                    pod.request
                        .iter()
                        .map(|(column, asked)| view.free(*column) / asked),
                );
                let request = pod.info.node_requests();
                let limiting = request
                    .iter()
                    .zip(&rooms)
                    .filter(|(_, room)| Some(*room) == rooms.iter().min());
                scarce
                    .entry(view.info.name.clone())
                    .or_default()
                    .raise_to(&limiting.map(|(asked, _)| asked).collect());
            }
        }
        scarce
    }

    /// The pods that some booking has. Those of an inherited object are among them, though they lack a wrapper's labels.
    pub fn charged_pods(&self) -> BTreeSet<&'a Uid> {
        self.ledger()
            .bookings()
            .iter()
            .flat_map(|booking| booking.request.pods())
            .map(|pod| &pod.uid)
            .collect()
    }

    /// The gangs before this one in its own queue, best first, then those of other queues whose reservations go first.
    pub fn ahead(&self) -> Vec<Key> {
        // Turns are given as a cycle begins.
        let mut lined_up = self.scheduler.clone();
        lined_up.update_lines(self.now);
        let pending = lined_up.pending().get(self.key).unwrap_or(self.pending);
        let (queue, own) = (
            &pending.queues.queue,
            shown_rank(&lined_up, self.key, pending, self.now),
        );
        let in_queue = lined_up
            .pending()
            .iter()
            .filter(|(_, other)| other.queues.queue == *queue);
        let mut before = Vec::from_iter(
            in_queue
                .filter(|(key, _)| !lined_up.is_held(key))
                .map(|(key, other)| shown_rank(&lined_up, key, other, self.now))
                .filter(|rank| *rank > own),
        );
        before.sort_unstable_by_key(|rank| Reverse(*rank));
        let order = |key: &Key| {
            let (queues, queued, own) = (
                self.planned().ledger().queues(),
                self.planned().pending().queued(key)?,
                self.planned().reservation(key),
            );
            let tier = Standing::of(queues, &queued.demand).tier;
            let tier = if own.is_some_and(|own| own.is_overdue) {
                tier.max(Tier::Overdue)
            } else {
                tier
            };
            let rank = shown_rank(self.planned(), key, &queued.pending, self.now);
            let order = Order::new(
                queues,
                queued.queue(),
                tier,
                Place::from(rank),
                own.map(|own| own.since),
                |queue| queues.cached_share(queue),
            );
            Some(order)
        };
        let others = self
            .planned()
            .reservations()
            .iter()
            .map(|other| &other.gang)
            .filter(|other| other.pending.queues.queue != *queue);
        let reserving = others
            .map(|other| &other.key)
            .filter(|key| order(self.key).is_some_and(|own| order(key) > Some(own)));
        before
            .into_iter()
            .map(|rank| rank.key)
            .chain(reserving)
            .cloned()
            .collect()
    }

    pub fn start(&self) -> Option<Time> {
        let mut forecast = Forecast::default();
        forecast.update(self.planned(), self.now, usize::MAX);
        forecast.start(self.key)
    }

    fn is_admitted_if(&self, change: impl FnOnce(&mut PendingGang)) -> bool {
        let (mut copy, mut pending) = (self.planned().clone(), self.pending.clone());
        change(&mut pending);
        copy.set_pending(self.key, Some(pending));
        copy.cycle(self.now)
            .iter()
            .any(|decision| decision.admitted() == Some(self.key))
    }

    fn smaller(&self) -> Option<(&'a TaskGroupBooking, u32)> {
        let largest = self.gang.groups().max_by_key(|group| group.count)?;
        let (mut fits, mut too_many) = (0, largest.count);
        while fits + 1 < too_many {
            let (middle, mut gang) = ((fits + too_many) / 2, self.gang.clone());
            let groups = gang.items.iter_mut().flat_map(|item| &mut item.groups);
            groups
                .filter(|group| group.name == largest.name)
                .for_each(|group| group.count = middle);
            (fits, too_many) = if self.is_admitted_if(|pending| pending.gang = Some(Arc::new(gang)))
            {
                (middle, too_many)
            } else {
                (fits, middle)
            };
        }
        (fits > 0).then_some((largest, fits))
    }

    pub fn remedies(&self) -> Remedies<'a> {
        if self.is_admitted() || self.pending.gang.is_none() {
            return Remedies::default();
        }
        let others = self
            .planned()
            .reservations()
            .iter()
            .filter(|other| other.gang.key != *self.key);
        // A tenth of the time until a planned start is left for the user to make the change.
        let gaps = others
            .filter_map(|other| Some((other.plan.start? - self.now).as_millis() * 9 / 10_000));
        let runs = BTreeSet::from_iter(
            gaps.map(|gap| Span::seconds(if gap < 120 { gap } else { gap - gap % 60 })),
        );
        let in_queue = self
            .planned()
            .pending()
            .iter()
            .filter(|(_, other)| other.queues.queue == self.pending.queues.queue);
        let top = in_queue
            .map(|(_, other)| other.sort_key.priority.saturating_add(1))
            .max();
        Remedies {
            smaller: self.smaller(),
            run: runs.into_iter().rfind(|run| {
                *run > Span::ZERO && self.is_admitted_if(|pending| pending.run = Some(*run))
            }),
            priority: top
                .filter(|top| self.is_admitted_if(|pending| pending.sort_key.priority = *top)),
        }
    }
}
