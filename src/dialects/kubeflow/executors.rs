//! `status.executorState`: the live executors, and the last few that have ended.

use std::collections::BTreeMap;

use muster_api::ItemStatus;
use muster_workload::lifecycle::ObservedItem;
use muster_workload::view::Phase;
use serde::{Deserialize, Serialize};

use super::state::AppState;

const MAX_LIVE: usize = 1000;
const MAX_ENDED: usize = 100;

pub type ExecutorStates = BTreeMap<String, ExecutorState>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ExecutorState {
    Pending,
    Running,
    Completed,
    Failed,
    #[serde(other)]
    Unknown,
}

/// `known` is what status showed before, in the same attempt.
pub fn states(
    mut known: ExecutorStates,
    item: &ItemStatus,
    seen: &ObservedItem,
    application: AppState,
) -> ExecutorStates {
    // An executor that was told to stop has no result of its own, and so takes the application's.
    let stopped = match application {
        AppState::Succeeding | AppState::Completed => ExecutorState::Completed,
        AppState::Failing | AppState::Failed => ExecutorState::Failed,
        _ => ExecutorState::Unknown,
    };
    for state in known
        .values_mut()
        .filter(|state| !matches!(state, ExecutorState::Completed | ExecutorState::Failed))
    {
        *state = stopped;
    }
    known.extend(
        item.last_failures
            .iter()
            .map(|failure| (failure.pod.clone(), ExecutorState::Failed)),
    );
    for pod in &seen.pods {
        let state = match pod.phase {
            _ if pod.failure.is_some() => ExecutorState::Failed,
            Phase::Pending => ExecutorState::Pending,
            Phase::Running => ExecutorState::Running,
            Phase::Succeeded => ExecutorState::Completed,
            Phase::Failed => stopped,
        };
        known.insert(pod.name.to_string(), state);
    }
    let mut all = Vec::from_iter(known);
    // Names end in a number that only grows.
    all.sort_by_key(|(name, _)| name.len());
    let (live, ended): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|(_, state)| matches!(state, ExecutorState::Pending | ExecutorState::Running));
    live.into_iter()
        .take(MAX_LIVE)
        .chain(ended.into_iter().rev().take(MAX_ENDED))
        .collect()
}
