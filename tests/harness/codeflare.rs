//! CodeFlare's v1beta2 AppWrapper.

use super::*;

/// Takes components, and objects that need only be a template.
pub fn codeflare(name: &str, components: impl IntoIterator<Item = Value>) -> Value {
    let component = |each: Value| {
        if each["kind"].is_null() {
            each
        } else {
            json!({"template": each})
        }
    };
    object(CODEFLARE, name).set(
        "spec.components",
        Value::from_iter(components.into_iter().map(component)),
    )
}

/// Sets fault-tolerance annotations from words such as `retryLimit=2`.
pub fn tolerating(settings: &str, wrapper: Value) -> Value {
    settings
        .split(' ')
        .map(|word| word.split_once('=').unwrap())
        .fold(wrapper, |wrapper, (name, value)| {
            wrapper.set(
                "metadata.annotations",
                json!({format!("workload.codeflare.dev.appwrapper/{name}"): value}),
            )
        })
}

/// An object's condition, as `True/Reason`.
pub fn condition(object: &Value, name: &str) -> String {
    let found = object
        .list("status.conditions")
        .iter()
        .find(|condition| condition["type"] == name);
    found
        .map(|found| format!("{}/{}", found.text("status"), found.text("reason")))
        .unwrap_or_default()
}

impl Submitted<'_> {
    /// Waits for this phase with these conditions, such as `PodsReady=True` or `Unhealthy=True/FailedComponent`.
    #[track_caller]
    pub fn in_phase(&self, phase: &str, conditions: &[&str]) -> Value {
        self.scenario
            .until(CODEFLARE, self.created.name(), |object| {
                let mut wanted = conditions.iter().map(|each| each.split_once('=').unwrap());
                object.text("status.phase") == phase
                    && wanted.all(|(name, value)| condition(object, name).starts_with(value))
            })
    }

    /// The phases that it has had since it first resumed, without Running, which fast work may skip.
    #[track_caller]
    pub fn phases(&self) -> Vec<String> {
        let changes = self.recording.changes();
        let phases = changes
            .iter()
            .map(|change| change.object.text("status.phase").to_owned());
        let mut phases: Vec<_> = phases.skip_while(|phase| phase != "Resuming").collect();
        phases.retain(|phase| phase != "Running");
        phases.dedup();
        phases
    }
}
