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
        let build = gauges.family("build_info", "Muster's version");
        build
            .get_or_create(&label_set([("version", &env!("CARGO_PKG_VERSION"))]))
            .set(1.0);
        gauges.flag(
            "leader",
            "Whether this replica is the one that writes",
            leads,
        );
        gauges.flag(
            "ready",
            "Whether its caches are filled and may be kept so",
            is_ready,
        );
        gauges.flag(
            "admission_policy_in_force",
            "Whether the admission policy covers all that it serves",
            is_policy_in_force,
        );
        let apis = gauges.family("api_served", "The APIs that it serves");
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
            "What a queue and those below it hold, in cores, bytes or units",
        );
        let max = self.family("queue_max", "A queue's max");
        let guaranteed = self.family("queue_guaranteed", "A queue's guarantee");
        let max_running = self.family("queue_max_running", "A queue's maxRunning");
        let capacity = self.family("cluster_capacity", "What all ready nodes offer");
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
        let states = self.family("wrappers", "Wrappers that exist, by their own queue");
        let waiting = self.family(
            "waiting_wrappers",
            "Pending wrappers, by what they wait for",
        );
        let longest = self.family(
            "longest_wait_seconds",
            "How long the longest-waiting wrapper has been in line",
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
