//! Whether the cluster's CRDs are there, Muster's, and of this version.

use muster_api::GROUP;
use serde_json::Value;

use super::facts::{Facts, Installed};
use super::finding::{Finding, Verdict, finding, or_ok, some_of};

const INSTALL: &str = "run muster install or helm upgrade, of this version";

/// The API server rewrites a schema in small ways, so only its fields are compared. One that is lacking gets dropped.
fn lacking_fields(wanted: &Value, live: &Value, path: &str, found: &mut Vec<String>) {
    for (name, field) in wanted["properties"].as_object().into_iter().flatten() {
        match live["properties"].get(name) {
            Some(theirs) => lacking_fields(field, theirs, &format!("{path}.{name}"), found),
            None => found.push(format!("{path}.{name}")),
        }
    }
    for inner in ["items", "additionalProperties"]
        .into_iter()
        .filter(|inner| wanted[inner].is_object())
    {
        lacking_fields(&wanted[inner], &live[inner], path, found);
    }
}

fn lacking(wanted: &Value, live: &Value) -> Vec<String> {
    let versions = |definition: &Value| {
        definition["spec"]["versions"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let (theirs, mut found) = (versions(live), Vec::new());
    for own in versions(wanted).iter().filter(|own| own["served"] == true) {
        match theirs
            .iter()
            .find(|version| version["name"] == own["name"] && version["served"] == true)
        {
            Some(same) => lacking_fields(
                &own["schema"]["openAPIV3Schema"],
                &same["schema"]["openAPIV3Schema"],
                "",
                &mut found,
            ),
            None => found.push(format!(
                "the version {}",
                own["name"].as_str().unwrap_or_default()
            )),
        }
    }
    found
}

pub fn check(facts: &Facts) -> Vec<Finding> {
    let (mut found, mut core, mut others, mut unread) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (own, live) in &facts.definitions {
        let name = &own.name;
        match live {
            Installed::No if own.object["spec"]["group"] == GROUP => core.push(name),
            Installed::No => others.push(name),
            Installed::Unread => unread += 1,
            Installed::As(live) if own.is_foreign(live) => found.push(finding(
                Verdict::Warning,
                format!("{name} is another operator's, so Muster does not serve it"),
                "to move over, stop that operator and run muster install --overwrite-crds; to keep it, --disable that API",
            )),
            Installed::As(live) => {
                let lacks = lacking(&own.object, live);
                let message = format!("{name} is out of date: it lacks {}", some_of(&lacks));
                found.extend((!lacks.is_empty()).then(|| finding(Verdict::Problem, message, INSTALL)));
            }
        }
    }
    found.extend((!core.is_empty()).then(|| {
        finding(
            Verdict::Problem,
            format!("missing: {}", some_of(&core)),
            INSTALL,
        )
    }));
    let (message, remedy) = (
        format!("missing, and so not served: {}", some_of(&others)),
        format!("if you use them, {INSTALL}"),
    );
    found.extend((!others.is_empty()).then(|| finding(Verdict::Warning, message, remedy)));
    let message = format!(
        "{unread} are installed, but you may not read CRDs to see whose they are, or how old"
    );
    found.extend((unread > 0).then(|| finding(Verdict::Unchecked, message, "")));
    or_ok(
        found,
        format!(
            "all {} are Muster's, with every field of this version",
            facts.definitions.len()
        ),
    )
}
