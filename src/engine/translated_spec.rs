//! An object's spec as its dialect translates it, with its items validated. An item that is itself a wrapper is
//! translated too, so that its pods can be booked.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Time, Why, WrapperStatus};
use muster_dialects::{
    Context, Dialect, SpecError, SuspendField, Translation, apply_overrides, apply_slices, edits,
    read_spec, restored,
};
use muster_workload::item::{Group, ItemError, Owner, Target, ValidatedItems, ValidationContext};
use muster_workload::view::Raw;
use serde_json::Value;

use crate::settings::Settings;

/// Why no attempt can be made of a spec.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SpecFault {
    #[error(transparent)]
    Invalid(#[from] SpecError),
    /// This and the next are found only in the edit of a wrapper that runs.
    #[error("the ConfigMap {0} does not exist")]
    ConfigMapMissing(String),
    #[error("item {item:?}: the API server would refuse its pod: {message}")]
    PodRefused { item: String, message: String },
}

#[derive(Debug, Default)]
pub struct TranslatedSpec {
    /// Without its items, which are in `validated`.
    pub translation: Translation,
    pub validated: ValidatedItems,
    pub fault: Option<SpecFault>,
    /// What is wrong with the object's present spec, if the other fields are of the spec that was last submitted.
    pub invalid_edit: Option<SpecFault>,
    /// Set if the object came from a backup without its record, and so must not have a first attempt.
    pub restored: Option<Why>,
    pub revision: String,
    /// All ConfigMaps that the translation reads.
    pub config_maps: Vec<String>,
    /// Those that must exist before admission. The others belong to items, and an earlier item may create them.
    pub required_config_maps: Vec<String>,
    /// When the spec, or anything that it is translated from, last changed.
    pub since: Time,
}

/// The task groups of an item that is a wrapper.
fn inner_groups(
    dialect: &dyn Dialect,
    settings: &Settings,
    outer: &Context,
    target: &Target,
    template: &Value,
    config_maps: &mut Vec<String>,
) -> Result<Vec<Group>, SpecError> {
    let mut object = template.clone();
    object["metadata"]["name"] = target.name.as_str().into();
    object["metadata"]["namespace"] = outer.owner.namespace.as_str().into();
    object["metadata"]["uid"] = outer.owner.uid.as_str().into();
    let object: Raw = muster_api::json::read("template", &object.to_string())?;
    config_maps.extend(dialect.config_map_names(&object));
    let owner = Owner {
        names: dialect.names(),
        name: target.name.as_str().into(),
        ..outer.owner.clone()
    };
    let context = Context {
        object: &object,
        owner: &owner,
        record: &WrapperStatus::default(),
        attempt: 1,
        ..*outer
    };
    let validation = ValidationContext {
        allowed: &settings.allowed,
        own: &dialect.own_kinds(),
        inner: &|_, _| None,
    };
    let validated = ValidatedItems::new(
        &dialect.translate(&context)?.spec.items,
        &owner,
        &validation,
    )?;
    Ok(validated.groups().cloned().collect())
}

impl TranslatedSpec {
    /// `before` is the last translation, of which a spec that has become invalid keeps some parts.
    pub fn new(
        dialect: &dyn Dialect,
        settings: &Settings,
        context: &Context,
        before: &Self,
        now: Time,
    ) -> Self {
        Self::checked(dialect, settings, context, before, now, |_| None)
    }

