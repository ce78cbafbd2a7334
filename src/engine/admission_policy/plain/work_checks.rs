//! The validating policies for objects that make pods.

use muster_api::GroupKind;
use muster_api::labels::WRAPPER_UID;

use super::expressions::{
    gate_field, is_gated, is_passed_through, label_variables, names_node, not_passed_through,
    why_queued, work_variables,
};
use super::kinds::{self, by_kind, field_name};
use crate::admission_policy::bindings::Binding;
use crate::admission_policy::policy::{Effect, Named, Policy};

pub const NAME: &str = "muster.plain-work";

const HAD_FINISHED: &str = "variables.old.?status.?conditions.orValue([]).exists(condition, \
    condition.type in ['Complete', 'Completed', 'Succeeded', 'Failed'] && condition.status == 'True') \
    || variables.old.?status.?jobDeploymentStatus.orValue('') in ['Complete', 'Failed', 'ValidationFailed']";

/// What KubeRay demands of a RayJob's `spec` before it suspends it, and what to do about each.
const RAY_JOB: [(&str, &str); 2] = [
    (
        "size(spec.?clusterSelector.orValue({})) == 0",
        "that uses the cluster of spec.clusterSelector: give it a spec.rayClusterSpec instead",
    ),
    (
        "spec.?shutdownAfterJobFinishes.orValue(false)",
        "that keeps its cluster: set spec.shutdownAfterJobFinishes: true",
    ),
];

fn variables(kueue: &str) -> Vec<Named> {
    let pod_specs = by_kind(
        |kind| {
            let specs = kind
                .templates
                .iter()
                .map(|pointer| format!("{}.spec", field_name(pointer)));
            specs
                .reduce(|all, one| format!("{all} and {one}"))
                .map(|all| format!("'{all}'"))
        },
        "''",
    );
    let mut variables = work_variables(kueue);
    variables.extend([
        ("suspended", "variables.suspend == true".into()),
        (
            "changesSuspend",
            "variables.suspended != (variables.oldSuspend == true)".into(),
        ),
        (
            "gated",
            format!(
                "size(variables.templates) > 0 && variables.templates.all(template, {})",
                is_gated("template")
            ),
        ),
        (
            "guarded",
            format!("variables.wasQueued && !variables.isCronJob && !({HAD_FINISHED})"),
        ),
        ("podSpecs", pod_specs),
        (
            "suspendField",
            by_kind(
                |kind| Some(format!("'{}'", field_name(kind.suspend?))),
                "''",
            ),
        ),
    ]);
    variables
}

/// What the object must have to be queued at all.
fn form() -> Vec<(String, String)> {
    let (why, gate) = (why_queued(), gate_field());
    let mut checks = Vec::from_iter(RAY_JOB.map(|(holds, remedy)| {
        let holds = |object| format!("[dyn(variables.{object}.?spec.orValue({{}}))].all(spec, {holds})");
        (
            format!(
                "request.kind.kind != 'RayJob' || !variables.queued || {} || variables.wasQueued && !{}",
                holds("new"),
                holds("old")
            ),
            format!("{why} + ', but KubeRay cannot suspend a RayJob {remedy}'"),
        )
    }));
    checks.extend([
        (
            format!(
                "!variables.queued || !variables.changesTemplates || !variables.templates.exists(template, {})",
                names_node("template")
            ),
            format!(
                "{why} + ', but a pod with nodeName cannot wait: remove nodeName from ' + variables.podSpecs \
                 + ', and choose the node with a node affinity'"
            ),
        ),
        (
            "!variables.isCronJob || variables.label == '' \
             || variables.keys.exists(key, variables.new.spec.jobTemplate.?metadata.?labels[?key].hasValue()) \
             || variables.oldLabel != '' && variables.new.spec.jobTemplate == variables.old.spec.jobTemplate"
                .into(),
            "'Muster queues the Jobs of a CronJob, and they do not get its labels: add the label ' + variables.label \
             + ' to spec.jobTemplate.metadata.labels'"
                .into(),
        ),
        (
            "!variables.queued || variables.suspended || variables.gated || !variables.creates \
             && (variables.canSuspend || !variables.changesTemplates && !variables.changesSuspend)"
                .into(),
            format!(
                "{why} + ', so its pods must not start by themselves: ' + (variables.podSpecs == '' \
                 ? 'set ' + variables.suspendField + ': true' \
                 : 'add \"{gate}\" to ' + variables.podSpecs + (variables.suspendField == '' ? '' \
                 : ', or set ' + variables.suspendField + ': true' + (variables.isCronJob ? '' \
                 : '. Prefer the gate, with which a second apply changes nothing')))"
            ),
        ),
    ]);
    checks
}

