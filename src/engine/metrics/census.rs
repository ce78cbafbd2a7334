//! The gauges, which are worked out afresh for each scrape, so that nothing which is gone leaves a series behind.

use std::sync::atomic::AtomicU64;

use muster_api::crd::Names;
use muster_api::{PODS, Quantity, State, Time, WrapperStatus};
use muster_dispatch::Queues;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, add, labels, queue_label, seconds};

type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

#[derive(Default)]
pub struct Census {
    pub(super) registry: Registry,
}

impl Census {
    fn gauges(&mut self, name: &str, help: &str) -> Gauges {
        add(&mut self.registry, name, help, Gauges::default())
    }

    fn flag(&mut self, name: &str, help: &str, value: bool) {
        add(&mut self.registry, name, help, Gauge::<i64>::default()).set(value.into());
    }

    /// What every replica says of itself.
    pub fn of_process<'a>(
        leads: bool,
        is_ready: bool,
        is_guarded: bool,
        served: impl Iterator<Item = &'a Names>,
    ) -> Self {
        let mut census = Self::default();
        let build = census.gauges("build_info", "Muster's version");
        build.get_or_create(&labels([("version", &env!("CARGO_PKG_VERSION"))])).set(1.0);
        census.flag("leader", "Whether this replica is the one that writes", leads);
        census.flag("ready", "Whether its caches are filled and may be kept so", is_ready);
        census.flag("admission_policy_in_force", "Whether the admission policy covers all that it serves", is_guarded);
        let apis = census.gauges("api_served", "The APIs that it serves");
        served.for_each(|names| _ = apis.get_or_create(&labels([("api", &names.group_kind())])).set(1.0));
        census
    }

    pub fn count_queues(&mut self, queues: &Queues) {
        let usage = self.gauges("queue_usage", "What a queue and those below it hold, in cores, bytes or units");
        let max = self.gauges("queue_max", "A queue's max");
        let guaranteed = self.gauges("queue_guaranteed", "A queue's guarantee");
        let max_running = self.gauges("queue_max_running", "A queue's maxRunning");
        let capacity = self.gauges("cluster_capacity", "What all ready nodes offer");
        let number = |amount: Quantity| amount.milli() as f64 / 1000.0;
        for (resource, amount) in queues.capacity().iter() {
            capacity.get_or_create(&labels([("resource", &resource)])).set(number(amount));
        }
        for name in queues.names() {
            let set = |gauges: &Gauges, resource: &str, amount| {
                gauges.get_or_create(&labels([("queue", &name), ("resource", &resource)])).set(number(amount));
            };
            let (used, spec) = (queues.usage(name), queues.valid_spec(name));
            let offered = used.iter().map(|(resource, _)| resource).filter(|r| !queues.capacity().get(r).is_zero());
            for resource in offered.chain(["cpu", "memory", PODS]) {
                set(&usage, resource, used.get(resource));
            }
            for (gauges, limits) in spec.iter().flat_map(|spec| [(&max, &spec.max), (&guaranteed, &spec.guaranteed)]) {
                for (resource, limit) in limits {
                    set(gauges, resource, *limit);
                    set(&usage, resource, used.get(resource));
                }
            }
            if let Some(limit) = spec.and_then(|spec| spec.max_running) {
                max_running.get_or_create(&labels([("queue", &name)])).set(limit.into());
            }
        }
    }

    pub fn count_wrappers<'a>(
        &mut self,
        queues: &Queues,
        records: impl Iterator<Item = (&'a Names, &'a WrapperStatus)>,
        now: Time,
    ) {
        let states = self.gauges("wrappers", "Wrappers that exist, by their own queue");
        let waiting = self.gauges("waiting_wrappers", "Pending wrappers, by what they wait for");
        let longest = self.gauges("longest_wait_seconds", "How long the longest-waiting wrapper has been in line");
        for (names, record) in records {
            let (queue, state) = (("queue", &queue_label(queues, &record.queue) as _), format!("{:?}", record.state));
            states.get_or_create(&labels([("api", &names.group_kind()), queue, ("state", &state)])).inc();
            if record.state == State::Pending {
                waiting.get_or_create(&labels([queue, ("reason", &record.reason)])).inc();
                let longest = longest.get_or_create(&labels([queue]));
                longest.set(longest.get().max(seconds(now - record.since)));
            }
        }
    }
}
