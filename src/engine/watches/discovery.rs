//! The discovery requests for item kinds. At most one is under way for a kind, and a failed one is tried again.

use std::collections::BTreeSet;

use muster_api::{GroupKind, Span, Time};

use crate::delay_queue::DelayQueue;

const RETRY_AFTER: Span = Span::seconds(10);

#[derive(Default)]
pub struct Discovery {
    under_way: BTreeSet<GroupKind>,
    unsent: Vec<GroupKind>,
    /// A kind is retried even if no wrapper needs it, because orphans of that kind may still have Muster's finalizer.
    retries: DelayQueue<GroupKind>,
}

impl Discovery {
    pub fn request(&mut self, kind: &GroupKind) {
        if self.under_way.insert(kind.clone()) {
            self.unsent.push(kind.clone());
        }
    }

    pub fn take_due(&mut self, now: Time) -> Vec<GroupKind> {
        while let Some(kind) = self.retries.pop_due(now) {
            self.request(&kind);
        }
        std::mem::take(&mut self.unsent)
    }

    pub fn finish(&mut self, kind: &GroupKind, succeeded: bool, now: Time) {
        self.under_way.remove(kind);
        if succeeded {
            self.retries.remove(kind)
        } else {
            self.retries.add(kind, now + RETRY_AFTER)
        }
    }

    pub fn forget(&mut self, kind: &GroupKind) {
        self.under_way.remove(kind);
    }

    pub fn next_retry(&self) -> Option<Time> {
        self.retries.next()
    }
}
