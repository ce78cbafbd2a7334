//! The validating policies for pods. In a namespace that enforces queues they trust no label and no owner, since a
//! tenant can write both.

use muster_api::labels::{
    ADDITIONAL_QUEUES, ATTEMPT, FLAVOR, GATE, GROUP, ITEM, QUEUE, TASK_GROUP, WRAPPER, WRAPPER_UID,
};
use muster_api::{GroupKind, kueue};
use serde_json::json;

use super::expressions::{
    gate_field, has_wrapper, is_gated, keys, names_node, not_a_mirror_pod, queueing_variables,
    why_queued,
};
use crate::admission_policy::bindings::Binding;
use crate::admission_policy::policy::{Effect, Policy};

/// The labels by which a pod is charged to its wrapper.
const MEMBERSHIP: [&str; 5] = [WRAPPER_UID, WRAPPER, ATTEMPT, ITEM, TASK_GROUP];

fn gate_refusal() -> String {
    format!(
        "'only Muster may remove the scheduling gate {GATE}. To see why the pod waits, run \"muster list\"'"
    )
}

pub fn of_pods(kueue: &str) -> Policy {
    let (why, new, old) = (why_queued(), "variables.new", "variables.old");
    let lost = |keys: String| {
        format!(
            "[{keys}].map(keys, keys.exists(key, key in variables.labels) ? [] \
             : keys.filter(key, key in variables.oldLabels))[0]"
        )
    };
    let mut variables = queueing_variables(kueue, &[GROUP]);
    variables.extend([
        ("mustWait", format!("variables.creates && (variables.enforced || !{})", has_wrapper(new))),
        ("guarded", "variables.wasQueued && !(variables.old.?status.?phase.orValue('') in ['Succeeded', 'Failed'])".into()),
        ("lostLabels", format!("{} + {}", lost(keys(&[QUEUE], &[kueue::QUEUE_LABEL])), lost(keys(&[GROUP], &[kueue::GROUP])))),
        ("changedLabels", format!("{}.filter(key, variables.labels[?key] != variables.oldLabels[?key])", json!(MEMBERSHIP))),
    ]);
    let checks = vec![
        (
            format!("!variables.mustWait || !({})", names_node(new)),
            format!(
                "{why} + ', but a pod with nodeName cannot wait: remove spec.nodeName, and choose the node with a node affinity'"
            ),
        ),
        (
            format!("!variables.mustWait || {}", is_gated(new)),
            format!(
                "{why} + ', so it must not start by itself: add \"{}\" to its spec, or to the template that it is made from'",
                gate_field()
            ),
        ),
        (
            format!("!variables.guarded || !variables.enforced || {} || !{}", is_gated(new), is_gated(old)),
            gate_refusal(),
        ),
        (
            "!variables.guarded || size(variables.lostLabels) == 0".into(),
            "'the label ' + variables.lostLabels[0] + ' cannot be removed from a pod that has not finished. To take the pod ' \
             + 'out of its queue, delete it'"
                .into(),
        ),
        (
            "!variables.guarded || size(variables.changedLabels) == 0".into(),
            "'only Muster may add, change or remove the label ' + variables.changedLabels[0] + ' of a queued pod'".into(),
        ),
        (
            format!(
                "!variables.guarded || !variables.enforced || !{} || {}.all(key, \
                 {new}.metadata.?annotations[?key] == {old}.metadata.?annotations[?key])",
                has_wrapper(old),
                json!([QUEUE, ADDITIONAL_QUEUES, FLAVOR])
            ),
            format!("'only Muster may change the annotations {QUEUE}, {ADDITIONAL_QUEUES} and {FLAVOR}, which say where this pod is charged'"),
        ),
    ];
    Policy {
        name: "muster.plain-pods".into(),
        kinds: vec![GroupKind::POD],
        operations: &["CREATE", "UPDATE"],
        bindings: vec![
            Binding::Queue,
            Binding::Group,
            Binding::Kueue,
            Binding::Enforce,
        ],
        conditions: vec![not_a_mirror_pod()],
        variables,
        effect: Effect::Validate(checks),
    }
}

/// Guards the pods that wait and belong to no wrapper yet. Those of a queued Job have no label to select them by, so
/// this policy sees updates of unlabelled pods too. Its first condition drops all that lack the gate.
pub fn of_gates() -> Policy {
    let (new, old) = ("dyn(object)", "dyn(oldObject)");
    Policy {
        name: "muster.plain-gates".into(),
        kinds: vec![GroupKind::POD],
        operations: &["UPDATE"],
        bindings: vec![Binding::NoWrapper],
        conditions: vec![(
            "waits",
            format!("{} && !{}", is_gated(old), has_wrapper(old)),
        )],
        variables: Vec::new(),
        effect: Effect::Validate(vec![
            (is_gated(new), gate_refusal()),
            (
                format!("!{}", has_wrapper(new)),
                format!("'only Muster may add the label {WRAPPER_UID} to a pod that waits'"),
            ),
        ]),
    }
}
