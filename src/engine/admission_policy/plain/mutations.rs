//! The mutating policies, with which the label alone is enough.

use muster_api::labels::{
    FLAVORS, GATE, PENDING_TIMEOUT, PRIORITY, PRIORITY_CLASS, QUEUE, RUN_TIMEOUT, SLICE_KEY,
    SLICE_SIZE, START_TIMEOUT, TOPOLOGY_KEY, TOPOLOGY_MODE,
};
use muster_api::{GroupKind, kueue};

use super::expressions::{is_gated, keys, names_node, not_passed_through, work_variables};
use super::kinds::{self, at, by_kind};
use crate::admission_policy::bindings::Binding;
use crate::admission_policy::policy::{Effect, Policy};

/// The policy for objects that make pods, and the one for pods.
pub const NAMES: [&str; 2] = ["muster.hold-work", "muster.hold-pods"];

/// The labels that a CronJob passes on to its Jobs.
const COPIED: [&str; 11] = [
    QUEUE,
    PRIORITY,
    PRIORITY_CLASS,
    PENDING_TIMEOUT,
    START_TIMEOUT,
    RUN_TIMEOUT,
    FLAVORS,
    TOPOLOGY_KEY,
    TOPOLOGY_MODE,
    SLICE_SIZE,
    SLICE_KEY,
];
const COPIED_OF_KUEUE: [&str; 3] = [
    kueue::QUEUE_LABEL,
    kueue::PRIORITY_CLASS_LABEL,
    kueue::MAX_SECONDS_LABEL,
];

/// Whether the request sends a whole manifest again, and so says nothing new about `suspend`. A client-side apply keeps
/// its last manifest in an annotation, which shows whether the author has changed the field since.
const REAPPLIES: &str = "[dyn(request).?options.?fieldManager.orValue('')].exists(manager, \
    manager in ['helm', 'kubectl-replace'] \
    || variables.new.metadata.?managedFields.orValue([]).exists(entry, \
    entry.?manager.orValue('') == manager && entry.?operation.orValue('') == 'Apply') \
    || manager in ['kubectl-client-side-apply', 'argocd-controller'] \
    && variables.old.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')\
    .contains('\"suspend\":' + string(variables.suspend == true)))";

/// A Deployment that ran before it was queued would replace its pods to get the gate, so it gets the gate only with its
/// label or with a new template.
const NEEDS_GATE: &str = "variables.creates || variables.hadGate && (variables.queued || !variables.isCronJob) \
    || variables.queued && !variables.canSuspend && (variables.changesTemplates || !variables.wasQueued)";

fn add(path: &str, value: &str) -> String {
    format!("JSONPatch{{op: 'add', path: {path}, value: {value}}}")
}

/// Keeps other gates. `pointer` is the expression for the JSON pointer to `pod`, which is a pod or a pod template.
fn add_gate(pod: &str, pointer: &str) -> String {
    let gate = format!("{{'name': '{GATE}'}}");
    format!(
        "has({pod}.spec.schedulingGates) ? {} : {}",
        add(&format!("{pointer} + '/spec/schedulingGates/-'"), &gate),
        add(
            &format!("{pointer} + '/spec/schedulingGates'"),
            &format!("[{gate}]")
        )
    )
}

fn set_suspend() -> String {
    let patch = by_kind(
        |kind| {
            let (pointer, value) = (
                kind.suspend?,
                "variables.creates || variables.oldSuspend == true",
            );
            let (parent, field) = pointer.rsplit_once('/')?;
            Some(format!(
                "[{}.hasValue() ? {} : {}]",
                at("variables.new", parent),
                add(&format!("'{pointer}'"), value),
                add(&format!("'{parent}'"), &format!("{{'{field}': {value}}}"))
            ))
        },
        "[]",
    );
    format!(
        "variables.canSuspend && (variables.creates || variables.wasQueued && variables.suspend != variables.oldSuspend \
         && variables.oldSuspend != null && variables.reapplies) ? ({patch}) : []"
    )
}

/// A label that the author has set differently in the `jobTemplate` stays. An earlier copy follows its original.
fn copied_labels() -> String {
    format!(
        "({}).filter(key, variables.isCronJob && key in variables.labels \
         && [variables.new.spec.jobTemplate.?metadata.?labels[?key]].all(copy, \
         !copy.hasValue() || copy == variables.oldLabels[?key]))",
        keys(&COPIED, &COPIED_OF_KUEUE)
    )
}

fn copy_labels() -> String {
    let labels = "/spec/jobTemplate/metadata/labels";
    format!(
        "(size(variables.copied) == 0 || {}.hasValue() ? [] : [{}]) + variables.copied.map(key, {})",
        at("variables.new", labels),
        add(&format!("'{labels}'"), "{}"),
        add(
            &format!("'{labels}/' + jsonpatch.escapeKey(key)"),
            "variables.labels[key]"
        )
    )
}

pub fn of_work(kueue: &str) -> Policy {
    let mut variables = work_variables(kueue);
    variables.extend([
        ("reapplies", REAPPLIES.into()),
        ("needsGate", NEEDS_GATE.into()),
        ("entries", kinds::templates_with_pointers("variables.new")),
        ("copied", copied_labels()),
    ]);
    let gates = format!(
        "variables.entries.filter(entry, variables.needsGate && !{}).map(entry, {})",
        is_gated("entry.template"),
        add_gate("entry.template", "string(entry.pointer)")
    );
    Policy {
        name: NAMES[0].into(),
        kinds: kinds::group_kinds(),
        operations: &["CREATE", "UPDATE"],
        bindings: vec![Binding::Queue, Binding::Kueue, Binding::Enforce],
        conditions: vec![not_passed_through()],
        variables,
        effect: Effect::Mutate(format!("({}) + {gates} + {}", set_suspend(), copy_labels())),
    }
}

/// The API server refuses a gate on a pod with `nodeName`, in words that would not tell the author what to do.
pub fn of_pods() -> Policy {
    let pod = "dyn(object)";
    Policy {
        name: NAMES[1].into(),
        kinds: vec![GroupKind::POD],
        operations: &["CREATE"],
        bindings: vec![
            Binding::Queue,
            Binding::Group,
            Binding::Kueue,
            Binding::Enforce,
        ],
        conditions: vec![(
            "can-take-the-gate",
            format!("!({}) && !{}", names_node(pod), is_gated(pod)),
        )],
        variables: Vec::new(),
        effect: Effect::Mutate(format!("[{}]", add_gate(pod, "''"))),
    }
}
