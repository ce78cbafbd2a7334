//! `applicationTolerations` in the wrapper's terms: restart rules, retention, and each item's deadlines.

use muster_api::{
    Backoff, Growth, ItemSpec, Readiness, Reason, Restart, RestartPolicy, RestartRule, Retain,
    RetainPolicy, Span, Timeouts, WrapperSpec, labels,
};
use muster_workload::view::Meta;

use super::wire::{self, RestartConfig, Tolerations};
use crate::spark::{DRIVER_ITEM, EXECUTORS_ITEM, Scale};

const TIMEOUT: Span = Span::seconds(300);
const PAUSE_MILLIS: i64 = 30_000;
const RESTARTS: i64 = 3;
/// Positions in `restart.rules`, and so in the record's `retriesByRule`.
pub const SCHEDULING_RULE: usize = 0;
pub const FAILURE_RULE: usize = 1;

/// For a field in which a negative number means never.
fn unless_negative(millis: Option<i64>) -> Option<Span> {
    millis.filter(|millis| *millis >= 0).map(Span::millis)
}

fn count(number: i64) -> u32 {
    number.max(0).try_into().unwrap_or(u32::MAX)
}

fn constant(millis: i64) -> Backoff {
    Backoff {
        initial: Some(Span::millis(millis)),
        growth: Growth::Constant,
        max: None,
    }
}

impl RestartConfig {
    fn translate(&self) -> Restart {
        let limit = self.max_restart_attempts.unwrap_or(RESTARTS);
        let policy = match self.restart_policy {
            // Under any other policy, an evicted driver would run again whatever the limit.
            _ if limit <= 0 => RestartPolicy::Never,
            wire::RestartPolicy::Never => RestartPolicy::Never,
            wire::RestartPolicy::OnInfrastructureFailure => RestartPolicy::OnInfrastructureFailure,
            wire::RestartPolicy::OnFailure => RestartPolicy::OnFailure,
            wire::RestartPolicy::Always => RestartPolicy::Always,
        };
        if policy == RestartPolicy::Never {
            return Restart {
                policy,
                ..Restart::default()
            };
        }
        let scheduling = [Reason::ItemRefused, Reason::NameTaken];
        let mut failures = vec![
            Reason::StartTimeout,
            Reason::ReadyTimeout,
            Reason::NodeFailure,
        ];
        if policy != RestartPolicy::OnInfrastructureFailure {
            failures.extend([Reason::ItemFailed, Reason::ItemMissing]);
        }
        if self.max_restart_on_scheduling_failure.is_none() {
            failures.extend(scheduling);
        }
        let rule = |reasons, limit: Option<i64>, pause: Option<i64>| RestartRule {
            reasons,
            limit: limit.map(count),
            consecutive: true,
            backoff: pause
                .or(self.restart_backoff_millis_for_failure)
                .map(constant),
        };
        let scheduling_pause = self.restart_backoff_millis_for_scheduling_failure;
        Restart {
            policy,
            limit: Some(limit.try_into().unwrap_or(-1)),
            backoff: constant(self.restart_backoff_millis.unwrap_or(PAUSE_MILLIS)),
            rules: vec![
                rule(
                    scheduling.into(),
                    self.max_restart_on_scheduling_failure,
                    scheduling_pause,
                ),
                rule(failures, self.max_restart_on_failure, None),
            ],
            reset_after: unless_negative(self.restart_counter_reset_millis),
            ..Restart::default()
        }
    }

    fn fields_given(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("maxRestartAttempts", self.max_restart_attempts),
            ("restartBackoffMillis", self.restart_backoff_millis),
            (
                "restartCounterResetMillis",
                self.restart_counter_reset_millis,
            ),
            ("maxRestartOnFailure", self.max_restart_on_failure),
            (
                "restartBackoffMillisForFailure",
                self.restart_backoff_millis_for_failure,
            ),
            (
                "maxRestartOnSchedulingFailure",
                self.max_restart_on_scheduling_failure,
            ),
            (
                "restartBackoffMillisForSchedulingFailure",
                self.restart_backoff_millis_for_scheduling_failure,
            ),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| value.is_some_and(|value| value > 0))
            .map(|(field, _)| field)
    }
}

