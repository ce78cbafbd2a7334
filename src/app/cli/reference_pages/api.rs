//! The pages of the Wrapper and Queue APIs, from the schemas of their CRDs.

use muster_api::reference_page::{Page, code, codes, text};
use muster_api::{Quantity, Span, queue_definition, wrapper_definition};
use schemars::{JsonSchema, schema_for};
use serde_json::Value;

const WRAPPER: &str = "\
# Wrapper API

This page lists every field of a Wrapper (`muster.dev/v1alpha1`, namespaced). [Wrappers](../concepts/wrappers.md)
introduces the kind with an example, and the [glossary](../concepts/glossary.md) defines its terms.
[Item kinds and task groups](items.md) and [States, timeouts and retries](states.md) explain how the fields work
together. `kubectl explain wrapper.spec` prints these descriptions from a cluster.";

const QUEUE: &str = "\
# Queue API

This page lists every field of a Queue (`muster.dev/v1alpha1`, cluster-scoped). [Queues](../concepts/queues.md)
introduces the kind with an example, and the [glossary](../concepts/glossary.md) defines its terms.
[Admission and reasons for waiting](admission.md) and [Guarantees, reservations and preemption](sharing-rules.md)
explain how the fields work together. `kubectl explain queue.spec` prints these descriptions from a cluster.";

const CONVENTIONS: &str = "\
A field is optional unless it is marked as required. The controller applies the defaults, so they do not appear in a
stored object. A *duration* is written like `90s`, `1h30m` or `2d`. A *quantity* is written as in a pod's resources,
like `500m` or `4Gi`, and cannot be negative. A *timestamp* is in the format of RFC 3339. An *integer* has 32 bits,
unless it is marked as 64-bit.";

#[test]
fn the_wrapper_page_is_current() {
    check("wrapper-api.md", WRAPPER, &wrapper_definition());
}

#[test]
fn the_queue_page_is_current() {
    check("queue-api.md", QUEUE, &queue_definition());
}

fn check(file: &'static str, introduction: &str, definition: &Value) {
    let mut page = Page::new(file, "the doc comments in src/api");
    page.add(introduction);
    page.add(CONVENTIONS);
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let root = Section {
        path: String::new(),
        description: &schema["description"],
        object: schema,
        other_paths: Vec::new(),
    };
    let mut sections = vec![root];
    collect("", schema, &mut sections);
    for section in &sections {
        add_section(&mut page, section, &sections);
    }
    page.check();
}

/// An object that has fields of its own, and so gets a heading.
struct Section<'a> {
    path: String,
    description: &'a Value,
    object: &'a Value,
    /// Further fields of the same type, which link to this section.
    other_paths: Vec<String>,
}

impl Section<'_> {
    fn describes(&self, object: &Value) -> bool {
        self.object["properties"] == object["properties"]
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object["properties"].as_object().into_iter().flatten()
}

fn join(path: &str, name: &str) -> String {
    format!("{path}.{name}").trim_start_matches('.').to_owned()
}

/// Finds the nested objects, depth first.
fn collect<'a>(path: &str, object: &'a Value, sections: &mut Vec<Section<'a>>) {
    for (name, field) in fields(object) {
        let (suffix, inner) = match (field.get("items"), field.get("additionalProperties")) {
            (Some(element), _) => ("[]", element),
            (_, Some(value)) => (".*", value),
            _ => ("", field),
        };
        let path = join(path, name) + suffix;
        if let Some(known) = sections.iter_mut().find(|known| known.describes(inner)) {
            known.other_paths.push(path);
        } else if fields(inner).next().is_some() {
            sections.push(Section {
                path: path.clone(),
                description: &field["description"],
                object: inner,
                other_paths: Vec::new(),
            });
            collect(&path, inner, sections);
        }
    }
}

fn add_section(page: &mut Page, section: &Section, sections: &[Section]) {
    let Section { path, object, .. } = section;
    page.add(match path.as_str() {
        "" => "## The object".into(),
        path if path.contains('.') => format!("### {}", code(path)),
        path => format!("## {}", code(path)),
    });
    // The field's own entry has the whole description, so a nested object repeats only the first sentence.
    let whole = string(section.description);
    let first = whole.split_once(". ").filter(|_| !path.is_empty());
    let summary = page.description(path, first.map_or(whole, |(first, _)| first));
    page.add(summary);
    for other in &section.other_paths {
        page.add(format!("{} has the same fields.", code(other)));
    }
    page.add(rules(object));
    if object["x-kubernetes-preserve-unknown-fields"] == true {
        page.add("The object may have any other fields beside these.");
    }
    for (name, field) in fields(object) {
        let mut facts = vec![type_name(field, sections)];
        if list(&object["required"]).any(|required| required == name) {
            facts.push("required".into());
        }
        facts.extend(bounds(field));
        let each = bounds(&field["items"]).into_iter();
        facts.extend(each.map(|bound| format!("each {bound}")));
        let mut blocks = explanation(page, &join(path, name), field);
        blocks.extend(fields(field).next().is_none().then(|| rules(field)));
        page.add_entry(name, &facts, &blocks);
    }
}

