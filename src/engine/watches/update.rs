//! What the watches tell the cache.

use std::fmt::Display;

use muster_api::GroupKind;
use muster_api::crd::Names;
use muster_workload::view::{Key, Raw};
use smol_str::SmolStr;
use tracing::warn;

use crate::protocol::{PolicyKind, Served, Source, WatchError};

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every update is the large variant, and none is stored"
)]
pub enum Update {
    Object(Source, ObjectUpdate),
    /// All the APIs that are served now.
    ServedApis(Vec<&'static Names>),
    KindDiscovered(GroupKind, Result<Option<Served>, WatchError>),
    /// The watch of an item kind in a namespace has finished its list, or has failed.
    KindListed(GroupKind, SmolStr, Result<(), WatchError>),
    /// The CRD of an item kind has been deleted.
    KindRemoved(GroupKind),
    PolicyListed(PolicyKind, Result<(), WatchError>),
}

/// One object was created, changed or deleted.
pub struct ObjectUpdate {
    pub key: Key,
    pub name: SmolStr,
    /// `None` if the object is gone.
    pub new: Option<Raw>,
    /// The last state of an object that is gone, if the watch showed it.
    pub last: Option<Raw>,
}

impl ObjectUpdate {
    pub fn applied(object: Raw) -> Self {
        Self {
            key: object.meta.key(),
            name: object.meta.name.clone(),
            new: Some(object),
            last: None,
        }
    }

    /// An object that cannot be read counts as absent, so that it harms no other.
    pub fn read<T, E: Display>(&self, read: impl Fn(&Raw) -> Result<T, E>) -> Option<T> {
        let log = |cause: &E| warn!(namespace = %self.key.namespace, name = %self.name, "cannot read an object: {cause}");
        read(self.new.as_ref()?).inspect_err(log).ok()
    }
}
