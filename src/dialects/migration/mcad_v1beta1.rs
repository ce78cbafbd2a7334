//! AppWrappers of `workload.codeflare.dev/v1beta1` that MCAD 1 or MCAD 2 has left. Each keeps the status format of the
//! version that wrote it, whatever `--mcad-version` says.

use std::sync::Arc;

use muster_api::{Span, Time, WrapperStatus};
use muster_workload::item::pod_templates;
use muster_workload::view::{Phase, Pod};
use serde_json::{Value, json};

use super::inherited::{InheritedState, LiveRead, Migration, Next, Part, Progress};
use super::json::{count, list, time};
use super::mcad::{self as mcad1, is_complete, items, may_requeue};
use crate::mcad::mcad2::{Status, is_to_run, is_written_by_mcad2};
use crate::mcad::wire::WRAPPER_LABEL;
use crate::read::text;

/// How long after a dispatch MCAD 2 may still have been creating objects.
const CREATION: Span = Span::seconds(300);

pub struct Operator;

fn all(object: &Value) -> Vec<Part> {
    items(object).map(|(part, _)| part).collect()
}

/// The state, step and reason that MCAD 2's object moves to, if it does.
fn next(object: &Value, remains: &InheritedState) -> Option<(&'static str, &'static str, String)> {
    if object["status"]["step"] == "creating" {
        let absent = Vec::from_iter(
            remains
                .parts
                .iter()
                .filter(|(_, reading)| *reading == LiveRead::Absent),
        );
        return Some(match absent.first() {
            None => ("Running", "created", String::new()),
            Some(_) if absent.len() == remains.parts.len() && remains.pods.is_empty() => {
                ("Pending", "", String::new())
            }
            Some((part, _)) => (
                "Failed",
                "creating",
                format!("MCAD was stopped before it had created {part}"),
            ),
        });
    }
    if remains.pods.iter().any(|pod| pod.is_live()) {
        return None;
    }
    let tracked = items(object)
        .zip(remains.parts)
        .filter(|((_, words), _)| !words.is_empty());
    let ends: Result<Vec<_>, _> = tracked
        .map(|((part, words), (_, seen))| is_complete(&part, &words, seen))
        .collect();
    let has_requeuing = may_requeue(object, count(&object["status"]["restarts"]), remains);
    let count = |phase| remains.pods.iter().filter(|pod| pod.phase == phase).count() as i64;
    let floor = object["spec"]["schedulingSpec"]["minAvailable"]
        .as_i64()
        .unwrap_or(0);
    // A Job may be between two pods, so only its own condition ends it.
    let is_finished = remains.parts.iter().all(|(part, seen)| {
        part.kind.kind != "Job" || is_complete(part, &["complete".into()], seen) != Ok(false)
    });
    let failed = |cause: String| {
        Some(if floor >= 0 && has_requeuing {
            ("Running", "deleting", cause)
        } else {
            ("Failed", "created", cause)
        })
    };
    match ends {
        Err(cause) => failed(cause.to_string()),
        Ok(ends) if !ends.is_empty() => ends
            .iter()
            .all(|done| *done)
            .then(|| ("Completed", "", String::new())),
        _ if floor < 0 || !is_finished => None,
        _ if count(Phase::Failed) > 0 => failed("a pod has failed, and none is left".into()),
        _ => (count(Phase::Succeeded) >= floor.max(1)).then(|| ("Completed", "", String::new())),
    }
}

impl Migration for Operator {
    fn pod_label(&self) -> &'static str {
        WRAPPER_LABEL
    }

    fn item_labels(&self) -> Vec<&'static str> {
        mcad1::Operator.item_labels()
    }

    fn item_pods(&self, object: &Value) -> Vec<(&'static str, String)> {
        if is_written_by_mcad2(&object["status"]) {
            Vec::new()
        } else {
            mcad1::Operator.item_pods(object)
        }
    }

    fn finalizers(&self) -> &'static [&'static str] {
        &[
            "workload.codeflare.dev/finalizer",
            "workload.codeflare.dev/finalizer_dispatcher",
            "workload.codeflare.dev/finalizer_runner",
        ]
    }

    fn unowned(&self, object: &Value) -> Vec<Part> {
        let status = &object["status"];
        if is_written_by_mcad2(status) && status["wrapper"].is_null() {
            all(object)
        } else {
            Vec::new()
        }
    }

    /// MCAD 2 labels only pod templates, so an object without one is known by when it was created.
    fn has_made(&self, object: &Value, part: &Value) -> bool {
        let (status, templates) = (&object["status"], pod_templates(part));
        let is_labelled =
            |pod: &Value| pod["metadata"]["labels"][WRAPPER_LABEL] == object["metadata"]["name"];
        let times =
            time(&status["dispatchTimestamp"]).zip(time(&part["metadata"]["creationTimestamp"]));
        let is_marked = if templates.is_empty() {
            times.is_some_and(|(dispatched, created)| {
                (dispatched..=dispatched + CREATION).contains(&created)
            })
        } else {
            templates
                .iter()
                .map(|(path, _)| path.get(part))
                .any(is_labelled)
        };
        is_written_by_mcad2(status)
            && is_marked
            && list(&part["metadata"]["ownerReferences"]).is_empty()
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress {
        let status = &object["status"];
        match text(&status["state"]) {
            _ if !is_written_by_mcad2(status) => mcad1::Operator.progress(object, pods),
            _ if is_to_run(status) && status["dispatchTimestamp"].is_null() => Progress::New,
            _ if is_to_run(status) => Progress::Waiting(all(object)),
            "Running" => Progress::Running(all(object)),
            end => Progress::Ended {
                succeeded: end == "Completed",
                at: None,
            },
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        if !is_written_by_mcad2(&object["status"]) {
            return mcad1::Operator.follow(object, remains);
        }
        let known = serde_json::from_value::<Status>(object["status"].clone()).ok();
        let Some((mut status, (state, step, reason))) = known.zip(next(object, remains)) else {
            return Next::Wait;
        };
        status.enter(state, step, &reason, remains.clock.now);
        status.restarts = status.restarts.saturating_add((step == "deleting").into());
        Next::Status(json!(status))
    }

    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value> {
        if !is_written_by_mcad2(&object["status"]) {
            return mcad1::Operator.stopped(object, why, now);
        }
        let mut status = serde_json::from_value::<Status>(object["status"].clone()).ok()?;
        status.enter("Running", "deleting", why, now);
        Some(json!(status))
    }

    fn carry_over(&self, status: &Value, record: &mut WrapperStatus) {
        mcad1::Operator.carry_over(status, record);
        record.retries = record.retries.max(count(&status["restarts"]));
    }
}
