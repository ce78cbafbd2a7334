//! The operations of the JSON patches that let plain work run without Muster.

use muster_api::labels::{ADMITTED, GATE};
use muster_workload::plain::PlainKind;
use serde_json::{Value, json};

/// Removes the first element of a list whose `key` has this value. It fails if the list has changed since.
fn remove_element(object: &Value, list: &str, key: &str, value: &str) -> Option<[Value; 2]> {
    let index = object
        .pointer(list)?
        .as_array()?
        .iter()
        .position(|element| element[key] == value)?;
    Some([
        json!({"op": "test", "path": format!("{list}/{index}/{key}"), "value": value}),
        json!({"op": "remove", "path": format!("{list}/{index}")}),
    ])
}

pub fn remove_gates(kind: &PlainKind, object: &Value) -> Vec<Value> {
    let lists = kind
        .template_pointers(object)
        .map(|at| format!("{at}/spec/schedulingGates"));
    lists
        .filter_map(|list| remove_element(object, &list, "name", GATE))
        .flatten()
        .collect()
}

pub fn resume(kind: &PlainKind, object: &Value) -> Option<Value> {
    let flag = kind.suspend.filter(|_| kind.is_suspended(object))?;
    Some(json!({"op": "replace", "path": flag, "value": false}))
}

/// A patch of the status. A Job's template can be edited only while it is suspended and has no start time.
pub fn clear_start_time(kind: &PlainKind, object: &Value) -> Option<Value> {
    let is_needed = kind.kind == "Job"
        && !object["status"]["startTime"].is_null()
        && !remove_gates(kind, object).is_empty();
    is_needed.then(|| json!({"op": "remove", "path": "/status/startTime"}))
}

/// A patch of the status, which would otherwise say for ever that the work waits.
pub fn remove_condition(object: &Value) -> Option<[Value; 2]> {
    remove_element(object, "/status/conditions", "type", ADMITTED)
}
