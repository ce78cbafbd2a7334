//! Helpers for unit tests, in this crate and in those that use it.

use muster_workload::item::{AllowedKinds, ValidatedItems, ValidationContext};
use muster_workload::testing::owner;
use muster_workload::view::Raw;

use crate::error::SpecError;
use crate::{Context, Dialect, Translation};

/// What an object means for its first attempt.
pub fn first_spec(dialect: &dyn Dialect, object: &Raw) -> Result<Translation, SpecError> {
    dialect.translate(&Context {
        object,
        owner: &owner(),
        record: &Default::default(),
        attempt: 1,
        config_maps: &Default::default(),
        trees: &Default::default(),
    })
}

/// The items of a translation, validated as the engine would.
pub fn validate_items(
    dialect: &dyn Dialect,
    translation: &Translation,
) -> Result<ValidatedItems, SpecError> {
    let validation = ValidationContext {
        allowed: &AllowedKinds::default(),
        own: &dialect.own_kinds(),
        inner: &|_, _| None,
    };
    Ok(ValidatedItems::new(
        &translation.spec.items,
        &owner(),
        &validation,
    )?)
}
