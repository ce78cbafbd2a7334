use muster_api::{Span, State};

use super::play::{Event, Play};
use super::*;

fn tolerations(fields: &str) -> String {
    format!("applicationTolerations: {{{fields}}}")
}

/// Ends attempt after attempt in these ways. Returns the seconds of each pause, until it has ended for good.
fn pauses(config: &str, ends: &[Event]) -> Vec<i64> {
    let (mut play, mut pauses) = (
        Play::new(&tolerations(&format!("restartConfig: {{{config}}}"))),
        Vec::new(),
    );
    for end in ends {
        play.run(&[Event::Admit]);
        if *end != Event::Refuse {
            play.run(&[Event::Create, Event::DriverRuns, Event::DriverIsReady]);
        }
        play.run(&[*end]);
        if play.record.state != State::Requeuing {
            break;
        }
        pauses.push(
            play.record
                .retry_at
                .map_or(0, |at| (at - play.record.since).as_millis() / 1000),
        );
        play.run(&[Event::Clear, Event::LongWait]);
    }
    pauses
}

#[test]
fn each_policy_restarts_after_its_own_ends() {
    let ends = [Event::Refuse, Event::Evict, Event::Exit(1), Event::Exit(0)];
    for (policy, count) in [
        ("Never", 0),
        ("OnInfrastructureFailure", 2),
        ("OnFailure", 3),
        ("Always", 4),
    ] {
        let restarts =
            ends.map(|end| !pauses(&format!("restartPolicy: {policy}"), &[end]).is_empty());
        assert_eq!(
            restarts,
            [0, 1, 2, 3].map(|position| position < count),
            "{policy}"
        );
    }
}

#[test]
fn max_restart_attempts_limits_every_policy() {
    assert_eq!(
        pauses("restartPolicy: Always", &[Event::Exit(0); 9]),
        [30; 3]
    );
    assert_eq!(
        pauses(
            "restartPolicy: Always, maxRestartAttempts: 9223372036854775807",
            &[Event::Exit(1); 9]
        ),
        [30; 9]
    );
    assert_eq!(
        pauses(
            "restartPolicy: Always, maxRestartAttempts: 0",
            &[Event::Evict]
        ),
        [0; 0]
    );
}

#[test]
fn the_specific_limits_count_failures_in_a_row_and_have_their_own_pauses() {
    let config = "restartPolicy: Always, maxRestartAttempts: 99, restartBackoffMillis: 1000, maxRestartOnFailure: 2, \
                  restartBackoffMillisForFailure: 2000";
    let (fail, succeed, refuse) = (Event::Exit(1), Event::Exit(0), Event::Refuse);
    assert_eq!(
        pauses(config, &[fail, fail, succeed, fail, refuse, fail]),
        [2, 2, 1, 2, 2]
    );
    let own = format!(
        "{config}, maxRestartOnSchedulingFailure: 3, restartBackoffMillisForSchedulingFailure: 5000"
    );
    assert_eq!(pauses(&own, &[refuse; 9]), [5; 3]);
}

#[test]
fn a_long_attempt_starts_the_counts_afresh() {
    let config = |millis| {
        format!(
            "restartPolicy: OnFailure, maxRestartAttempts: 1, restartCounterResetMillis: {millis}"
        )
    };
    assert_eq!(pauses(&config(2000), &[Event::Exit(1); 5]).len(), 5);
    assert_eq!(pauses(&config(60_000), &[Event::Exit(1); 5]).len(), 1);
}

#[test]
fn negative_is_never_and_the_largest_numbers_do_not_overflow() {
    let ttl = |millis: i64| {
        translate(&tolerations(&format!("ttlAfterStopMillis: {millis}")))
            .spec
            .ttl_seconds_after_finished
    };
    assert_eq!(
        [-1, 0, 1, 2000, i64::MAX].map(ttl),
        [None, Some(0), Some(1), Some(2), Some(i64::MAX / 1000)]
    );
    let timeouts = "{driverStartTimeoutMillis: -1, driverReadyTimeoutMillis: 0, forceTerminationGracePeriodMillis: 0}";
    let translation = translate(&tolerations(&format!(
        "applicationTimeoutConfig: {timeouts}"
    )));
    let driver = item(&translation, "driver");
    assert_eq!(
        (driver.start_timeout, driver.readiness.unwrap().timeout),
        (Some(Span::ZERO), None)
    );
    assert_eq!(translation.spec.timeouts.teardown, Some(Span::millis(1)));
}

#[test]
fn the_start_timeout_annotation_replaces_only_the_default() {
    let timeout = |fields: &str| {
        let mut object = manifest(&tolerations(fields));
        object["metadata"]["annotations"] = json!({muster_api::labels::START_TIMEOUT: "1h"});
        item(
            &first_spec(&Apache::default(), &read(&object)).unwrap(),
            "driver",
        )
        .start_timeout
    };
    assert_eq!(timeout(""), None);
    assert_eq!(
        timeout("applicationTimeoutConfig: {driverStartTimeoutMillis: 5}"),
        Some(Span::millis(5))
    );
}

#[test]
fn a_toleration_without_effect_is_named() {
    let cases = [
        (
            "restartConfig: {maxRestartAttempts: 5, restartCounterResetMillis: -1}",
            "restartConfig.maxRestartAttempts",
        ),
        (
            "resourceRetainDurationMillis: 5, ttlAfterStopMillis: -1",
            "resourceRetainDurationMillis",
        ),
        (
            "instanceConfig: {minExecutors: 1}",
            "instanceConfig.minExecutors",
        ),
        (
            "instanceConfig: {initExecutors: 1, maxExecutors: 2}",
            "instanceConfig.maxExecutors",
        ),
        (
            "instanceConfig: {initExecutors: 3}",
            "instanceConfig.initExecutors",
        ),
    ];
    for (fields, field) in cases {
        assert_eq!(
            warned(&tolerations(fields)),
            [format!("spec.applicationTolerations.{field}")],
            "{fields}"
        );
    }
    let local = format!(
        "sparkConf: {{spark.master: local}}, {}",
        tolerations("instanceConfig: {initExecutors: 1}")
    );
    assert_eq!(
        warned(&local),
        ["spec.applicationTolerations.instanceConfig"]
    );
}
