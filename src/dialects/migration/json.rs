//! Lenient access to another operator's objects. A field of the wrong type reads as empty.

use muster_api::Time;
use serde_json::Value;

/// 0 if it is absent or negative.
pub fn count(value: &Value) -> u32 {
    value
        .as_u64()
        .map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A map in which a field can be set. What stood in its place, if it was no map, is lost.
pub fn map(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = Value::Object(Default::default());
    }
    value
}

pub fn time(value: &Value) -> Option<Time> {
    serde_json::from_value(value.clone()).ok()
}
