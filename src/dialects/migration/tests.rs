use std::sync::Arc;

use muster_api::testing::yaml;
use muster_api::{Span, Time};
use muster_workload::lifecycle::Clock;
use muster_workload::testing::raw;
use muster_workload::view::Pod;
use serde_json::{Value, json};

use super::*;
use crate::Dialect;
use crate::apache::Apache;
use crate::kubeflow::Kubeflow;
use crate::mcad::Mcad;

const TRACKED: &str = "{resources: {GenericItems: [\
    {completionstatus: Complete, generictemplate: {apiVersion: batch/v1, kind: Job, metadata: {name: a}}},\
    {generictemplate: {apiVersion: v1, kind: Service, metadata: {name: a}}}]}}";

fn object(spec: &str, status: &str) -> Value {
    yaml(&format!(
        "{{metadata: {{name: a, creationTimestamp: '2026-01-02T00:00:00Z'}}, spec: {spec}, status: {status}}}"
    ))
}

fn driver(created: &str) -> Vec<Arc<Pod>> {
    let metadata = format!(
        "{{name: a-driver, labels: {{spark-role: driver}}, creationTimestamp: '{created}T00:00:00Z'}}"
    );
    vec![Arc::new(
        Pod::read(&raw(&format!("{{metadata: {metadata}, spec: {{}}}}")), None).unwrap(),
    )]
}

/// It also checks that exactly those which are to run can become wrappers.
fn progress(dialect: &dyn Dialect, status: &str, pods: &[Arc<Pod>]) -> &'static str {
    let object = object(TRACKED, status);
    let word = match migration_of(dialect.names())
        .unwrap()
        .progress(&object, pods)
    {
        Progress::New => "new",
        Progress::Waiting(_) => "waiting",
        Progress::Running(_) => "running",
        Progress::Ended { succeeded, .. } => ["failed", "succeeded"][usize::from(succeeded)],
    };
    if pods.is_empty() {
        assert_eq!(
            dialect.record(&raw(&object.to_string())).is_ok(),
            matches!(word, "new" | "waiting"),
            "{status}"
        );
    }
    word
}

/// What follows once its pods have been quiet for so long. An empty reading is an absent part.
fn next(
    dialect: &dyn Dialect,
    object: &Value,
    pods: &[Arc<Pod>],
    readings: &[&str],
    quiet: i64,
) -> Next {
    let predecessor = migration_of(dialect.names()).unwrap();
    let Progress::Running(parts) = predecessor.progress(object, pods) else {
        panic!("it is not running")
    };
    let readings = readings.iter().map(|text| {
        if text.is_empty() {
            LiveRead::Absent
        } else {
            LiveRead::Present(yaml(text))
        }
    });
    let (parts, clock) = (
        Vec::from_iter(parts.into_iter().zip(readings)),
        Clock::at(Time::default() + Span::seconds(quiet)),
    );
    predecessor.follow(
        object,
        &InheritedState {
            parts: &parts,
            pods,
            quiet_since: Time::default(),
            is_listed: true,
            clock: &clock,
        },
    )
}

fn written(next: Next) -> Value {
    if let Next::Status(status) = next {
        status
    } else {
        panic!("{next:?} is no status")
    }
}

fn exited(code: i32) -> String {
    let main = format!(
        "{{name: spark-kubernetes-driver, state: {{terminated: {{exitCode: {code}, reason: Error}}}}}}"
    );
    format!(
        "status: {{phase: Running, containerStatuses: [{{name: sidecar, state: {{running: {{}}}}}}, {main}]}}"
    )
}

