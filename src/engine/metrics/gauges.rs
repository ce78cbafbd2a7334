//! The gauges, which are worked out afresh for each scrape, so that nothing which is gone leaves a series behind.

use std::sync::atomic::AtomicU64;

use muster_api::crd::Names;
use muster_api::{PODS, Quantity, State, Time, WrapperStatus};
use muster_dispatch::Queues;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::series::{LabelSet, label_set, queue_label, register, seconds};

type GaugeFamily = Family<LabelSet, Gauge<f64, AtomicU64>>;

#[derive(Default)]
pub struct Gauges {
    registry: Registry,
}

impl Gauges {
    fn family(&mut self, name: &str, help: &str) -> GaugeFamily {
        register(&mut self.registry, name, help, GaugeFamily::default())
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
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
        let usage = self.family(
            "queue_usage",
            "The amount that a queue and the queues below it hold. The queue root covers everything",
        );
        let max = self.family("queue_max", "The amount in a Queue's spec.max");
        let guaranteed = self.family(
            "queue_guaranteed",
            "The amount in a Queue's spec.guaranteed",
        );
        let max_running = self.family(
            "queue_max_running",
            "The value of a Queue's spec.maxRunning",
        );
        let capacity = self.family(
            "cluster_capacity",
            "The amount that all ready nodes offer together",
        );
        let number = |amount: Quantity| amount.milli() as f64 / 1000.0;
        for (resource, amount) in queues.capacity().iter() {
            capacity
                .get_or_create(&label_set([("resource", &resource)]))
                .set(number(amount));
        }
        for name in queues.names() {
            let set = |gauges: &GaugeFamily, resource: &str, amount| {
                gauges
                    .get_or_create(&label_set([("queue", &name), ("resource", &resource)]))
                    .set(number(amount));
            };
            let (used, spec) = (queues.usage(name), queues.valid_spec(name));
            let offered = used
                .iter()
                .map(|(resource, _)| resource)
                .filter(|r| !queues.capacity().get(r).is_zero());
            for resource in offered.chain(["cpu", "memory", PODS]) {
                set(&usage, resource, used.get(resource));
            }
            for (gauges, limits) in spec
                .iter()
                .flat_map(|spec| [(&max, &spec.max), (&guaranteed, &spec.guaranteed)])
            {
                for (resource, limit) in limits {
                    set(gauges, resource, *limit);
                    set(&usage, resource, used.get(resource));
                }
            }
            if let Some(limit) = spec.and_then(|spec| spec.max_running) {
                max_running
                    .get_or_create(&label_set([("queue", &name)]))
                    .set(limit.into());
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
