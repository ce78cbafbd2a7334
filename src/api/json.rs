//! Users' JSON: kept as text until it is needed, and read with errors that name the field.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{ReadCause, ReadError, TemplateError};

pub const MAX_NESTING: usize = 64;

/// A free-form object. As text it takes a tenth of the memory of a tree, and no nesting is too deep to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template(Arc<RawValue>);

impl Template {
    pub fn new(value: &Value) -> Self {
        // A `Value` always serialises.
        Self(
            serde_json::value::to_raw_value(value)
                .unwrap_or_default()
                .into(),
        )
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// The object as a tree. Nulls are dropped, since YAML's `labels:` means no labels.
    pub fn tree(&self) -> Result<Value, TemplateError> {
        let too_deep = TemplateError::TooDeep { limit: MAX_NESTING };
        // The text is known to be JSON, so only the parser's own limit on depth can stop it.
        let mut tree: Value = serde_json::from_str(self.text()).map_err(|_| too_deep)?;
        if drop_nulls(&mut tree) > MAX_NESTING {
            return Err(too_deep);
        }
        if tree.is_object() {
            Ok(tree)
        } else {
            Err(TemplateError::NotAnObject)
        }
    }
}

/// Drops null fields, and returns the depth.
pub fn drop_nulls(value: &mut Value) -> usize {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            1 + fields.values_mut().map(drop_nulls).max().unwrap_or(0)
        }
        Value::Array(elements) => 1 + elements.iter_mut().map(drop_nulls).max().unwrap_or(0),
        _ => 0,
    }
}

impl JsonSchema for Template {
    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The schema of a whole Kubernetes object. `x-kubernetes-embedded-resource` would also prune its metadata in silence.
pub fn object_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "required": ["apiVersion", "kind"],
        "properties": {
            "apiVersion": {"type": "string", "minLength": 1, "description": "The object's API group and version."},
            "kind": {"type": "string", "minLength": 1, "description": "The object's kind."},
        },
    })
}

/// Reads text that stands at the path `at`.
pub fn read<T: DeserializeOwned>(at: &str, text: &str) -> Result<T, ReadError> {
    // Tracking the path costs time, so it is done only once there is an error to explain.
    serde_json::from_str(text)
        .or_else(|_| explained(at, &mut serde_json::Deserializer::from_str(text)))
}

/// Reads a tree that stands at the path `at`.
pub fn read_tree<T: DeserializeOwned>(at: &str, tree: &Value) -> Result<T, ReadError> {
    T::deserialize(tree).or_else(|_| explained(at, tree))
}

/// For the maps that are added to later. serde would take a list for a struct, by the positions of its fields.
pub fn check_maps(at: &str, tree: &Value, pointers: &[&str]) -> Result<(), ReadError> {
    match pointers
        .iter()
        .find(|pointer| tree.pointer(pointer).is_some_and(Value::is_array))
    {
        Some(pointer) => Err(ReadError {
            path: format!("{at}{}", pointer.replace('/', "."))
                .trim_matches('.')
                .into(),
            cause: ReadCause::WrongType {
                expected: "a map".into(),
            },
        }),
        None => Ok(()),
    }
}

fn explained<'de, T: Deserialize<'de>>(
    at: &str,
    input: impl serde::Deserializer<'de>,
) -> Result<T, ReadError> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let path = format!("{at}.{}", error.path());
        let cause = error.inner().to_string();
        // The position is one in the stored JSON, which the user has never seen.
        let cause = cause
            .rsplit_once(" at line ")
            .map_or(cause.as_str(), |(cause, _)| cause);
        ReadError {
            path: path.trim_matches('.').into(),
            cause: ReadCause::Serde(cause.into()),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::ResourceList;

    type Containers = BTreeMap<String, Vec<BTreeMap<String, BTreeMap<String, ResourceList>>>>;

    fn nested(depth: usize) -> Template {
        serde_json::from_str(&format!(
            "{}1{}",
            r#"{"a":"#.repeat(depth),
            "}".repeat(depth)
        ))
        .unwrap()
    }

    #[test]
    fn nesting_past_the_limit_is_refused_by_name_however_deep() {
        assert!(nested(64).tree().is_ok());
        for depth in [65, 10_000] {
            assert_eq!(
                nested(depth).tree().unwrap_err().to_string(),
                "it is nested more than 64 levels deep"
            );
        }
    }

    #[test]
    fn an_error_names_the_field() {
        let error = read::<Containers>(
            "spec",
            r#"{"containers": [{"resources": {"limits": {"memory": "1g"}}}]}"#,
        );
        assert_eq!(
            error.unwrap_err().to_string(),
            "spec.containers[0].resources.limits.memory: \"1g\" is not a quantity: \
             write a number that is not negative, such as 2, 500m or 4Gi"
        );
    }
}
