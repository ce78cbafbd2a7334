//! The kinds whose end Muster knows.

use muster_api::{GroupKind, RuleSpec};
use serde_json::{Value, json};

use super::Path;
use super::inference::replica_specs_key;
use super::rule::{AllOf, Condition, Field, Recorded, Rule, Rules, first_that_holds};

#[derive(Clone, Debug, Default)]
pub struct EndRules {
    pub complete: Rules,
    pub fail: Rules,
    /// The kind's own failure, where other rules replace it. It counts only if the object is not complete.
    pub fallback_fail: Rules,
}

fn field(path: &str, values: &[&str]) -> Box<dyn Rule> {
    Box::new(Field(Path::keys(path), values.iter().map(|value| (*value).to_owned()).collect()))
}

pub fn default_end_rules(kind: &GroupKind) -> Option<EndRules> {
    let condition = |name: &str| -> Rules { vec![Box::new(Condition(name.to_owned()))] };
    let conditions =
        |complete| EndRules { complete: condition(complete), fail: condition("Failed"), ..EndRules::default() };
    Some(match kind.names() {
        ("", "Pod") => EndRules {
            complete: vec![field("status.phase", &["Succeeded"])],
            fail: vec![field("status.phase", &["Failed"])],
            ..EndRules::default()
        },
        ("batch", "Job") | ("trainer.kubeflow.org", "TrainJob") => conditions("Complete"),
        ("jobset.x-k8s.io", "JobSet") => conditions("Completed"),
        ("kubeflow.org", name) if replica_specs_key(name).is_some() => conditions("Succeeded"),
        ("ray.io", "RayJob") => {
            let deployment = |values| field("status.jobDeploymentStatus", values);
            // jobStatus alone is also FAILED between the RayJob's own retries.
            let ended_badly = AllOf(vec![deployment(&["Complete"]), field("status.jobStatus", &["FAILED", "STOPPED"])]);
            EndRules {
                complete: vec![deployment(&["Complete"])],
                fail: vec![deployment(&["Failed", "ValidationFailed"]), Box::new(ended_badly)],
                ..EndRules::default()
            }
        }
        (_, "SparkApplication") => EndRules {
            complete: vec![Box::new(Recorded("Completed"))],
            fail: vec![Box::new(Recorded("Failed"))],
            ..EndRules::default()
        },
        _ => return None,
    })
}

impl EndRules {
    /// Whether an object has ended, either way. By its kind's own ends, it will then make no more pods.
    pub fn is_finished(&self, object: &Value) -> bool {
        [&self.complete, &self.fail].iter().any(|rules| first_that_holds(rules, object).is_some())
    }
}

/// Whether one of a user's rules for completion can hold before an object has reached its kind's own end.
pub fn may_hold_early(kind: &GroupKind, rules: &[RuleSpec]) -> bool {
    let Some(own) = default_end_rules(kind) else { return false };
    // A rule says no more than the kind's own if the least object for which it holds is at rest.
    let is_own_end = |rule: &RuleSpec| match (&rule.condition, &rule.field) {
        (Some(name), _) => own.is_finished(&json!({"status": {"conditions": [{"type": name, "status": "True"}]}})),
        (_, Some(path)) => rule.values.iter().all(|value| {
            let keys = path.trim_start_matches('.').rsplit('.');
            own.is_finished(&keys.fold(json!(value), |inner, key| json!({key: inner})))
        }),
        _ => false,
    };
    !rules.iter().all(is_own_end)
}

/// Whether an object made from this template may be gone as soon as it has ended.
pub fn deletes_itself(template: &Value) -> bool {
    let spec = &template["spec"];
    let ttl = [spec, &spec["runPolicy"]].iter().any(|part| !part["ttlSecondsAfterFinished"].is_null());
    ttl || spec["shutdownAfterJobFinishes"] == true || !spec["deletionStrategy"].is_null()
}
