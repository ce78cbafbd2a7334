//! Where MCAD 2 differs from MCAD 1: how it interprets a spec, and its status.

use muster_api::{
    ItemState, Reason, Role, Span, State, Time, Timeouts, WrapperSpec, WrapperStatus, is_default,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire::Scheduling;
use crate::read::text;
use crate::{Report, read_status};

const ALLOWANCE_SECONDS: u32 = 270;
const FORCE_SECONDS: i64 = 570;
const PAUSE_SECONDS: i64 = 90;
const MAX_TRANSITIONS: usize = 20;
/// The states and steps that MCAD 2 goes through, one write at a time, in a run that succeeds.
const RUN: [(&str, &str); 6] = [
    ("Pending", ""),
    ("Running", "dispatching"),
    ("Running", "accepting"),
    ("Running", "creating"),
    ("Running", "created"),
    ("Completed", ""),
];

/// Replaces the rules in which MCAD 2 differs from MCAD 1.
pub fn apply(scheduling: &Scheduling, spec: &mut WrapperSpec) {
    let requeuing = &scheduling.requeuing;
    let floor = u32::try_from(scheduling.min_available)
        .ok()
        .map(|floor| floor.max(1));
    let seconds = |given: Option<i64>, default| Span::seconds(given.unwrap_or(default).max(0));
    spec.priority_slope = 0.0;
    spec.min_available = floor.or(Some(0));
    spec.timeouts = Timeouts {
        start: floor.map(|_| {
            Span::seconds(
                requeuing
                    .time_in_seconds
                    .unwrap_or(ALLOWANCE_SECONDS)
                    .max(1)
                    .into(),
            )
        }),
        teardown: Some(seconds(
            requeuing.force_deletion_time_in_seconds,
            FORCE_SECONDS,
        )),
        ..Timeouts::default()
    };
    spec.restart.backoff.initial = Some(seconds(requeuing.pause_time_in_seconds, PAUSE_SECONDS));
}

/// The part of the schema that MCAD 2 adds.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct AppWrapper {
    status: Option<Status>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    state: String,
    /// MCAD 2: whether its objects are being created, have been, or are being deleted.
    #[serde(skip_serializing_if = "is_default")]
    step: String,
    /// MCAD 2: when it was last admitted.
    #[serde(skip_serializing_if = "is_default")]
    dispatch_timestamp: Option<Time>,
    /// MCAD 2: when it was last requeued.
    #[serde(skip_serializing_if = "is_default")]
    requeue_timestamp: Option<Time>,
    /// MCAD 2: how often it has been requeued.
    pub restarts: u32,
    /// MCAD 2: how often its state or step has changed.
    transition_count: u32,
    /// MCAD 2: the last 20 changes of its state or step.
    transitions: Vec<Transition>,
    conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    message: String,
    #[serde(skip_deserializing, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    wrapper: Option<WrapperStatus>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Transition {
    /// When it changed.
    time: Time,
    /// The new state.
    state: String,
    /// The new step.
    #[serde(skip_serializing_if = "is_default")]
    step: String,
    /// Why, in a sentence.
    #[serde(skip_serializing_if = "is_default")]
    reason: String,
    /// Not written.
    #[serde(skip_serializing_if = "is_default")]
    controller: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    /// MCAD 2: when its status last changed.
    last_transition_time: Time,
    /// Not written.
    #[serde(skip_serializing_if = "is_default")]
    observed_generation: i64,
}

impl Status {
    /// Lists the steps on the way to `target` that Muster takes without a write of their own.
    fn pass_steps_before(&mut self, target: (&str, &str), at: Time) {
        let index = |wanted| RUN.iter().position(|known| *known == wanted);
        let next = index((self.state.as_str(), self.step.as_str())).map_or(0, |now| now + 1);
        let skipped = index(target).and_then(|end| RUN.get(next..end));
        for (state, step) in skipped.unwrap_or_default() {
            self.enter(state, step, "", at);
        }
    }

