//! Turns Rust types into CustomResourceDefinitions with the structural schemas that the API server demands.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::GroupKind;

/// A kind that Muster defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Names {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

/// Whether the API server serves the kind of this stored CRD.
pub fn is_established(definition: &Value) -> bool {
    let mut conditions = definition["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|one| one["type"] == "Established" && one["status"] == "True")
}

/// A column of `kubectl get`.
pub struct Column {
    name: &'static str,
    r#type: &'static str,
    path: &'static str,
    wide: bool,
}

impl Column {
    pub const AGE: Self = Self::new("Age", "date", ".metadata.creationTimestamp");

    pub const fn new(name: &'static str, r#type: &'static str, path: &'static str) -> Self {
        Self {
            name,
            r#type,
            path,
            wide: false,
        }
    }

    /// Shown only with `-o wide`.
    pub const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }
}

impl Names {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub const fn group_kind(&self) -> GroupKind {
        GroupKind::fixed(self.group, self.kind)
    }

    pub fn definition_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// The definition of this kind, whose `spec` and `status` are the fields of `Root`.
    pub fn definition<Root: JsonSchema>(&self, columns: &[Column]) -> Value {
        let columns: Vec<_> = columns
            .iter()
            .map(|c| json!({"name": c.name, "type": c.r#type, "jsonPath": c.path, "priority": u8::from(c.wide)}))
            .collect();
        let mut definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.definition_name()},
            "spec": {
                "group": self.group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": self.kind,
                    "listKind": format!("{}List", self.kind),
                    "plural": self.plural,
                    "singular": self.kind.to_lowercase(),
                    "categories": ["muster"],
                },
                "versions": [{
                    "name": self.version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema::<Root>()},
                }],
            },
        });
        add_selectable_fields(&mut definition["spec"]["versions"][0]);
        definition
    }
}

/// Lets a list select the work that waits in one queue, or has a reservation, if the kind has a wrapper's record.
fn add_selectable_fields(version: &mut Value) {
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let places = [
        (status, ".status"),
        (&status["properties"]["wrapper"], ".status.wrapper"),
    ];
    let is_record = |(schema, _): &(&Value, _)| schema["properties"]["reservedAt"].is_object();
    if let Some(&(_, record)) = places.iter().find(|place| is_record(place)) {
        let field = |name| json!({"jsonPath": format!("{record}.{name}")});
        version["selectableFields"] = ["state", "queue", "reservedAt"].map(field).into();
    }
}

fn schema<Root: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let structural = |schema: &mut Schema| schema.as_object_mut().map_or((), make_structural);
    settings
        .with_transform(RecursiveTransform(structural))
        .into_generator()
        .into_root_schema_for::<Root>()
}

fn make_structural(schema: &mut Map<String, Value>) {
    drop_null(schema);
    fold_variants(schema);
    // Defaults live in the controller, so that a stored object says only what its author wrote.
    schema.remove("default");
    schema.remove("title");
    // The API server does not check a number against its format.
    if schema
        .get("format")
        .is_some_and(|format| format == "uint32" || format == "int32")
    {
        schema.insert("format".into(), "int32".into());
        schema.entry("minimum").or_insert(i32::MIN.into());
        schema.entry("maximum").or_insert(i32::MAX.into());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description
            .replace("\n- ", "\0")
            .replace('\n', " ")
            .replace('\0', "\n- ");
    }
}

/// An optional field is absent, not null: the API server then drops a null, as it does in its own kinds.
fn drop_null(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(mut choices)) = schema.remove("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        for (key, value) in choices.iter().filter_map(Value::as_object).flatten() {
            schema.entry(key).or_insert_with(|| value.clone());
        }
    }
    if let Some(only) = schema
        .get("type")
        .and_then(Value::as_array)
        .and_then(|types| types.first())
        .cloned()
    {
        schema.insert("type".into(), only);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// An enum with documented variants becomes a plain one, whose description lists what each value means.
fn fold_variants(schema: &mut Map<String, Value>) {
    let Some(Value::Array(variants)) = schema.remove("oneOf") else {
        return;
    };
    let mut description = schema
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default()
        .to_owned();
    for variant in &variants {
        let text = |key: &str| variant[key].as_str().unwrap_or_default();
        description += &format!("\n- {}: {}", text("const"), text("description"));
    }
    schema.insert("type".into(), "string".into());
    schema.insert(
        "enum".into(),
        variants
            .iter()
            .map(|variant| variant["const"].clone())
            .collect(),
    );
    schema.insert("description".into(), description.into());
}
