//! The rights that the user and the controller need, and what it means to lack them.

use std::collections::BTreeSet;

use muster_api::QueueSpec;
use muster_engine::settings::{Scope, Settings};
use serde_json::Value;

use super::facts::Facts;
use super::finding::{Outcome, Unchecked, Verdict, finding, or_ok, some_of};
use crate::app::install;
use crate::app::install::NAME;
use crate::app::report::Right;
use crate::app::report::controller_status::ControllerDeployment;

fn spelt_out(rules: &[Value], namespace: &str, all: &mut BTreeSet<Right>) {
    for rule in rules {
        let words = |key: &'static str| {
            rule[key]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
        };
        let name = words("resourceNames").next().unwrap_or_default();
        for (group, resource) in
            words("apiGroups").flat_map(|group| words("resources").map(move |one| (group, one)))
        {
            all.extend(
                words("verbs").map(|verb| Right::new(verb, group, resource, namespace).named(name)),
            );
        }
    }
}

/// The rights that the controller needs, from the same rules that an install grants.
pub fn controller_rights(settings: &Settings, controller: &ControllerDeployment) -> Vec<Right> {
    let (mut all, places) = match &settings.scope {
        Scope::Listed(namespaces) => (
            BTreeSet::new(),
            Vec::from_iter(namespaces.iter().map(|name| name.as_str())),
        ),
        Scope::All | Scope::Selected(_) => (BTreeSet::new(), vec![""]),
    };
    for part in install::parts(settings) {
        spelt_out(&part.cluster, "", &mut all);
        places
            .iter()
            .for_each(|place| spelt_out(&part.work, place, &mut all));
    }
    if controller.elects {
        spelt_out(
            &install::lease_rules(),
            controller
                .lease_namespace
                .as_ref()
                .unwrap_or(&controller.namespace),
            &mut all,
        );
    }
    all.into_iter().collect()
}

/// The rights that a user needs for the commands.
pub fn user_rights(settings: &Settings, namespace: &str) -> Vec<Right> {
    let (kinds, queues) = (
        settings.dialects.iter().map(|dialect| dialect.names()),
        QueueSpec::NAMES,
    );
    let verbs = ["create", "list", "watch", "patch", "delete"];
    let work = kinds
        .flat_map(|names| verbs.map(|verb| Right::new(verb, names.group, names.plural, namespace)));
    let pods = [("list", "pods"), ("get", "pods/log")]
        .map(|(verb, resource)| Right::new(verb, "", resource, namespace));
    BTreeSet::from_iter(work.chain(pods).chain([Right::new(
        "list",
        queues.group,
        queues.plural,
        "",
    )]))
    .into_iter()
    .collect()
}

pub fn of_user(facts: &Facts) -> Outcome {
    let (namespace, matters) = (&facts.namespace, |right: &&Right| {
        right.group.is_empty() || facts.serves(&right.definition())
    });
    let (of_cluster, own): (Vec<_>, Vec<_>) = facts
        .user_lacks
        .as_ref()?
        .iter()
        .filter(matters)
        .partition(|right| right.namespace.is_empty());
    let needed = user_rights(&facts.settings, namespace);
    let mut reads = needed
        .iter()
        .filter(matters)
        .filter(|right| right.verb == "watch")
        .peekable();
    let sees_nothing = reads.peek().is_some() && reads.all(|right| own.contains(&right));
    let role = format!(
        "have the role edit bound to you in namespace {namespace}, or choose another with -n"
    );
    let found = [
        (
            if sees_nothing {
                Verdict::Problem
            } else {
                Verdict::Warning
            },
            own,
            role,
        ),
        (
            Verdict::Warning,
            of_cluster,
            format!("have the ClusterRole {NAME}-queue-reader bound to you"),
        ),
    ];
    let found = found.into_iter().filter(|(_, lacks, _)| !lacks.is_empty());
    let found = found.map(|(verdict, lacks, remedy)| {
        finding(verdict, format!("you may not {}", some_of(lacks)), remedy)
    });
    Ok(or_ok(
        found,
        format!("you may submit, see and delete work in namespace {namespace}"),
    ))
}

pub fn of_controller(facts: &Facts) -> Outcome {
    let (Some(lacks), Some(first)) = (&facts.controller_lacks, facts.controllers.as_ref()?.first())
    else {
        return Err(Unchecked::NoAccount);
    };
    let (lacks, account) = (
        lacks.as_ref()?,
        format!("the account {}/{}", first.namespace, first.account),
    );
    let remedy =
        "run muster install or helm upgrade again, with the settings that the controller has";
    let found = finding(
        Verdict::Problem,
        format!("{account} may not {}", some_of(lacks)),
        remedy,
    );
    Ok(or_ok(
        (!lacks.is_empty()).then_some(found),
        format!("{account} has all that it needs"),
    ))
}
