//! AppWrappers that CodeFlare's own controller has left. Kueue reads their conditions, so those are kept true.

use std::sync::Arc;

use muster_api::{Condition, Time, WrapperStatus};
use muster_workload::item::default_end_rules;
use muster_workload::view::{Phase, Pod};
use serde_json::{Value, json};

use super::inherited::{InheritedState, LiveRead, Migration, Next, Part, PartFailure, Progress};
use super::json::{count, list, time};
use crate::codeflare::is_managed_elsewhere;
use crate::codeflare::items::WRAPPER_LABEL;
use crate::codeflare::pod_sets::kind_of;
use crate::codeflare::status::{
    DEPLOYED, PODS_READY, QUOTA_RESERVED, UNHEALTHY, is_to_run, true_condition,
};
use crate::codeflare::tolerance::Tolerance;
use crate::read::text;

pub struct Operator;

/// Only the status has a name that the API server chose.
fn parts(object: &Value) -> Vec<Part> {
    let part = |(index, component): (usize, &Value)| {
        let names = [
            &object["status"]["componentStatus"][index]["name"],
            &component["template"]["metadata"]["name"],
        ];
        let name = names.map(text).into_iter().find(|name| !name.is_empty())?;
        Some(Part {
            kind: kind_of(&component["template"]),
            name: name.into(),
        })
    };
    list(&object["spec"]["components"])
        .iter()
        .enumerate()
        .filter_map(part)
        .collect()
}

