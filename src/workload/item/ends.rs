//! The rules that say when an item's object is complete or has failed.

use muster_api::RuleSpec;
use serde_json::{Value, json};

use super::rule::{Condition, Rules, first_that_holds};

#[derive(Clone, Debug, Default)]
pub struct EndRules {
    pub complete: Rules,
    pub fail: Rules,
    /// The kind's default rules for failure, if `failWhen` replaces them. They still apply to an object that is not
    /// complete, which would otherwise be waited for although it has stopped.
    pub fallback_fail: Rules,
}

impl EndRules {
    pub(super) fn new(complete: Rules, fail: Rules) -> Self {
        Self {
            complete,
            fail,
            fallback_fail: Vec::new(),
        }
    }

    /// For a kind that ends with this condition, or with the condition Failed.
    pub(super) fn by_conditions(complete: &str) -> Self {
        Self::new(
            vec![Box::new(Condition(complete.into()))],
            vec![Box::new(Condition("Failed".into()))],
        )
    }

    /// Whether an object is complete or has failed. If these are its kind's default rules, it will then make no more
    /// pods.
    pub fn is_finished(&self, object: &Value) -> bool {
        [&self.complete, &self.fail]
            .iter()
            .any(|rules| first_that_holds(rules, object).is_some())
    }

    /// Whether one of a user's `completeWhen` rules can hold while the object is unfinished by these rules, and so
    /// still has pods.
    pub(super) fn may_hold_early(&self, rules: &[RuleSpec]) -> bool {
        // Build the smallest object for which the rule holds. If even that one is finished, the rule cannot hold early.
        let is_own_end = |rule: &RuleSpec| match (&rule.condition, &rule.field) {
            (Some(name), _) => self.is_finished(
                &json!({"status": {"conditions": [{"type": name, "status": "True"}]}}),
            ),
            (_, Some(path)) => rule.values.iter().all(|value| {
                let keys = path.trim_start_matches('.').rsplit('.');
                self.is_finished(&keys.fold(json!(value), |inner, key| json!({key: inner})))
            }),
            _ => false,
        };
        !rules.iter().all(is_own_end)
    }
}

/// Whether an object made from this template may be gone as soon as it has ended.
pub fn deletes_itself(template: &Value) -> bool {
    let spec = &template["spec"];
    let ttl = [spec, &spec["runPolicy"]]
        .iter()
        .any(|part| !part["ttlSecondsAfterFinished"].is_null());
    ttl || spec["shutdownAfterJobFinishes"] == true || !spec["deletionStrategy"].is_null()
}
