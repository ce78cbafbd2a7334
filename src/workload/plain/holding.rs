//! The edits by which Muster holds a user's object back and lets it go.
//!
//! They change only the `suspend` flag and the scheduling gates of pod templates, so that applying the user's manifest
//! again finds nothing to undo.

use muster_api::labels;
use serde_json::{Value, json};

use super::PlainKind;

/// The operations of a JSON patch.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Suspend(Vec<Value>),
    Resume(Vec<Value>),
    /// A patch of a Job's status. Its template can be edited only while it has no start time.
    ClearStartTime(Vec<Value>),
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Every place that a pointer with the steps `[]` and `{}` stands for.
fn expand(object: &Value, pattern: &str) -> Vec<String> {
    let step = |found: Vec<String>, step: &str| {
        let below = |at: String| {
            let keys = match (step, object.pointer(&at)) {
                ("[]", Some(Value::Array(list))) => {
                    (0..list.len()).map(|n| n.to_string()).collect()
                }
                ("{}", Some(Value::Object(map))) => map
                    .keys()
                    .map(|key| key.replace('~', "~0").replace('/', "~1"))
                    .collect(),
                _ => vec![step.to_owned()],
            };
            keys.into_iter().map(move |key| format!("{at}/{key}"))
        };
        found.into_iter().flat_map(below).collect()
    };
    pattern.split('/').skip(1).fold(vec![String::new()], step)
}

/// The operation that adds the gate to the pod template at `at`, if there is one that lacks it.
fn add_gate(object: &Value, at: &str) -> Option<Value> {
    let spec = object.pointer(at)?.get("spec")?.as_object()?;
    let (path, gate) = (
        format!("{at}/spec/schedulingGates"),
        json!({"name": labels::GATE}),
    );
    match spec.get("schedulingGates").and_then(Value::as_array) {
        Some(gates) if gates.contains(&gate) => None,
        Some(_) => Some(add(&format!("{path}/-"), gate)),
        None => Some(add(&path, json!([gate]))),
    }
}

/// A strategic merge patch that adds the gate to a ReplicaSet's template.
pub fn gate_template() -> Value {
    json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": labels::GATE}]}}}})
}

/// The operations fail if the object was replaced or its spec has changed. A change of its status does not matter.
fn guarded(object: &Value, operations: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let test = |path: &str| {
        let value = object.pointer(path)?;
        Some(json!({"op": "test", "path": path, "value": value}))
    };
    let tests = ["/metadata/uid", "/metadata/generation"].map(test);
    tests.into_iter().flatten().chain(operations).collect()
}

impl PlainKind {
    pub fn is_suspended(&self, object: &Value) -> bool {
        self.suspend.and_then(|flag| object.pointer(flag)) == Some(&Value::Bool(true))
    }

    /// The JSON pointers at which the object may have pod templates.
    pub fn template_pointers(&self, object: &Value) -> impl Iterator<Item = String> {
        self.templates.iter().flat_map(|one| expand(object, one))
    }

    fn missing_gates(&self, object: &Value) -> Vec<Value> {
        let templates = self.template_pointers(object);
        templates.filter_map(|at| add_gate(object, &at)).collect()
    }

    /// Whether every pod that the object makes has Muster's gate.
    pub fn is_gated(&self, object: &Value) -> bool {
        !self.templates.is_empty() && self.missing_gates(object).is_empty()
    }

    /// The edit after which the object starts no pod. `None` if that is so already.
    pub fn hold(&self, object: &Value) -> Option<Edit> {
        let operations = match self.suspend {
            Some(_) if self.is_suspended(object) => return None,
            Some(flag) => {
                let (parent, key) = flag.rsplit_once('/')?;
                vec![match object.pointer(parent) {
                    Some(Value::Object(_)) => add(flag, true.into()),
                    _ => add(parent, json!({key: true})),
                }]
            }
            None => self.missing_gates(object),
        };
        (!operations.is_empty()).then(|| Edit::Suspend(guarded(object, operations)))
    }

    /// For a `template_holder`: the edit that must come before its owner is resumed. `None` if it has its gates.
    pub fn add_gates(&self, object: &Value) -> Option<Edit> {
        let gates = self.missing_gates(object);
        (!gates.is_empty()).then(|| Edit::Resume(guarded(object, gates)))
    }

    /// The next edit that lets a suspended object make its pods, each with the gate.
    pub fn resume(&self, object: &Value) -> Option<Edit> {
        let flag = self.suspend.filter(|_| self.is_suspended(object))?;
        let gates = self.missing_gates(object);
        if self.kind == "Job" && !gates.is_empty() && !object["status"]["startTime"].is_null() {
            let remove = json!({"op": "remove", "path": "/status/startTime"});
            return Some(Edit::ClearStartTime(guarded(object, [remove])));
        }
        let operations = gates.into_iter().chain([add(flag, false.into())]);
        Some(Edit::Resume(guarded(object, operations)))
    }
}
