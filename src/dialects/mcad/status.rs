//! The AppWrapper's status, in MCAD's words. Zero and false are left out, as its clients expect.

use muster_api::{
    ItemState, Reason, Resources, Role, State, Template, Time, WrapperStatus, is_default,
};
use muster_workload::view::{Phase, Pod};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::read::text;
use crate::{Report, read_status};

const MAX_PENDING_PODS: usize = 16;

#[derive(Default, Serialize, JsonSchema)]
pub struct Status {
    /// Pending, Running, RunningHoldCompletion, Completed, Failed, or Deleted once the requeuings are used up.
    #[schemars(default)]
    state: &'static str,
    /// The type of the latest condition.
    #[schemars(default)]
    queuejobstate: String,
    /// True while it is admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    canrun: bool,
    /// Why it is in this state. For a waiting AppWrapper: what is short, by how much, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    message: String,
    /// Its pods that have not started.
    #[serde(default, skip_serializing_if = "is_default")]
    pending: u32,
    /// Its pods that are running.
    #[serde(default, skip_serializing_if = "is_default")]
    running: u32,
    /// Its pods that have succeeded.
    #[serde(default, rename = "Succeeded", skip_serializing_if = "is_default")]
    succeeded: u32,
    /// Its pods that have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    failed: u32,
    /// Millicores that its running and succeeded pods ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    totalcpu: i64,
    /// Bytes of memory that those pods ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    totalmemory: i64,
    /// The nvidia.com/gpu that those pods ask for.
    #[serde(default, skip_serializing_if = "is_default")]
    totalgpu: i64,
    /// Its priority, with what the slope had added when it was admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "f64")]
    systempriority: Value,
    /// When it was created.
    #[schemars(default)]
    controllerfirsttimestamp: String,
    /// When it was first admitted.
    #[serde(default, skip_serializing_if = "is_default")]
    controllerfirstdispatchtimestamp: String,
    /// The current allowance for minAvailable, once it has been requeued.
    #[serde(
        default,
        rename = "requeueingTimeInSeconds",
        skip_serializing_if = "is_default"
    )]
    requeueing_time: i64,
    /// How often it has been requeued.
    #[serde(
        default,
        rename = "numberOfRequeueings",
        skip_serializing_if = "is_default"
    )]
    requeueings: u32,
    /// Up to 16 of its pods that cannot be scheduled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pendingpodconditions: Vec<PendingPod>,
    /// The steps that it has been through, latest last. One that comes again moves to the end.
    #[schemars(default)]
    conditions: Vec<Condition>,
    /// Muster's own record, with the state of each item.
    wrapper: Option<WrapperStatus>,
    #[serde(flatten, skip_serializing)]
    #[schemars(!skip_serializing)]
    _unused: Unwritten,
}

/// What MCAD wrote and Muster does not. The schema keeps it, so that a stored status stays whole.
#[derive(Default, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Unwritten {
    /// Not written.
    isdispatched: Option<bool>,
    /// Not written.
    filterignore: Option<bool>,
    /// Not written.
    local: Option<bool>,
    /// Not written.
    sender: Option<String>,
    /// Not written.
    template: Option<i32>,
}

#[derive(Serialize, JsonSchema)]
struct PendingPod {
    /// The pod's name.
    podname: String,
    /// Its PodScheduled condition.
    #[schemars(with = "Vec<Template>")]
    conditions: Vec<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// The step.
    r#type: String,
    /// Always True in MCAD 1.
    status: String,
    /// Why, in a word or two.
    #[serde(skip_serializing_if = "is_default")]
    reason: String,
    /// Why, in a sentence.
    #[serde(skip_serializing_if = "is_default")]
    message: String,
    /// When the step was last taken.
    last_update_micro_time: String,
    /// When the step was last taken.
    last_transition_micro_time: String,
}

/// As the API server gives a number back: a whole one has no point, and zero is left out.
fn number(value: f64) -> Value {
    match value.clamp(-1e15, 1e15) {
        0.0 => Value::Null,
        value if value.fract() == 0.0 => (value as i64).into(),
        value => value.into(),
    }
}

