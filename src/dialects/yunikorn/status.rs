//! The record as an Application's status. YuniKorn's CRD and its Go type spell two fields differently; both are filled.

use muster_api::{PodCounts, Reason, State, WrapperStatus, is_default};
use muster_workload::lifecycle::without_refusal;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::groups::{ITEM, application_id};
use crate::{Report, causes, read_status};

#[derive(Clone, Copy, Serialize)]
enum ApplicationState {
    New,
    Accepted,
    Starting,
    Running,
    Waiting,
    Rejected,
    Completed,
    Killed,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// What its pods have in the label yunikorn.apache.org/app-id.
    #[serde(default, rename = "appID")]
    app_id: String,
    /// New, Accepted, Starting, Running, Waiting, Rejected, Completed or Killed.
    #[schemars(with = "Option<String>")]
    application_state: ApplicationState,
    /// The same as applicationState.
    #[schemars(with = "Option<String>")]
    appstatus: ApplicationState,
    /// Why, in a sentence.
    #[serde(default, skip_serializing_if = "is_default")]
    message: String,
    /// When the state or the message last changed.
    #[serde(default)]
    last_update: String,
    /// The same as lastUpdate.
    #[serde(default)]
    lastupdate: String,
    /// The status that it has as a wrapper, which is Muster's record of it.
    #[schemars(with = "Option<WrapperStatus>")]
    wrapper: WrapperStatus,
}

fn state(record: &WrapperStatus) -> (ApplicationState, String) {
    use ApplicationState as Own;
    let (pods, is_idle) = record
        .item(ITEM)
        .map(|item| (item.pods, item.idle_since.is_some()))
        .unwrap_or_default();
    let told = |state| (state, record.message.clone());
    let ended = format!("{} succeeded and {} failed", pods.succeeded, pods.failed);
    match (record.state, record.reason) {
        (
            State::Pending,
            Reason::QueueNotFound
            | Reason::QueueInvalid
            | Reason::QueueClosed
            | Reason::NamespaceNotAllowed
            | Reason::ClassNotFound
            | Reason::FlavorNotFound
            | Reason::PolicyMissing
            | Reason::Restored,
        ) => told(Own::New),
        (State::Pending | State::Requeuing | State::Suspended, _) => told(Own::Accepted),
        (State::Failed, Reason::InvalidSpec | Reason::PendingTimeout) => told(Own::Rejected),
        (State::Failed, _) => told(Own::Killed),
        (State::Completed, _) => (Own::Completed, format!("its pods have ended: {ended}")),
        _ if is_idle => (
            Own::Waiting,
            format!("it keeps its room in case further pods come; {ended}"),
        ),
        // As a wrapper, one that reserves nothing runs from its admission.
        _ if record.state == State::Starting || pods == PodCounts::default() => told(Own::Starting),
        _ => {
            let trouble = record.item(ITEM).map(|item| item.message.clone());
            (Own::Running, trouble.unwrap_or_default())
        }
    }
}

pub fn report(
    report @ &Report {
        object,
        record,
        now,
        ..
    }: &Report,
) -> Status {
    let (state, message) = state(record);
    let message = causes::joined([
        Some(without_refusal(&message).to_owned()),
        causes::refusal(report),
    ]);
    let before: Value = read_status(object).ok().flatten().unwrap_or_default();
    let is_same = before["applicationState"] == json!(state)
        && before["message"].as_str().unwrap_or("") == message;
    let time = before["lastUpdate"].as_str().filter(|_| is_same);
    let time = time.map_or_else(|| now.whole_seconds().to_string(), str::to_owned);
    Status {
        app_id: application_id(&object.meta),
        application_state: state,
        appstatus: state,
        message,
        last_update: time.clone(),
        lastupdate: time,
        wrapper: record.clone(),
    }
}
