//! An amount for each queue, and the sum over each queue's children.

use muster_api::Resources;

use super::tree::QueueTree;
use crate::model::QueueId;

static NOTHING: Resources = Resources::NONE;

#[derive(Clone, Debug, Default)]
pub struct Amounts(Vec<(Resources, Resources)>);

impl Amounts {
    pub fn own(&self, id: QueueId) -> &Resources {
        self.0.get(id.0).map_or(&NOTHING, |(own, _)| own)
    }

    pub fn of_children(&self, id: QueueId) -> &Resources {
        self.0.get(id.0).map_or(&NOTHING, |(_, children)| children)
    }

    /// Whether any queue but the root has an amount.
    pub fn has_any(&self) -> bool {
        self.0.iter().any(|(_, children)| !children.is_empty())
    }

    fn entry(&mut self, id: QueueId) -> &mut (Resources, Resources) {
        self.0
            .resize(self.0.len().max(id.0 + 1), Default::default());
        &mut self.0[id.0]
    }

    /// Returns whether the amounts have changed.
    pub fn set(&mut self, tree: &QueueTree, id: QueueId, amounts: Resources) -> bool {
        let before = std::mem::replace(&mut self.entry(id).0, amounts.clone());
        if let Some((_, sum)) = tree.parent(id).map(|parent| self.entry(parent)) {
            sum.subtract(&before);
            sum.add(&amounts);
        }
        before != amounts
    }
}
