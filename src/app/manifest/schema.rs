//! Checks a document against a schema. No finding quotes free text, which may be a credential.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Quantity, Span};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Value, json};

use super::{Cursor, Kinds, Object, nearest};

/// Fields that CRDs leave free-form to stay small, and Kubernetes' types for them or their elements.
const FREE_FORM: [(&str, &str); 7] = [
    ("template", "PodTemplateSpec"),
    ("podTemplate", "PodTemplateSpec"),
    ("podTemplateSpec", "PodTemplateSpec"),
    ("affinity", "Affinity"),
    ("volumes", "Volume"),
    ("sidecars", "Container"),
    ("initContainers", "Container"),
];

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Kinds {
    /// What the API server would refuse or drop, in the object and in the templates that it holds.
    pub fn check(&self, object: &Object) -> Findings {
        let mut walk = Walk {
            kinds: self,
            findings: Findings::default(),
            built_in: false,
            patterns: Default::default(),
        };
        walk.object(&object.cursor, &object.api_version, &object.kind);
        walk.findings
    }
}

struct Walk<'a> {
    kinds: &'a Kinds,
    findings: Findings,
    /// Whether the walk is inside a built-in type, where a newer cluster may know further fields.
    built_in: bool,
    /// Each pattern is compiled once, since that costs far more than a match.
    patterns: BTreeMap<String, Option<Regex>>,
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/$defs/io.k8s.{name}")})
}

impl<'a> Walk<'a> {
    fn refuse(&mut self, cursor: &Cursor, message: impl std::fmt::Display) {
        self.findings.errors.push(cursor.says(message));
    }

    fn object(&mut self, cursor: &Cursor, api_version: &str, kind: &str) {
        let schema = match self.kinds.schema(cursor, api_version, kind) {
            Ok(schema) => schema,
            Err(error) => return self.findings.errors.push(error.to_string()),
        };
        if let Some(metadata) = cursor.get("metadata") {
            self.value(
                &metadata,
                "",
                &reference("apimachinery.pkg.apis.meta.v1.ObjectMeta"),
            );
        }
        if let Some(schema) = schema {
            let built_in = std::mem::replace(&mut self.built_in, schema.get("$ref").is_some());
            self.fields(
                cursor,
                self.definition(schema).unwrap_or(schema),
                &["apiVersion", "kind", "metadata", "status"],
            );
            self.built_in = built_in;
        }
    }

