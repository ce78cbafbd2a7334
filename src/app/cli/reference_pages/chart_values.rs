//! The page of the chart's values. Types come from `values.schema.json`, and all else from `values.yaml`, where:
//!
//! - the comment directly above a key describes that value;
//! - a last line `# muster install: --flag, --other` in that comment names the matching flags;
//! - a line `## Title` begins a section of the page.

use clap::CommandFactory;
use muster_api::reference_page::{Page, codes, text};
use muster_api::testing::yaml;
use serde_json::Value;

use crate::app::cli::Cli;

const VALUES: &str = include_str!("../../../../charts/muster/values.yaml");
const SCHEMA: &str = include_str!("../../../../charts/muster/values.schema.json");

const INTRODUCTION: &str = "\
# Chart values

This page lists every value of the Helm chart in `charts/muster`. The chart refuses a value that is not listed here.
[Install Muster](../tasks/administrators/install.md) shows how to use the chart, and
[What an installation contains](installation.md) describes the objects that it creates.

Where [`muster install`](commands.md#muster-install) has a flag for the same setting, the entry names it. A flag that
begins with `--no-` switches the setting off. Helm's own `--namespace` chooses the controller's namespace, as the flag
of that name does for `muster install`.";

#[test]
fn the_chart_values_page_is_current() {
    let mut page = Page::new(
        "chart-values.md",
        "the comments in charts/muster/values.yaml",
    );
    page.add(INTRODUCTION);
    let (values, schema): (Value, Value) = (yaml(VALUES), serde_json::from_str(SCHEMA).unwrap());
    let (mut comment, mut path, mut described) = (Vec::new(), Vec::new(), Vec::new());
    for line in VALUES.lines() {
        let content = line.trim_start();
        if let Some(title) = content.strip_prefix("## ") {
            page.add(format!("## {}", text(title)));
        } else if let Some(words) = content.strip_prefix("# ") {
            comment.push(words);
            continue;
        } else if let Some((key, _)) = content.split_once(':') {
            path.truncate((line.len() - content.len()) / 2);
            path.push(key);
            if !comment.is_empty() {
                let default = path.iter().fold(&values, |value, key| &value[key]);
                add_value(&mut page, &path, &comment, default, &schema);
                described.push(path.join("."));
            }
        }
        comment.clear();
    }
    // Helm itself sets `global` when the chart is a dependency of another.
    for name in leaves("", &schema).iter().filter(|name| *name != "global") {
        let prefix = format!("{name}.");
        if !(described.iter()).any(|known| known == name || known.starts_with(&prefix)) {
            page.description(name, "");
        }
    }
    page.check();
}

fn leaves(path: &str, schema: &Value) -> Vec<String> {
    match schema["properties"].as_object() {
        Some(fields) => (fields.iter())
            .flat_map(|(name, field)| leaves(&format!("{path}.{name}"), field))
            .collect(),
        None => vec![path.trim_start_matches('.').to_owned()],
    }
}

fn resolve<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let target = schema["$ref"].as_str();
    target.map_or(schema, |target| root.pointer(&target[1..]).unwrap())
}

fn add_value(page: &mut Page, path: &[&str], comment: &[&str], default: &Value, root: &Value) {
    let name = path.join(".");
    let schema = path.iter().fold(root, |parent, key| {
        let field = parent["properties"].get(key);
        resolve(field.unwrap_or(&parent["additionalProperties"]), root)
    });
    assert!(schema.is_object(), "values.schema.json lacks {name}");
    let mut facts = vec![
        type_name(schema, root),
        format!("default {}", codes([default.to_string()])),
    ];
    let (last, before) = comment.split_last().unwrap();
    let flags = last.strip_prefix("muster install: ");
    if let Some(flags) = flags {
        flags
            .split(", ")
            .for_each(|flag| assert_exists(flag, &name));
        facts.push(format!("flag {}", codes(flags.split(", "))));
    }
    let words = if flags.is_some() { before } else { comment }.join(" ");
    let description = page.description(&name, &words);
    page.add_entry(&name, &facts, &[description]);
}

fn assert_exists(flag: &str, value: &str) {
    let command = Cli::command();
    let long = flag.split('=').next().unwrap().strip_prefix("--");
    let mut known = command.find_subcommand("install").unwrap().get_arguments();
    assert!(
        long.is_some() && known.any(|known| known.get_long() == long),
        "the comment of {value} in values.yaml names {flag}, which `muster install` does not have"
    );
}

fn type_name(schema: &Value, root: &Value) -> String {
    let schema = resolve(schema, root);
    if let Some(values) = schema["enum"].as_array() {
        return format!("one of {}", codes(values.iter().map(Value::to_string)));
    }
    let one = |name: &Value| match (name.as_str().unwrap(), &schema["additionalProperties"]) {
        ("array", _) => format!("list of {}", type_name(&schema["items"], root)),
        ("object", values @ Value::Object(_)) => format!("map of {}", type_name(values, root)),
        (name, _) => name.to_owned(),
    };
    match &schema["type"] {
        Value::Array(names) => Vec::from_iter(names.iter().map(one)).join(" or "),
        name => one(name),
    }
}
