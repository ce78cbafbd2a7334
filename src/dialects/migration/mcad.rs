//! AppWrappers that MCAD has left. It stores `canrun` before it creates anything, and `Running` once it has created all.

use std::sync::Arc;

use muster_api::{GroupKind, Time, WrapperStatus};
use muster_workload::item::default_end_rules;
use muster_workload::view::{Phase, Pod};
use serde_json::{Value, json};

use super::inherited::{InheritedState, LiveRead, Migration, Next, Part, PartFailure, Progress};
use super::json::{count, list};
use crate::mcad::items::MAX_NAME;
use crate::mcad::status::{is_pending, is_to_run, step};
use crate::mcad::wire::WRAPPER_LABEL;
use crate::read::text;

/// MCAD labels only some pod templates. The pods of these kinds have a label with their maker's name in any case.
const MAKERS: [(GroupKind, &str); 3] = [
    (GroupKind::fixed("batch", "Job"), "job-name"),
    (
        GroupKind::fixed("kubeflow.org", "PyTorchJob"),
        "training.kubeflow.org/job-name",
    ),
    (GroupKind::fixed("ray.io", "RayCluster"), "ray.io/cluster"),
];

pub struct Operator;

/// Each item's object, with the lower-case words of its `completionstatus`.
pub fn items(object: &Value) -> impl Iterator<Item = (Part, Vec<String>)> {
    list(&object["spec"]["resources"]["GenericItems"])
        .iter()
        .map(|item| {
            let template = &item["generictemplate"];
            let kind = GroupKind::of(text(&template["apiVersion"]), text(&template["kind"]));
            let name = text(&template["metadata"]["name"])
                .chars()
                .take(MAX_NAME)
                .collect();
            let words = text(&item["completionstatus"])
                .split(',')
                .map(|word| word.trim().to_lowercase());
            (
                Part { kind, name },
                words
                    .filter(|word| !word.is_empty() && word != "none")
                    .collect(),
            )
        })
}

/// Whether a tracked item is complete, or else why it never will be. As in MCAD, a word is any part of a type.
pub fn is_complete(part: &Part, words: &[String], reading: &LiveRead) -> Result<bool, PartFailure> {
    let object = match reading {
        LiveRead::Present(object) => object,
        LiveRead::Absent => return Err(PartFailure::ResultLost(part.clone())),
        LiveRead::Unknown => return Ok(false),
    };
    let holding = list(&object["status"]["conditions"])
        .iter()
        .filter(|condition| condition["status"] == "True");
    let mut types = holding.map(|condition| text(&condition["type"]).to_lowercase());
    if types.any(|name| words.iter().any(|word| name.contains(word))) {
        return Ok(true);
    }
    let failure = default_end_rules(&part.kind)
        .and_then(|ends| ends.fail.iter().find_map(|rule| rule.holds(object)));
    failure.map_or(Ok(false), |cause| {
        Err(PartFailure::Failed {
            part: part.clone(),
            cause,
        })
    })
}

fn enter(status: &mut Value, state: &str, reason: &str, message: &str, remains: &InheritedState) {
    if status["state"] == state {
        return;
    }
    let condition = json!(step(state, reason, message, remains.clock.now));
    status["conditions"] = list(&status["conditions"])
        .iter()
        .cloned()
        .chain([condition])
        .collect();
    (status["state"], status["queuejobstate"]) = (state.into(), state.into());
    set(
        status,
        "message",
        (!message.is_empty()).then(|| message.into()),
    );
    set(
        status,
        "canrun",
        state.starts_with("Running").then_some(true.into()),
    );
}

/// Whether MCAD would requeue a run whose tracked item has failed. One that is only gone may have succeeded.
pub fn may_requeue(object: &Value, used: u32, remains: &InheritedState) -> bool {
    let limit = count(&object["spec"]["schedulingSpec"]["requeuing"]["maxNumRequeuings"]);
    (limit == 0 || used < limit)
        && remains
            .parts
            .iter()
            .all(|(_, reading)| *reading != LiveRead::Absent)
}

fn requeue(status: &mut Value, message: &str, now: Time) {
    let condition = json!(step("Backoff", "PreemptionTriggered", message, now));
    status["conditions"] = list(&status["conditions"])
        .iter()
        .cloned()
        .chain([condition])
        .collect();
    (status["state"], status["queuejobstate"]) = ("Pending".into(), "Backoff".into());
    status["message"] = message.into();
    set(status, "canrun", None);
}

/// Zero and false are left out, as MCAD's clients expect.
fn set(status: &mut Value, key: &str, value: Option<Value>) {
    match value {
        Some(value) => status[key] = value,
        None => drop(status.as_object_mut().map(|status| status.remove(key))),
    }
}

