//! Whether the admission policy stands between tenants and Muster's rights. An API that it does not cover starts no
//! new work, unless the administrator has chosen to do without it.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::crd::Names;
use muster_api::{Reason, State, Why};
use muster_dialects::schedule;
use serde_json::Value;
use smol_str::SmolStr;
use tracing::{error, info, warn};

use super::Engine;
use super::entry::Entry;
use super::protocol::{Api, Collection, Part, Source};
use crate::policy;
use crate::policy::{ALLOWED, Subject, WAIVED};
use crate::settings::Settings;

pub const REMEDY: &str = "upgrade the chart with policy.enabled=true, or run `muster crds --only-policy` with the \
                          controller's --allow-kind and --disable flags and apply what it prints";

impl Part {
    const BOTH: [Self; 2] = [Self::Policies, Self::Bindings];

    fn plural(self) -> &'static str {
        match self {
            Self::Policies => "validatingadmissionpolicies",
            Self::Bindings => "validatingadmissionpolicybindings",
        }
    }
}

#[derive(Default)]
pub struct Guard {
    objects: BTreeMap<(Part, SmolStr), Value>,
    /// Whether each has ever been listed, or else why not.
    listed: BTreeMap<Part, Result<(), String>>,
    /// The APIs that were served at the last judgement. `None` once that is out of date.
    judged: Option<BTreeSet<Api>>,
    gaps: Option<Vec<String>>,
    /// The APIs that are left open, each with the cause.
    open: Vec<(&'static Names, String)>,
}

impl Guard {
    pub fn watches() -> [(Source, Collection); 2] {
        Part::BOTH.map(|part| (Source::Guard(part), Collection::all(policy::API_VERSION, part.plural())))
    }

    pub fn store(&mut self, part: Part, name: &SmolStr, object: Option<Value>) {
        match object {
            Some(object) => self.objects.insert((part, name.clone()), object),
            None => self.objects.remove(&(part, name.clone())),
        };
        self.judged = None;
    }

    pub fn watched(&mut self, part: Part, news: Result<(), String>) {
        if self.listed.get(&part).is_none_or(|known| known.is_err() && news.is_ok()) {
            self.listed.insert(part, news);
            self.judged = None;
        }
    }

    /// Whether the policies have been listed, or could not be.
    pub fn is_read(&self) -> bool {
        self.listed.len() == Part::BOTH.len()
    }

    fn all(&self, part: Part) -> Vec<&Value> {
        self.objects.iter().filter(|((of, _), _)| *of == part).map(|(_, object)| object).collect()
    }
}

fn variable<'a>(policy: &'a Value, name: &str) -> &'a str {
    let found = policy["spec"]["variables"].as_array().into_iter().flatten().find(|each| each["name"] == name);
    found.and_then(|variable| variable["expression"].as_str()).unwrap_or_default()
}

fn enforces(binding: &Value, policy: &str) -> bool {
    let (spec, scope) = (&binding["spec"], &binding["spec"]["matchResources"]);
    let is_unset = |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    spec["policyName"] == policy
        && spec["validationActions"].as_array().is_some_and(|actions| actions.contains(&"Deny".into()))
        && ["namespaceSelector", "objectSelector", "resourceRules", "excludeResourceRules"]
            .iter()
            .all(|limit| is_unset(&scope[limit]))
}

fn gap(settings: &Settings, subject: &Subject, policies: &[&Value], bindings: &[&Value]) -> Option<String> {
    let name = subject.name();
    let Some(found) = policies.iter().find(|policy| policy["metadata"]["name"] == name) else {
        return Some(format!("the policy {name} is missing"));
    };
    if !bindings.iter().any(|binding| enforces(binding, &name)) {
        return Some(format!("the policy {name} has no binding that denies in all namespaces"));
    }
    let [expected, _] = subject.objects(variable(found, ALLOWED), variable(found, WAIVED));
    if found["spec"] != expected["spec"] {
        return Some(format!("the policy {name} was edited, or is that of another version of Muster"));
    }
    let listed: Vec<(String, String)> = serde_json::from_str(variable(found, ALLOWED)).unwrap_or_default();
    let lacking = policy::resources(&settings.allowed).into_iter().filter(|allowed| !listed.contains(allowed));
    let lacking: Vec<_> = lacking.map(|(kind, _)| kind).collect();
    (!lacking.is_empty()).then(|| format!("the policy {name} does not cover {}", lacking.join(", ")))
}

/// What a cluster's ValidatingAdmissionPolicies and bindings leave open of the APIs that are served.
pub fn gaps(settings: &Settings, served: &[&Names], policies: &[&Value], bindings: &[&Value]) -> Vec<String> {
    let subjects = policy::subjects(settings);
    let served = subjects.iter().filter(|subject| served.contains(&subject.names));
    served.filter_map(|subject| gap(settings, subject, policies, bindings)).collect()
}

impl Engine {
    /// False also while it is not known.
    pub fn is_guarded(&self) -> bool {
        self.guard.gaps.as_ref().is_some_and(Vec::is_empty)
    }