    /// `cluster_fault` gives a fault of the present spec that only the cluster can show. If the present spec has any
    /// fault, the last submitted one is used, so that a bad edit does not stop running work.
    pub fn checked(
        dialect: &dyn Dialect,
        settings: &Settings,
        context: &Context,
        before: &Self,
        now: Time,
        cluster_fault: impl FnOnce(&Self) -> Option<SpecFault>,
    ) -> Self {
        let mut present = Self::of_spec(dialect, settings, context, before, now);
        present.fault = cluster_fault(&present).or(present.fault);
        let submitted = present
            .fault
            .as_ref()
            .and_then(|_| edits::as_submitted(dialect, context.object));
        let Some(object) = &submitted else {
            return present;
        };
        let earlier = Self::of_spec(
            dialect,
            settings,
            &Context { object, ..*context },
            before,
            now,
        );
        // Either spec may be valid only once its ConfigMaps have been read.
        let of_both = BTreeSet::from_iter(
            present
                .config_maps
                .iter()
                .chain(&earlier.config_maps)
                .cloned(),
        );
        let config_maps = Vec::from_iter(of_both);
        match earlier.fault {
            None => Self {
                invalid_edit: present.fault,
                config_maps,
                ..earlier
            },
            Some(_) => Self {
                config_maps,
                ..present
            },
        }
    }

    fn of_spec(
        dialect: &dyn Dialect,
        settings: &Settings,
        context: &Context,
        before: &Self,
        now: Time,
    ) -> Self {
        let required_config_maps = dialect.config_map_names(context.object);
        let config_maps = RefCell::new(required_config_maps.clone());
        let inner = |target: &Target, template: &Value| {
            let inner = settings.dialects.iter().find(|dialect| {
                dialect.can_be_item() && dialect.names().group_kind() == target.kind
            })?;
            let groups = inner_groups(
                &**inner,
                settings,
                context,
                target,
                template,
                &mut config_maps.borrow_mut(),
            );
            Some(groups.map_err(|cause| ItemError::Nested(Arc::new(cause))))
        };
        let (translation, validated, overridden) = match dialect.translate(context) {
            Ok(mut translation) => {
                let validation = ValidationContext {
                    allowed: &settings.allowed,
                    own: &dialect.own_kinds(),
                    inner: &inner,
                };
                let overridden = apply_overrides(&mut translation.spec, &context.object.meta);
                let mut validated = ValidatedItems::new(
                    &std::mem::take(&mut translation.spec.items),
                    context.owner,
                    &validation,
                );
                let sliced = validated.as_mut().map_or(Ok(()), |validated| {
                    apply_slices(&mut translation.spec, validated, &context.object.meta)
                });
                (
                    translation,
                    validated.map_err(SpecError::from),
                    overridden.and(sliced),
                )
            }
            Err(fault) => {
                let mut translation = before.translation.clone();
                translation.spec.ttl_seconds_after_finished = dialect.time_to_live(context.object);
                // Work with an invalid spec can still be suspended, and stays in its queue.
                if dialect.suspend_field(context.object) == SuspendField::StopsRun {
                    translation.spec.suspend =
                        read_spec::<Value>(context.object).is_ok_and(|s| s["suspend"] == true);
                }
                let overridden = apply_overrides(&mut translation.spec, &context.object.meta);
                (translation, Err(fault), overridden)
            }
        };
        let fault = validated
            .as_ref()
            .err()
            .cloned()
            .or(overridden.err())
            .map(SpecFault::from);
        // An attempt that is under way keeps its items after an invalid edit, or it could not tell when they end.
        let validated = validated.unwrap_or_else(|_| {
            if context.record.state.has_begun() {
                before.validated.clone()
            } else {
                ValidatedItems::default()
            }
        });
        Self {
            translation,
            validated,
            fault,
            invalid_edit: None,
            restored: (context.record.attempt == 0)
                .then(|| restored(dialect, context.object))
                .flatten(),
            revision: dialect.revision(context.object),
            config_maps: config_maps.into_inner(),
            required_config_maps,
            since: now,
        }
    }

    /// The items in the order of a record's. They differ if the spec was edited after the attempt began.
    pub fn items_of(&self, record: &WrapperStatus) -> Cow<'_, ValidatedItems> {
        if self.validated.matches(&record.items) {
            Cow::Borrowed(&self.validated)
        } else {
            Cow::Owned(self.validated.aligned_with(&record.items))
        }
    }
}
