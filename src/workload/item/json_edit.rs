//! Adds to the maps and lists of a user's object. A field of the wrong type is left for the API server to refuse.

use muster_api::Labels;
use serde_json::{Map, Value, json};

/// The field `key` of a map, made empty if it is absent. `None` if something else is in the way, which is left for
/// the API server to refuse.
fn field<'a>(parent: &'a mut Value, key: &str, empty: Value) -> Option<&'a mut Value> {
    Some(parent.as_object_mut()?.entry(key).or_insert(empty))
}

pub fn map_at<'a>(object: &'a mut Value, keys: &[&str]) -> Option<&'a mut Map<String, Value>> {
    keys.iter()
        .try_fold(object, |parent, key| field(parent, key, json!({})))?
        .as_object_mut()
}

/// Sets entries of the map under `keys`, making it if need be.
pub fn add_to_map(object: &mut Value, keys: &[&str], entries: &Labels) {
    if !entries.is_empty()
        && let Some(map) = map_at(object, keys)
    {
        map.extend(
            entries
                .iter()
                .map(|(key, value)| (key.clone(), value.as_str().into())),
        );
    }
}

/// Adds an element to the list `parent.key`, unless it is there.
pub fn add_to_list(object: &mut Value, parent: &str, key: &str, element: Value) {
    let list = field(object, parent, json!({}))
        .and_then(|parent| field(parent, key, json!([]))?.as_array_mut());
    if let Some(list) = list.filter(|list| !list.contains(&element)) {
        list.push(element);
    }
}
