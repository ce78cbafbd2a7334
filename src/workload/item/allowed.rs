//! The kinds that an item may have. Muster creates items with its own rights, so this list limits what users can do
//! through it.

use std::collections::BTreeMap;
use std::str::FromStr;

use muster_api::{GroupKind, ParseError};

use super::error::ItemError;
use super::kinds::KINDS;

/// A kind with its name in RBAC rules: `Report.example.com`, or `Index.example.com=indices` if that is irregular.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub kind: GroupKind,
    pub plural: String,
}

impl From<GroupKind> for Resource {
    fn from(kind: GroupKind) -> Self {
        let name = kind.kind.to_ascii_lowercase();
        let plural = match name.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "ch", "sh"].iter().any(|end| name.ends_with(end)) => {
                format!("{name}es")
            }
            _ => format!("{name}s"),
        };
        Self { kind, plural }
    }
}

impl FromStr for Resource {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((kind, plural)) = text.split_once('=') else {
            return text.parse::<GroupKind>().map(Self::from);
        };
        if plural.is_empty()
            || !plural
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        {
            return Err(ParseError::Plural);
        }
        Ok(Self {
            kind: kind.parse()?,
            plural: plural.into(),
        })
    }
}

#[derive(Clone, Debug)]
pub struct AllowedKinds(BTreeMap<GroupKind, Resource>);

impl Default for AllowedKinds {
    fn default() -> Self {
        let kinds = KINDS
            .iter()
            .map(|known| known.names())
            .map(|(group, kind)| GroupKind::fixed(group, kind));
        Self(kinds.map(|kind| (kind.clone(), kind.into())).collect())
    }
}

fn never(kind: &GroupKind) -> Result<(), ItemError> {
    match kind.names() {
        ("rbac.authorization.k8s.io", _) => Err(ItemError::KindGrantsRights(kind.clone())),
        (muster_api::GROUP, _)
        | (_, "AppWrapper" | "ScheduledSparkApplication" | "SparkCluster" | "SparkConnect") => {
            Err(ItemError::KindCannotNest(kind.clone()))
        }
        _ => Ok(()),
    }
}

impl AllowedKinds {
    pub fn allow(&mut self, resource: Resource) -> Result<(), ItemError> {
        never(&resource.kind)?;
        self.0.insert(resource.kind.clone(), resource);
        Ok(())
    }

    pub fn check(&self, kind: &GroupKind) -> Result<(), ItemError> {
        never(kind)?;
        if self.0.contains_key(kind) {
            return Ok(());
        }
        Err(ItemError::KindNotAllowed(kind.clone()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.0.values()
    }
}
