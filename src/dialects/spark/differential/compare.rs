//! Differences between two trees, field by field, and the manual's table of those that are meant.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

const MANUAL: &str = include_str!("../../../../docs/reference/spark-submission.md");
const ABSENT: &str = "absent";

pub struct Difference {
    case: String,
    /// The field, Spark's value and Muster's.
    cells: [String; 3],
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [field, theirs, ours] = &self.cells;
        write!(
            out,
            "{field}: Spark {theirs:?}, Muster {ours:?} ({})",
            self.case
        )
    }
}

/// A pattern for each cell of a difference.
#[derive(Debug)]
pub struct Row([&'static str; 3]);

impl Row {
    pub fn covers(&self, difference: &Difference) -> bool {
        let fits = |(pattern, cell): (&&str, &String)| {
            (cell == ABSENT) == (*pattern == ABSENT) && matches(pattern, cell)
        };
        self.0.iter().zip(&difference.cells).all(fits)
    }
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let Some(text) = text.strip_prefix(start) else {
        return false;
    };
    (0..=text.len()).any(|skipped| {
        text.get(skipped..)
            .is_some_and(|rest| matches(pattern, rest))
    })
}

pub fn listed() -> Vec<Row> {
    let (_, table) = MANUAL
        .split_once("| field | spark-submit | Muster | reason |")
        .unwrap();
    let row = |line: &'static str| {
        let cells: Vec<_> = line
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        match cells[..] {
            ["", field, theirs, ours, reason, ""] if !reason.is_empty() => {
                Row([field, theirs, ours])
            }
            _ => panic!("not a difference with its reason: {line}"),
        }
    };
    table
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(row)
        .collect()
}

pub fn differences(case: &str, theirs: &Value, ours: &Value) -> Vec<Difference> {
    let [theirs, ours] = [theirs, ours].map(|tree| {
        let mut fields = BTreeMap::new();
        flatten("", tree, &mut fields);
        fields
    });
    let paths: BTreeSet<_> = theirs.keys().chain(ours.keys()).collect();
    let difference = |path: &String| {
        let [theirs, ours] = [&theirs, &ours]
            .map(|fields| fields.get(path).map_or(ABSENT, String::as_str).to_owned());
        (theirs != ours).then(|| Difference {
            case: case.to_owned(),
            cells: [path[1..].to_owned(), theirs, ours],
        })
    };
    paths.into_iter().filter_map(difference).collect()
}

/// Leaves out what means the same as absence to the API server, and finds named elements by name.
fn flatten(path: &str, tree: &Value, fields: &mut BTreeMap<String, String>) {
    match tree {
        Value::Null => {}
        Value::Bool(false) if path.ends_with(".readOnly") => {}
        Value::String(text) if text.is_empty() && !path.starts_with(".properties") => {}
        Value::Object(entries) => entries
            .iter()
            .for_each(|(key, each)| flatten(&format!("{path}.{key}"), each, fields)),
        Value::Array(elements) => {
            let mut seen = BTreeSet::new();
            for (index, element) in elements.iter().enumerate() {
                let name = element["name"].as_str().or(element["key"].as_str());
                let name = name
                    .filter(|name| seen.insert(*name))
                    .map_or(index.to_string(), str::to_owned);
                flatten(&format!("{path}[{name}]"), element, fields);
            }
            // The order of these matters. Spark orders a family of settings by hash, so the cases number theirs.
            if path.starts_with(".driver")
                && (path.ends_with(".env") || path.ends_with(".containers"))
            {
                let names = elements
                    .iter()
                    .filter_map(|element| element["name"].as_str());
                let names: Vec<_> = names
                    .map(|name| name.trim_end_matches(char::is_numeric))
                    .collect();
                fields.insert(format!("{path}.order"), names.join(" "));
            }
        }
        Value::String(text) => drop(fields.insert(path.to_owned(), without_chance(text))),
        scalar => drop(fields.insert(path.to_owned(), scalar.to_string())),
    }
}

/// The default scratch folder ends in a random number in Spark, and in the application's id in Muster.
fn without_chance(text: &str) -> String {
    let folder = "/var/data/spark-";
    if text.starts_with(folder) {
        folder
    } else {
        text
    }
    .to_owned()
}

#[test]
fn only_the_very_difference_that_is_listed_passes() {
    let found = |theirs, ours| {
        differences(
            "",
            &muster_api::testing::yaml(theirs),
            &muster_api::testing::yaml(ours),
        )
    };
    let row = Row(["a.*", ABSENT, "1"]);
    assert!(row.covers(&found("{}", "{a: {b: 1}}")[0]));
    assert!(!row.covers(&found("{}", "{a: {b: 2}}")[0]));
    assert!(!row.covers(&found("{a: {b: 2}}", "{a: {b: 1}}")[0]));
    assert!(!listed().is_empty());
}
