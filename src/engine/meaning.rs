//! What an object means: its dialect's translation, validated. An item that is itself a wrapper is translated too, so
//! that its pods can be booked.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Time, Why, WrapperStatus};
use muster_dialects::{
    Context, Dialect, SpecError, SuspendField, Translation, apply_overrides, edits, read_spec, restored,
};
use muster_workload::item::{Group, ItemError, Owner, Target, ValidatedItems, ValidationContext};
use muster_workload::view::Raw;
use serde_json::Value;

use crate::settings::Settings;

#[derive(Debug, Default)]
pub struct Meaning {
    /// Without its items, which the blueprint has.
    pub translation: Translation,
    pub validated: ValidatedItems,
    /// Why no attempt can be made of it.
    pub fault: Option<String>,
    /// What is wrong with the object's present spec, if all else here is of the spec that was last submitted.
    pub invalid_edit: Option<String>,
    /// Why it must not have a first attempt.
    pub restored: Option<Why>,
    pub revision: String,
    /// The ConfigMaps that it depends on. Those of items may be made by earlier items, so only its own are required.
    pub required: Vec<String>,
    pub wanted: Vec<String>,
    pub since: Time,
}

/// The pods of a wrapper that is an item.
fn inner_groups(
    dialect: &dyn Dialect,
    settings: &Settings,
    outer: &Context,
    target: &Target,
    template: &Value,
    wanted: &mut Vec<String>,
) -> Result<Vec<Group>, SpecError> {
    let mut object = template.clone();
    object["metadata"]["name"] = target.name.as_str().into();
    object["metadata"]["namespace"] = outer.owner.namespace.as_str().into();
    object["metadata"]["uid"] = outer.owner.uid.as_str().into();
    let object: Raw = muster_api::json::read("template", &object.to_string())?;
    wanted.extend(dialect.config_map_names(&object));
    let owner = Owner { names: dialect.names(), name: target.name.as_str().into(), ..outer.owner.clone() };
    let context = Context { object: &object, owner: &owner, record: &WrapperStatus::default(), attempt: 1, ..*outer };
    let validation = ValidationContext { allowed: &settings.allowed, own: &dialect.own_kinds(), inner: &|_, _| None };
    let validated = ValidatedItems::new(&dialect.translate(&context)?.spec.items, &owner, &validation)?;
    Ok(validated.groups().cloned().collect())
}

impl Meaning {
    pub fn new(dialect: &dyn Dialect, settings: &Settings, context: &Context, before: &Self, now: Time) -> Self {
        Self::checked(dialect, settings, context, before, now, |_| None)
    }

    /// `objection` gives a fault of the present spec that only the cluster can show.
    pub fn checked(
        dialect: &dyn Dialect,
        settings: &Settings,
        context: &Context,
        before: &Self,
        now: Time,
        objection: impl FnOnce(&Self) -> Option<String>,
    ) -> Self {
        let mut present = Self::of_spec(dialect, settings, context, before, now);
        present.fault = objection(&present).or(present.fault);
        let submitted = present.fault.as_ref().and_then(|_| edits::as_submitted(dialect, context.object));
        let Some(object) = &submitted else { return present };
        let earlier = Self::of_spec(dialect, settings, &Context { object, ..*context }, before, now);
        // Either spec may be valid only once its ConfigMaps have been read.
        let wanted = Vec::from_iter(BTreeSet::from_iter(present.wanted.iter().chain(&earlier.wanted).cloned()));
        match earlier.fault {
            None => Self { invalid_edit: present.fault, wanted, ..earlier },
            Some(_) => Self { wanted, ..present },
        }
    }

    fn of_spec(dialect: &dyn Dialect, settings: &Settings, context: &Context, before: &Self, now: Time) -> Self {
        let (revision, required) = (dialect.revision(context.object), dialect.config_map_names(context.object));
        let wanted = RefCell::new(required.clone());
        let inner = |target: &Target, template: &Value| {
            let inner = settings
                .dialects
                .iter()
                .find(|dialect| dialect.can_be_item() && dialect.names().group_kind() == target.kind)?;
            let groups = inner_groups(&**inner, settings, context, target, template, &mut wanted.borrow_mut());
            Some(groups.map_err(|cause| ItemError::Nested(Arc::new(cause))))
        };
        let (translation, validated, overridden) = match dialect.translate(context) {
            Ok(mut translation) => {
                let validation =
                    ValidationContext { allowed: &settings.allowed, own: &dialect.own_kinds(), inner: &inner };
                let overridden = apply_overrides(&mut translation.spec, &context.object.meta);
                let validated =
                    ValidatedItems::new(&std::mem::take(&mut translation.spec.items), context.owner, &validation);
                (translation, validated.map_err(SpecError::from), overridden)
            }
            Err(fault) => {
                let mut translation = before.translation.clone();
                translation.spec.ttl_seconds_after_finished = dialect.time_to_live(context.object);
                // Work can be stopped, and stays in its queue, whatever else is wrong with it.
                if dialect.suspend_field(context.object) == SuspendField::StopsRun {
                    translation.spec.suspend = read_spec::<Value>(context.object).is_ok_and(|s| s["suspend"] == true);
                }
                let overridden = apply_overrides(&mut translation.spec, &context.object.meta);
                (translation, Err(fault), overridden)
            }
        };
        let fault = validated.as_ref().err().cloned().or(overridden.err()).map(|fault| fault.to_string());
        // An edit that breaks the spec does not take the rules away from the attempt that is under way.
        let validated = validated.unwrap_or_else(|_| {
            if context.record.state.has_begun() { before.validated.clone() } else { ValidatedItems::default() }
        });
        let restored = (context.record.attempt == 0).then(|| restored(dialect, context.object)).flatten();
        let wanted = wanted.into_inner();
        Self { translation, validated, fault, invalid_edit: None, restored, revision, required, wanted, since: now }
    }
}
