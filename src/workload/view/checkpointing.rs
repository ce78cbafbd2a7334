//! The annotations by which a pod is told of its eviction, and tells of its checkpoints.

use muster_api::labels;

use super::meta::Meta;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpointing {
    pub evict_at: Option<String>,
    pub checkpointed_at: Option<String>,
}

impl Checkpointing {
    pub fn of(meta: &Meta) -> Option<Self> {
        let [evict_at, checkpointed_at] = [labels::EVICT_AT, labels::CHECKPOINTED_AT]
            .map(|key| meta.annotations.get(key).cloned());
        (evict_at.is_some() || checkpointed_at.is_some()).then_some(Self {
            evict_at,
            checkpointed_at,
        })
    }
}
