//! The condition `muster.dev/Admitted`, which says on the user's own object or pods why they wait.
//!
//! It only informs, so it is written late and within the rate limit. Work that never had to wait gets none.

use muster_api::{Reason, State, WrapperStatus, labels, names};
use muster_dialects::read_status;
use muster_workload::view::{Gate, Raw};
use serde::Deserialize;
use serde_json::{Value, json};

use super::survey::LiveWrapper;
use crate::cache::{Cache, Candidate};
use crate::protocol::{Action, Reply, Request};
use crate::reconcile::outbox::Outbox;
use crate::writes::Due;

/// How many pods of a gang are told at a time.
const BATCH: usize = 8;

#[derive(Debug, PartialEq)]
struct Statement {
    is_admitted: bool,
    reason: Reason,
    message: String,
}

impl Statement {
    fn admitted(queue: &str) -> Self {
        Self {
            is_admitted: true,
            reason: Reason::Admitted,
            message: format!("it was admitted to queue {queue}"),
        }
    }

    /// `None` if there is nothing to say yet.
    fn of(record: &WrapperStatus, wrapper: &str) -> Option<Self> {
        let held = record
            .items
            .first()
            .filter(|item| item.reason == Reason::PodsGated);
        let message = match record.state {
            State::Pending if record.queue.is_empty() => return None,
            State::Pending if record.message.is_empty() => {
                format!("it waits in queue {}", record.queue)
            }
            // Its pods may not start yet, which is what the condition tells.
            State::Starting
                if record
                    .items
                    .iter()
                    .any(|item| record.awaits_nodes(&item.name)) =>
            {
                let item = record
                    .items
                    .first()
                    .filter(|item| !item.message.is_empty())?;
                item.message.clone()
            }
            state if state.is_active() => {
                return Some(held.map_or(Self::admitted(&record.queue), |item| Self {
                    is_admitted: true,
                    reason: item.reason,
                    message: item.message.clone(),
                }));
            }
            State::Completed => return Some(Self::admitted(&record.queue)),
            State::Failed if record.reason == Reason::ItemFailed => {
                return Some(Self::admitted(&record.queue));
            }
            State::Failed => format!(
                "{}; to queue it again, run: kubectl delete wrapper {wrapper}",
                record.message
            ),
            State::Suspended => "it is suspended; `muster resume` puts it back in its queue".into(),
            _ => record.message.clone(),
        };
        Some(Self {
            is_admitted: false,
            reason: record.reason,
            message,
        })
    }
}

fn conditions(object: &Raw) -> Vec<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        conditions: Vec<Value>,
    }
    let status: Option<Status> = read_status(object).ok().flatten();
    status.unwrap_or_default().conditions
}

fn is_own(condition: &Value) -> bool {
    condition["type"] == labels::ADMITTED
}

/// Whether the API server has stored a status without the condition, as it does if the kind's schema has no conditions.
pub fn was_dropped(reply: &Reply) -> bool {
    reply
        .object()
        .is_some_and(|object| !conditions(&object).iter().any(is_own))
}

/// The request that makes an object's condition say this, unless it does.
fn request(
    target: &Candidate,
    statement: &Statement,
    cache: &Cache,
    out: &Outbox,
) -> Option<(Action, Request)> {
    let (own, others): (Vec<_>, Vec<_>) = conditions(&target.raw).into_iter().partition(is_own);
    let status = if statement.is_admitted {
        "True"
    } else {
        "False"
    };
    let mut new = json!({"type": labels::ADMITTED, "status": status, "reason": statement.reason, "message": statement.message});
    let says_it = |old: &Value| {
        ["status", "reason", "message"]
            .iter()
            .all(|key| old[key] == new[key])
    };
    if own
        .first()
        .map_or(statement.reason == Reason::Admitted, says_it)
    {
        return None;
    }
    let meta = &target.raw.meta;
    let action = Action::SetCondition(meta.uid.clone(), names::digest(&new.to_string(), 16).into());
    let unchanged = own.first().filter(|old| old["status"] == status);
    new["lastTransitionTime"] = unchanged.map_or(json!(out.clock().now.whole_seconds()), |old| {
        old["lastTransitionTime"].clone()
    });
    let path = format!("{}/status", cache.kinds().path_of(&target.object)?);
    // Only Kubernetes' own kinds can merge one condition into the list. In the others it goes first, since Kubeflow's
    // clients take the last condition for the job's state.
    let request = if target.object.kind.group.contains('.') {
        let all = Vec::from_iter([new].into_iter().chain(others));
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "status": {"conditions": all}});
        Request::merge_patch(&path, &patch)
    } else {
        Request::patch(&path, &meta.uid, json!({"status": {"conditions": [new]}}))
    };
    Some((
        action,
        Request {
            is_background: true,
            ..request
        },
    ))
}

/// Writes the conditions that are out of date if `is_due`, and otherwise asks for a turn to do so.
pub fn update(live: &LiveWrapper, cache: &Cache, is_due: bool, out: &mut Outbox) {
    let (key, now) = (out.key(), out.clock().now);
    let record: WrapperStatus = read_status(live.raw).ok().flatten().unwrap_or_default();
    let Some(statement) = Statement::of(&record, &live.raw.meta.name) else {
        return;
    };
    let targets = cache.plain().bare_pods(key);
    let requests = targets.iter().filter_map(|target| {
        let pod = cache.index().pod(&target.namespace, &target.uid);
        // The pod may have been started in an earlier attempt, or by a Wrapper that was deleted.
        let statement = match pod.map(|pod| (pod.gate, &pod.member)) {
            Some((Gate::Open, Some(member))) => &Statement::admitted(&member.queue),
            Some((Gate::Lifting | Gate::Nominated, _)) => return None,
            _ => &statement,
        };
        request(cache.plain().candidate(target)?, statement, cache, out)
    });
    let limit = if is_due { BATCH } else { 0 };
    let due = requests.filter(|(action, _)| out.may_send(action.clone()));
    let due = Vec::from_iter(due.take(limit + 1));
    if due.len() > limit {
        out.writes().statuses().defer(&Due::Plain(key.clone()), now);
    }
    for (action, request) in due.into_iter().take(limit) {
        out.send(action, || request);
        out.writes().count_deferred_write(now);
    }
}
