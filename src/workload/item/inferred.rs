//! Task groups as an object's own fields describe them, and the helpers with which each kind reads those fields.

use muster_api::{LabelSelector, Labels, names};
use serde_json::Value;

use super::{ItemError, Path};

/// How pods come to belong to a group.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    /// The pods are made from the pod template at this path, which Muster labels and gates.
    Path(Path),
    /// Something else creates the pods, and they join by these labels.
    Selector(LabelSelector),
    /// The pods are those of the user's own object, or the user's bare pods.
    Existing,
    /// The item's object is a wrapper itself, and these are its pods.
    Nested,
    /// No pod is expected: the group only books room.
    #[default]
    BookingOnly,
}

/// A task group as an object's own fields describe it.
#[derive(Clone, Debug)]
pub struct InferredGroup {
    pub name: String,
    pub source: Source,
    /// The pods that the gang needs.
    pub count: u32,
    /// The pods that the object can still run at once, by its spec and status.
    pub capacity: u32,
    /// False if the pods come only later in the object's run, so that the start does not wait for them.
    pub at_start: bool,
    /// How many of them exist before any pod of the object runs.
    pub at_once: u32,
    /// Labels that the kind's controller adds, which anti-affinity often selects by. They also tell which group a pod of
    /// the user's own object is in.
    pub labels: Labels,
    /// For pods that have no template in the object: what they look like.
    pub shape: Value,
    /// A pod spec with the containers and volumes that the kind's controller adds to the template's, or null.
    pub added: Value,
}

pub(super) fn group(name: &str, path: Path, count: u32) -> InferredGroup {
    let (name, source) = (names::dns_label(name), Source::Path(path));
    let (labels, shape, added) = (Labels::new(), Value::Null, Value::Null);
    InferredGroup {
        name,
        source,
        count,
        capacity: count,
        at_start: true,
        at_once: count,
        labels,
        shape,
        added,
    }
}

impl InferredGroup {
    pub(super) fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }
}

pub(super) fn number(object: &Value, path: &Path) -> Result<Option<u32>, ItemError> {
    match path.get(object) {
        Value::Null => Ok(None),
        value => match value.as_u64() {
            Some(number) => Ok(Some(number.try_into().unwrap_or(u32::MAX))),
            None => Err(ItemError::InvalidCount {
                path: path.to_string(),
                value: value.to_string(),
            }),
        },
    }
}

pub(super) fn replicas(object: &Value, parent: &Path) -> Result<u32, ItemError> {
    Ok(number(object, &parent.then("replicas"))?.unwrap_or(1))
}

pub(super) fn elements(object: &Value, list: &Path) -> Vec<Path> {
    (0..list.get(object).as_array().map_or(0, Vec::len))
        .map(|index| list.clone().index(index))
        .collect()
}

/// Everything in an object that looks like a pod template, with the `replicas` beside it.
pub fn pod_templates(object: &Value) -> Vec<(Path, u32)> {
    fn visit(value: &Value, path: Path, found: &mut Vec<Path>) {
        match value {
            _ if value["spec"]["containers"].is_array() => found.push(path),
            Value::Object(fields) => {
                let nested = fields
                    .iter()
                    .filter(|(_, field)| field.is_object() || field.is_array());
                nested.for_each(|(key, field)| visit(field, path.clone().key(key), found));
            }
            Value::Array(list) => list
                .iter()
                .enumerate()
                .for_each(|(i, each)| visit(each, path.clone().index(i), found)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    visit(object, Path::default(), &mut found);
    found
        .into_iter()
        .map(|path| (path.clone(), replicas(object, &path.parent()).unwrap_or(1)))
        .collect()
}
