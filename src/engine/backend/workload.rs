//! A Workload's status: what Kueue says in it, and the merge patches by which its owner answers.

use muster_api::Time;
use serde_json::{Value, json};

use super::system::Answer;

fn find<'a>(list: &'a Value, key: &str, value: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|entry| entry[key] == value)
}

pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    find(list, "name", name)
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    find(&object["status"]["conditions"], "type", name).unwrap_or(&Value::Null)
}

fn holds(object: &Value, name: &str) -> bool {
    condition(object, name)["status"] == "True"
}

fn words(condition: &Value) -> String {
    Vec::from_iter(
        ["reason", "message"]
            .iter()
            .filter_map(|key| condition[key].as_str()),
    )
    .join(": ")
}

pub fn is_reserved(object: &Value) -> bool {
    holds(object, "QuotaReserved")
}

pub fn answer(object: &Value) -> Answer {
    let (evicted, reserved) = (holds(object, "Evicted"), is_reserved(object));
    if holds(object, "Finished") {
        Answer::Finished
    } else if evicted && reserved {
        Answer::Revoked(words(condition(object, "Evicted")))
    } else if reserved && holds(object, "Admitted") {
        Answer::Granted
    } else if reserved {
        let checks = object["status"]["admissionChecks"]
            .as_array()
            .into_iter()
            .flatten();
        let open = checks
            .filter(|check| check["state"] != "Ready")
            .filter_map(|check| check["name"].as_str());
        Answer::Waiting(format!(
            "its quota is reserved, and admission checks are open: {}",
            Vec::from_iter(open).join(", ")
        ))
    } else if object["spec"]["active"] == false {
        Answer::Waiting("it is deactivated".into())
    } else {
        Answer::Waiting(words(condition(object, "QuotaReserved")))
    }
}

/// A merge patch replaces the whole list, so the patch must have the unchanged conditions too.
fn with_conditions(object: &Value, changes: &[(&str, bool, &str, &str)], now: Time) -> Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    for (name, holds, reason, message) in changes {
        let (old, status) = (
            condition(object, name),
            if *holds { "True" } else { "False" },
        );
        let since = if old["status"] == status {
            old["lastTransitionTime"].clone()
        } else {
            json!(now.whole_seconds())
        };
        conditions.retain(|each| each["type"] != *name);
        conditions.push(json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": since,
            "observedGeneration": object["metadata"]["generation"],
        }));
    }
    json!({"conditions": conditions})
}

/// How many pods of a set Kueue has been told are needed no more.
pub fn given_back(object: &Value, set: &str) -> u32 {
    let count =
        named(&object["status"]["reclaimablePods"], set).and_then(|entry| entry["count"].as_u64());
    count.map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

/// `spare` is how many pods of each set are needed no more. Kueue refuses a lower count than before.
pub fn progress(
    object: &Value,
    is_up: bool,
    spare: impl Iterator<Item = (String, u32)>,
    now: Time,
) -> Option<Value> {
    let spare: Vec<_> = spare
        .map(|(name, count)| (given_back(object, &name), count, name))
        .collect();
    let mut patch = Value::Null;
    if is_up && !holds(object, "PodsReady") {
        patch = with_conditions(
            object,
            &[("PodsReady", true, "Started", "All pods are up")],
            now,
        );
    }
    if spare.iter().any(|(told, count, _)| count > told) {
        let counts = spare
            .iter()
            .map(|(told, count, name)| json!({"name": name, "count": told.max(count)}));
        patch["reclaimablePods"] = counts.filter(|entry| entry["count"] != 0).collect();
    }
    Some(patch).filter(|patch| !patch.is_null())
}

/// Gives the quota back after an eviction. The next attempt runs every pod again.
pub fn release(object: &Value, now: Time) -> Value {
    let evicted = condition(object, "Evicted");
    let [reason, message] =
        ["reason", "message"].map(|key| evicted[key].as_str().unwrap_or_default());
    let changes = [
        ("QuotaReserved", false, "PendingEvaluation", message),
        (
            "Admitted",
            false,
            "NoReservation",
            "The workload has no reservation",
        ),
        // For other reasons Kueue requeues it itself, when their time has come.
        (
            "Requeued",
            matches!(reason, "Preempted" | "NodeFailures"),
            reason,
            message,
        ),
        ("PodsReady", false, "WaitForStart", "Not all pods are up"),
    ];
    let mut patch = with_conditions(object, &changes, now);
    (patch["admission"], patch["reclaimablePods"]) = (Value::Null, Value::Null);
    let since =
        serde_json::from_value::<Time>(condition(object, "Admitted")["lastTransitionTime"].clone());
    if let Some(since) = since.ok().filter(|_| holds(object, "Admitted")) {
        let before = object["status"]["accumulatedPastExecutionTimeSeconds"]
            .as_i64()
            .unwrap_or(0);
        patch["accumulatedPastExecutionTimeSeconds"] =
            (before + (now - since).as_millis() / 1000).into();
    }
    patch
}

pub fn finish(object: &Value, succeeded: bool, message: &str, now: Time) -> Option<Value> {
    let finished = (
        "Finished",
        true,
        if succeeded { "Succeeded" } else { "Failed" },
        message,
    );
    (!holds(object, "Finished")).then(|| with_conditions(object, &[finished], now))
}
