//! The discovery requests for item kinds. At most one is under way for a kind, and a failed one is tried again.

use std::collections::BTreeSet;

use muster_api::{GroupKind, Span, Time};

use crate::delay_queue::DelayQueue;

const RETRY_AFTER: Span = Span::seconds(10);
/// Discovery shows a kind a moment after its CRD is established.
const CRD_LAG: Span = Span::seconds(2);

#[derive(Default)]
pub struct Discovery {
    under_way: BTreeSet<GroupKind>,
    unsent: Vec<GroupKind>,
    expected: BTreeSet<GroupKind>,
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

    /// Says whether a kind has a CRD, and so is to be looked up until it is found.
    pub fn expect(&mut self, kind: &GroupKind, is_expected: bool) {
        if is_expected {
            self.expected.insert(kind.clone());
            self.request(kind);
        } else {
            self.expected.remove(kind);
        }
    }

    /// `is_served` is `None` if the request has failed.
    pub fn finish(&mut self, kind: &GroupKind, is_served: Option<bool>, now: Time) {
        self.under_way.remove(kind);
        match is_served {
            None => self.retries.add(kind, now + RETRY_AFTER),
            Some(false) if self.expected.contains(kind) => self.retries.add(kind, now + CRD_LAG),
            Some(_) => {
                self.expected.remove(kind);
                self.retries.remove(kind)
            }
        }
    }

    pub fn forget(&mut self, kind: &GroupKind) {
        self.under_way.remove(kind);
    }

    pub fn next_retry(&self) -> Option<Time> {
        self.retries.next()
    }
}
