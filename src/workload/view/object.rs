//! An object that is, or has the name of, a wrapper's item.

use muster_api::{GroupKind, labels};
use serde_json::Value;
use smol_str::SmolStr;

use super::{Membership, Raw, Text, Uid};

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: GroupKind,
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub uid: Uid,
    pub controller: Option<Uid>,
    pub member: Option<Membership>,
    pub deleting: bool,
    /// Where Muster's finalizer stands in the object's list.
    pub finalizer: Option<usize>,
    json: Text,
}

impl Object {
    pub fn new(kind: GroupKind, raw: &Raw) -> Self {
        let meta = &raw.meta;
        Self {
            kind,
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: meta.controller().cloned(),
            member: meta.membership(),
            deleting: meta.deleted.is_some(),
            finalizer: meta
                .finalizers
                .iter()
                .position(|name| name == labels::FINALIZER),
            json: raw.json.clone(),
        }
    }

    /// The object's membership, if the wrapper is also its controller. The labels alone do not prove that it is an
    /// item, since an item's children often inherit them.
    pub fn as_item(&self) -> Option<&Membership> {
        self.member
            .as_ref()
            .filter(|member| self.controller.as_ref() == Some(&member.wrapper))
    }

    /// The whole object, for rules to look into. One that is too deep to parse has no field.
    pub fn tree(&self) -> Value {
        serde_json::from_str(&self.json.get()).unwrap_or_default()
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind.kind, self.name)
    }
}
