//! The ConfigMaps that a spec is translated with. They are not watched, but read live, once for each attempt or edit.

use std::collections::BTreeSet;

use muster_api::{Labels, names};
use muster_dialects::ConfigMaps;
use serde::Deserialize;

use super::outbox::Outbox;
use crate::protocol::{Action, Collection, Reply, Request};

#[derive(Default)]
pub struct ConfigMapReads {
    found: ConfigMaps,
    absent: BTreeSet<String>,
}

/// Reads a ConfigMap, unless no object can have its name.
pub fn read(name: &str, out: &mut Outbox) {
    if names::is_plain_name(name) {
        let path = Collection::all("v1", "configmaps").object_path(&out.key().namespace, name);
        out.send(Action::ReadConfigMap(name.into()), || Request::get(path));
    }
}

impl ConfigMapReads {
    pub fn found(&self) -> &ConfigMaps {
        &self.found
    }

    pub fn is_found(&self, name: &str) -> bool {
        self.found.contains_key(name)
    }

    /// Whether a read has shown that the ConfigMap does not exist, and none has found it.
    pub fn is_absent(&self, name: &str) -> bool {
        self.absent.contains(name) && !self.is_found(name)
    }

    pub fn absent(&self) -> impl Iterator<Item = &String> {
        self.absent.iter().filter(|name| !self.is_found(name))
    }

    pub fn is_read(&self, name: &str) -> bool {
        self.is_found(name) || self.absent.contains(name)
    }

    /// `data` is `None` if the ConfigMap does not exist. Returns whether that is news.
    pub fn insert(&mut self, name: &str, data: Option<Labels>) -> bool {
        match data {
            Some(data) => self.found.insert(name.to_owned(), data).is_none(),
            None => self.absent.insert(name.to_owned()),
        }
    }

    /// Returns whether the reply is news.
    pub fn take_reply(&mut self, name: &str, reply: &Reply) -> bool {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ConfigMap {
            data: Labels,
        }
        let data = reply
            .object()
            .map(|object| object.read::<ConfigMap>().unwrap_or_default().data);
        (data.is_some() || reply.is_not_found()) && self.insert(name, data)
    }
}