/// The description, the allowed values and the pattern of a field.
fn explanation(page: &mut Page, path: &str, field: &Value) -> Vec<String> {
    // `crd.rs` appends one line for each documented value of an enum.
    let mut lines = string(&field["description"]).split("\n- ");
    let mut blocks = vec![page.description(path, lines.next().unwrap_or_default())];
    let values = String::from_iter(lines.map(|line| {
        let (value, meaning) = line.split_once(':').unwrap();
        let meaning = page.description(&format!("{path}: {value}"), meaning);
        format!("- {}: {meaning}\n", code(value))
    }));
    let element = field.get("items").unwrap_or(field);
    if !values.is_empty() {
        blocks.push(values);
    } else if element.get("enum").is_some() {
        let values = list(&element["enum"]).map(|value| match string(value) {
            "" => "\"\"",
            value => value,
        });
        blocks.push(format!("Allowed values: {}.", codes(values)));
    }
    if let Some(pattern) = element["pattern"].as_str().filter(|_| !is_named(element)) {
        blocks.push(format!("Pattern: {}", code(pattern)));
    }
    blocks
}

fn rules(schema: &Value) -> String {
    let messages = list(&schema["x-kubernetes-validations"]).map(|rule| string(&rule["message"]));
    let messages = Vec::from_iter(messages.map(|message| format!("\"{}\"", text(message))));
    match messages.as_slice() {
        [] => String::new(),
        [one] => format!("The API server enforces this rule: {one}."),
        all => format!("The API server enforces these rules: {}.", all.join(", ")),
    }
}

fn is<T: JsonSchema>(schema: &Value) -> bool {
    schema_for!(T).get("pattern") == schema.get("pattern")
}

/// Whether the introduction explains the type, so that its pattern and bounds need not be shown.
fn is_named(schema: &Value) -> bool {
    is::<Span>(schema) || is::<Quantity>(schema)
}

fn type_name(schema: &Value, sections: &[Section]) -> String {
    if let Some(element) = schema.get("items") {
        format!("list of {}", type_name(element, sections))
    } else if let Some(value) = schema.get("additionalProperties") {
        format!("map of {}", type_name(value, sections))
    } else if let Some(section) = sections.iter().find(|known| known.describes(schema)) {
        let anchor = section.path.replace(|c: char| !c.is_alphanumeric(), "");
        format!("[object](#{})", anchor.to_lowercase())
    } else if is::<Span>(schema) {
        "duration".into()
    } else if is::<Quantity>(schema) {
        "quantity".into()
    } else {
        match string(&schema["format"]) {
            "date-time" => "timestamp".into(),
            "int64" => "64-bit integer".into(),
            _ => string(&schema["type"]).into(),
        }
    }
}

fn bounds(schema: &Value) -> Vec<String> {
    let kinds = [
        ("minimum", "maximum", ["", ""]),
        ("minLength", "maxLength", [" character", " characters"]),
        ("minItems", "maxItems", [" entry", " entries"]),
        ("minProperties", "maxProperties", [" field", " fields"]),
    ];
    let bound = |key: &str| {
        let is_of_type = |bound: &&Value| **bound == i32::MIN || **bound == i32::MAX;
        schema.get(key).filter(|bound| !is_of_type(bound))
    };
    let range = |(low, high, [one, many]): (&str, &str, [&str; 2])| {
        let amount = |number: &Value| format!("{number}{}", if *number == 1 { one } else { many });
        Some(match (bound(low), bound(high)) {
            (Some(low), Some(high)) if low == high => format!("exactly {}", amount(high)),
            (Some(low), Some(high)) => format!("{low} to {}", amount(high)),
            (Some(low), None) => format!("at least {}", amount(low)),
            (None, high) => format!("at most {}", amount(high?)),
        })
    };
    let ranges = kinds.into_iter().filter_map(range);
    ranges.filter(|_| !is_named(schema)).collect()
}
