//! The original operator's status, from the engine's record.

use std::collections::BTreeMap;

use muster_api::{State, Time, WrapperStatus, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::service;
use crate::read::text;
use crate::spark::{DRIVER_ITEM, EXECUTORS_ITEM};
use crate::{Dialect, Report, edits, read_status, servers};

pub const PROVISIONING: &str = "Provisioning";
pub const READY: &str = "Ready";
pub const NOT_READY: &str = "NotReady";
const CONDITION: &str = "ServerPodReady";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    view: View,
    /// When the fields above last changed.
    last_update_time: Option<Time>,
    /// The spec that the server was last started with, as JSON. It stays in force while an edit is invalid.
    #[serde(skip_serializing_if = "is_default")]
    submitted_spec: String,
    /// The server as a wrapper: its queue, why it waits, its items, and its warnings.
    wrapper: Option<WrapperStatus>,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct View {
    /// Provisioning while it has no server pod, as when it waits in its queue. Then NotReady or Ready. Failed if it
    /// will not start again.
    state: String,
    /// One condition, ServerPodReady. While that is False, its message says why.
    conditions: Vec<Condition>,
    /// The server's pod and Service, while they exist.
    server: Server,
    /// How many executors there are, by their pods' phase in lower case.
    #[serde(skip_serializing_if = "is_default")]
    executors: BTreeMap<String, u32>,
    /// When the present server was admitted.
    #[serde(skip_serializing_if = "is_default")]
    start_time: Option<Time>,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    /// Always ServerPodReady.
    r#type: String,
    /// True or False.
    status: String,
    /// ServerPodReady or ServerPodNotReady.
    reason: String,
    /// What the server waits for.
    message: String,
    /// When `status` last changed.
    last_transition_time: Time,
    /// The generation of the spec that Muster has seen.
    observed_generation: i64,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Server {
    /// The pod's name.
    #[serde(skip_serializing_if = "is_default")]
    pod_name: String,
    /// The pod's address.
    #[serde(skip_serializing_if = "is_default")]
    pod_ip: String,
    /// The Service that clients connect to, on port 15002.
    #[serde(skip_serializing_if = "is_default")]
    service_name: String,
}

/// Whether a status without a record shows that no server has been started.
pub fn is_to_run(status: &Value) -> bool {
    matches!(text(&status["state"]), "" | PROVISIONING)
}

fn condition(report: &Report, is_ready: bool, earlier: &[Condition]) -> Condition {
    let (status, reason) = if is_ready {
        ("True", CONDITION)
    } else {
        ("False", "ServerPodNotReady")
    };
    let same = earlier.iter().find(|one| one.status == status);
    Condition {
        r#type: CONDITION.into(),
        status: status.into(),
        reason: reason.into(),
        observed_generation: report.record.observed_generation,
        message: servers::explanation(report, is_ready),
        last_transition_time: same
            .map_or(report.now.whole_seconds(), |one| one.last_transition_time),
    }
}

pub fn report(report: &Report, dialect: &dyn Dialect) -> Status {
    let record = report.record;
    let earlier: Status = read_status(report.object)
        .ok()
        .flatten()
        .unwrap_or_default();
    let running = |item| {
        report
            .item(item)
            .filter(|_| record.state.is_active())
            .map(|(_, seen)| seen)
    };
    let name = |item| {
        running(item)
            .and_then(|seen| Some(seen.object()?.name.to_string()))
            .unwrap_or_default()
    };
    let server = Server {
        pod_name: name(DRIVER_ITEM),
        pod_ip: running(DRIVER_ITEM)
            .map_or("", |seen| text(&seen.tree()["status"]["podIP"]))
            .into(),
        service_name: name(service::ITEM),
    };
    let mut executors = BTreeMap::new();
    for pod in running(EXECUTORS_ITEM)
        .into_iter()
        .flat_map(|seen| &seen.pods)
    {
        *executors
            .entry(format!("{:?}", pod.phase).to_lowercase())
            .or_default() += 1;
    }
    let is_ready = servers::ready_pods(report, DRIVER_ITEM) > 0;
    let state = match record.state {
        State::Failed => "Failed",
        _ if is_ready => READY,
        _ if server.pod_name.is_empty() => PROVISIONING,
        _ => NOT_READY,
    };
    let view = View {
        state: state.into(),
        conditions: vec![condition(report, is_ready, &earlier.view.conditions)],
        server,
        executors,
        start_time: record
            .admitted_at
            .filter(|_| record.state.is_active())
            .map(Time::whole_seconds),
    };
    let unchanged_since = earlier.last_update_time.filter(|_| view == earlier.view);
    Status {
        view,
        last_update_time: unchanged_since.or(Some(report.now.whole_seconds())),
        submitted_spec: edits::text_to_keep(dialect, report),
        wrapper: Some(record.clone()),
    }
}
