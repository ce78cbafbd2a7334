//! Status and events, over sequences of records.

use std::sync::Arc;

use muster_api::{ItemState, Reason, State, Time, WrapperStatus};
use muster_workload::lifecycle::{Observed, list_items};
use muster_workload::view::{Phase, Pod};
use proptest::prelude::*;

use super::*;
use crate::Report;
use crate::spark::{DRIVER_ITEM, EXECUTORS_ITEM};

/// An application whose status is written again and again.
struct Run {
    record: WrapperStatus,
    status: Value,
}

impl Run {
    fn new() -> Self {
        let mut record = WrapperStatus {
            attempt: 1,
            ..WrapperStatus::default()
        };
        list_items(
            &mut record,
            &validate_items(&Kubeflow::default(), &make("{}").0).unwrap(),
            |_, _| Default::default(),
        );
        Self {
            record,
            status: Value::Null,
        }
    }

    fn enter(&mut self, state: State, reason: Reason, driver: ItemState) {
        (self.record.state, self.record.reason) = (state, reason);
        let item = self
            .record
            .items
            .iter_mut()
            .find(|item| item.name == DRIVER_ITEM)
            .unwrap();
        (item.state, item.uid) = (
            driver,
            if driver == ItemState::Pending {
                ""
            } else {
                "uid"
            }
            .into(),
        );
    }

    /// Returns the reasons of the events.
    fn write(&mut self, executors: impl IntoIterator<Item = (usize, Phase)>) -> Vec<&'static str> {
        let pod = |(number, phase)| {
            Arc::new(Pod {
                name: format!("pi-exec-{number}").into(),
                phase,
                ..Pod::default()
            })
        };
        let mut observed = Observed::new(
            &self.record,
            Vec::new(),
            executors.into_iter().map(pod).collect(),
            &[].into(),
        );
        let position = self
            .record
            .items
            .iter()
            .position(|item| item.name == EXECUTORS_ITEM)
            .unwrap();
        observed.items[position].pods.clone_from(&observed.pods);
        let report = |earlier: &Value| {
            let object = &as_raw(&json!({"metadata": {"name": "pi"}, "status": earlier}));
            let (spec, now) = (&Default::default(), Time::default());
            Kubeflow::default().status(&Report {
                object,
                spec,
                record: &self.record,
                observed: &observed,
                now,
            })
        };
        let next = report(&self.status);
        assert_eq!(report(&next), next);
        let events = Kubeflow::default().events("pi", &self.status, &next);
        self.status = next;
        events
            .iter()
            .map(|notice| notice.reason.trim_start_matches("Spark"))
            .collect()
    }
}

#[test]
fn each_stage_has_the_original_operators_state_and_events() {
    use ItemState as Driver;
    let stages: [(_, _, _, bool, &str, &[&str]); 11] = [
        (
            State::Pending,
            Reason::Queued,
            Driver::Pending,
            false,
            "SUBMITTED",
            &["ApplicationAdded"],
        ),
        (
            State::Requeuing,
            Reason::ItemRefused,
            Driver::Pending,
            false,
            "SUBMISSION_FAILED",
            &["ApplicationSubmissionFailed"],
        ),
        (
            State::Starting,
            Reason::Admitted,
            Driver::Starting,
            false,
            "SUBMITTED",
            &["ApplicationSubmitted", "DriverPending"],
        ),
        (
            State::Starting,
            Reason::PodsPending,
            Driver::Running,
            true,
            "RUNNING",
            &["DriverRunning", "ExecutorRunning"],
        ),
        (
            State::Requeuing,
            Reason::ItemFailed,
            Driver::Failed,
            true,
            "FAILING",
            &["DriverFailed"],
        ),
        (
            State::Requeuing,
            Reason::ItemFailed,
            Driver::Failed,
            false,
            "PENDING_RERUN",
            &["ApplicationPendingRerun"],
        ),
        (
            State::Suspended,
            Reason::Suspended,
            Driver::Stopped,
            true,
            "SUSPENDING",
            &["ApplicationSuspending"],
        ),
        (
            State::Suspended,
            Reason::Suspended,
            Driver::Stopped,
            false,
            "SUSPENDED",
            &["ApplicationSuspended"],
        ),
        (
            State::Requeuing,
            Reason::OldObjectsRemain,
            Driver::Stopped,
            true,
            "RESUMING",
            &["ApplicationResuming"],
        ),
        (
            State::Requeuing,
            Reason::SpecChanged,
            Driver::Stopped,
            true,
            "INVALIDATING",
            &[],
        ),
        (
            State::Failed,
            Reason::InvalidSpec,
            Driver::Pending,
            false,
            "FAILED",
            &["ApplicationFailed"],
        ),
    ];
    let mut run = Run::new();
    for (state, reason, driver, has_pod, shown, events) in stages {
        run.enter(state, reason, driver);
        assert_eq!(
            run.write(has_pod.then_some((1, Phase::Running))),
            events,
            "{shown}"
        );
        assert_eq!(run.status["applicationState"]["state"], shown);
    }
}

