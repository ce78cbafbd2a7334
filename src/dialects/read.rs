//! Reads an object's spec and status separately, so that an error in one does not hide the other.

use muster_api::{ReadError, WrapperStatus};
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::Value;

use crate::error::RecordError;

#[derive(Deserialize)]
struct WithSpec<Spec> {
    spec: Spec,
}

#[derive(Deserialize)]
struct WithStatus<Status> {
    status: Option<Status>,
}

pub fn read_spec<Spec: serde::de::DeserializeOwned>(object: &Raw) -> Result<Spec, ReadError> {
    Ok(object.read::<WithSpec<Spec>>()?.spec)
}

pub fn read_status<Status: serde::de::DeserializeOwned>(
    object: &Raw,
) -> Result<Option<Status>, ReadError> {
    Ok(object.read::<WithStatus<Status>>()?.status)
}

/// The record at `status.wrapper`. Without one, `is_untouched` tells whether the object is still to be run.
pub fn embedded_record(
    object: &Raw,
    is_untouched: impl Fn(&Value) -> bool,
) -> Result<Option<WrapperStatus>, RecordError> {
    #[derive(Deserialize)]
    struct Status {
        wrapper: Option<WrapperStatus>,
    }
    match read_status::<Status>(object)? {
        Some(Status { wrapper: None })
            if !is_untouched(&read_status(object)?.unwrap_or_default()) =>
        {
            Err(RecordError::ForeignStatus)
        }
        status => Ok(status.and_then(|status| status.wrapper)),
    }
}

/// A JSON string, or else empty text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