    /// Whether a waiting wrapper may start. A retry of what has run before gains no right.
    pub(super) fn check_policy(&self, entry: &Entry) -> Result<(), Why> {
        let (record, meta) = (&entry.record, &entry.object.meta);
        let is_retry = record.attempt > record.attempts_before_edit && record.spec_hash == entry.meaning.revision;
        // A schedule's runs are created with Muster's rights, so only the schedule's own policy has seen them.
        let is_from = |names: &Names| {
            names == entry.owner.names || (*names == schedule::NAMES && meta.owners(names.kind).next().is_some())
        };
        match self.guard.open.iter().find(|(names, _)| is_from(names)) {
            Some((_, gap)) if self.settings.requires_policy && !is_retry => Err(Why::new(
                Reason::PolicyMissing,
                format!(
                    "Muster starts no new work while its admission policy is not in force: {gap}. An administrator must {REMEDY}"
                ),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn judge_guard(&mut self) {
        let guard = &self.guard;
        if !guard.is_read() || guard.judged.as_ref() == Some(&self.served) {
            return;
        }
        let unread = guard.listed.iter().filter_map(|(part, news)| {
            Some(format!("Muster needs to list and watch {}: {}", part.plural(), news.as_ref().err()?))
        });
        let mut found: Vec<_> = unread.collect();
        let is_readable = found.is_empty();
        let (policies, bindings) = (guard.all(Part::Policies), guard.all(Part::Bindings));
        let open = self.served.iter().map(|api| self.settings.names(*api)).filter_map(|names| {
            let own = gaps(&self.settings, &[names], &policies, &bindings).pop();
            let is_covered_by_policy = policy::subjects(&self.settings).iter().any(|subject| subject.names == names);
            Some((names, found.first().cloned().filter(|_| is_covered_by_policy).or(own)?))
        });
        let open = Vec::from_iter(open);
        if is_readable {
            found = open.iter().map(|(_, gap)| gap.clone()).collect();
        }
        if std::mem::replace(&mut self.guard.open, open) != self.guard.open && self.settings.requires_policy {
            let waiting = self.entries.iter().filter(|(_, entry)| entry.record.state == State::Pending);
            self.dirty.extend(waiting.map(|(key, _)| key.clone()));
        }
        self.guard.judged = Some(self.served.clone());
        if self.guard.gaps.replace(found.clone()).as_ref() == Some(&found) {
            return;
        }
        let found = found.join("; ");
        if self.is_guarded() {
            info!("the admission policy is in force");
        } else if !self.settings.requires_policy {
            warn!("the admission policy is not in force, so whoever may submit work has Muster's rights: {found}");
        } else if is_readable {
            error!("the admission policy is not in force, so no new work starts: {found}. To mend it, {REMEDY}");
        } else {
            error!("cannot tell whether the admission policy is in force, so no new work starts: {found}");
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_api::{Time, WrapperSpec};
    use serde_json::json;

    use super::*;
    use crate::testing::settings;
    use crate::{Event, Feed, Input};

    /// Of the Wrapper API, once its default policy and binding have been edited.
    fn judged(kinds: &[&str], edit: impl Fn(&mut Value, &mut Value)) -> String {
        let objects = policy::objects(&settings(&[]), true);
        let (mut policy, mut binding) = (objects[0].clone(), objects[1].clone());
        edit(&mut policy, &mut binding);
        gaps(&settings(kinds), &[&WrapperSpec::NAMES], &[&policy], &[&binding]).join("; ")
    }

    #[test]
    fn each_way_to_weaken_the_policy_is_a_gap() {
        assert_eq!(judged(&[], |_, _| ()), "");
        assert!(judged(&[], |policy, _| *policy = Value::Null).ends_with("is missing"));
        assert!(judged(&[], |policy, _| policy["spec"]["failurePolicy"] = "Ignore".into()).contains("was edited"));
        assert!(
            judged(&[], |_, binding| binding["spec"]["validationActions"][0] = "Warn".into()).contains("no binding")
        );
        let some = json!({"namespaceSelector": {"matchLabels": {"a": "b"}}});
        assert!(judged(&[], |_, binding| binding["spec"]["matchResources"] = some.clone()).contains("no binding"));
        assert!(judged(&["Report.example.com"], |_, _| ()).ends_with("does not cover Report.example.com"));
    }

    #[test]
    fn policies_that_cannot_be_watched_do_not_count_as_a_guard() {
        let mut engine = Engine::new(settings(&[]));
        assert!(!engine.unsynced.iter().any(|feed| matches!(feed.source, Source::Guard(_))));
        let mut is_guarded_after = |event: fn() -> Event| {
            for part in Part::BOTH {
                engine.handle(
                    Input::Watched(Feed { source: Source::Guard(part), namespace: "".into() }, event()),
                    Time::default(),
                );
            }
            engine.judge_guard();
            engine.is_guarded()
        };
        assert!(!is_guarded_after(|| Event::Failed { code: Some(403), message: "forbidden".into() }));
        assert!(is_guarded_after(|| Event::Listed));
    }
}
