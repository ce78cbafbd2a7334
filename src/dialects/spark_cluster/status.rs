//! The original operator's status, from the engine's record and the pods that are ready.

use std::collections::BTreeMap;

use muster_api::{State, Template, Time, WrapperStatus, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names::{MASTER, WORKER};
use crate::apache::journal::MAX_HISTORY;
use crate::servers::{self, REFUSALS};
use crate::{Dialect, Report, causes, edits, read_status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Summary {
    /// It waits in its queue, is starting, or lacks its master or some of minWorkers. The message says which.
    #[default]
    Submitted,
    /// One of its objects could not be created. Muster tries again after a pause.
    SchedulingFailure,
    /// The master is ready, and at least minWorkers have registered with it.
    RunningHealthy,
    /// It will not start again unless it is edited.
    Failed,
    /// Only the original operator sets this.
    ResourceReleased,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Transition {
    /// The state.
    current_state_summary: Summary,
    /// When it was entered.
    last_transition_time: Time,
    /// Why. For a waiting cluster: what is short, by how much, and where.
    #[serde(skip_serializing_if = "is_default")]
    message: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Where the cluster stands.
    current_state: Transition,
    /// Its last 24 states, under rising numbers.
    #[schemars(with = "BTreeMap<String, Transition>")]
    state_transition_history: BTreeMap<u64, Transition>,
    /// In attemptInfo: the number of this attempt, from 0, and the restarts that have counted.
    #[schemars(with = "Option<Template>")]
    current_attempt_summary: Value,
    /// Only the original operator sets this.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Template>")]
    previous_attempt_summary: Value,
    /// The spec that the cluster was last started with, as JSON. It stays in force while an edit is invalid.
    #[serde(skip_serializing_if = "is_default")]
    submitted_spec: String,
    /// The cluster as a wrapper: its queue, why it waits, its items, and its warnings.
    wrapper: Option<WrapperStatus>,
}

fn present_state(report: &Report) -> (Summary, String) {
    let record = report.record;
    let needed = record
        .item(WORKER)
        .and_then(|item| item.task_groups.first())
        .map_or(0, |group| group.min_member);
    let [masters, workers] = [MASTER, WORKER].map(|item| servers::ready_pods(report, item));
    let is_healthy = masters > 0 && workers >= needed;
    let state = match record.state {
        State::Failed => Summary::Failed,
        State::Requeuing if REFUSALS.contains(&record.reason) => Summary::SchedulingFailure,
        _ if is_healthy => Summary::RunningHealthy,
        _ => Summary::Submitted,
    };
    let master = if masters > 0 { "is" } else { "is not" };
    let counts =
        format!("the master {master} ready; ready workers: {workers}, of a minimum of {needed}");
    let counts = record.state.is_active().then_some(counts);
    (
        state,
        causes::joined([counts, Some(servers::explanation(report, is_healthy))]),
    )
}

pub fn report(report: &Report, dialect: &dyn Dialect) -> Status {
    let earlier: Status = read_status(report.object)
        .ok()
        .flatten()
        .unwrap_or_default();
    let mut history = earlier.state_transition_history;
    let (mut number, mut current) = history.pop_last().unwrap_or_else(|| {
        let last_transition_time = report.object.meta.created.unwrap_or_default();
        (
            0,
            Transition {
                last_transition_time,
                ..Transition::default()
            },
        )
    });
    let (state, message) = present_state(report);
    if state != current.current_state_summary {
        history.insert(number, current.clone());
        number = number.saturating_add(1);
        (current.current_state_summary, current.last_transition_time) = (state, report.now);
    }
    current.message = message;
    history.insert(number, current.clone());
    while history.len() > MAX_HISTORY {
        history.pop_first();
    }
    Status {
        current_state: current,
        state_transition_history: history,
        current_attempt_summary: json!({"attemptInfo": {
            "id": report.record.attempt.saturating_sub(1),
            "restartCounter": report.record.retries,
        }}),
        previous_attempt_summary: earlier.previous_attempt_summary,
        submitted_spec: edits::text_to_keep(dialect, report),
        wrapper: Some(report.record.clone()),
    }
}
