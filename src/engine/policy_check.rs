//! Checks that the admission policy is in force, so that tenants cannot use Muster's rights. An API that the policy
//! does not cover starts no new work, unless the administrator has chosen to do without the policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::crd::Names;
use serde_json::Value;
use smol_str::SmolStr;
use tracing::{error, info, warn};

use crate::admission_policy;
use crate::admission_policy::{ALLOWED, Subject, WAIVED};
use crate::protocol::{Collection, PolicyKind, Source, WatchError};
use crate::settings::Settings;

pub const REMEDY: &str = "upgrade the chart with policy.enabled=true, or run `muster crds --only-policy` with the \
                          controller's flags and apply what it prints";

const KINDS: [PolicyKind; 2] = [PolicyKind::Policies, PolicyKind::Bindings];

/// Why the admission policy does not cover an API. Most have the name of the policy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Gap {
    #[error("the policy {0} is missing")]
    Missing(String),
    #[error("the policy {0} has no binding that denies in all namespaces")]
    NotEnforced(String),
    #[error("the policy {0} was edited, or is that of another version of Muster")]
    Edited(String),
    #[error("the policy {policy} does not cover {}", kinds.join(", "))]
    KindsUncovered { policy: String, kinds: Vec<String> },
    #[error("Muster needs to list and watch {resource}: {cause}")]
    Unreadable {
        resource: &'static str,
        cause: WatchError,
    },
}

fn plural(kind: PolicyKind) -> &'static str {
    match kind {
        PolicyKind::Policies => "validatingadmissionpolicies",
        PolicyKind::Bindings => "validatingadmissionpolicybindings",
    }
}

/// What must be listed for the check.
pub fn sources() -> [(Source, Collection); 2] {
    KINDS.map(|kind| {
        (
            Source::AdmissionPolicy(kind),
            Collection::all(admission_policy::API_VERSION, plural(kind)),
        )
    })
}

fn variable<'a>(policy: &'a Value, name: &str) -> &'a str {
    let found = policy["spec"]["variables"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|each| each["name"] == name);
    found
        .and_then(|variable| variable["expression"].as_str())
        .unwrap_or_default()
}

fn enforces(binding: &Value, policy: &str) -> bool {
    let (spec, scope) = (&binding["spec"], &binding["spec"]["matchResources"]);
    let is_unset =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    spec["policyName"] == policy
        && spec["validationActions"]
            .as_array()
            .is_some_and(|actions| actions.contains(&"Deny".into()))
        && [
            "namespaceSelector",
            "objectSelector",
            "resourceRules",
            "excludeResourceRules",
        ]
        .iter()
        .all(|limit| is_unset(&scope[limit]))
}

fn gap(
    settings: &Settings,
    subject: &Subject,
    policies: &[&Value],
    bindings: &[&Value],
) -> Option<Gap> {
    let name = subject.name();
    let Some(found) = policies
        .iter()
        .find(|policy| policy["metadata"]["name"] == name)
    else {
        return Some(Gap::Missing(name));
    };
    if !bindings.iter().any(|binding| enforces(binding, &name)) {
        return Some(Gap::NotEnforced(name));
    }
    let [expected, _] =
        admission_policy::objects_of(subject, variable(found, ALLOWED), variable(found, WAIVED));
    if found["spec"] != expected["spec"] {
        return Some(Gap::Edited(name));
    }
    let listed: Vec<(String, String)> =
        serde_json::from_str(variable(found, ALLOWED)).unwrap_or_default();
    let uncovered = admission_policy::resources(&settings.allowed)
        .into_iter()
        .filter(|kind| !listed.contains(kind));
    let kinds = Vec::from_iter(uncovered.map(|(kind, _)| kind));
    (!kinds.is_empty()).then_some(Gap::KindsUncovered {
        policy: name,
        kinds,
    })
}

/// What a cluster's ValidatingAdmissionPolicies and bindings leave uncovered of the APIs that are served.
pub fn gaps(
    settings: &Settings,
    served: &[&Names],
    policies: &[&Value],
    bindings: &[&Value],
) -> Vec<Gap> {
    let subjects = admission_policy::subjects(settings);
    let served = subjects
        .iter()
        .filter(|subject| served.contains(&subject.names));
    served
        .filter_map(|subject| gap(settings, subject, policies, bindings))
        .collect()
}

/// Several gaps in one sentence.
pub fn describe(gaps: &[Gap]) -> String {
    Vec::from_iter(gaps.iter().map(Gap::to_string)).join("; ")
}

pub(crate) struct PolicyCheck {
    settings: Arc<Settings>,
    objects: BTreeMap<(PolicyKind, SmolStr), Value>,
    /// Whether each kind has ever been listed, or else why not.
    listed: BTreeMap<PolicyKind, Result<(), WatchError>>,
    /// The APIs that were served at the last evaluation. `None` once a policy or a binding has changed.
    evaluated_for: Option<Vec<&'static Names>>,
    /// The result that was last logged.
    gaps: Option<Vec<Gap>>,
}

