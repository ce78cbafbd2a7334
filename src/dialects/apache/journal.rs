//! The states that an application has been through, in this attempt and the one before.
//!
//! Entering a state that is past or current adds nothing, so the same facts can be entered any number of times.

use std::collections::BTreeMap;

use muster_api::{Template, Time, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::{Stage, Summary};

pub const MAX_HISTORY: usize = 24;

type History = BTreeMap<u64, Transition>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transition {
    /// The state.
    #[serde(rename = "currentStateSummary")]
    pub state: Summary,
    /// When it was entered.
    #[serde(rename = "lastTransitionTime")]
    pub at: Time,
    /// Why. For a waiting application: what is short, by how much, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// In the state that ends an attempt: the driver pod's status then, without its containers' last words.
    #[serde(
        rename = "lastObservedDriverStatus",
        default,
        skip_serializing_if = "is_default"
    )]
    #[schemars(with = "Template")]
    pub driver: Value,
}

impl Transition {
    pub fn new(state: Summary, at: Time, message: impl Into<String>) -> Self {
        Self {
            state,
            at,
            message: message.into(),
            driver: Value::Null,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptInfo {
    /// The attempt's number, from 0.
    pub id: u32,
    /// The restarts before it that count towards maxRestartAttempts.
    pub restart_counter: u32,
    /// The restarts before it that count towards maxRestartOnFailure.
    pub failure_restart_counter: u32,
    /// The restarts before it that count towards maxRestartOnSchedulingFailure.
    pub scheduling_failure_restart_counter: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Attempt {
    /// Its number and counters.
    attempt_info: AttemptInfo,
    /// Its states, once another attempt has followed it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, Transition>")]
    state_transition_history: History,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// Where the application stands. Once it has ended, the last states of the history tell how.
    current_state: Transition,
    /// This attempt's states, under numbers that rise through all attempts. Beyond 24, the oldest repeats are dropped.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Transition>")]
    state_transition_history: History,
    /// The attempt that is under way, is waiting, or was the last.
    #[serde(default)]
    current_attempt_summary: Attempt,
    /// The attempt before that one.
    #[serde(default, skip_serializing_if = "is_default")]
    previous_attempt_summary: Option<Attempt>,
}

impl Journal {
    pub fn new(created: Time) -> Self {
        let first = Transition::new(Summary::Submitted, created, "");
        Self {
            state_transition_history: [(0, first.clone())].into(),
            current_state: first,
            current_attempt_summary: Attempt::default(),
            previous_attempt_summary: None,
        }
    }

    pub fn stage(&self) -> Stage {
        self.current_state.state.stage()
    }

    pub fn message(&self) -> &str {
        &self.current_state.message
    }

    pub fn attempt_id(&self) -> u32 {
        self.current_attempt_summary.attempt_info.id
    }

    /// The state that ended the attempt.
    pub fn outcome(&self) -> Option<&Transition> {
        self.state_transition_history
            .values()
            .rfind(|entry| entry.state.stage() == Stage::Stopping)
    }

    /// The states of the last attempt and this one, by their numbers.
    pub fn transitions(&self) -> impl Iterator<Item = (&u64, &Transition)> {
        let earlier = self.previous_attempt_summary.iter();
        earlier
            .flat_map(|attempt| &attempt.state_transition_history)
            .chain(&self.state_transition_history)
    }

    pub fn enter(&mut self, next: Transition) {
        if next.state != self.current_state.state && next.state.stage() >= self.stage() {
            self.append(self.next_number(), next);
        }
    }

    /// Replaces the current state's message.
    pub fn explain(&mut self, message: &str) {
        let latest = self.state_transition_history.values_mut().next_back();
        for entry in latest.into_iter().chain([&mut self.current_state]) {
            message.clone_into(&mut entry.message);
        }
    }

    pub fn restart(&mut self, attempt_info: AttemptInfo, at: Time) {
        let number = self.next_number();
        self.previous_attempt_summary = Some(Attempt {
            attempt_info: std::mem::replace(
                &mut self.current_attempt_summary.attempt_info,
                attempt_info,
            ),
            state_transition_history: std::mem::take(&mut self.state_transition_history),
        });
        self.append(number, Transition::new(Summary::ScheduledToRestart, at, ""));
    }

    fn next_number(&self) -> u64 {
        self.state_transition_history
            .keys()
            .next_back()
            .map_or(0, |last| last.saturating_add(1))
    }

    fn append(&mut self, number: u64, mut next: Transition) {
        next.at = next.at.max(self.current_state.at);
        let history = &mut self.state_transition_history;
        // There are fewer distinct states than `MAX_HISTORY`, so a full history always has a repeated one to drop.
        while history.len() >= MAX_HISTORY {
            let is_repeat = |number: &u64| {
                history
                    .range(..number)
                    .any(|(_, e)| e.state == history[number].state)
            };
            let Some(repeat) = history.keys().copied().find(is_repeat) else {
                break;
            };
            history.remove(&repeat);
        }
        history.insert(number, next.clone());
        self.current_state = next;
    }
}
