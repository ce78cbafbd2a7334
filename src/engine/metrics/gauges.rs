//! The gauges, which are worked out afresh for each scrape, so that nothing which is gone leaves a series behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;

use muster_api::crd::Names;
use muster_api::usage::{Account, Used};
use muster_api::{
    Flavor, PODS, Quantity, ResourceList, Resources, State, Time, WrapperStatus, split_flavor,
};
use muster_dialects::Measure;
use muster_dispatch::{Dispatcher, Queues};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::operators::OperatorMetrics;
use super::series::{LabelSet, label_set, queue_label, register, seconds};

type GaugeFamily = Family<LabelSet, Gauge<f64, AtomicU64>>;
type HourCounters = Family<LabelSet, Counter<f64, AtomicU64>>;

/// The gauges of queues' resources, or of their flavors' resources.
struct Amounts<'a> {
    usage: GaugeFamily,
    max: GaugeFamily,
    guaranteed: GaugeFamily,
    capacity: &'a Resources,
}

impl Amounts<'_> {
    /// `limits` are `max` and `guaranteed`.
    fn set(
        &self,
        labels: &LabelSet,
        used: &Resources,
        limits: Option<(&ResourceList, &ResourceList)>,
    ) {
        let set = |gauges: &GaugeFamily, resource: &str, amount: Quantity| {
            let labels = [labels.clone(), label_set([("resource", &resource)])].concat();
            gauges.get_or_create(&labels).set(amount.units());
        };
        let names = used.iter().map(|(resource, _)| resource);
        let offered = names.filter(|resource| !self.capacity.get(resource).is_zero());
        for resource in offered.chain(["cpu", "memory", PODS]) {
            set(&self.usage, resource, used.get(resource));
        }
        let lists = limits
            .into_iter()
            .flat_map(|(max, own)| [(&self.max, max), (&self.guaranteed, own)]);
        for (gauges, list) in lists {
            for (resource, limit) in list.iter().filter(|(name, _)| split_flavor(name).is_none()) {
                set(gauges, resource, *limit);
                set(&self.usage, resource, used.get(resource));
            }
        }
    }
}

#[derive(Default)]
pub struct Gauges {
    registry: Registry,
    pub(super) operators: OperatorMetrics,
}

impl Gauges {
    fn family(&mut self, name: &str, help: &str) -> GaugeFamily {
        register(&mut self.registry, name, help, GaugeFamily::default())
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn add_measures(&mut self, measures: impl Iterator<Item = Measure>) {
        measures.for_each(|measure| self.operators.add(measure));
    }

    fn flag(&mut self, name: &str, help: &str, value: bool) {
        register(&mut self.registry, name, help, Gauge::<i64>::default()).set(value.into());
    }

    /// What every replica says of itself.
    pub fn of_process<'a>(
        leads: bool,
        is_ready: bool,
        is_policy_in_force: bool,
        served: impl Iterator<Item = &'a Names>,
    ) -> Self {
        let mut gauges = Self::default();
        let build = gauges.family("build_info", "Always 1. The label gives Muster's version");
        build
            .get_or_create(&label_set([("version", &env!("CARGO_PKG_VERSION"))]))
            .set(1.0);
        gauges.flag(
            "leader",
            "Is 1 if this replica is the leader, and otherwise 0",
            leads,
        );
        gauges.flag(
            "ready",
            "Is 1 if this replica has filled its caches and is able to keep them current, and otherwise 0",
            is_ready,
        );
        gauges.flag(
            "admission_policy_in_force",
            "Is 1 if the admission policy covers every API that Muster serves, and otherwise 0",
            is_policy_in_force,
        );
        let apis = gauges.family("api_served", "Is 1 for each kind that Muster serves");
        served.for_each(|names| {
            _ = apis
                .get_or_create(&label_set([("api", &names.group_kind())]))
                .set(1.0)
        });
        gauges
    }

    pub fn count_queues(&mut self, queues: &Queues) {
        let amounts = Amounts {
            usage: self.family(
                "queue_usage",
                "The amount that a queue and the queues below it hold. The queue root covers everything",
            ),
            max: self.family("queue_max", "The amount in a Queue's spec.max"),
            guaranteed: self.family("queue_guaranteed", "The amount in a Queue's spec.guaranteed"),
            capacity: queues.capacity(),
        };
        let max_running = self.family(
            "queue_max_running",
            "The value of a Queue's spec.maxRunning",
        );
        let capacity = self.family(
            "cluster_capacity",
            "The amount that all ready nodes offer together",
        );
        for (resource, amount) in queues.capacity().of_flavor(None).iter() {
            capacity
                .get_or_create(&label_set([("resource", &resource)]))
                .set(amount.units());
        }
        for name in queues.names() {
            let (labels, spec) = (label_set([("queue", &name)]), queues.valid_spec(name));
            let limits = spec.map(|spec| (&spec.max, &spec.guaranteed));
            amounts.set(&labels, &queues.usage(name).of_flavor(None), limits);
            if let Some(limit) = spec.and_then(|spec| spec.max_running) {
                max_running.get_or_create(&labels).set(limit.into());
            }
        }
        self.count_flavors(queues);
    }

