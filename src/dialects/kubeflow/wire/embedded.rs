//! A field of the spec whose contents are passed on unread.

use muster_api::{Template, TemplateError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// An object of one of Kubernetes' own types. The API server checks its fields when the pod is created.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Template")]
#[schemars(with = "Template", description = "")]
pub struct Embedded(pub Value);

impl TryFrom<Template> for Embedded {
    type Error = TemplateError;

    fn try_from(template: Template) -> Result<Self, TemplateError> {
        template.tree().map(Self)
    }
}

impl Embedded {
    pub fn or_null(field: &Option<Self>) -> &Value {
        field.as_ref().map_or(&Value::Null, |own| &own.0)
    }

    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }
}
