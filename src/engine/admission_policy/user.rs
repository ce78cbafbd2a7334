//! The CEL that ties the annotation `muster.dev/user` to whoever sends the request.
//!
//! A validating policy cannot add the annotation, so it accepts work without one. That work counts for its namespace.

use muster_api::labels::USER;
use muster_dialects::MAY_WRITE_STATUS;

use super::bindings::Binding;
use super::policy::{Effect, Policy};
use super::subject::Subject;

const SENDER: &str = "request.userInfo.username";

/// The user that `object` names, or the empty string.
pub fn named_by(object: &str) -> String {
    format!("string({object}.?metadata.?annotations[?'{USER}'].orValue(''))")
}

/// The user that the request gives the object.
pub fn given() -> String {
    named_by("dyn(object)")
}

/// The user that the object had before the request.
pub fn stored() -> String {
    format!("(oldObject == null ? '' : {})", named_by("dyn(oldObject)"))
}

/// What must hold, and its refusal. `checked` is the user that an earlier request has passed this check with. Whoever
/// may write a status could write the user there, and so may name one here, as a restore from a backup does.
pub fn check(given: &str, checked: &str) -> (String, String) {
    (
        format!("{given} in ['', {checked}, {SENDER}] || {MAY_WRITE_STATUS}"),
        format!(
            "'the annotation {USER} says who submitted the work, and ' + {SENDER} + ' may not name another user: \
             leave the annotation out, or set it to that name'"
        ),
    )
}

/// The JSON patch that gives new work its sender, and lets other work keep its user. `holder` has the metadata, and
/// `pointer` is the expression for its JSON pointer.
pub fn patch((holder, pointer): (&str, &str), checked: &str, is_new: &str) -> String {
    let (given, key) = (named_by(holder), USER.replace('/', "~1"));
    let wanted = format!("({checked} != '' ? {checked} : {is_new} ? {SENDER} : {given})");
    format!(
        "{given} == {wanted} || {given} != '' && {MAY_WRITE_STATUS} ? [] : \
         {holder}.?metadata.?annotations.hasValue() \
         ? [JSONPatch{{op: 'add', path: {pointer} + '/metadata/annotations/{key}', value: {wanted}}}] \
         : [JSONPatch{{op: 'add', path: {pointer} + '/metadata/annotations', value: {{'{USER}': {wanted}}}}}]"
    )
}

/// The mutating policy for one API.
pub fn recording(subject: &Subject) -> Policy {
    Policy {
        name: format!("{}.user", subject.name()),
        kinds: vec![subject.names.group_kind()],
        operations: &["CREATE", "UPDATE"],
        bindings: vec![Binding::All],
        conditions: Vec::new(),
        variables: Vec::new(),
        effect: Effect::Mutate(patch(("dyn(object)", "''"), &stored(), "oldObject == null")),
    }
}