impl Tolerations {
    /// The wrapper, without its items.
    pub fn wrapper(&self) -> WrapperSpec {
        let policy = match self.resource_retain_policy {
            wire::RetainPolicy::Always => RetainPolicy::Always,
            wire::RetainPolicy::OnFailure => RetainPolicy::OnFailure,
            wire::RetainPolicy::Never => RetainPolicy::Never,
        };
        // Here 0 means at once, and to a wrapper it means never.
        let force_after = self
            .application_timeout_config
            .force_termination_grace_period_millis;
        let teardown = force_after.map(|millis| Span::millis(millis.max(1)));
        let seconds = |ttl: Span| ttl.as_millis().saturating_add(999) / 1000;
        WrapperSpec {
            restart: self.restart_config.translate(),
            timeouts: Timeouts {
                teardown,
                ..Timeouts::default()
            },
            retain: Retain {
                policy,
                duration: unless_negative(self.resource_retain_duration_millis),
                ..Retain::default()
            },
            ttl_seconds_after_finished: unless_negative(self.ttl_after_stop_millis).map(seconds),
            ..WrapperSpec::default()
        }
    }

    pub fn set_deadlines(&self, items: &mut [ItemSpec], meta: &Meta) {
        let (config, needed) = (
            &self.application_timeout_config,
            count(self.instance_config.init_executors),
        );
        let ready = |pods, millis: Option<i64>| {
            let timeout =
                Some(millis.map_or(TIMEOUT, Span::millis)).filter(|timeout| *timeout > Span::ZERO);
            Some(Readiness { pods, timeout })
        };
        for item in items {
            (item.start_timeout, item.readiness) = match item.name.as_str() {
                DRIVER_ITEM => {
                    let default = meta
                        .label_or_annotation(labels::START_TIMEOUT)
                        .is_none()
                        .then_some(TIMEOUT);
                    let start = config
                        .driver_start_timeout_millis
                        .map(Span::millis)
                        .or(default);
                    (start, ready(1, config.driver_ready_timeout_millis))
                }
                // The manifest says how many are enough, and that may be fewer than the gang has.
                EXECUTORS_ITEM if needed > 0 => (
                    Some(Span::ZERO),
                    ready(needed, config.executor_start_timeout_millis),
                ),
                EXECUTORS_ITEM => (config.executor_start_timeout_millis.map(Span::millis), None),
                _ => continue,
            };
        }
    }

    /// A warning for each field that the others, or Spark's settings, leave without its effect.
    pub fn ignored(&self, scale: Option<Scale>) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |applies: bool, field: &str, message: &str| {
            warnings
                .extend(applies.then(|| format!("spec.applicationTolerations.{field}: {message}")));
        };
        let never = self.restart_config.restart_policy == wire::RestartPolicy::Never;
        for field in self.restart_config.fields_given() {
            warn(
                never,
                &format!("restartConfig.{field}"),
                "it is ignored, as restartPolicy is Never",
            );
        }
        let keeps_nothing = self.resource_retain_policy == wire::RetainPolicy::Never;
        let has_duration = unless_negative(self.resource_retain_duration_millis).is_some();
        let message = "it is ignored, as resourceRetainPolicy is Never";
        warn(
            keeps_nothing && has_duration,
            "resourceRetainDurationMillis",
            message,
        );
        let timeouts = &self.application_timeout_config;
        let field = "applicationTimeoutConfig.terminationRequeuePeriodMillis";
        warn(
            timeouts.termination_requeue_period_millis.is_some(),
            field,
            "it is ignored, as Muster does not poll",
        );

        let wire::InstanceConfig {
            init_executors: init,
            min_executors: min,
            max_executors: max,
        } = self.instance_config;
        let Some(scale) = scale else {
            let message = "it is ignored, as the application has no executor pods";
            warn(init > 0 || min > 0 || max > 0, "instanceConfig", message);
            let field = "applicationTimeoutConfig.executorStartTimeoutMillis";
            warn(
                timeouts.executor_start_timeout_millis.is_some(),
                field,
                message,
            );
            return warnings;
        };
        let message = format!(
            "only {} executors are booked, so it may time out; ask in sparkConf",
            scale.minimum
        );
        warn(
            count(init) > scale.minimum,
            "instanceConfig.initExecutors",
            &message,
        );
        warn(
            min > 0 && init <= 0,
            "instanceConfig.minExecutors",
            "it is ignored without initExecutors",
        );
        let message = "it is ignored without initExecutors, minExecutors and static allocation";
        warn(
            max > 0 && (init <= 0 || min <= 0 || scale.is_dynamic),
            "instanceConfig.maxExecutors",
            message,
        );
        warnings
    }
}
