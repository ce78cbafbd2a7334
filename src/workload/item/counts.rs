//! What an item's object, apart from its pods, counts for in a ResourceQuota.

use muster_api::{GroupKind, Quantity, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectCounts {
    /// By quota key.
    pub amounts: Resources,
    /// For a PersistentVolumeClaim, which scoped quotas can match: its VolumeAttributesClass, perhaps empty.
    pub volume_class: Option<String>,
}

pub(super) fn count(key: &str, count: usize) -> (String, Quantity) {
    (
        key.to_owned(),
        Quantity::ONE.times(count.try_into().unwrap_or(u32::MAX)),
    )
}

impl FromIterator<(String, Quantity)> for ObjectCounts {
    fn from_iter<I: IntoIterator<Item = (String, Quantity)>>(amounts: I) -> Self {
        Self {
            amounts: amounts.into_iter().collect(),
            volume_class: None,
        }
    }
}

impl ObjectCounts {
    pub(super) fn of_one(key: &str) -> Self {
        Self::from_iter([count(key, 1)])
    }

    /// With `count/<plural>.<group>` for the object itself. A Pod is already counted by its task group.
    pub fn with_itself(&self, kind: &GroupKind, plural: &str) -> Self {
        let mut counts = self.clone();
        if *kind != GroupKind::POD {
            counts.amounts.set(
                format!("count/{plural}.{}", kind.group).trim_end_matches('.'),
                Quantity::ONE,
            );
        }
        counts
    }
}