    fn definition(&self, schema: &Value) -> Option<&'a Value> {
        self.kinds
            .definitions
            .get(schema["$ref"].as_str()?.rsplit('/').next()?)
    }

    fn value(&mut self, cursor: &Cursor, name: &str, schema: &Value) {
        if let Some(definition) = self.definition(schema) {
            if schema["$ref"]
                .as_str()
                .is_some_and(|name| name.ends_with(".Quantity"))
            {
                return self.findings.errors.extend(
                    cursor
                        .read::<Quantity>()
                        .err()
                        .map(|error| error.to_string()),
                );
            }
            let built_in = std::mem::replace(&mut self.built_in, true);
            self.value(cursor, name, definition);
            return self.built_in = built_in;
        }
        let (wanted, scalar) = (schema["type"].as_str().unwrap_or_default(), cursor.scalar());
        let is_map = cursor.fields().is_some();
        let (fits, word) = match wanted {
            "object" => (is_map, "a map of fields"),
            "array" => (!is_map && scalar.is_none(), "a list"),
            "string" => (scalar.is_some_and(Value::is_string), "text"),
            "boolean" => (scalar.is_some_and(Value::is_boolean), "true or false"),
            "integer" => (scalar.is_some_and(Value::is_i64), "a whole number"),
            "number" => (scalar.is_some_and(Value::is_number), "a number"),
            _ => (true, ""),
        };
        match scalar {
            // Go reads a null in a list as an empty value.
            Some(Value::Null) if self.built_in => {}
            Some(Value::Bool(_) | Value::Number(_))
                if wanted == "string" && schema["enum"].is_null() && !is_span(schema) =>
            {
                let read = if scalar.is_some_and(Value::is_boolean) {
                    "true or false"
                } else {
                    "a number"
                };
                self.refuse(
                    cursor,
                    format!("it must be text, but YAML reads it as {read}; put it in quotes"),
                );
            }
            Some(value) if fits || wanted == "string" => self.scalar(cursor, value, schema),
            _ if !fits => self.refuse(cursor, format!("it must be {word}")),
            _ if is_map => self.map(cursor, name, schema),
            _ => {
                let elements = cursor.elements().unwrap_or_default();
                self.bounds(
                    cursor,
                    elements.len() as f64,
                    schema,
                    ["minItems", "maxItems"],
                    " entries",
                );
                elements
                    .iter()
                    .for_each(|element| self.value(element, name, &schema["items"]));
                self.keys(&elements, schema);
            }
        }
    }

    /// The API server refuses a custom resource's list in which two entries have one key.
    fn keys(&mut self, elements: &[Cursor], schema: &Value) {
        let keys = schema["x-kubernetes-list-map-keys"].as_array();
        let (Some([Value::String(key)]), false) = (keys.map(Vec::as_slice), self.built_in) else {
            return;
        };
        let mut seen = BTreeSet::new();
        for element in elements
            .iter()
            .filter(|element| !element.text(key).is_empty())
        {
            if !seen.insert(element.text(key)) {
                self.refuse(
                    &element.at(key),
                    format!("an earlier entry has the same {key}"),
                );
            }
        }
    }

    fn bounds(
        &mut self,
        cursor: &Cursor,
        amount: f64,
        schema: &Value,
        [least, most]: [&str; 2],
        unit: &str,
    ) {
        let verb = if unit.is_empty() { "be" } else { "have" };
        if schema[least].as_f64().is_some_and(|least| amount < least) {
            let at_least = format!("it must {verb} at least {}{unit}", schema[least]);
            self.refuse(
                cursor,
                if amount == 0.0 && !unit.is_empty() {
                    "it must not be empty"
                } else {
                    &at_least
                },
            );
        } else if schema[most].as_f64().is_some_and(|most| amount > most) {
            self.refuse(
                cursor,
                format!("it must {verb} at most {}{unit}", schema[most]),
            );
        }
    }

    fn scalar(&mut self, cursor: &Cursor, value: &Value, schema: &Value) {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        if let Some(values) = schema["enum"]
            .as_array()
            .filter(|values| !values.contains(value))
        {
            let names = Vec::from_iter(values.iter().filter_map(Value::as_str));
            return match nearest::among(&text, names.iter().copied()) {
                Some(meant) => self.refuse(
                    cursor,
                    format!("unknown value {text:?}; did you mean {meant}?"),
                ),
                None => self.refuse(cursor, format!("it must be one of {}", names.join(", "))),
            };
        }
        if let Some(number) = value.as_f64().filter(|_| !is_span(schema)) {
            return self.bounds(cursor, number, schema, ["minimum", "maximum"], "");
        }
        let pattern = schema["pattern"].as_str().unwrap_or_default();
        let compiled = || RegexBuilder::new(pattern).unicode(false).build().ok();
        let matches = |pattern: &Regex| pattern.is_match(text.as_bytes());
        if pattern.is_empty()
            || self
                .patterns
                .entry(pattern.into())
                .or_insert_with(compiled)
                .as_ref()
                .is_some_and(matches)
        {
            self.bounds(
                cursor,
                text.chars().count() as f64,
                schema,
                ["minLength", "maxLength"],
                " characters",
            );
        } else if is_span(schema) {
            self.refuse(cursor, "it must be a duration such as 90s, 1h30m or 2d");
        } else if schema["pattern"] == schemars::schema_for!(Quantity).as_value()["pattern"] {
            self.refuse(cursor, "it must be a quantity such as 2, 500m or 4Gi");
        } else {
            self.refuse(cursor, format!("it must match {pattern}"));
        }
    }

    fn map(&mut self, cursor: &Cursor, name: &str, schema: &Value) {
        let (api_version, kind) = (cursor.text("apiVersion"), cursor.text("kind"));
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            let known = FREE_FORM
                .iter()
                .find(|(field, _)| *field == name && schema["properties"].is_null());
            if !api_version.is_empty() && !kind.is_empty() {
                return self.object(cursor, api_version, kind);
            } else if let Some((_, known)) =
                known.filter(|_| kind.is_empty() && api_version.is_empty())
            {
                return self.value(cursor, name, &reference(&format!("api.core.v1.{known}")));
            }
        }
        self.fields(cursor, schema, &[]);
    }

    fn fields(&mut self, cursor: &Cursor, schema: &Value, skipped: &[&str]) {
        let names = || {
            schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.keys().map(String::as_str))
        };
        let is_closed = schema["properties"].is_object()
            && schema["x-kubernetes-preserve-unknown-fields"] != true;
        let mut misspelt = Vec::new();
        for (name, field) in cursor
            .fields()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !skipped.contains(name))
        {
            if let Some(own) = schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                self.value(&field, name, own);
            } else if is_closed {
                let meant = nearest::among(name, names().chain(skipped.iter().copied()));
                misspelt.extend(meant);
                match meant {
                    Some(meant) => {
                        self.refuse(&field, format!("unknown field; did you mean {meant}?"))
                    }
                    None if self.built_in => {
                        self.findings.warnings.push(
                            field.says("unknown field; it is ignored, unless the cluster knows it"),
                        );
                    }
                    None => self.refuse(&field, "unknown field"),
                }
            }
        }
        // Kubernetes' own schemas require fields that the API server does without.
        let required = schema["required"]
            .as_array()
            .filter(|_| !self.built_in)
            .into_iter()
            .flatten();
        for name in required
            .filter_map(Value::as_str)
            .filter(|name| cursor.get(name).is_none() && !misspelt.contains(name))
        {
            self.refuse(&cursor.at(name), "is missing");
        }
    }
}

fn is_span(schema: &Value) -> bool {
    schema
        .get("pattern")
        .is_some_and(|pattern| *pattern == schemars::schema_for!(Span).as_value()["pattern"])
}