/// Leaves a condition as it is if only its message would change.
fn set(status: &mut Value, condition: Condition, now: Time) {
    let mut conditions = list(&status["conditions"]).to_vec();
    let is_same =
        |old: &Value| old["status"] == condition.status && old["reason"] == condition.reason;
    if !conditions
        .iter()
        .any(|old| old["type"] == condition.r#type && is_same(old))
    {
        conditions.retain(|old| old["type"] != condition.r#type);
        conditions.push(json!(Condition {
            last_transition_time: now.whole_seconds(),
            ..condition
        }));
        status["conditions"] = conditions.into();
    }
}

/// Whether a component is complete. `None` if its kind has no end.
fn is_complete((part, reading): &(Part, LiveRead)) -> Result<Option<bool>, PartFailure> {
    match (reading, default_end_rules(&part.kind)) {
        (LiveRead::Absent, _) => Err(PartFailure::Missing(part.clone())),
        (LiveRead::Present(object), Some(ends)) => {
            match ends.fail.iter().find_map(|rule| rule.holds(object)) {
                Some(cause) => Err(PartFailure::Failed {
                    part: part.clone(),
                    cause,
                }),
                None => Ok(Some(ends.is_finished(object))),
            }
        }
        (_, ends) => Ok(ends.map(|_| false)),
    }
}

fn tolerance(object: &Value) -> Tolerance {
    let annotations =
        serde_json::from_value(object["metadata"]["annotations"].clone()).unwrap_or_default();
    Tolerance::read(&annotations, &mut Vec::new())
}

fn has_retry(object: &Value, pods: &[Arc<Pod>]) -> bool {
    let tolerance = tolerance(object);
    let mut codes = pods
        .iter()
        .filter_map(|pod| pod.failure.as_ref()?.exit_code);
    i64::from(count(&object["status"]["resettingCount"])) < tolerance.retry_limit.into()
        && !codes.any(|code| tolerance.exit_codes.is_final(code))
}

fn running(object: &Value, remains: &InheritedState) -> Value {
    let (mut status, now) = (object["status"].clone(), remains.clock.now);
    let retries = count(&status["resettingCount"]);
    let sets = list(&status["componentStatus"])
        .iter()
        .flat_map(|component| list(&component["podSets"]));
    let expected: u64 = sets
        .map(|set| set["replicas"].as_u64().unwrap_or(1))
        .fold(0, u64::saturating_add);
    let count = |phase| remains.pods.iter().filter(|pod| pod.phase == phase).count() as u64;
    let ends = remains
        .parts
        .iter()
        .filter_map(|part| is_complete(part).transpose());
    let has_succeeded = |ends: &[bool]| {
        let is_done = if ends.is_empty() {
            count(Phase::Succeeded) >= expected.max(1)
        } else {
            !ends.contains(&false)
        };
        is_done && !remains.pods.iter().any(|pod| pod.is_live())
    };
    match ends.collect::<Result<Vec<_>, _>>() {
        Err(failure) => {
            let has_failed = matches!(failure, PartFailure::Failed { .. });
            let reason = if has_failed {
                "FailedComponent"
            } else {
                "MissingComponent"
            };
            if has_failed && has_retry(object, remains.pods) {
                (status["phase"], status["resettingCount"]) =
                    ("Resetting".into(), (retries + 1).into());
            } else {
                status["phase"] = "Failed".into();
            }
            set(
                &mut status,
                Condition::new(UNHEALTHY, true, reason, &failure.to_string()),
                now,
            );
        }
        Ok(ends) if has_succeeded(&ends) => {
            status["phase"] = "Succeeded".into();
            set(
                &mut status,
                Condition::new(QUOTA_RESERVED, false, "Succeeded", ""),
                now,
            );
        }
        Ok(_) => {
            let is_ready = count(Phase::Running) + count(Phase::Succeeded) >= expected;
            let reason = if is_ready {
                "SufficientPodsReady"
            } else {
                "InsufficientPodsReady"
            };
            set(
                &mut status,
                Condition::new(PODS_READY, is_ready, reason, ""),
                now,
            );
        }
    }
    status
}

/// A failed AppWrapper holds its quota until its components are gone.
fn failed(object: &Value, remains: &InheritedState) -> Next {
    let mut status = object["status"].clone();
    let delay = tolerance(object).deletion_on_failure;
    let since = true_condition(&status, UNHEALTHY)
        .and_then(|condition| time(&condition["lastTransitionTime"]));
    if object["spec"]["suspend"] != true
        && since.is_some_and(|since| !remains.clock.passed(since + delay))
    {
        return Next::Wait;
    }
    let is_present = |(_, reading): &(Part, LiveRead)| matches!(reading, LiveRead::Present(_));
    if remains.parts.iter().any(is_present) || remains.pods.iter().any(|pod| pod.is_live()) {
        return Next::DeleteParts;
    }
    for name in [DEPLOYED, QUOTA_RESERVED] {
        set(
            &mut status,
            Condition::new(name, false, "Failed", ""),
            remains.clock.now,
        );
    }
    Next::Status(status)
}

impl Migration for Operator {
    fn pod_label(&self) -> &'static str {
        WRAPPER_LABEL
    }

    fn finalizers(&self) -> &'static [&'static str] {
        &["workload.codeflare.dev/finalizer"]
    }

    fn progress(&self, object: &Value, _pods: &[Arc<Pod>]) -> Progress {
        let status = &object["status"];
        match text(&status["phase"]) {
            _ if is_managed_elsewhere(object["spec"]["managedBy"].as_str()) => Progress::Ended {
                succeeded: false,
                at: None,
            },
            "" | "Suspended" => Progress::New,
            _ if is_to_run(status) => Progress::Waiting(parts(object)),
            "Running" => Progress::Running(parts(object)),
            "Failed" if true_condition(status, DEPLOYED).is_some() => {
                Progress::Running(parts(object))
            }
            end => Progress::Ended {
                succeeded: end == "Succeeded",
                at: None,
            },
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        if object["status"]["phase"] == "Failed" {
            return failed(object, remains);
        }
        let mut status = running(object, remains);
        if status["phase"] == "Running" && object["spec"]["suspend"] == true {
            status["phase"] = "Suspending".into();
        }
        Next::Status(status)
    }

    fn stopped(&self, object: &Value, _why: &str, _now: Time) -> Option<Value> {
        let mut status =
            Some(object["status"].clone()).filter(|status| status["phase"] == "Running")?;
        status["phase"] = "Suspending".into();
        Some(status)
    }

    fn carry_over(&self, status: &Value, record: &mut WrapperStatus) {
        record.retries = count(&status["resettingCount"]);
    }
}