/// MCAD was stopped while it created the items.
fn settle_dispatch(status: &mut Value, remains: &InheritedState) {
    let absent: Vec<_> = remains
        .parts
        .iter()
        .filter(|(_, reading)| *reading == LiveRead::Absent)
        .collect();
    match absent.first() {
        None => enter(status, "Running", "AppWrapperRunnable", "", remains),
        Some(_) if absent.len() == remains.parts.len() && remains.pods.is_empty() => {
            set(status, "canrun", None)
        }
        Some((part, _)) => {
            let message = format!("MCAD was stopped before it had created {part}");
            enter(status, "Failed", "ItemCreationFailure.", &message, remains);
        }
    }
}

impl Migration for Operator {
    fn pod_label(&self) -> &'static str {
        WRAPPER_LABEL
    }

    fn item_labels(&self) -> Vec<&'static str> {
        MAKERS.map(|(_, label)| label).into()
    }

    fn item_pods(&self, object: &Value) -> Vec<(&'static str, String)> {
        // Unless the AppWrapper is running, an object with an item's name may belong to someone else.
        let running =
            items(object).filter(|_| text(&object["status"]["state"]).starts_with("Running"));
        running
            .filter_map(|(part, _)| {
                Some((
                    MAKERS.into_iter().find(|(kind, _)| *kind == part.kind)?.1,
                    part.name,
                ))
            })
            .collect()
    }

    fn progress(&self, object: &Value, _pods: &[Arc<Pod>]) -> Progress {
        let status = &object["status"];
        let all = || items(object).map(|(part, _)| part).collect();
        let was_dispatched = list(&status["conditions"]).iter().any(|condition| {
            condition["type"] == "Dispatched" || condition["reason"] == "PreemptionTriggered"
        });
        match text(&status["state"]) {
            end @ ("Completed" | "Failed" | "Deleted") => Progress::Ended {
                succeeded: end == "Completed",
                at: None,
            },
            _ if is_to_run(status) && was_dispatched => Progress::Waiting(all()),
            _ if is_to_run(status) => Progress::New,
            _ if is_pending(status) => Progress::Running(all()),
            _ => Progress::Running(
                items(object)
                    .filter(|(_, words)| !words.is_empty())
                    .map(|(part, _)| part)
                    .collect(),
            ),
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        let mut status = object["status"].clone();
        if is_pending(&status) {
            settle_dispatch(&mut status, remains);
            return Next::Status(status);
        }
        for (key, phase) in [
            ("pending", Phase::Pending),
            ("running", Phase::Running),
            ("Succeeded", Phase::Succeeded),
            ("failed", Phase::Failed),
        ] {
            // A pod that has ended may be deleted, and clients judge by these counters.
            let known = status[key]
                .as_u64()
                .filter(|_| matches!(phase, Phase::Succeeded | Phase::Failed));
            let count = (remains.pods.iter().filter(|pod| pod.phase == phase).count() as u64)
                .max(known.unwrap_or(0));
            set(&mut status, key, (count > 0).then(|| count.into()));
        }
        let tracked = items(object)
            .filter(|(_, words)| !words.is_empty())
            .zip(remains.parts);
        let ends: Result<Vec<_>, _> = tracked
            .map(|((part, words), (_, reading))| is_complete(&part, &words, reading))
            .collect();
        let all_complete = ends
            .as_ref()
            .is_ok_and(|ends| !ends.is_empty() && ends.iter().all(|complete| *complete));
        let requeuings = count(&status["numberOfRequeueings"]);
        let is_checked = count(&object["spec"]["schedulingSpec"]["minAvailable"]) > 0;
        match (ends, remains.pods.iter().any(|pod| pod.is_live())) {
            (Err(cause), _) if is_checked && may_requeue(object, requeuings, remains) => {
                status["numberOfRequeueings"] = requeuings.saturating_add(1).into();
                requeue(&mut status, &cause.to_string(), remains.clock.now);
            }
            (_, true) if all_complete => enter(
                &mut status,
                "RunningHoldCompletion",
                "SomeItemsCompleted",
                "",
                remains,
            ),
            (_, false) if all_complete => {
                enter(&mut status, "Completed", "PodsCompleted", "", remains)
            }
            (Err(cause), false) => enter(
                &mut status,
                "Failed",
                "ItemFailed",
                &cause.to_string(),
                remains,
            ),
            _ => {}
        }
        Next::Status(status)
    }

    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value> {
        let mut status = Some(object["status"].clone()).filter(|status| !is_pending(status))?;
        requeue(&mut status, why, now);
        Some(status)
    }

    fn carry_over(&self, status: &Value, record: &mut WrapperStatus) {
        record.retries = count(&status["numberOfRequeueings"]);
    }
}