impl PolicyCheck {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            objects: BTreeMap::new(),
            listed: BTreeMap::new(),
            evaluated_for: None,
            gaps: None,
        }
    }

    pub fn store(&mut self, kind: PolicyKind, name: &SmolStr, object: Option<Value>) {
        match object {
            Some(object) => self.objects.insert((kind, name.clone()), object),
            None => self.objects.remove(&(kind, name.clone())),
        };
        self.evaluated_for = None;
    }

    pub fn listed(&mut self, kind: PolicyKind, result: Result<(), WatchError>) {
        if self
            .listed
            .get(&kind)
            .is_none_or(|known| known.is_err() && result.is_ok())
        {
            self.listed.insert(kind, result);
            self.evaluated_for = None;
        }
    }

    /// Whether both lists have ended or failed.
    fn has_answers(&self) -> bool {
        self.listed.len() == KINDS.len()
    }

    /// False while decisions must wait for the lists.
    pub fn is_ready(&self) -> bool {
        self.has_answers() || !self.settings.requires_policy
    }

    /// False also while it is not known.
    pub fn is_in_force(&self) -> bool {
        self.gaps.as_ref().is_some_and(Vec::is_empty)
    }

    /// Returns the APIs that may start no new work, or `None` if nothing has changed since the last call.
    pub fn evaluate(&mut self, served: &[&'static Names]) -> Option<Vec<(&'static Names, Gap)>> {
        if !self.has_answers() || self.evaluated_for.as_deref() == Some(served) {
            return None;
        }
        self.evaluated_for = Some(served.to_vec());
        let unreadable = Vec::from_iter(self.listed.iter().filter_map(|(kind, result)| {
            Some(Gap::Unreadable {
                resource: plural(*kind),
                cause: result.clone().err()?,
            })
        }));
        let [policies, bindings] = KINDS.map(|kind| {
            Vec::from_iter(
                self.objects
                    .iter()
                    .filter(|((of, _), _)| *of == kind)
                    .map(|(_, object)| object),
            )
        });
        let subjects = admission_policy::subjects(&self.settings);
        let uncovered = Vec::from_iter(served.iter().filter_map(|names| {
            let subject = subjects.iter().find(|subject| subject.names == *names)?;
            let gap = unreadable
                .first()
                .cloned()
                .or_else(|| gap(&self.settings, subject, &policies, &bindings))?;
            Some((*names, gap))
        }));
        let is_readable = unreadable.is_empty();
        self.log(
            if is_readable {
                uncovered.iter().map(|(_, gap)| gap.clone()).collect()
            } else {
                unreadable
            },
            is_readable,
        );
        self.settings.requires_policy.then_some(uncovered)
    }

    fn log(&mut self, gaps: Vec<Gap>, is_readable: bool) {
        let found = describe(&gaps);
        if self.gaps.replace(gaps) == self.gaps {
            return;
        }
        if self.is_in_force() {
            info!("the admission policy is in force");
        } else if !self.settings.requires_policy {
            warn!(
                "the admission policy is not in force, so whoever may submit work has Muster's rights: {found}"
            );
        } else if is_readable {
            error!(
                "the admission policy is not in force, so no new work starts: {found}. To fix it, {REMEDY}"
            );
        } else {
            error!(
                "cannot tell whether the admission policy is in force, so no new work starts: {found}"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::settings;
    use muster_api::WrapperSpec;
    use serde_json::json;

    /// The gaps of the Wrapper API, once its default policy and binding have been edited.
    fn judged(kinds: &[&str], edit: impl Fn(&mut Value, &mut Value)) -> String {
        let objects = admission_policy::objects(&settings(&[]), true);
        let (mut policy, mut binding) = (objects[0].clone(), objects[1].clone());
        edit(&mut policy, &mut binding);
        describe(&gaps(
            &settings(kinds),
            &[&WrapperSpec::NAMES],
            &[&policy],
            &[&binding],
        ))
    }

    #[test]
    fn each_way_to_weaken_the_policy_is_a_gap() {
        assert_eq!(judged(&[], |_, _| ()), "");
        assert!(judged(&[], |policy, _| *policy = Value::Null).ends_with("is missing"));
        assert!(
            judged(&[], |policy, _| policy["spec"]["failurePolicy"] =
                "Ignore".into())
            .contains("was edited")
        );
        assert!(
            judged(&[], |_, binding| binding["spec"]["validationActions"][0] =
                "Warn".into())
            .contains("no binding")
        );
        let some = json!({"namespaceSelector": {"matchLabels": {"a": "b"}}});
        assert!(
            judged(&[], |_, binding| binding["spec"]["matchResources"] =
                some.clone())
            .contains("no binding")
        );
        assert!(
            judged(&["Report.example.com"], |_, _| ())
                .ends_with("does not cover Report.example.com")
        );
    }

    #[test]
    fn policies_that_cannot_be_watched_hold_up_no_cache_and_are_not_in_force() {
        assert!(sources().iter().all(|(source, _)| !source.is_essential()));
        let mut check = PolicyCheck::new(Arc::new(settings(&[])));
        let mut is_in_force_after = |result: Result<(), WatchError>| {
            KINDS
                .into_iter()
                .for_each(|kind| check.listed(kind, result.clone()));
            check.evaluate(&[]);
            check.is_in_force()
        };
        assert!(!is_in_force_after(Err(WatchError {
            code: Some(403),
            message: "forbidden".into()
        })));
        assert!(is_in_force_after(Ok(())));
    }
}
