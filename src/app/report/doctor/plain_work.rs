//! Whether the label alone queues plain work in this cluster.

use muster_engine::admission_policy::plain::{MUTATING_NAMES, VALIDATING_NAME, describe_mode};
use muster_engine::policy_check;
use serde_json::Value;

use super::facts::Facts;
use super::finding::{Outcome, Verdict, finding};

pub fn check(facts: &Facts) -> Outcome {
    let has = |policies: &[Value], name: &str| {
        policies
            .iter()
            .any(|policy| policy["metadata"]["name"] == name)
    };
    let (validating, _) = facts.policies.as_ref()?;
    // With --no-policy, the check of the admission policy has warned already.
    if facts.settings.requires_policy && !has(validating, VALIDATING_NAME) {
        let message = format!(
            "the policy {VALIDATING_NAME} is missing, so labelled work can start before it is admitted"
        );
        return Ok(vec![finding(
            Verdict::Warning,
            message,
            policy_check::REMEDY,
        )]);
    }
    let mutating = facts.mutating_policies.as_ref()?;
    let mutates = MUTATING_NAMES.iter().all(|name| has(mutating, name));
    Ok(vec![finding(Verdict::Ok, describe_mode(mutates), "")])
}
