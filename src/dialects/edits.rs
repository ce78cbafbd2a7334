//! Keeps an invalid edit from stopping a Spark application.
//!
//! No webhook refuses such an edit, so the spec that it replaces is gone from the object. Status therefore holds the
//! spec that was last submitted, and the application goes on with that one, also after a restart of the controller.

use muster_api::WrapperStatus;
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Context, Dialect, Report, read_spec, read_status};

/// How the warning about such an edit starts.
pub const INVALID_EDIT: &str = "the spec is now invalid";
/// The field of status, which holds JSON text.
pub const SUBMITTED_SPEC: &str = "submittedSpec";
/// A copy of a larger spec could take its object past what the API server stores.
const MAX_BYTES: usize = 256 << 10;

fn stored_text(object: &Raw) -> String {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        submitted_spec: String,
    }
    read_status::<Status>(object)
        .ok()
        .flatten()
        .unwrap_or_default()
        .submitted_spec
}

/// The present spec as status keeps it. Empty if it is too large.
pub fn spec_text(dialect: &dyn Dialect, object: &Raw) -> String {
    let mut spec = read_spec::<Map<String, Value>>(object).unwrap_or_default();
    spec.retain(|field, _| {
        !dialect
            .delegated_rights()
            .unchecked_fields
            .contains(&field.as_str())
    });
    Some(Value::Object(spec).to_string())
        .filter(|text| text.len() <= MAX_BYTES)
        .unwrap_or_default()
}

/// What the next status has in `SUBMITTED_SPEC`. An application that has never run, or has ended, needs none.
pub(super) fn text_to_keep(
    dialect: &dyn Dialect,
    &Report { object, record, .. }: &Report,
) -> String {
    let earlier = stored_text(object);
    if record.state.is_final() || (record.attempt == 0 && earlier.is_empty()) {
        String::new()
    } else if dialect.revision(object) == record.spec_hash {
        spec_text(dialect, object)
    } else {
        earlier
    }
}

/// The object with the spec that was last submitted. Fields that affect no item, such as `suspend`, keep their present
/// values.
pub fn as_submitted(dialect: &dyn Dialect, object: &Raw) -> Option<Raw> {
    let mut spec: Map<String, Value> = serde_json::from_str(&stored_text(object)).ok()?;
    let mut tree: Map<String, Value> = object.read().ok()?;
    let present = tree.get("spec")?;
    spec.extend(
        dialect
            .delegated_rights()
            .unchecked_fields
            .iter()
            .filter_map(|field| Some((field.to_string(), present.get(field)?.clone()))),
    );
    tree.insert("spec".into(), spec.into());
    serde_json::from_str(&Value::Object(tree).to_string()).ok()
}

/// Whether the spec to translate is that of an attempt which has begun.
pub fn is_under_way(dialect: &dyn Dialect, context: &Context) -> bool {
    context.record.state.is_active() && dialect.revision(context.object) == context.record.spec_hash
}

pub fn invalid_edit_warning(fault: &str) -> String {
    format!("{INVALID_EDIT}, so the edit has no effect: {fault}")
}

/// The record's warning about an invalid edit, if it has one.
pub fn invalid_edit(record: &WrapperStatus) -> Option<&String> {
    record
        .warnings
        .iter()
        .find(|warning| warning.starts_with(INVALID_EDIT))
}