#[test]
fn each_of_kubeflows_states_has_its_result_with_and_without_a_driver() {
    for (state, alone, with_driver) in [
        ("''", "new", "running"),
        ("PENDING_RERUN", "waiting", "running"),
        ("SUBMISSION_FAILED", "waiting", "running"),
        ("RESUMING", "waiting", "running"),
        ("INVALIDATING", "waiting", "waiting"),
        ("SUSPENDING", "waiting", "waiting"),
        ("SUSPENDED", "waiting", "waiting"),
        ("SUBMITTED", "running", "running"),
        ("UNKNOWN", "running", "running"),
        ("FAILING", "running", "running"),
        ("COMPLETED", "succeeded", "succeeded"),
        ("FAILED", "failed", "failed"),
    ] {
        let status = format!("{{applicationState: {{state: {state}}}, submissionID: x}}");
        let of = |pods: &[_]| progress(&Kubeflow::default(), &status, pods);
        assert_eq!(
            (of(&[]), of(&driver("2026-01-02"))),
            (alone, with_driver),
            "{state}"
        );
    }
    assert_eq!(
        progress(
            &Kubeflow::default(),
            "{applicationState: {state: SUBMITTED}}",
            &[]
        ),
        "waiting"
    );
}

#[test]
fn the_driver_of_an_earlier_application_of_the_same_name_is_not_taken_for_a_new_ones() {
    assert_eq!(
        progress(&Kubeflow::default(), "null", &driver("2026-01-01")),
        "new"
    );
    assert_eq!(
        progress(&Apache::default(), "null", &driver("2026-01-01")),
        "new"
    );
    assert_eq!(
        progress(&Apache::default(), "null", &driver("2026-01-02")),
        "running"
    );
}

#[test]
fn a_kubeflow_application_ends_with_its_spark_container_and_keeps_the_rest_of_its_status() {
    let status = "{applicationState: {state: RUNNING}, executionAttempts: 3, executorState: {a: RUNNING, b: FAILED}}";
    let app = object("{}", status);
    let after = |code| {
        written(next(
            &Kubeflow::default(),
            &app,
            &driver("2026-01-02"),
            &[&exited(code)],
            0,
        ))
    };
    let done = after(0);
    assert_eq!(
        (&done["applicationState"], &done["executionAttempts"]),
        (&json!({"state": "COMPLETED"}), &json!(3))
    );
    assert_eq!(
        done["executorState"],
        json!({"a": "COMPLETED", "b": "FAILED"})
    );
    let message = "driver container failed with ExitCode: 7, Reason: Error";
    assert_eq!(
        after(7)["applicationState"],
        json!({"state": "FAILED", "errorMessage": message})
    );
}

#[test]
fn a_driver_counts_as_gone_only_after_it_has_had_time_to_appear() {
    let app = object(
        "{}",
        "{applicationState: {state: SUBMITTED}, submissionID: x}",
    );
    assert_eq!(next(&Kubeflow::default(), &app, &[], &[], 4), Next::Wait);
    let status = written(next(&Kubeflow::default(), &app, &[], &[], 5));
    assert_eq!(
        status["applicationState"],
        json!({"state": "FAILED", "errorMessage": "driver pod not found"})
    );
}

#[test]
fn an_apache_application_stores_its_outcome_before_its_driver_is_released_or_retained() {
    let running = "{currentStateSummary: RunningHealthy}";
    let status = format!(
        "{{currentState: {running}, stateTransitionHistory: {{'9': {running}, '10': {running}}}}}"
    );
    let (mut app, pods) = (object("{}", &status), driver("2026-01-02"));
    app["status"] = written(next(&Apache::default(), &app, &pods, &[&exited(1)], 0));
    assert_eq!(
        app["status"]["stateTransitionHistory"]["11"]["currentStateSummary"],
        "Failed"
    );
    assert_eq!(
        next(&Apache::default(), &app, &pods, &[&exited(1)], 0),
        Next::DeleteParts
    );
    let released = written(next(&Apache::default(), &app, &[], &[], 0));
    assert_eq!(
        released["currentState"]["currentStateSummary"],
        "ResourceReleased"
    );
    assert_eq!(
        progress(&Apache::default(), &released.to_string(), &[]),
        "failed"
    );

    app["spec"] = yaml("applicationTolerations: {resourceRetainPolicy: OnFailure}");
    let retained = written(next(&Apache::default(), &app, &pods, &[&exited(1)], 0));
    assert_eq!(
        retained["currentState"]["currentStateSummary"],
        "TerminatedWithoutReleaseResources"
    );
}

