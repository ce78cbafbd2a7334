//! Reading and editing objects by dotted paths, in which a number is an index.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub trait Json: Sized {
    /// Null if it is absent.
    fn at(&self, path: &str) -> &Value;

    /// Merges a value in at `path`. Maps are merged; anything else is replaced.
    fn set(self, path: &str, value: impl Into<Value>) -> Self;

    /// As `set`, from YAML.
    #[track_caller]
    fn with(self, path: &str, text: &str) -> Self {
        self.set(path, yaml(text))
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// 0 if it is absent, as zero counters are.
    fn number(&self, path: &str) -> i64 {
        self.at(path).as_i64().unwrap_or_default()
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    #[track_caller]
    fn time(&self, path: &str) -> Timestamp {
        self.text(path)
            .parse()
            .unwrap_or_else(|_| panic!("{path} is not a time in {}", self.at("")))
    }

    fn name(&self) -> &str {
        self.text("metadata.name")
    }

    fn uid(&self) -> &str {
        self.text("metadata.uid")
    }

    fn label(&self, key: &str) -> &str {
        self.at("metadata.labels")[key].as_str().unwrap_or_default()
    }

    /// The lab has one etcd, so these order the writes to all kinds.
    fn revision(&self) -> u64 {
        self.text("metadata.resourceVersion").parse().unwrap()
    }

    /// Of a status: the entry of `items` with this name.
    fn item(&self, name: &str) -> &Value {
        self.list("items")
            .iter()
            .find(|item| item["name"] == name)
            .unwrap_or(&Value::Null)
    }

    /// Of a status: whether this condition is True.
    fn holds(&self, condition: &str) -> bool {
        self.list("conditions")
            .iter()
            .any(|each| each["type"] == condition && each["status"] == "True")
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|step| !step.is_empty())
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        steps(path).fold(self, |value, step| {
            step.parse::<usize>()
                .map_or(&value[step], |index| &value[index])
        })
    }

    fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        let place = steps(path).fold(&mut self, |place, step| match step.parse::<usize>() {
            Ok(index) => &mut place[index],
            Err(_) => &mut place[step],
        });
        merge(place, value.into());
        self
    }
}

fn merge(place: &mut Value, value: Value) {
    match (place, value) {
        (Value::Object(old), Value::Object(new)) => {
            new.into_iter()
                .for_each(|(key, value)| merge(old.entry(key).or_insert(Value::Null), value));
        }
        (place, value) => *place = value,
    }
}

/// A quantity in thousandths, or 0 for null.
#[track_caller]
pub fn millis(quantity: &Value) -> i128 {
    let text = match quantity {
        Value::Null => return 0,
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    let (digits, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |units: [&str; 5], base: i128| {
        Some(base.pow(units.iter().position(|unit| *unit == suffix)? as u32))
    };
    let unit = power(["", "k", "M", "G", "T"], 1000).or(power(["", "Ki", "Mi", "Gi", "Ti"], 1024));
    let scale = if suffix == "m" {
        1
    } else {
        1000 * unit.unwrap_or_else(|| panic!("{text} has an unknown suffix"))
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    format!("{whole}{fraction}").parse::<i128>().unwrap() * scale
        / 10i128.pow(fraction.len() as u32)
}

/// A resource list in thousandths and without its zeros, so that lists compare by meaning.
pub fn amounts(list: &Value) -> BTreeMap<String, i128> {
    let entries = list.as_object().into_iter().flatten();
    entries
        .map(|(name, quantity)| (name.clone(), millis(quantity)))
        .filter(|(_, amount)| *amount != 0)
        .collect()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}
