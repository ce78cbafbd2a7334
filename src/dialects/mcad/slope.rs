//! `priorityslope`, which is a number in MCAD 1 and a quantity in MCAD 2.

use std::borrow::Cow;

use muster_api::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use crate::error::SpecError;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Slope(pub f64);

impl TryFrom<Value> for Slope {
    type Error = SpecError;

    fn try_from(value: Value) -> Result<Self, SpecError> {
        let quantity = |text: &str| {
            let (sign, size) = text
                .strip_prefix('-')
                .map_or((1.0, text), |size| (-1.0, size));
            Some(sign * size.parse::<Quantity>().ok()?.milli() as f64 / 1000.0)
        };
        let slope = value.as_f64().or_else(|| quantity(value.as_str()?));
        slope.map(Self).ok_or(SpecError::InvalidSlope(value))
    }
}

impl JsonSchema for Slope {
    fn schema_name() -> Cow<'static, str> {
        "Slope".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Quantity::json_schema(generator);
        schema.remove("minimum");
        schema.remove("pattern");
        schema
    }
}