/// What nobody but Muster may change in work that has not finished.
fn updates() -> Vec<(String, String)> {
    let name = "request.kind.kind.lowerAscii() + '/' + request.name";
    let checks = [
        (
            "!variables.changesSuspend".to_owned(),
            format!(
                "'only Muster may change ' + variables.suspendField + ' of queued work. To stop it, run \"muster suspend ' \
                 + {name} + '\", and to queue it again, \"muster resume ' + {name} + '\". If you applied a manifest again, ' \
                 + 'leave ' + variables.suspendField + ' out of it'"
            ),
        ),
        (
            "variables.gated || !variables.hadGate || !variables.changesTemplates".into(),
            format!("'queued work must keep its scheduling gate: add \"{}\" to ' + variables.podSpecs", gate_field()),
        ),
        (
            "variables.oldLabel == '' || variables.label != ''".into(),
            "'the label ' + variables.oldLabel + ' cannot be removed from work that has not finished. To take the ' \
             + request.kind.kind + ' out of its queue, delete it'"
                .into(),
        ),
        (
            format!("!{}", is_passed_through("variables.new")),
            format!(
                "'queued work cannot become a part of other work: leave out the label {WRAPPER_UID}, and do not change ' \
                 + 'its controller in metadata.ownerReferences'"
            ),
        ),
    ];
    checks
        .map(|(holds, refusal)| (format!("!variables.guarded || {holds}"), refusal))
        .into()
}

pub fn of_work(kueue: &str) -> Policy {
    Policy {
        name: NAME.into(),
        kinds: kinds::group_kinds(),
        operations: &["CREATE", "UPDATE"],
        bindings: vec![Binding::Queue, Binding::Kueue, Binding::Enforce],
        conditions: vec![not_passed_through()],
        variables: variables(kueue),
        effect: Effect::Validate([form(), updates()].concat()),
    }
}

/// Refuses a label that would have no effect. Kubernetes copies a template's labels to a ReplicationController that has
/// none, so the label is accepted if the template has it too.
pub fn of_other_kinds(kueue: &str) -> Policy {
    let holds = "variables.label == '' || variables.oldLabel != '' \
                 || variables.keys.exists(key, variables.new.spec.?template.?metadata.?labels[?key].hasValue())";
    let refusal = "'Muster cannot queue a ' + request.kind.kind + ' as a whole. To queue each of its pods alone, move the ' \
                   + 'label ' + variables.label + ' to spec.template.metadata.labels'";
    Policy {
        name: "muster.plain-other-kinds".into(),
        kinds: vec![
            GroupKind::fixed("apps", "DaemonSet"),
            GroupKind::fixed("apps", "ReplicaSet"),
            GroupKind::fixed("", "ReplicationController"),
        ],
        operations: &["CREATE", "UPDATE"],
        bindings: vec![Binding::Queue, Binding::Kueue],
        conditions: vec![not_passed_through()],
        variables: label_variables(kueue, &[]),
        effect: Effect::Validate(vec![(holds.into(), refusal.into())]),
    }
}
