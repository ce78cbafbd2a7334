//! Prometheus metrics. `docs/monitoring.md` lists them.
//!
//! No tenant chooses a label's value: a queue is named only if it exists, and a resource only if a node or a Queue
//! names it.

mod census;
#[cfg(test)]
mod tests;

use muster_api::crd::Names;
use muster_api::{Labelled, Reason, Span, State, Time, WrapperStatus};
use muster_dialects::spark::{ROLE_LABEL, Role};
use muster_dispatch::Queues;
use muster_workload::view::{Phase, Pod};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub use self::census::Census;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// What is counted as it happens.
pub struct Metrics {
    registry: Registry,
    admissions: Counters,
    waits: Histograms,
    starts: Histograms,
    attempts: Counters,
    evictions: Counters,
    finished: Counters,
    applications: Counters,
    executors: Counters,
    requests: Counters,
    watch_errors: Counters,
    pub events_dropped: Counter,
    pub cycles: Histogram,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("muster_{name}"), help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &dyn ToString); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_string())).collect()
}

fn seconds(span: Span) -> f64 {
    span.as_millis() as f64 / 1000.0
}

fn queue_label<'a>(queues: &Queues, name: &'a str) -> &'a str {
    if queues.exists(name) { name } else { "unknown" }
}

/// From a second to three days.
fn long_buckets() -> Histogram {
    Histogram::new(exponential_buckets(1.0, 4.0, 10))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let mut counters = |name, help| add(&mut registry, name, help, Counters::default());
        let admissions = counters("admissions", "Attempts that were admitted");
        let attempts = counters("attempts_ended", "Attempts that ended");
        let evictions = counters("evictions", "Attempts that ended by preemption, a drain or a lost node");
        let finished = counters("wrappers_finished", "Wrappers that became Completed or Failed");
        let applications = counters("spark_applications", "Spark applications that finished");
        let executors = counters("spark_executors", "Spark executors that ended");
        let requests = counters("api_requests", "Requests to the API server, apart from watches and the lease");
        let watch_errors = counters("watch_errors", "Lists and watches that failed");
        let mut long = |name, help| add(&mut registry, name, help, Histograms::new_with_constructor(long_buckets));
        let waits = long("wait_seconds", "Time in line before an admission");
        let starts = long("start_seconds", "Time from an admission until the gang's pods were up");
        let events_dropped = add(&mut registry, "events_dropped", "Events shed under load", Counter::default());
        let cycles = Histogram::new(exponential_buckets(0.000_25, 4.0, 9));
        let cycles = add(&mut registry, "cycle_seconds", "Time to decide all that follows from some events", cycles);
        Self {
            registry,
            admissions,
            waits,
            starts,
            attempts,
            evictions,
            finished,
            applications,
            executors,
            requests,
            watch_errors,
            events_dropped,
            cycles,
        }
    }
}

impl Metrics {
    /// A wrapper's stored record has changed.
    pub fn record_changed(&self, names: &Names, queues: &Queues, before: &WrapperStatus, after: &WrapperStatus) {
        let (queue, reason) = (("queue", &queue_label(queues, &after.queue) as _), ("reason", &after.reason as _));
        let since = |start: Time| seconds(after.since - start);
        if after.attempt > before.attempt {
            self.admissions.get_or_create(&labels([queue])).inc();
            self.waits.get_or_create(&labels([queue])).observe(since(before.since));
        }
        if before.state == State::Starting && matches!(after.state, State::Running | State::RunningHoldCompletion) {
            self.starts.get_or_create(&labels([queue])).observe(since(before.since));
        }
        if before.state.is_active() && !after.state.is_active() {
            self.attempts.get_or_create(&labels([queue, reason])).inc();
            if matches!(
                after.reason,
                Reason::Preempted | Reason::Disrupted | Reason::NodeFailure | Reason::NodeUnhealthy
            ) {
                self.evictions.get_or_create(&labels([queue, reason])).inc();
            }
        }
        if after.state.is_final() && !before.state.is_final() {
            let (api, result) = (names.group_kind(), format!("{:?}", after.state));
            let labels = labels([("api", &api), queue, ("result", &result)]);
            self.finished.get_or_create(&labels).inc();
            if names.kind == "SparkApplication" {
                self.applications.get_or_create(&labels).inc();
            }
        }
    }

    /// `new` is `None` if the pod is gone.
    pub fn pod_changed(&self, queues: &Queues, old: &Pod, new: Option<&Pod>) {
        let has_ended = old.is_live() && new.is_none_or(|new| !new.is_live());
        let Some(member) = old.member.as_ref().filter(|_| has_ended) else { return };
        if old.info.labels.label(ROLE_LABEL) == Some(&Role::Executor.to_string()) {
            let result = match new.unwrap_or(old) {
                Pod { loss: Some(_), .. } => "Lost",
                Pod { failure: Some(_), .. } => "Failed",
                Pod { phase: Phase::Succeeded, .. } => "Completed",
                _ => "Stopped",
            };
            let queue = queue_label(queues, &member.queue);
            self.executors.get_or_create(&labels([("queue", &queue), ("result", &result)])).inc();
        }
    }

    /// `code` is `None` if no answer came.
    pub fn replied(&self, method: &http::Method, code: Option<u16>) {
        let code = code.map_or("none".into(), |code| if code < 300 { "2xx".into() } else { code.to_string() });
        self.requests.get_or_create(&labels([("method", method), ("code", &code)])).inc();
    }

    pub fn watch_failed(&self, resource: &str) {
        self.watch_errors.get_or_create(&labels([("resource", &resource)])).inc();
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, census: &Census) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &self.registry)?;
        encode(&mut text, &census.registry).map(|()| text)
    }
}
