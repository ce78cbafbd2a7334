//! Prometheus metrics. `docs/reference/metrics.md` is generated from their names, labels and help texts.
//!
//! No tenant chooses a label's value: a queue is named only if it exists, a flavor only if a Queue lists it, a
//! resource only if a node or a Queue names it, and a user only as the API server has recorded it. The
//! exception is in `operators.rs`.

mod gauges;
mod operators;
#[cfg(test)]
mod reference_page;
mod series;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use muster_api::crd::Names;
use muster_api::{Labelled, Reason, State, Time, WrapperStatus};
use muster_dialects::Measure;
use muster_dialects::spark::{ROLE_LABEL, Role};
use muster_dispatch::Queues;
use muster_workload::view::{Phase, Pod};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub use self::gauges::Gauges;
use self::operators::OperatorMetrics;
use self::series::{LabelSet, label_set, queue_label, register, seconds};

type Counters = Family<LabelSet, Counter>;
type Histograms = Family<LabelSet, Histogram, fn() -> Histogram>;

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
    events_dropped: Counter,
    cycles: Histogram,
    operators: Mutex<OperatorMetrics>,
}

/// From a second to three days.
fn long_buckets() -> Histogram {
    Histogram::new(exponential_buckets(1.0, 4.0, 10))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let mut counters = |name, help| register(&mut registry, name, help, Counters::default());
        let admissions = counters("admissions", "The number of attempts that were admitted");
        let attempts = counters(
            "attempts_ended",
            "The number of attempts that ended for any reason, including Completed",
        );
        let evictions = counters(
            "evictions",
            "The number of attempts that ended as Preempted, Disrupted, NodeFailure or NodeUnhealthy",
        );
        let finished = counters(
            "wrappers_finished",
            "The number of wrappers that finished. The result is Completed or Failed",
        );
        let applications = counters(
            "spark_applications",
            "The number of finished wrappers that are SparkApplications of Kubeflow or Apache",
        );
        let executors = counters(
            "spark_executors",
            "The number of Spark executors that ended. The result is Completed, Failed, \
             Lost (evicted, or lost with its node) or Stopped (deleted)",
        );
        let requests = counters(
            "api_requests",
            "The number of requests to the API server, apart from those for watches and the Lease. \
             The code is 2xx, the code of the error, or none if no answer came. 404 and 409 are routine",
        );
        let watch_errors = counters(
            "watch_errors",
            "The number of lists and watches that failed. The resource is the plural of the kind",
        );
        let mut long = |name, help| {
            register(
                &mut registry,
                name,
                help,
                Histograms::new_with_constructor(long_buckets),
            )
        };
        let waits = long(
            "wait_seconds",
            "The time from when a wrapper became Pending until it was admitted",
        );
        let starts = long(
            "start_seconds",
            "The time from the admission of a wrapper until it was Running",
        );
        let events_dropped = register(
            &mut registry,
            "events_dropped",
            "The number of Kubernetes Events that the controller dropped because too many were waiting",
            Counter::default(),
        );
        let cycles = Histogram::new(exponential_buckets(0.000_25, 4.0, 9));
        let cycles = register(
            &mut registry,
            "cycle_seconds",
            "The time that the controller took to decide everything that follows from one batch of changes",
            cycles,
        );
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
            operators: Mutex::default(),
        }
    }
}

impl Metrics {
    /// A wrapper's stored record has changed.
    pub fn record_changed(
        &self,
        names: &Names,
        queues: &Queues,
        before: &WrapperStatus,
        after: &WrapperStatus,
    ) {
        let (queue, reason) = (
            ("queue", &queue_label(queues, &after.queue) as _),
            ("reason", &after.reason as _),
        );
        let since = |start: Time| seconds(after.since - start);
        if after.attempt > before.attempt {
            self.admissions.get_or_create(&label_set([queue])).inc();
            self.waits
                .get_or_create(&label_set([queue]))
                .observe(since(before.since));
        }
        if before.state == State::Starting
            && matches!(after.state, State::Running | State::RunningHoldCompletion)
        {
            self.starts
                .get_or_create(&label_set([queue]))
                .observe(since(before.since));
        }
        if before.state.is_active() && !after.state.is_active() {
            self.attempts
                .get_or_create(&label_set([queue, reason]))
                .inc();
            if matches!(
                after.reason,
                Reason::Preempted | Reason::Disrupted | Reason::NodeFailure | Reason::NodeUnhealthy
            ) {
                self.evictions
                    .get_or_create(&label_set([queue, reason]))
                    .inc();
            }
        }
        if after.state.is_final() && !before.state.is_final() {
            let (api, result) = (names.group_kind(), format!("{:?}", after.state));
            let labels = label_set([("api", &api), queue, ("result", &result)]);
            self.finished.get_or_create(&labels).inc();
            if names.kind == "SparkApplication" {
                self.applications.get_or_create(&labels).inc();
            }
        }
    }

    pub fn add_measures(&self, measures: Vec<Measure>) {
        let mut operators = self
            .operators
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        measures
            .into_iter()
            .for_each(|measure| operators.add(measure));
    }

    /// `new` is `None` if the pod is gone.
    pub fn pod_changed(&self, queues: &Queues, old: &Pod, new: Option<&Pod>) {
        let has_ended = old.is_live() && new.is_none_or(|new| !new.is_live());
        let Some(member) = old.member.as_ref().filter(|_| has_ended) else {
            return;
        };
        if old.info.labels.label(ROLE_LABEL) == Some(&Role::Executor.to_string()) {
            let result = match new.unwrap_or(old) {
                Pod { loss: Some(_), .. } => "Lost",
                Pod {
                    failure: Some(_), ..
                } => "Failed",
                Pod {
                    phase: Phase::Succeeded,
                    ..
                } => "Completed",
                _ => "Stopped",
            };
            let queue = queue_label(queues, &member.queue);
            self.executors
                .get_or_create(&label_set([("queue", &queue), ("result", &result)]))
                .inc();
        }
    }

    /// `code` is `None` if no answer came.
    pub fn replied(&self, method: &http::Method, code: Option<u16>) {
        let code = code.map_or("none".into(), |code| {
            if code < 300 {
                "2xx".into()
            } else {
                code.to_string()
            }
        });
        self.requests
            .get_or_create(&label_set([("method", method), ("code", &code)]))
            .inc();
    }

    pub fn watch_failed(&self, resource: &str) {
        self.watch_errors
            .get_or_create(&label_set([("resource", &resource)]))
            .inc();
    }

    pub fn events_dropped(&self, count: usize) {
        self.events_dropped.inc_by(count as u64);
    }

    pub fn run_took(&self, time: Duration) {
        self.cycles.observe(time.as_secs_f64());
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, gauges: &Gauges) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        let operators = self
            .operators
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for registry in [
            &self.registry,
            operators.registry(),
            gauges.operators.registry(),
        ] {
            encode_registry(&mut text, registry)?;
        }
        encode(&mut text, gauges.registry()).map(|()| text)
    }
}