#[test]
fn each_of_mcads_states_has_its_result() {
    for (status, result) in [
        ("{state: Pending, queuejobstate: Backoff}", "new"),
        (
            "{state: Pending, conditions: [{type: Dispatched}]}",
            "waiting",
        ),
        ("{state: Pending, canrun: true}", "running"),
        ("{state: RunningHoldCompletion, canrun: true}", "running"),
        ("{state: Completed}", "succeeded"),
        ("{state: Deleted}", "failed"),
    ] {
        assert_eq!(progress(&Mcad::Ibm, status, &[]), result, "{status}");
    }
}

#[test]
fn an_app_wrapper_ends_by_its_tracked_items_once_no_pod_is_live() {
    let wrapper = object(TRACKED, "{state: Running, canrun: true}");
    let state = |pods: &[_], job: &str| {
        written(next(&Mcad::Ibm, &wrapper, pods, &[job], 0))["state"].take()
    };
    let job = |name: &str, holds: &str| {
        format!("status: {{conditions: [{{type: {name}, status: '{holds}'}}]}}")
    };
    assert_eq!(state(&[], &job("Complete", "False")), "Running");
    assert_eq!(
        state(&driver("2026-01-02"), &job("Complete", "True")),
        "RunningHoldCompletion"
    );
    assert_eq!(state(&[], &job("Complete", "True")), "Completed");
    assert_eq!(state(&[], &job("Failed", "True")), "Failed");
    assert_eq!(state(&[], ""), "Failed");
}

#[test]
fn a_dispatch_that_was_cut_short_runs_on_fails_or_goes_back_in_line() {
    let wrapper = object(TRACKED, "{state: Pending, canrun: true}");
    let after = |readings: [&str; 2]| written(next(&Mcad::Ibm, &wrapper, &[], &readings, 0));
    assert_eq!(after(["{}", "{}"])["state"], "Running");
    assert_eq!(
        after(["{}", ""])["message"],
        "MCAD was stopped before it had created Service a"
    );
    assert_eq!(after(["", ""]), json!({"state": "Pending"}));
}

#[test]
fn what_is_no_map_in_a_status_is_replaced_by_one() {
    let (kubeflow, pods) = (Kubeflow::default(), driver("2026-01-03"));
    let invalidated = migration_of(&crate::kubeflow::NAMES)
        .unwrap()
        .invalidated(&object("{}", "3"));
    assert_eq!(
        invalidated,
        Some(json!({"applicationState": {"state": "INVALIDATING"}}))
    );
    let running = object(
        "{}",
        "{applicationState: {state: RUNNING}, driverInfo: text}",
    );
    assert_eq!(
        written(next(&kubeflow, &running, &pods, &[&exited(0)], 0))["driverInfo"]["podName"],
        "a-driver"
    );
    let running = object(
        "{}",
        "{currentState: {currentStateSummary: RunningHealthy}, stateTransitionHistory: []}",
    );
    assert!(
        written(next(&Apache::default(), &running, &pods, &[&exited(0)], 0))["stateTransitionHistory"]
            .is_object()
    );
    assert!(
        written(next(
            &Apache::default(),
            &object("{}", "3"),
            &pods,
            &[&exited(0)],
            0
        ))["currentState"]
            .is_object()
    );
}

#[test]
fn a_kubeflow_application_runs_again_as_its_restart_policy_says_once_its_driver_is_gone() {
    let (kubeflow, pods) = (Kubeflow::default(), driver("2026-01-02"));
    let running = "{applicationState: {state: RUNNING}, executionAttempts: 2}";
    let ended = |policy: &str, code| {
        let mut app = object(&format!("{{restartPolicy: {policy}}}"), running);
        app["status"] = written(next(&kubeflow, &app, &pods, &[&exited(code)], 0));
        app
    };
    for (policy, code, state) in [
        ("{type: Always}", 0, "SUCCEEDING"),
        ("{type: Always}", 1, "FAILING"),
        ("{type: OnFailure, onFailureRetries: 2}", 0, "COMPLETED"),
        ("{type: OnFailure, onFailureRetries: 2}", 1, "FAILING"),
        ("{type: OnFailure, onFailureRetries: 1}", 1, "FAILED"),
        ("{type: Never}", 1, "FAILED"),
    ] {
        assert_eq!(
            ended(policy, code)["status"]["applicationState"]["state"],
            state,
            "{policy} after {code}"
        );
    }
    let failing = ended("{type: Always, onFailureRetryInterval: 20}", 1);
    assert_eq!(
        next(&kubeflow, &failing, &pods, &[&exited(1)], 19),
        Next::Wait
    );
    assert_eq!(
        next(&kubeflow, &failing, &pods, &[&exited(1)], 20),
        Next::DeleteParts
    );
    assert_eq!(
        next(&kubeflow, &failing, &pods, &[""], 20),
        Next::Wait,
        "the cache still has the driver"
    );
    assert_eq!(
        progress(
            &kubeflow,
            &written(next(&kubeflow, &failing, &[], &[], 20)).to_string(),
            &[]
        ),
        "waiting"
    );
}