    /// Does nothing if it is there already.
    pub fn enter(&mut self, state: &str, step: &str, reason: &str, at: Time) {
        if (self.state.as_str(), self.step.as_str()) == (state, step) {
            return;
        }
        (self.state, self.step) = (state.into(), step.into());
        let (state, step, reason) = (state.into(), step.into(), format!("{reason:.256}"));
        self.transitions.push(Transition {
            time: at.whole_seconds(),
            state,
            step,
            reason,
            controller: String::new(),
        });
        self.transitions
            .drain(..self.transitions.len().saturating_sub(MAX_TRANSITIONS));
        self.transition_count = self.transition_count.saturating_add(1);
    }
}

fn position(
    &Report {
        record,
        spec,
        observed,
        ..
    }: &Report,
) -> (&'static str, &'static str) {
    let tracked = record.items.iter().any(|item| item.role == Role::Task);
    match record.state {
        State::Requeuing if observed.leftover().is_some() => ("Running", "deleting"),
        State::Pending | State::Suspended | State::Requeuing => ("Pending", ""),
        State::Starting
            if record
                .items
                .iter()
                .any(|item| item.state == ItemState::Pending) =>
        {
            ("Running", "creating")
        }
        // A negative minAvailable switches off success by counting pods.
        State::Completed if tracked || spec.min_available != Some(0) => ("Completed", ""),
        State::Starting | State::Running | State::RunningHoldCompletion | State::Completed => {
            ("Running", "created")
        }
        State::Failed => ("Failed", ""),
    }
}

/// Why it waits, or that it no longer does. None until it has been tried.
fn pending_reason(record: &WrapperStatus) -> Option<&'static str> {
    match (record.state, record.reason) {
        (State::Requeuing, _) => Some("Requeued"),
        (
            State::Pending | State::Suspended,
            Reason::Queued | Reason::Suspended | Reason::OldObjectsRemain,
        ) => (record.attempt > 0).then_some("Requeued"),
        (
            State::Pending,
            Reason::NodesFull | Reason::NoSuitableNode | Reason::RoomReserved | Reason::Preempting,
        ) => Some("InsufficientResources"),
        (State::Pending | State::Suspended, _) => Some("InsufficientQuota"),
        _ => (record.attempt > 0).then_some("Dispatched"),
    }
}

pub fn report(report: &Report) -> Status {
    let record = report.record;
    let mut status = read_status::<Status>(report.object)
        .ok()
        .flatten()
        .unwrap_or_default();
    let (state, step) = position(report);
    status.pass_steps_before((state, step), report.now);
    status.enter(state, step, &record.message, report.now);
    let condition = pending_reason(record).map(|reason| {
        let holds = if reason == "Dispatched" {
            "False"
        } else {
            "True"
        };
        let same = status
            .conditions
            .iter()
            .find(|known| known.r#type == "Pending" && known.status == holds);
        Condition {
            r#type: "Pending".into(),
            status: holds.into(),
            reason: reason.into(),
            message: if record.state.has_begun() {
                String::new()
            } else {
                record.message.clone()
            },
            last_transition_time: same.map_or(record.since.whole_seconds(), |same| {
                same.last_transition_time
            }),
            observed_generation: 0,
        }
    });
    let requeued = (record.state == State::Requeuing).then(|| record.since.whole_seconds());
    Status {
        dispatch_timestamp: record.admitted_at.map(Time::whole_seconds),
        requeue_timestamp: requeued.or(status.requeue_timestamp),
        restarts: record.retries,
        conditions: condition.into_iter().collect(),
        message: record.message.clone(),
        wrapper: Some(record.clone()),
        ..status
    }
}

/// MCAD 2 always writes `restarts`, and MCAD 1 never does.
pub fn is_written_by_mcad2(status: &Value) -> bool {
    !status["restarts"].is_null()
}

/// Whether a status without a record, written by either MCAD, shows that a run is still to come.
pub fn is_to_run(status: &Value) -> bool {
    if !is_written_by_mcad2(status) {
        return super::status::is_to_run(status);
    }
    match text(&status["state"]) {
        "Running" => matches!(
            text(&status["step"]),
            "dispatching" | "accepting" | "deleting" | "deleted"
        ),
        state => matches!(state, "" | "Pending"),
    }
}
