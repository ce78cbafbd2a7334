use muster_api::testing::seeded;
use proptest::prelude::*;

use super::super::journal::{MAX_HISTORY, Transition};
use super::super::state::{Stage, Summary};
use super::play::Event::*;
use super::play::{Event, Play};
use super::*;

const THRESHOLDS: &str = "instanceConfig: {initExecutors: 2, minExecutors: 2, maxExecutors: 3}";

fn entries(holder: &Value) -> Vec<(u64, Transition)> {
    let history = serde_json::from_str::<Option<std::collections::BTreeMap<_, _>>>(
        &holder["stateTransitionHistory"].to_string(),
    );
    history.unwrap().into_iter().flatten().collect()
}

fn states(holder: &Value) -> String {
    Vec::from_iter(
        entries(holder)
            .iter()
            .map(|(_, entry)| format!("{:?}", entry.state)),
    )
    .join(" ")
}

fn played(tolerations: &str, events: &[Event]) -> Value {
    let mut play = Play::new(&format!("applicationTolerations: {{{tolerations}}}"));
    play.run(events);
    play.run(&[Publish]);
    play.object["status"].take()
}

#[test]
fn a_driver_that_is_first_seen_succeeded_has_passed_every_state() {
    let status = played("", &[Admit, Create, Exit(0), Clear]);
    let all = "Submitted DriverRequested DriverStarted DriverReady RunningHealthy Succeeded ResourceReleased";
    assert_eq!(states(&status), all);
    assert_eq!(
        status["currentState"]["message"],
        "it ended as Succeeded: the driver has succeeded"
    );
}

#[test]
fn each_timeout_has_its_own_state() {
    let cases: [(&str, &[Event], &str); 4] = [
        ("", &[], "DriverRequested DriverStartTimedOut"),
        ("", &[DriverRuns], "DriverStarted DriverReadyTimedOut"),
        (
            THRESHOLDS,
            &[DriverIsReady, Executors(1)],
            "InitializedBelowThresholdExecutors ExecutorsStartTimedOut",
        ),
        (
            "",
            &[DriverIsReady, Executors(1)],
            "RunningHealthy ExecutorsStartTimedOut",
        ),
    ];
    for (tolerations, events, end) in cases {
        let states = states(&played(
            tolerations,
            &[&[Admit, Create], events, &[LongWait]].concat(),
        ));
        assert!(states.ends_with(end), "{states}");
    }
}

#[test]
fn init_executors_are_enough_even_if_the_gang_has_more() {
    let status = played(
        "instanceConfig: {initExecutors: 1}",
        &[Admit, Create, DriverIsReady, Executors(1), LongWait],
    );
    assert_eq!(
        status["currentState"]["currentStateSummary"],
        "RunningHealthy"
    );
}

#[test]
fn dynamic_allocation_is_never_at_partial_capacity() {
    let conf = "sparkConf: {spark.dynamicAllocation.enabled: 'true'}";
    let mut play = Play::new(&format!("{conf}, applicationTolerations: {{{THRESHOLDS}}}"));
    play.run(&[Admit, Create, DriverIsReady, Executors(2), Publish]);
    assert_eq!(
        play.object["status"]["currentState"]["currentStateSummary"],
        "RunningHealthy"
    );
}

#[test]
fn executors_that_come_and_go_push_no_other_state_out_of_the_history() {
    let flaps = [
        Executors(3),
        Publish,
        Executors(2),
        Publish,
        Executors(0),
        Publish,
    ]
    .repeat(40);
    let status = played(
        THRESHOLDS,
        &[
            &[Admit, Create, DriverIsReady],
            &flaps[..],
            &[Exit(0), Clear],
        ]
        .concat(),
    );
    let (states, entries) = (states(&status), entries(&status));
    assert!(
        states.starts_with("Submitted DriverRequested DriverStarted DriverReady RunningHealthy"),
        "{states}"
    );
    assert!(
        states.ends_with("RunningWithBelowThresholdExecutors Succeeded ResourceReleased"),
        "{states}"
    );
    assert_eq!(
        (entries.len(), entries[MAX_HISTORY - 1].0),
        (MAX_HISTORY, 125)
    );
}

#[test]
fn a_restart_moves_the_history_and_keeps_the_drivers_status_without_its_last_words() {
    let status = played(
        "restartConfig: {restartPolicy: OnFailure}",
        &[Admit, Create, DriverRuns, Exit(3), Clear],
    );
    let previous = &status["previousAttemptSummary"];
    assert_eq!(
        states(previous),
        "Submitted DriverRequested DriverStarted Failed"
    );
    let driver = &previous["stateTransitionHistory"]["3"]["lastObservedDriverStatus"];
    assert_eq!(
        driver["containerStatuses"][0]["state"],
        json!({"terminated": {"exitCode": 3}})
    );
    assert_eq!(
        status["stateTransitionHistory"]["4"]["currentStateSummary"],
        "ScheduledToRestart"
    );
    let counters = json!({"id": 1, "restartCounter": 1, "failureRestartCounter": 1, "schedulingFailureRestartCounter": 0});
    assert_eq!(status["currentAttemptSummary"]["attemptInfo"], counters);
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let likely = [
        Admit,
        Create,
        DriverIsReady,
        Executors(0),
        Executors(2),
        Executors(3),
        Publish,
        Clear,
    ]
    .repeat(3);
    let rare = vec![
        Refuse,
        DriverRuns,
        Executors(1),
        Exit(0),
        Exit(0),
        Exit(1),
        Evict,
        LongWait,
        LongWait,
    ];
    prop::collection::vec(prop::sample::select([likely, rare].concat()), 0..150)
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn whichever_writes_are_skipped_the_history_is_ordered_bounded_and_whole(
        policy in prop::sample::select(vec!["Never", "OnInfrastructureFailure", "OnFailure", "Always"]),
        retain in prop::sample::select(vec!["Never", "OnFailure", "Always"]),
        thresholds in prop::sample::select(vec!["", THRESHOLDS]),
        events in events(),
    ) {
        let restart = format!("restartConfig: {{restartPolicy: {policy}, restartBackoffMillis: 2000}}");
        let status = played(&format!("{restart}, resourceRetainPolicy: {retain}, {thresholds}"), &events);
        let (earlier, latest) = (entries(&status["previousAttemptSummary"]), entries(&status));
        prop_assert_eq!(json!(latest.last().unwrap().1), status["currentState"].clone());
        if let Some((number, end)) = earlier.last() {
            prop_assert_eq!((end.state.stage(), number + 1), (Stage::Stopping, latest[0].0));
        }
        let has_ended = latest.iter().any(|(_, entry)| entry.state.stage() == Stage::Stopping);
        let is_final = ["Completed", "Failed"].contains(&status["wrapper"]["state"].as_str().unwrap());
        prop_assert!(has_ended || !is_final);
        for history in [earlier, latest].iter().filter(|history| !history.is_empty()) {
            let has = |stage| history.iter().any(|(_, entry)| entry.state.stage() == stage);
            prop_assert!(history.len() <= MAX_HISTORY && history[0].1.state.stage() == Stage::Waiting);
            prop_assert!(history.is_sorted_by_key(|(_, entry)| entry.at));
            prop_assert!(history.is_sorted_by_key(|(_, entry)| entry.state.stage()));
            if has(Stage::Running) || history.iter().any(|(_, entry)| entry.state == Summary::Succeeded) {
                prop_assert!(has(Stage::Requested) && has(Stage::Started) && has(Stage::Ready));
            }
        }
    }
}
