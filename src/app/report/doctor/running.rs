//! What runs: Muster's controller, its leader, and the operators that it replaces.

use muster_api::{Span, Time};
use muster_engine::settings::Scope;
use serde_json::Value;

use super::facts::Facts;
use super::finding::{Outcome, Unchecked, Verdict, finding, or_ok, some_of};
use crate::app::report::controller_status::ControllerDeployment;
use crate::app::report::text::age;

/// Added to a Lease's duration, since this machine's clock may be ahead of the leader's.
const CLOCK_SLACK: Span = Span::seconds(20);

/// An operator, the words by which its images and webhooks are known, and the API groups that it serves. A word that
/// ends in `$` stands at the end.
const OPERATORS: [(&str, &[&str], &[&str]); 4] = [
    (
        "the Apache Spark operator",
        &["spark-kubernetes-operator"],
        &["spark.apache.org"],
    ),
    (
        "Kubeflow's Spark operator",
        &["spark-operator", "sparkoperator"],
        &["sparkoperator.k8s.io"],
    ),
    (
        "MCAD",
        &[
            "mcad-controller",
            "multi-cluster-app-dispatcher",
            "/mcad$",
            "/micromcad$",
        ],
        &["mcad.ibm.com", "workload.codeflare.dev"],
    ),
    (
        "the AppWrapper controller",
        &["appwrapper", "codeflare-operator"],
        &["workload.codeflare.dev"],
    ),
];

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn each<'a>(
    object: &'a Value,
    list: &str,
    field: &'a str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    object
        .pointer(list)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .map(move |one| text(one, field))
}

pub fn controller(facts: &Facts) -> Outcome {
    let all = facts
        .controllers
        .as_ref()
        .map_err(|cause| Unchecked::DeploymentUnread(cause.clone()))?;
    let title = |one: &ControllerDeployment| format!("Deployment {}/{}", one.namespace, one.name);
    let [first, others @ ..] = &all[..] else {
        return Err(Unchecked::NoDeployment);
    };
    let ControllerDeployment {
        namespace,
        name,
        ready,
        replicas,
        ..
    } = first;
    let (state, logs) = (
        format!("{} has {ready} of {replicas} replicas ready", title(first)),
        format!("kubectl logs -n {namespace} deployment/{name}"),
    );
    let mut found = Vec::from_iter(match () {
        () if *replicas == 0 => Some(finding(
            Verdict::Problem,
            &state,
            format!("kubectl scale -n {namespace} deployment/{name} --replicas 2"),
        )),
        () if *ready == 0 => Some(finding(
            Verdict::Problem,
            &state,
            format!("see its pods' events, and {logs}"),
        )),
        () => (ready < replicas).then(|| {
            finding(
                Verdict::Warning,
                &state,
                format!("see its pods' events, and {logs}"),
            )
        }),
    });
    if !others.is_empty() {
        found.push(finding(
            Verdict::Problem,
            format!(
                "Muster is installed more than once: {}",
                some_of(all.iter().map(title))
            ),
            "uninstall all but one",
        ));
    }
    if !first.elects && *replicas > 1 {
        found.push(finding(
            Verdict::Problem,
            "several replicas run with --no-leader-election",
            "drop that flag",
        ));
    }
    found.extend(first.unread_flags.iter().map(|cause| {
        finding(
            Verdict::Warning,
            format!("its flags cannot be read, so the defaults are assumed: {cause}"),
            "use the muster of the controller's version",
        )
    }));
    Ok(or_ok(found, state))
}

