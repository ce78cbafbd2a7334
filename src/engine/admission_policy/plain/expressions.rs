//! The CEL that several policies share. It uses nothing that is newer than Kubernetes 1.30.

use std::collections::BTreeSet;

use muster_api::kueue;
use muster_api::labels::{ENFORCE, GATE, QUEUE, WRAPPER_UID};
use muster_workload::plain::{KINDS, PlainKind};
use serde_json::json;

use super::kinds;
use crate::admission_policy::policy::Named;

/// The gate, as an author writes it.
pub fn gate_field() -> String {
    format!("schedulingGates: [{{name: {GATE}}}]")
}

/// `pod` is a pod or a pod template.
pub fn is_gated(pod: &str) -> String {
    format!("{pod}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{GATE}')")
}

pub fn names_node(pod: &str) -> String {
    format!("{pod}.spec.?nodeName.orValue('') != ''")
}

pub fn has_wrapper(object: &str) -> String {
    format!("{object}.metadata.?labels[?'{WRAPPER_UID}'].hasValue()")
}

/// Whether something else is queued in this object's place: its wrapper, or the work that made it. A leader's pod
/// owns the StatefulSet of its workers in a LeaderWorkerSet.
pub fn is_passed_through(object: &str) -> String {
    let wrappers = muster_dialects::known()
        .into_iter()
        .map(|dialect| dialect.names().group_kind());
    let owners = KINDS.iter().map(PlainKind::group_kind).chain(wrappers);
    format!(
        "({} || {object}.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) \
         && owner.kind + (owner.apiVersion.contains('/') ? '.' + owner.apiVersion.split('/')[0] : '') in {} \
         + (request.kind.kind == 'StatefulSet' ? ['Pod'] : [])))",
        has_wrapper(object),
        json!(BTreeSet::from_iter(owners.map(|kind| kind.to_string())))
    )
}

/// An update is judged by the stored object, so that it cannot exempt itself.
pub fn not_passed_through() -> Named {
    let test = format!(
        "![dyn(oldObject == null ? object : oldObject)].exists(one, {})",
        is_passed_through("one")
    );
    ("not-part-of-other-work", test)
}

/// Anyone can write the annotation, so the request must also come from a node.
pub fn not_a_mirror_pod() -> Named {
    let test = "!('system:nodes' in request.userInfo.?groups.orValue([]) \
                && dyn(object).metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue())";
    ("not-a-mirror-pod", test.into())
}

/// Muster's labels, and Kueue's if they count.
pub fn keys(own: &[&str], kueues: &[&str]) -> String {
    format!(
        "{} + (variables.kueue ? {} : [])",
        json!(own),
        json!(kueues)
    )
}

/// The variables about an object's labels. `kueue` is the expression that says whether Kueue's labels count. In a
/// create, `old` is an empty map. `label` is the key that queues the object, or the empty string.
pub fn label_variables(kueue: &str, more_keys: &[&str]) -> Vec<Named> {
    let first_key =
        |labels| format!("(variables.keys.filter(key, key in variables.{labels}) + [''])[0]");
    vec![
        ("kueue", kueue.into()),
        (
            "keys",
            keys(&[&[QUEUE], more_keys].concat(), &[kueue::QUEUE_LABEL]),
        ),
        ("creates", "oldObject == null".into()),
        ("new", "dyn(object)".into()),
        ("old", "variables.creates ? dyn({}) : dyn(oldObject)".into()),
        (
            "labels",
            "dyn(variables.new.?metadata.?labels.orValue({}))".into(),
        ),
        (
            "oldLabels",
            "dyn(variables.old.?metadata.?labels.orValue({}))".into(),
        ),
        ("label", first_key("labels")),
        ("oldLabel", first_key("oldLabels")),
    ]
}

/// Those about labels, and whether the object is queued after the request and before it.
pub fn queueing_variables(kueue: &str, more_keys: &[&str]) -> Vec<Named> {
    let mut variables = label_variables(kueue, more_keys);
    variables.extend([
        (
            "enforced",
            format!(
                "dyn(namespaceObject).?metadata.?labels[?'{ENFORCE}'].orValue('false') != 'false'"
            ),
        ),
        (
            "queued",
            "variables.enforced || variables.label != ''".into(),
        ),
        (
            "wasQueued",
            "!variables.creates && (variables.enforced || variables.oldLabel != '')".into(),
        ),
    ]);
    variables
}

/// The start of a refusal, which says why Muster has a say.
pub fn why_queued() -> String {
    format!(
        "'Muster queues this ' + request.kind.kind + ' because ' \
         + (variables.label != '' ? 'it has the label ' + variables.label : 'its namespace has the label {ENFORCE}')"
    )
}

/// Those about queueing, and what holds an object of one of the kinds of plain work.
pub fn work_variables(kueue: &str) -> Vec<Named> {
    let mut variables = queueing_variables(kueue, &[]);
    variables.extend([
        ("isCronJob", "request.kind.kind == 'CronJob'".into()),
        (
            "canSuspend",
            format!(
                "!variables.isCronJob && ({})",
                kinds::by_kind(|kind| kind.suspend.map(|_| "true".into()), "false")
            ),
        ),
        ("suspend", kinds::suspend("variables.new")),
        ("oldSuspend", kinds::suspend("variables.old")),
        ("templates", kinds::templates("variables.new")),
        ("oldTemplates", kinds::templates("variables.old")),
        (
            "changesTemplates",
            "variables.templates.exists(template, !(template in variables.oldTemplates))".into(),
        ),
        (
            "hadGate",
            format!(
                "variables.oldTemplates.exists(template, {})",
                is_gated("template")
            ),
        ),
    ]);
    variables
}
