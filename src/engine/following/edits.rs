//! Edits of an inherited object that runs again when it is edited. Only a valid one may stop it.

use muster_api::names;
use muster_dialects::{KubeEvent, edits};
use muster_dispatch::DEFAULT_QUEUE;
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use serde_json::Value;

use super::meaning_of;
use crate::Engine;
use crate::inherited::Inherited;
use crate::protocol::{Act, Collection, Request};

pub enum Edit {
    None,
    /// The API server has yet to show the ConfigMaps that it names, or to judge its pods.
    Unchecked,
    Valid,
    /// With the warning about it.
    Invalid(String),
}

impl Engine {
    pub(super) fn inherited_edit(&mut self, key: &Key, known: &mut Inherited, clock: &Clock) -> Edit {
        let (dialect, generation) = (&*known.dialect, known.object.meta.generation);
        if !dialect.reruns_when_edited() {
            return Edit::None;
        }
        let submitted = edits::as_submitted(dialect, &known.object).map(|submitted| dialect.revision(&submitted));
        if dialect.revision(&known.object) == *submitted.as_ref().unwrap_or(&known.first_revision) {
            return Edit::None;
        }
        let lacking =
            dialect.config_map_names(&known.object).into_iter().find(|name| !known.config_maps.contains_key(name));
        let fault = if let Some(name) = lacking {
            if names::is_plain_name(&name) {
                let request = Request::get(Collection::all("v1", "configmaps").object_path(&key.namespace, &name));
                self.send(key, Act::Input(name.as_str().into()), clock, |_| Some(request));
                if !known.absent_maps.contains(&name) {
                    return Edit::Unchecked;
                }
            }
            Some(format!("the ConfigMap {name} does not exist"))
        } else {
            let meaning = meaning_of(self, known, clock);
            if let Some(fault) = meaning.invalid_edit.as_ref().or(meaning.fault.as_ref()) {
                Some(fault.clone())
            } else {
                let (owner, seat) = (known.owner(), self.dispatcher.seat(key));
                let queue = seat.map_or(DEFAULT_QUEUE, |seat| &seat.queue);
                let check = known.edit_check.get_or_insert_with(|| self.new_edit_check(&owner, queue, &meaning));
                self.continue_edit_check(key, check, clock);
                if !check.has_passed() && check.refusal.is_none() {
                    return Edit::Unchecked;
                }
                check.refusal.clone()
            }
        };
        let Some(warning) = fault.map(|fault| edits::invalid_edit_warning(&format!("{fault:.900}"))) else {
            return Edit::Valid;
        };
        if known.warned_of.replace(generation) != Some(generation) {
            let notice = KubeEvent { warning: true, reason: "InvalidEdit", message: warning.clone() };
            self.events.announce(&known.owner(), vec![notice], clock.now);
        }
        Edit::Invalid(warning)
    }
}

/// Adds to the status of a running object the spec that it runs with, and what is wrong with an edit.
pub fn note(known: &Inherited, edit: &Edit, status: &mut Value) {
    if !known.dialect.reruns_when_edited() || !status.is_object() {
        return;
    }
    let is_unnoted = matches!(edit, Edit::None) && !known.is_written && status[edits::SUBMITTED_SPEC].is_null();
    if let Some(text) = is_unnoted.then(|| edits::spec_text(&*known.dialect, &known.object)).filter(|t| !t.is_empty()) {
        status[edits::SUBMITTED_SPEC] = text.into();
    }
    known.predecessor.warn_of_edit(status, if let Edit::Invalid(warning) = edit { Some(warning) } else { None });
}
