//! The object that owns a wrapper's items, and the references and labels by which they point to it.

use muster_api::crd::Names;
use muster_api::{Labels, labels, names};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::view::Uid;

/// The object that a wrapper is, in whichever dialect.
#[derive(Clone, Debug)]
pub struct Owner {
    pub names: &'static Names,
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub uid: Uid,
}

impl Owner {
    pub fn reference(&self) -> Value {
        json!({
            "apiVersion": self.names.api_version(),
            "kind": self.names.kind,
            "name": self.name,
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// The labels of an item's object and pods.
    pub fn labels(&self, attempt: u32, item: &str) -> Labels {
        let labels = [
            (labels::WRAPPER, names::shortened(&self.name)),
            (labels::WRAPPER_UID, self.uid.to_string()),
            (labels::ATTEMPT, attempt.to_string()),
            (labels::ITEM, item.to_owned()),
        ];
        labels.map(|(key, value)| (key.to_owned(), value)).into()
    }
}
