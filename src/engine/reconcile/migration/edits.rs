//! Edits of an inherited object that runs again when it is edited. Only a valid edit may stop the run.

use muster_api::names;
use muster_dialects::{KubeEvent, edits};
use muster_dispatch::{DEFAULT_QUEUE, Dispatcher};
use serde_json::Value;

use super::inherited::Inherited;
use crate::cache::Cache;
use crate::reconcile::config_maps;
use crate::reconcile::edit_check::EditCheck;
use crate::reconcile::outbox::Outbox;
use crate::settings::Settings;
use crate::translated_spec::SpecFault;

pub enum Edit {
    None,
    /// The API server has yet to show the ConfigMaps that the edit names, or to try its pods.
    Unchecked,
    Valid,
    /// With the warning about it.
    Invalid(String),
}

pub fn check(
    known: &mut Inherited,
    settings: &Settings,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> Edit {
    let (dialect, generation) = (&*known.dialect, known.object.meta.generation);
    if !dialect.reruns_when_edited() {
        return Edit::None;
    }
    let submitted =
        edits::as_submitted(dialect, &known.object).map(|submitted| dialect.revision(&submitted));
    if dialect.revision(&known.object) == *submitted.as_ref().unwrap_or(&known.first_revision) {
        return Edit::None;
    }
    let fault = if let Some(name) = dialect
        .config_map_names(&known.object)
        .into_iter()
        .find(|name| !known.config_maps.is_found(name))
    {
        config_maps::read(&name, out);
        if names::is_plain_name(&name) && !known.config_maps.is_absent(&name) {
            return Edit::Unchecked;
        }
        SpecFault::ConfigMapMissing(name)
    } else {
        let spec = known.translate(settings, cache, out.clock().now);
        if let Some(fault) = spec.invalid_edit.as_ref().or(spec.fault.as_ref()) {
            fault.clone()
        } else {
            let owner = known.owner();
            let queue = dispatcher
                .charged_queues(out.key())
                .map_or(DEFAULT_QUEUE, |charged| &charged.queue);
            let check = known
                .edit_check
                .get_or_insert_with(|| EditCheck::new(&owner, &spec, queue, dispatcher.queues()));
            check.try_next_pod(out);
            match check.fault() {
                Some(fault) => fault,
                None if check.has_passed() => return Edit::Valid,
                None => return Edit::Unchecked,
            }
        }
    };
    let warning = edits::invalid_edit_warning(&format!("{:.900}", fault.to_string()));
    if known.warned_of.replace(generation) != Some(generation) {
        out.emit(
            &known.owner(),
            vec![KubeEvent {
                warning: true,
                reason: "InvalidEdit",
                message: warning.clone(),
            }],
        );
    }
    Edit::Invalid(warning)
}

/// Adds to the status of a running object the spec that it runs with, and what is wrong with an edit.
pub fn add_to_status(known: &Inherited, edit: &Edit, status: &mut Value) {
    if !known.dialect.reruns_when_edited() || !status.is_object() {
        return;
    }
    let is_unnoted =
        matches!(edit, Edit::None) && !known.is_written && status[edits::SUBMITTED_SPEC].is_null();
    if let Some(text) = is_unnoted
        .then(|| edits::spec_text(&*known.dialect, &known.object))
        .filter(|t| !t.is_empty())
    {
        status[edits::SUBMITTED_SPEC] = text.into();
    }
    known.predecessor.warn_of_edit(
        status,
        if let Edit::Invalid(warning) = edit {
            Some(warning)
        } else {
            None
        },
    );
}