#[test]
fn after_50_000_executors_status_is_bounded_and_shows_the_live_ones() {
    let mut run = Run::new();
    run.enter(State::Running, Reason::PodsUp, ItemState::Running);
    for wave in 0..100 {
        let events = run.write((1..=500).map(|number| (wave * 500 + number, Phase::Running)));
        assert!(events.len() < 10 && run.status.to_string().len() < 32 << 10);
    }
    let states = &run.status["executorState"];
    assert_eq!(
        [
            &states["pi-exec-50000"],
            &states["pi-exec-49501"],
            &states["pi-exec-49500"]
        ],
        ["RUNNING", "RUNNING", "UNKNOWN"]
    );
    run.write((0..5000).map(|number| (number, Phase::Pending)));
    assert_eq!(run.status["executorState"].as_object().unwrap().len(), 1100);
}

fn stage() -> impl Strategy<Value = (State, Reason, ItemState, Vec<(usize, Phase)>, u8)> {
    use prop::sample::select;
    let phases = select(vec![
        Phase::Pending,
        Phase::Running,
        Phase::Succeeded,
        Phase::Failed,
    ]);
    (
        select(vec![
            State::Pending,
            State::Running,
            State::Suspended,
            State::Requeuing,
            State::Completed,
            State::Failed,
        ]),
        select(vec![
            Reason::Completed,
            Reason::ItemFailed,
            Reason::ItemMissing,
            Reason::NameTaken,
            Reason::SpecChanged,
        ]),
        select(vec![
            ItemState::Pending,
            ItemState::Running,
            ItemState::Complete,
            ItemState::Failed,
            ItemState::Missing,
        ]),
        prop::collection::vec((0..300usize, phases), 0..150),
        0..4u8,
    )
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(48))]

    #[test]
    fn any_status_is_the_same_when_worked_out_from_itself(stages in prop::collection::vec(stage(), 1..8)) {
        let mut run = Run::new();
        for (state, reason, driver, executors, change) in stages {
            match change {
                0 => run.record.attempt += 1,
                1 => run.record.attempts_before_edit = run.record.attempt,
                _ => {}
            }
            run.enter(state, reason, driver);
            run.write(executors);
            prop_assert!(run.status["applicationState"]["state"] != "NEW" && run.status["driverInfo"].is_object());
            prop_assert!(run.status["executionAttempts"].as_u64() <= run.status["submissionAttempts"].as_u64());
        }
    }
}

#[test]
fn the_error_message_says_how_executors_failed_while_they_are_missing_and_once_the_driver_has_failed()
 {
    let mut run = Run::new();
    let mut message = |state, reason, driver, running| {
        run.enter(state, reason, driver);
        let executors = run
            .record
            .items
            .iter_mut()
            .find(|item| item.name == EXECUTORS_ITEM)
            .unwrap();
        executors.last_failures =
            yaml("[{at: '2026-01-01T00:00:00Z', pod: a, exitCode: 137, reason: OOMKilled}]");
        executors.pods.running = running;
        run.write([]);
        run.status["applicationState"]["errorMessage"]
            .as_str()
            .unwrap_or_default()
            .contains("OOMKilled")
    };
    assert!(message(
        State::Running,
        Reason::PodsUp,
        ItemState::Running,
        0
    ));
    assert!(!message(
        State::Running,
        Reason::PodsUp,
        ItemState::Running,
        1
    ));
    assert!(message(
        State::Failed,
        Reason::ItemFailed,
        ItemState::Failed,
        0
    ));
    assert!(!message(
        State::Completed,
        Reason::Completed,
        ItemState::Complete,
        0
    ));
}

#[test]
fn the_error_message_has_what_holds_a_start_up_but_not_a_start_that_takes_its_course() {
    let mut run = Run::new();
    run.enter(State::Starting, Reason::PodsPending, ItemState::Starting);
    let mut message = |of_driver: &str| {
        run.record
            .items
            .iter_mut()
            .find(|item| item.name == DRIVER_ITEM)
            .unwrap()
            .message = of_driver.into();
        run.write([]);
        run.status["applicationState"]["errorMessage"].take()
    };
    assert_eq!(message("0 of 1 pods are up"), Value::Null);
    assert_eq!(
        message("0 of 1 pods are up; FailedMount"),
        "item \"driver\": 0 of 1 pods are up; FailedMount"
    );
}
