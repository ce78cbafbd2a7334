//! `spec.restartPolicy` as a wrapper's restart rules.

use muster_api::{Backoff, Growth, Reason, Restart, RestartPolicy, RestartRule, Span};

use super::wire::{self, RestartType};
use crate::servers::{HEALTHY_RUN, REFUSALS};

const FAILURES: [Reason; 4] = [
    Reason::ItemFailed,
    Reason::ItemMissing,
    Reason::NodeFailure,
    Reason::StartTimeout,
];
const INTERVAL_SECONDS: i64 = 5;

fn rule(reasons: &[Reason], limit: Option<u32>, interval: Option<i64>) -> RestartRule {
    let initial = Span::seconds(interval.unwrap_or(INTERVAL_SECONDS));
    // With a limit the pause is bounded already, and needs no cap.
    let max = limit.map(|limit| initial.times(limit.max(1)));
    let backoff = Backoff {
        initial: Some(initial),
        growth: Growth::Linear,
        max,
    };
    RestartRule {
        reasons: reasons.to_vec(),
        limit,
        backoff: Some(backoff),
        ..RestartRule::default()
    }
}

pub fn translate(own: &wire::RestartPolicy) -> Restart {
    let (policy, reset_after) = match own.r#type {
        RestartType::Never => {
            return Restart {
                policy: RestartPolicy::Never,
                ..Restart::default()
            };
        }
        RestartType::OnFailure => (RestartPolicy::OnFailure, None),
        RestartType::Always => (RestartPolicy::Always, Some(HEALTHY_RUN)),
    };
    let limit =
        |retries: Option<u32>| (own.r#type == RestartType::OnFailure).then(|| retries.unwrap_or(0));
    let mut failures = rule(
        &FAILURES,
        limit(own.on_failure_retries),
        own.on_failure_retry_interval,
    );
    // An eviction uses up no retry, but an application that allows none must not run twice.
    failures
        .reasons
        .extend((failures.limit == Some(0)).then_some(Reason::Disrupted));
    let refusals = rule(
        &REFUSALS,
        limit(own.on_submission_failure_retries),
        own.on_submission_failure_retry_interval,
    );
    Restart {
        policy,
        limit: Some(-1),
        backoff: Backoff {
            initial: Some(Span::ZERO),
            ..Backoff::default()
        },
        rules: vec![failures, refusals],
        reset_after,
        ..Restart::default()
    }
}
