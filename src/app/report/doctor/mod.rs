//! What is wrong with an installation, and the remedy for each. What could not be read is never called well.

mod closed;
mod definitions;
mod rights;
mod running;
#[cfg(test)]
mod tests;

use muster_api::Time;
use muster_dispatch::DEFAULT_QUEUE;
use muster_engine::settings::Settings;
use muster_engine::{guard, policy};
use serde::Serialize;
use serde_json::Value;

pub use self::closed::Tenants;
pub use self::definitions::Installed;
pub use self::rights::{Right, controller_rights, user_rights};
use super::queues::{Origin, QueueTree};
use super::text::{Tone, plain, table};
use crate::app::install::Definition;

/// A Deployment of Muster's controller.
pub struct Controller {
    pub namespace: String,
    pub name: String,
    pub account: String,
    pub replicas: u64,
    pub ready: u64,
    pub lease_namespace: Option<String>,
    pub elects: bool,
    /// Why this version cannot read its flags.
    pub unread_flags: Option<String>,
}

/// An error says why that part could not be read.
pub struct Facts {
    pub now: Time,
    pub namespace: String,
    /// Those of the first controller, or else the defaults.
    pub settings: Settings,
    pub controllers: Result<Vec<Controller>, String>,
    pub definitions: Vec<(Definition, Installed)>,
    pub user_lacks: Result<Vec<Right>, String>,
    /// `None` if its account is not known.
    pub controller_lacks: Option<Result<Vec<Right>, String>>,
    /// With their bindings.
    pub policies: Result<(Vec<Value>, Vec<Value>), String>,
    pub leases: Result<Vec<Value>, String>,
    pub deployments: Result<Vec<Value>, String>,
    /// Mutating and validating.
    pub webhooks: Result<(Vec<Value>, Vec<Value>), String>,
    pub queues: Result<QueueTree, String>,
    pub tenants: Result<Tenants, String>,
}

impl Facts {
    fn knows_flags(&self) -> bool {
        matches!(self.controllers.as_deref(), Ok([first, ..]) if first.unread_flags.is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Ok,
    Unchecked,
    /// It may be meant.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
}

#[derive(Debug, Serialize)]
pub struct Checkup {
    pub findings: Vec<Finding>,
}

fn finding(verdict: Verdict, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding { check: "", verdict, message: message.into(), remedy: remedy.into() }
}

fn or_well(found: impl IntoIterator<Item = Finding>, message: impl Into<String>) -> Vec<Finding> {
    let found = Vec::from_iter(found);
    if found.is_empty() { vec![finding(Verdict::Ok, message, "")] } else { found }
}

/// The first few, and how many more there are.
fn some_of<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    let all = Vec::from_iter(all.into_iter().map(|one| one.to_string()));
    match all.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => all.join(", "),
    }
}

/// An error says why the check cannot be made.
type Outcome = Result<Vec<Finding>, String>;

fn admission_policy(facts: &Facts) -> Outcome {
    let (policies, bindings) = facts.policies.as_ref()?;
    let subjects = policy::subjects(&facts.settings);
    let served =
        Vec::from_iter(subjects.iter().map(|one| one.names).filter(|names| facts.serves(&names.definition_name())));
    if served.is_empty() {
        return Err("no API is served".into());
    }
    let gaps = guard::gaps(&facts.settings, &served, &Vec::from_iter(policies), &Vec::from_iter(bindings));
    let (verdict, outcome) = match (facts.settings.requires_policy, facts.knows_flags()) {
        (true, true) => (Verdict::Problem, "so a controller of this version starts no new work"),
        (true, false) => {
            (Verdict::Problem, "so a controller of this version starts no new work, unless it has --no-policy")
        }
        (false, _) => (Verdict::Warning, "and with --no-policy, whoever may submit work has Muster's rights"),
    };
    let message = format!("it is not in force, {outcome}: {}", some_of(&gaps));
    Ok(or_well(
        (!gaps.is_empty()).then(|| finding(verdict, message, guard::REMEDY)),
        "it guards every API that is served",
    ))
}

fn default_queue(facts: &Facts) -> Outcome {
    let tree = facts.queues.as_ref()?;
    let (bypassed, is_assumed) = (tree.bypassed(), tree.all().iter().any(|branch| branch.origin == Origin::Default));
    let (verdict, doubt) = match is_assumed && !facts.knows_flags() {
        true => (Verdict::Warning, ", unless the controller runs with --no-default-queue"),
        false => (Verdict::Problem, ""),
    };
    let message = format!(
        "{DEFAULT_QUEUE} has no limits, so a namespace without a queue of its own gets around those of {}{doubt}",
        some_of(&bypassed)
    );
    let off =
        if is_assumed { ", or switch it off with --no-default-queue (in the chart, defaultQueue: false)" } else { "" };
    let remedy = format!("give a Queue {DEFAULT_QUEUE} a spec.max{off}");
    Ok(or_well(
        (!bypassed.is_empty()).then(|| finding(verdict, message, remedy)),
        format!("{DEFAULT_QUEUE} gets around no limit"),
    ))
}

impl Checkup {
    pub fn new(facts: &Facts) -> Self {
        let checks = [
            ("CRDs", Ok(definitions::check(facts))),
            ("your rights", rights::of_user(facts)),
            ("controller", running::controller(facts)),
            ("controller's rights", rights::of_controller(facts)),
            ("leader", running::leader(facts)),
            ("admission policy", admission_policy(facts)),
            ("other operators", running::operators(facts)),
            ("their webhooks", running::webhooks(facts)),
            ("default queue", default_queue(facts)),
            ("closed queues", closed::check(facts)),
        ];
        let findings = checks.into_iter().flat_map(|(check, outcome)| {
            let found = outcome.unwrap_or_else(|cause| vec![finding(Verdict::Unchecked, cause, "")]);
            found.into_iter().map(move |one| Finding { check, ..one })
        });
        Self { findings: findings.collect() }
    }

    /// Painted and safe.
    pub fn text(&self) -> String {
        let rows = self.findings.iter().flat_map(|Finding { check, verdict, message, remedy }| {
            let tone = match verdict {
                Verdict::Ok => Tone::Good,
                Verdict::Unchecked => Tone::Faint,
                Verdict::Warning => Tone::Warning,
                Verdict::Problem => Tone::Bad,
            };
            let remedy =
                (!remedy.is_empty()).then(|| vec![plain(""), plain(""), (Tone::Busy, format!("remedy: {remedy}"))]);
            [vec![(tone, format!("{verdict:?}").to_lowercase()), plain(check), plain(message)]]
                .into_iter()
                .chain(remedy)
        });
        table(&Vec::from_iter(rows))
    }
}
