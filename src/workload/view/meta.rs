//! Identity: an object's metadata, and the wrapper that its labels say it belongs to.

use std::ops::Range;

use muster_api::{GroupKind, Labels, ReadError, Time, json, labels};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::Text;

pub type Uid = SmolStr;

/// Identifies a wrapper. A label can name any UID, so the namespace is part of the key, or a tenant could charge pods
/// to another's wrapper.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: SmolStr,
    pub uid: Uid,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: SmolStr,
    pub namespace: SmolStr,
    pub uid: Uid,
    pub resource_version: SmolStr,
    pub generation: i64,
    #[serde(rename = "creationTimestamp")]
    pub created: Option<Time>,
    /// For a pod, this is when its grace period ends.
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Time>,
    #[serde(rename = "deletionGracePeriodSeconds")]
    pub grace_seconds: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Box<[String]>,
    owner_references: Box<[Owner]>,
    /// Where the text of `managedFields` lay in memory while this was read.
    #[serde(deserialize_with = "addresses")]
    managed_fields: Range<usize>,
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Range<usize>, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?.get();
    Ok(text.as_ptr().addr()..text.as_ptr().addr() + text.len())
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner {
    api_version: SmolStr,
    kind: SmolStr,
    uid: Uid,
    controller: bool,
}

impl Meta {
    /// The API server's versions of one object are numbers that only grow.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key {
            namespace: self.namespace.clone(),
            uid: self.uid.clone(),
        }
    }

    fn controlling_owner(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn controller(&self) -> Option<&Uid> {
        Some(&self.controlling_owner()?.uid)
    }

    pub fn controller_kind(&self) -> Option<GroupKind> {
        let owner = self.controlling_owner()?;
        Some(GroupKind::of(&owner.api_version, &owner.kind))
    }

    pub fn owners(&self, kind: &str) -> impl Iterator<Item = &Uid> {
        self.owner_references
            .iter()
            .filter(move |owner| owner.kind == kind)
            .map(|owner| &owner.uid)
    }

    /// The value of a label, or else of an annotation with that name.
    pub fn label_or_annotation(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .or_else(|| self.annotations.get(key))
            .map(String::as_str)
    }

    pub fn membership(&self) -> Option<Membership> {
        let label = |key| self.labels.get(key).map(SmolStr::from);
        let annotation = |key| {
            self.annotations
                .get(key)
                .map(SmolStr::from)
                .unwrap_or_default()
        };
        Some(Membership {
            wrapper: label(labels::WRAPPER_UID)?,
            wrapper_name: label(labels::WRAPPER).unwrap_or_default(),
            attempt: label(labels::ATTEMPT)
                .and_then(|attempt| attempt.parse().ok())
                .unwrap_or_default(),
            item: label(labels::ITEM).unwrap_or_default(),
            group: label(labels::TASK_GROUP).unwrap_or_default(),
            queue: annotation(labels::QUEUE),
            additional_queues: annotation(labels::ADDITIONAL_QUEUES),
            flavor: annotation(labels::FLAVOR),
        })
    }
}

/// What an object's labels claim. Anyone can write labels, so it counts only within the object's own namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    pub wrapper: Uid,
    pub wrapper_name: SmolStr,
    pub attempt: u32,
    pub item: SmolStr,
    pub group: SmolStr,
    pub queue: SmolStr,
    pub additional_queues: SmolStr,
    pub flavor: SmolStr,
}

/// Any object as the API server sent it. Only its metadata is parsed, so no content can break the list or watch
/// that carries it.
#[derive(Clone, Debug)]
pub struct Raw {
    pub meta: Meta,
    pub json: Text,
}

impl Raw {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        json::read("", &self.json.get())
    }

    /// For kinds in which the API server writes an empty list as null.
    pub fn read_without_nulls<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        let mut tree = self.read()?;
        json::drop_nulls(&mut tree);
        json::read_tree("", &tree)
    }
}

#[derive(Deserialize)]
struct Head {
    metadata: Meta,
}

/// Cuts out `managedFields`, which is often half of an object.
fn lightened(text: &str, fields: &Range<usize>) -> Option<String> {
    let (before, rest) = text.split_at(fields.start.checked_sub(text.as_ptr().addr())?);
    let before = before.strip_suffix(r#","managedFields":"#)?;
    Some([before, &rest[fields.len()..]].concat())
}

impl Raw {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut meta = serde_json::from_str::<Head>(text)?.metadata;
        let json = lightened(text, &meta.managed_fields);
        let json = Text::Plain(json.as_deref().unwrap_or(text).into());
        // Removing it from the map would leave the map's node allocated.
        let is_kept =
            |(key, _): &(String, String)| key != "kubectl.kubernetes.io/last-applied-configuration";
        meta.annotations = meta.annotations.into_iter().filter(is_kept).collect();
        Ok(Self { meta, json })
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::raw;

    #[test]
    fn only_the_objects_own_managed_fields_are_dropped() {
        let object = raw(
            "{metadata: {generation: 1, managedFields: [a: b], name: a}, spec: {a: 1, managedFields: 2}}",
        );
        assert_eq!(
            object.json.get(),
            r#"{"metadata":{"generation":1,"name":"a"},"spec":{"a":1,"managedFields":2}}"#
        );
    }
}