pub fn leader(facts: &Facts) -> Outcome {
    let renewed = |lease: &Value| {
        Time::try_from(text(lease, "/spec/renewTime").to_owned()).unwrap_or_default()
    };
    let is_held = |lease: &&Value| {
        let duration = Span::seconds(
            lease["spec"]["leaseDurationSeconds"]
                .as_i64()
                .unwrap_or_default(),
        );
        !text(lease, "/spec/holderIdentity").is_empty()
            && renewed(lease) + duration + CLOCK_SLACK > facts.now
    };
    let leases = facts.leases.as_ref()?;
    let title = |lease: &Value| {
        format!(
            "{} in namespace {}",
            text(lease, "/spec/holderIdentity"),
            text(lease, "/metadata/namespace")
        )
    };
    let found = match &Vec::from_iter(leases.iter().filter(is_held).map(title))[..] {
        [] if facts.controllers.iter().flatten().any(|one| !one.elects) => {
            return Err(Unchecked::NoElection);
        }
        [] => {
            let last = leases
                .iter()
                .map(renewed)
                .max()
                .map(|at| format!("; the last renewal was {} ago", age(facts.now - at)));
            let message = format!(
                "no controller holds the Lease, so no work is admitted{}",
                last.unwrap_or_default()
            );
            finding(
                Verdict::Problem,
                message,
                "start the controller, or see its log; one with --no-leader-election holds no Lease",
            )
        }
        [only] => finding(Verdict::Ok, format!("{only} leads"), ""),
        several => finding(
            Verdict::Problem,
            format!(
                "more than one controller leads, and they give away the same room: {}",
                some_of(several)
            ),
            "stop all but one, or give them the same --lease-namespace",
        ),
    };
    Ok(vec![found])
}

/// The operator that one of these words stands for, if Muster serves an API of it.
fn competing_operator<'a>(
    facts: &Facts,
    mut words: impl Iterator<Item = &'a str>,
) -> Option<&'static str> {
    let has = |word: &str, mark: &str| format!("/{word}$").contains(mark);
    let known = |word: &str| {
        OPERATORS
            .iter()
            .find(|(_, marks, _)| marks.iter().any(|mark| has(word, mark)))
    };
    let (operator, _, groups) = words.find_map(known)?;
    groups
        .iter()
        .any(|group| facts.serves(group))
        .then_some(*operator)
}

/// A controller that serves only some namespaces may run beside the old operator on purpose, during a migration.
fn severity(facts: &Facts) -> (Verdict, &'static str) {
    match facts.settings.scope {
        Scope::All => (Verdict::Problem, "or --disable that API in Muster"),
        _ => (Verdict::Warning, "or keep it out of Muster's namespaces"),
    }
}

pub fn operators(facts: &Facts) -> Outcome {
    let (verdict, otherwise) = severity(facts);
    let found = facts
        .deployments
        .as_ref()?
        .iter()
        .filter(|one| one["spec"]["replicas"] != 0)
        .filter_map(|one| {
            // A tag can say anything, and a digest may follow it.
            let images = each(one, "/spec/template/spec/containers", "/image")
                .filter_map(|image| image.split('@').next());
            let operator = competing_operator(
                facts,
                images.map(|image| {
                    image.rsplit_once(':').map_or(image, |(name, tag)| {
                        if tag.contains('/') { image } else { name }
                    })
                }),
            )?;
            let (namespace, name) = (
                text(one, "/metadata/namespace"),
                text(one, "/metadata/name"),
            );
            let message = format!(
                "Deployment {namespace}/{name} runs {operator}, whose objects Muster serves too"
            );
            Some(finding(
                verdict,
                message,
                format!("kubectl scale -n {namespace} deployment/{name} --replicas 0, {otherwise}"),
            ))
        });
    Ok(or_ok(
        found,
        "none that is known by its image runs on an API that Muster serves",
    ))
}

pub fn webhooks(facts: &Facts) -> Outcome {
    let ((mutating, validating), (verdict, otherwise)) =
        (facts.webhooks.as_ref()?, severity(facts));
    let all = mutating
        .iter()
        .map(|one| ("mutating", one))
        .chain(validating.iter().map(|one| ("validating", one)));
    let found = all.filter_map(|(kind, one)| {
        // Not by the kinds that it takes, since Kueue's and policy engines' take them too.
        let name = text(one, "/metadata/name");
        let operator = competing_operator(
            facts,
            each(one, "/webhooks", "/clientConfig/service/name").chain([name]),
        )?;
        let message = format!(
            "the {kind} webhook {name} of {operator} can change or refuse what Muster serves"
        );
        Some(finding(
            verdict,
            message,
            format!("kubectl delete {kind}webhookconfiguration {name}, {otherwise}"),
        ))
    });
    Ok(or_ok(found, "none is left on an API that Muster serves"))
}