fn micro(time: Time) -> String {
    format!("{:.6}", time.timestamp())
}

pub fn step(r#type: &str, reason: &str, message: &str, at: Time) -> Condition {
    let (r#type, reason, message) = (r#type.to_owned(), reason.to_owned(), message.to_owned());
    Condition {
        r#type,
        status: "True".into(),
        reason,
        message,
        last_update_micro_time: micro(at),
        last_transition_micro_time: micro(at),
    }
}

/// MCAD's state, and the steps of the current attempt that have led to it.
fn steps(record: &WrapperStatus, created: Time) -> (&'static str, Vec<Condition>) {
    let now = |r#type, reason, message: &str| step(r#type, reason, message, record.since);
    let admitted = |r#type, reason| step(r#type, reason, "", record.admitted_at.unwrap_or(created));
    let dispatched = || {
        vec![
            admitted("HeadOfLine", "FrontOfQueue."),
            admitted("Dispatched", "AppWrapperRunnable"),
        ]
    };
    let after_dispatch = |last| [dispatched(), vec![last]].concat();
    let tracked = record.items.iter().any(|item| item.role == Role::Task);
    let candidate = || {
        now(
            "PreemptCandidate",
            if record.reason == Reason::RunTimeout {
                "DispatchDeadlineExceeded"
            } else {
                "MinPodsNotRunning"
            },
            &record.message,
        )
    };
    match (record.state, record.reason) {
        (
            State::Pending | State::Suspended,
            Reason::Queued | Reason::Suspended | Reason::OldObjectsRemain,
        ) => ("Pending", vec![now("Queueing", "AwaitingHeadOfLine", "")]),
        (State::Pending | State::Suspended, Reason::NodesFull | Reason::NoSuitableNode) => (
            "Pending",
            vec![now(
                "Backoff",
                "AppWrapperNotRunnable.",
                "Insufficient resources to dispatch AppWrapper.",
            )],
        ),
        (State::Pending | State::Suspended, _) => {
            let message = "Insufficient quota and/or resources to dispatch AppWrapper.";
            (
                "Pending",
                vec![now("Backoff", "quota limit exceeded", message)],
            )
        }
        (State::Requeuing, Reason::Preempted | Reason::RoomLost) => (
            "Pending",
            vec![now("Backoff", "PreemptionTriggered", &record.message)],
        ),
        (State::Requeuing, _) => (
            "Pending",
            vec![
                candidate(),
                now("Backoff", "PreemptionTriggered", &record.message),
            ],
        ),
        (State::Starting, _)
            if record
                .items
                .iter()
                .any(|item| item.state == ItemState::Pending) =>
        {
            ("Pending", vec![admitted("HeadOfLine", "FrontOfQueue.")])
        }
        (State::Starting, _) => ("Running", dispatched()),
        (State::RunningHoldCompletion, _) => (
            "RunningHoldCompletion",
            after_dispatch(now("RunningHoldCompletion", "SomeItemsCompleted", "")),
        ),
        (State::Completed, _) if tracked => (
            "Completed",
            after_dispatch(now("Completed", "PodsCompleted", "")),
        ),
        // Clients that track no item judge by the pod counters, and know no state Completed.
        (State::Running | State::Completed, _) => {
            ("Running", after_dispatch(now("Running", "PodsRunning", "")))
        }
        (State::Failed, _) if record.retries_exhausted => (
            "Deleted",
            vec![candidate(), now("Deleted", "", &record.message)],
        ),
        (State::Failed, Reason::RunTimeout) => (
            "Failed",
            vec![
                candidate(),
                now("Failed", "DispatchDeadlineExceeded", &record.message),
            ],
        ),
        (State::Failed, Reason::InvalidSpec | Reason::ItemRefused | Reason::NameTaken) => (
            "Failed",
            vec![now("Failed", "ItemCreationFailure.", &record.message)],
        ),
        (State::Failed, reason) => (
            "Failed",
            vec![now("Failed", &reason.to_string(), &record.message)],
        ),
    }
}

fn history(report: &Report, latest: Vec<Condition>, created: Time) -> Vec<Condition> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Earlier {
        conditions: Vec<Condition>,
    }
    let mut conditions = read_status::<Earlier>(report.object)
        .ok()
        .flatten()
        .unwrap_or_default()
        .conditions;
    // MCAD 2's are no part of this history.
    conditions.retain(|known| known.r#type != "Pending");
    if conditions.is_empty() {
        conditions = vec![
            step("Init", "", "", created),
            step("Queueing", "AwaitingHeadOfLine", "", created),
        ];
    }
    let is_same = |a: &Condition, b: &Condition| (&a.r#type, &a.reason) == (&b.r#type, &b.reason);
    let last = latest.len() - 1;
    for (index, condition) in latest.into_iter().enumerate() {
        let is_known = conditions.iter().any(|known| {
            is_same(known, &condition)
                && known.last_update_micro_time == condition.last_update_micro_time
        });
        if !is_known || index == last {
            conditions.retain(|known| !is_same(known, &condition));
            conditions.push(condition);
        }
    }
    conditions
}

fn unschedulable(pod: &Pod) -> Option<PendingPod> {
    let (reason, message) = pod
        .trouble
        .as_ref()
        .filter(|(reason, _)| reason == "Unschedulable" && pod.is_live())?;
    let condition = serde_json::json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
    Some(PendingPod {
        podname: pod.name.to_string(),
        conditions: vec![condition],
    })
}

pub fn report(report: &Report) -> Status {
    let (record, spec, created) = (
        report.record,
        report.spec,
        report.object.meta.created.unwrap_or_default(),
    );
    let (state, latest) = steps(record, created);
    let conditions = history(report, latest, created);
    let counted = record.state.is_active() || matches!(state, "Running" | "Completed" | "Failed");
    let count = |of: fn(&muster_api::PodCounts) -> u32| {
        record
            .items
            .iter()
            .filter(|_| counted)
            .map(|item| of(&item.pods))
            .fold(0, u32::saturating_add)
    };
    let pods = report
        .observed
        .items
        .iter()
        .filter(|_| counted)
        .flat_map(|seen| &seen.pods);
    let started = pods
        .clone()
        .filter(|pod| matches!(pod.phase, Phase::Running | Phase::Succeeded));
    let total: Resources = started.map(|pod| pod.info.requests().clone()).sum();
    let amount = |name, unit: u128| {
        (total.get(name).milli() / unit)
            .try_into()
            .unwrap_or(i64::MAX)
    };
    let waited = record
        .admitted_at
        .map_or(0, |admitted| (admitted - created).as_millis() / 1000);
    Status {
        state,
        queuejobstate: conditions
            .last()
            .map(|condition| condition.r#type.clone())
            .unwrap_or_default(),
        canrun: record.state.is_active() || state == "Running",
        message: record.message.clone(),
        pending: count(|pods| pods.pending),
        running: count(|pods| pods.running),
        succeeded: count(|pods| pods.succeeded),
        failed: count(|pods| pods.failed),
        totalcpu: amount("cpu", 1),
        totalmemory: amount("memory", 1000),
        totalgpu: amount("nvidia.com/gpu", 1000),
        systempriority: number(
            f64::from(spec.priority.unwrap_or(0)) + spec.priority_slope * waited as f64,
        ),
        controllerfirsttimestamp: micro(created),
        controllerfirstdispatchtimestamp: record.first_admitted_at.map(micro).unwrap_or_default(),
        requeueing_time: spec
            .timeouts
            .start
            .filter(|_| record.retries > 0)
            .map_or(0, |start| start.as_millis() / 1000),
        requeueings: record.retries,
        pendingpodconditions: pods
            .filter_map(|pod| unschedulable(pod))
            .take(MAX_PENDING_PODS)
            .collect(),
        conditions,
        wrapper: Some(record.clone()),
        _unused: Unwritten::default(),
    }
}

pub fn is_pending(status: &Value) -> bool {
    matches!(text(&status["state"]), "" | "Pending")
}

/// Whether a status without a record shows that MCAD 1 has not dispatched the AppWrapper.
pub fn is_to_run(status: &Value) -> bool {
    status["canrun"] != true && is_pending(status)
}
