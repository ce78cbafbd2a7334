//! What is wrong with an installation, and the remedy for each. A check whose facts cannot be read never passes.

mod closed;
mod definitions;
mod facts;
mod finding;
mod plain_work;
mod rights;
mod running;
#[cfg(test)]
mod tests;

use muster_dispatch::DEFAULT_QUEUE;
use muster_engine::{admission_policy, policy_check};
use serde::Serialize;

pub use self::facts::{Facts, Installed, Tenants};
pub use self::finding::Verdict;
use self::finding::{Finding, Outcome, Unchecked, finding, or_ok, some_of};
pub use self::rights::{controller_rights, user_rights};
use super::queues::Origin;
use super::text::{Tone, plain, table};

#[derive(Debug, Serialize)]
pub struct DoctorReport {
    pub findings: Vec<Finding>,
}

fn admission_policy(facts: &Facts) -> Outcome {
    let (policies, bindings) = facts.policies.as_ref()?;
    let subjects = admission_policy::subjects(&facts.settings);
    let served = Vec::from_iter(
        subjects
            .iter()
            .map(|one| one.names)
            .filter(|names| facts.serves(&names.definition_name())),
    );
    if served.is_empty() {
        return Err(Unchecked::NoApi);
    }
    let gaps = policy_check::gaps(
        &facts.settings,
        &served,
        &Vec::from_iter(policies),
        &Vec::from_iter(bindings),
    );
    let (verdict, outcome) = match (facts.settings.requires_policy, facts.knows_flags()) {
        (true, true) => (
            Verdict::Problem,
            "so a controller of this version starts no new work",
        ),
        (true, false) => (
            Verdict::Problem,
            "so a controller of this version starts no new work, unless it has --no-policy",
        ),
        (false, _) => (
            Verdict::Warning,
            "and with --no-policy, whoever may submit work has Muster's rights",
        ),
    };
    let message = format!("it is not in force, {outcome}: {}", some_of(&gaps));
    Ok(or_ok(
        (!gaps.is_empty()).then(|| finding(verdict, message, policy_check::REMEDY)),
        "it guards every API that is served",
    ))
}

fn default_queue(facts: &Facts) -> Outcome {
    let tree = facts.queues.as_ref()?;
    let (bypassed, is_assumed) = (
        tree.bypassed(),
        tree.all()
            .iter()
            .any(|branch| branch.origin == Origin::Default),
    );
    let (verdict, doubt) = match is_assumed && !facts.knows_flags() {
        true => (
            Verdict::Warning,
            ", unless the controller runs with --no-default-queue",
        ),
        false => (Verdict::Problem, ""),
    };
    let message = format!(
        "{DEFAULT_QUEUE} has no limits, so a namespace without a queue of its own gets around those of {}{doubt}",
        some_of(&bypassed)
    );
    let off = if is_assumed {
        ", or switch it off with --no-default-queue (in the chart, defaultQueue: false)"
    } else {
        ""
    };
    let remedy = format!("give a Queue {DEFAULT_QUEUE} a spec.max{off}");
    Ok(or_ok(
        (!bypassed.is_empty()).then(|| finding(verdict, message, remedy)),
        format!("{DEFAULT_QUEUE} gets around no limit"),
    ))
}

impl DoctorReport {
    pub fn new(facts: &Facts) -> Self {
        let checks = [
            ("CRDs", Ok(definitions::check(facts))),
            ("your rights", rights::of_user(facts)),
            ("controller", running::controller(facts)),
            ("controller's rights", rights::of_controller(facts)),
            ("leader", running::leader(facts)),
            ("admission policy", admission_policy(facts)),
            ("plain work", plain_work::check(facts)),
            ("other operators", running::operators(facts)),
            ("their webhooks", running::webhooks(facts)),
            ("default queue", default_queue(facts)),
            ("closed queues", closed::check(facts)),
        ];
        let findings = checks.into_iter().flat_map(|(check, outcome)| {
            let found = outcome
                .unwrap_or_else(|cause| vec![finding(Verdict::Unchecked, cause.to_string(), "")]);
            found.into_iter().map(move |one| Finding { check, ..one })
        });
        Self {
            findings: findings.collect(),
        }
    }

    /// Text for a terminal: coloured, with control characters escaped.
    pub fn text(&self) -> String {
        let rows = self.findings.iter().flat_map(
            |Finding {
                 check,
                 verdict,
                 message,
                 remedy,
             }| {
                let tone = match verdict {
                    Verdict::Ok => Tone::Good,
                    Verdict::Unchecked => Tone::Faint,
                    Verdict::Warning => Tone::Warning,
                    Verdict::Problem => Tone::Bad,
                };
                let remedy = (!remedy.is_empty()).then(|| {
                    vec![
                        plain(""),
                        plain(""),
                        (Tone::Busy, format!("remedy: {remedy}")),
                    ]
                });
                [vec![
                    (tone, format!("{verdict:?}").to_lowercase()),
                    plain(check),
                    plain(message),
                ]]
                .into_iter()
                .chain(remedy)
            },
        );
        table(&Vec::from_iter(rows))
    }
}