    fn count_flavors(&mut self, queues: &Queues) {
        let amounts = Amounts {
            usage: self.family(
                "flavor_usage",
                "The part of muster_queue_usage that is in one flavor",
            ),
            max: self.family("flavor_max", "The amount in the max of a Queue's flavor"),
            guaranteed: self.family(
                "flavor_guaranteed",
                "The amount in the guaranteed of a Queue's flavor",
            ),
            capacity: queues.capacity(),
        };
        let out_of_stock = self.family(
            "flavor_out_of_stock",
            "Is 1 while a flavor is tried last because work that was admitted in it got no nodes, and otherwise 0",
        );
        let listed = |queue| {
            queues
                .valid_spec(queue)
                .into_iter()
                .flat_map(|spec| &spec.flavors)
        };
        let known = queues.names().into_iter().flat_map(listed);
        for flavor in BTreeSet::from_iter(known.map(|flavor| flavor.name.as_str())) {
            out_of_stock
                .get_or_create(&label_set([("flavor", &flavor)]))
                .set(queues.out_of_stock_until(flavor).map_or(0.0, |_| 1.0));
            for queue in queues.names() {
                let used = queues.usage(queue).of_flavor(Some(flavor));
                if !used.is_empty() || queues.effective_spec(queue).flavors.get(flavor).is_some() {
                    let own = listed(queue).find(|own: &&Flavor| own.name == flavor);
                    let labels = label_set([("queue", &queue), ("flavor", &flavor)]);
                    amounts.set(&labels, &used, own.map(|own| (&own.max, &own.guaranteed)));
                }
            }
        }
    }

    /// `counted` is what each account has used under this leader.
    pub fn count_usage(
        &mut self,
        dispatcher: &Dispatcher,
        counted: &BTreeMap<Account, Used>,
        now: Time,
    ) {
        let queues = dispatcher.queues();
        let mut counters =
            |name, help| register(&mut self.registry, name, help, HourCounters::default());
        let all = counters(
            "resource_hours",
            "Resource-hours: the amounts that work has held, times the hours for which it held them",
        );
        let lost = counters(
            "lost_resource_hours",
            "The resource-hours whose work was lost to eviction",
        );
        for (account, used) in counted {
            let offered = used
                .hours
                .iter()
                .chain(used.lost.iter())
                .map(|(resource, _)| resource);
            for resource in
                BTreeSet::from_iter(offered.filter(|name| !queues.capacity().get(name).is_zero()))
            {
                let labels = label_set([
                    ("flavor", &account.flavor),
                    ("queue", &queue_label(queues, &account.queue)),
                    ("resource", &resource),
                    ("user", &account.user),
                ]);
                all.get_or_create(&labels).inc_by(used.hours.get(resource));
                lost.get_or_create(&labels).inc_by(used.lost.get(resource));
            }
        }
        let most = self.family("queue_budget_hours", "The hours in a Queue's spec.budget");
        let spent = self.family(
            "queue_budget_used_hours",
            "The hours that count against a Queue's budget now",
        );
        for (queue, budget, used) in dispatcher.budgets(now) {
            for (resource, hours) in &budget.hours {
                let labels = label_set([("queue", queue), ("resource", resource)]);
                most.get_or_create(&labels).set(hours.units());
                spent.get_or_create(&labels).set(used.get(resource));
            }
        }
    }

    pub fn count_wrappers<'a>(
        &mut self,
        queues: &Queues,
        records: impl Iterator<Item = (&'a Names, &'a WrapperStatus)>,
        now: Time,
    ) {
        let states = self.family(
            "wrappers",
            "The number of wrappers of every dialect. Each counts only in its own queue",
        );
        let waiting = self.family(
            "waiting_wrappers",
            "The number of Pending wrappers, by the reason for which they wait",
        );
        let longest = self.family(
            "longest_wait_seconds",
            "The longest time that any wrapper which is Pending now has waited",
        );
        for (names, record) in records {
            let (queue, state) = (
                ("queue", &queue_label(queues, &record.queue) as _),
                format!("{:?}", record.state),
            );
            states
                .get_or_create(&label_set([
                    ("api", &names.group_kind()),
                    queue,
                    ("state", &state),
                ]))
                .inc();
            if record.state == State::Pending {
                waiting
                    .get_or_create(&label_set([queue, ("reason", &record.reason)]))
                    .inc();
                let longest = longest.get_or_create(&label_set([queue]));
                longest.set(longest.get().max(seconds(now - record.since)));
            }
        }
    }
}
