//! Rules that say when an item is complete or has failed. Each costs one look into the object.

use std::fmt::Debug;

use dyn_clone::DynClone;
use muster_api::RuleSpec;
use serde_json::Value;

use super::Path;
use super::error::ItemError;

pub trait Rule: DynClone + Debug + Send + Sync {
    /// If the rule holds for this object: what was seen, in words.
    fn holds(&self, object: &Value) -> Option<String>;
}

dyn_clone::clone_trait_object!(Rule);

pub type Rules = Vec<Box<dyn Rule>>;

pub fn first_that_holds(rules: &Rules, object: &Value) -> Option<String> {
    rules.iter().find_map(|rule| rule.holds(object))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[derive(Clone, Debug)]
pub struct Condition(pub String);

impl Rule for Condition {
    fn holds(&self, object: &Value) -> Option<String> {
        let named = |condition: &Value| {
            condition["type"]
                .as_str()
                .is_some_and(|t| t.trim().eq_ignore_ascii_case(&self.0))
        };
        let status = &object["status"];
        let found = list(&status["conditions"])
            .chain(list(&status["wrapper"]["conditions"]))
            .find(|c| named(c) && c["status"] == "True")?;
        let words = ["reason", "message"]
            .into_iter()
            .filter_map(|key| found[key].as_str())
            .filter(|w| !w.is_empty());
        Some(
            words.fold(format!("condition {} is True", self.0), |so_far, words| {
                format!("{so_far}: {words}")
            }),
        )
    }
}

#[derive(Clone, Debug)]
pub struct Field(pub Path, pub Vec<String>);

pub fn field(path: &str, values: &[&str]) -> Box<dyn Rule> {
    Box::new(Field(
        Path::keys(path),
        values.iter().map(|value| (*value).to_owned()).collect(),
    ))
}

impl Rule for Field {
    fn holds(&self, object: &Value) -> Option<String> {
        let text = match self.0.get(object) {
            Value::String(text) => text.clone(),
            scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
            _ => return None,
        };
        self.1
            .contains(&text)
            .then(|| format!("{} is {text}", self.0))
    }
}

#[derive(Clone, Debug)]
struct Exit {
    container: String,
    /// Empty is every code but 0.
    codes: Vec<i32>,
}

impl Rule for Exit {
    fn holds(&self, pod: &Value) -> Option<String> {
        let mut containers = list(&pod["status"]["containerStatuses"])
            .chain(list(&pod["status"]["initContainerStatuses"]));
        let container = containers.find(|container| container["name"] == *self.container)?;
        let code = i32::try_from(container["state"]["terminated"]["exitCode"].as_i64()?).ok()?;
        let matches = if self.codes.is_empty() {
            code != 0
        } else {
            self.codes.contains(&code)
        };
        matches.then(|| format!("container {} exited with code {code}", self.container))
    }
}

/// The state in the record of an object that is itself a wrapper.
#[derive(Clone, Debug)]
pub struct Recorded(pub &'static str);

impl Rule for Recorded {
    fn holds(&self, object: &Value) -> Option<String> {
        let record = &object["status"]["wrapper"];
        (record["state"] == self.0).then(|| record["message"].as_str().unwrap_or(self.0).to_owned())
    }
}

#[derive(Clone, Debug)]
pub struct AllOf(pub Rules);

impl Rule for AllOf {
    fn holds(&self, object: &Value) -> Option<String> {
        Some(
            self.0
                .iter()
                .map(|rule| rule.holds(object))
                .collect::<Option<Vec<_>>>()?
                .join(" and "),
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Complete,
    Fail,
}

/// Builds a user's rules. `containers` are the item's, if it is a Pod.
pub fn compile(
    specs: &[RuleSpec],
    side: Side,
    containers: Option<&[&str]>,
) -> Result<Rules, ItemError> {
    let one = |spec: &RuleSpec| -> Result<Box<dyn Rule>, ItemError> {
        match (&spec.condition, &spec.field, &spec.container) {
            (Some(condition), None, None) => Ok(Box::new(Condition(condition.trim().to_owned()))),
            (None, Some(field), None) => Ok(Box::new(Field(field.parse()?, spec.values.clone()))),
            (None, None, Some(container)) => {
                let containers = containers.ok_or(ItemError::ContainerRuleWithoutPod)?;
                if !containers.contains(&container.as_str()) {
                    let known = containers.iter().map(|name| (*name).to_owned()).collect();
                    return Err(ItemError::UnknownContainer {
                        name: container.clone(),
                        known,
                    });
                }
                let codes = if spec.exit_codes.is_empty() && side == Side::Complete {
                    vec![0]
                } else {
                    spec.exit_codes.clone()
                };
                Ok(Box::new(Exit {
                    container: container.clone(),
                    codes,
                }))
            }
            _ => Err(ItemError::AmbiguousRule),
        }
    };
    let field = if side == Side::Complete {
        "completeWhen"
    } else {
        "failWhen"
    };
    specs
        .iter()
        .enumerate()
        .map(|(index, spec)| {
            one(spec).map_err(|cause| ItemError::InRule {
                field,
                index,
                cause: cause.into(),
            })
        })
        .collect()
}