#[test]
fn an_apache_application_restarts_until_the_operators_restarts_and_musters_reach_the_limit() {
    let after = |used: u32| {
        let info = format!("{{attemptInfo: {{id: 7, restartCounter: {used}}}}}");
        let status = format!(
            "{{currentState: {{currentStateSummary: Failed}}, currentAttemptSummary: {info}}}"
        );
        let app = object(
            "{applicationTolerations: {restartConfig: {restartPolicy: OnFailure}}}",
            &status,
        );
        written(next(&Apache::default(), &app, &[], &[], 0))
    };
    let (again, last) = (after(2), after(3));
    let info = &again["currentAttemptSummary"]["attemptInfo"];
    assert_eq!(
        (&info["id"], &info["restartCounter"]),
        (&json!(8), &json!(3))
    );
    assert_eq!(
        [again, last].map(|status| progress(&Apache::default(), &status.to_string(), &[])),
        ["waiting", "failed"]
    );
}

#[test]
fn an_apache_applications_retained_driver_goes_after_the_retain_duration() {
    let failed = "{currentStateSummary: Failed, lastTransitionTime: '1970-01-01T00:00:00Z'}";
    let retained = "{currentStateSummary: TerminatedWithoutReleaseResources}";
    let app = object(
        "{applicationTolerations: {resourceRetainPolicy: Always, resourceRetainDurationMillis: 9000}}",
        &format!(
            "{{currentState: {retained}, stateTransitionHistory: {{'1': {failed}, '2': {retained}}}}}"
        ),
    );
    let after = |seconds| {
        next(
            &Apache::default(),
            &app,
            &driver("2026-01-02"),
            &[&exited(1)],
            seconds,
        )
    };
    assert_eq!([after(8), after(9)], [Next::Wait, Next::DeleteParts]);
    assert_eq!(
        written(next(&Apache::default(), &app, &[], &[], 9))["currentState"]["currentStateSummary"],
        "ResourceReleased"
    );
}

#[test]
fn an_app_wrapper_with_min_available_is_requeued_when_its_job_fails_but_not_when_that_is_only_gone()
{
    let failed = "status: {conditions: [{type: Failed, status: 'True'}]}";
    let second = Mcad::Codeflare(Default::default());
    let after = |dialect: &Mcad, status: &str, job: &str| {
        let mut wrapper = object(TRACKED, status);
        wrapper["spec"]["schedulingSpec"] =
            yaml("{minAvailable: 1, requeuing: {maxNumRequeuings: 2}}");
        progress(
            dialect,
            &written(next(dialect, &wrapper, &[], &[job, "{}"], 0)).to_string(),
            &[],
        )
    };
    for (dialect, field) in [(&Mcad::Ibm, "numberOfRequeueings"), (&second, "restarts")] {
        let running = "state: Running, canrun: true, step: created, dispatchTimestamp: '2026-01-02T00:00:00Z'";
        let status = |used| format!("{{{running}, {field}: {used}}}");
        assert_eq!(after(dialect, &status(1), failed), "waiting", "{field}");
        assert_eq!(
            [
                after(dialect, &status(2), failed),
                after(dialect, &status(1), "")
            ],
            ["failed"; 2],
            "{field}"
        );
    }
}
