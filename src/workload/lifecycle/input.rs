//! Everything that one step of a wrapper decides on, apart from its record.

use std::sync::Arc;

use muster_api::{ItemStatus, Span, Timeouts, Why, WrapperSpec, WrapperStatus};

use super::{Clock, Observed, ObservedItem};
use crate::item::{Item, ValidatedItems};
use crate::view::Pod;

pub const START_TIMEOUT: Span = Span::seconds(600);

/// All that a step decides on, apart from the record.
pub struct StepInput<'a> {
    pub spec: &'a WrapperSpec,
    /// The spec's, with its queue's defaults.
    pub timeouts: Timeouts,
    /// Once there has been an attempt, its items are the record's, position by position.
    pub validated: &'a ValidatedItems,
    pub observed: &'a Observed,
    pub verdict: Verdict,
    pub clock: &'a Clock,
}

/// What the world outside the wrapper has to say about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Nothing,
    /// What it, or its gated pods, wait for.
    Wait(Why),
    /// It can never be admitted.
    Refuse(Why),
    /// Its room is taken back.
    Evict(String),
    /// One of its pods uses a resource that its node marks as unhealthy.
    Unhealthy(String),
    /// It is starting, and can no longer start whole.
    RoomLost(String),
    /// It is to run again, as this revision.
    Edited(String),
}

/// One item: what it is, what is seen of it, and what is recorded.
pub type ItemView<'a> = (&'a Item, &'a ObservedItem, &'a ItemStatus);

impl StepInput<'_> {
    pub fn items<'a>(&'a self, record: &'a WrapperStatus) -> impl Iterator<Item = ItemView<'a>> + Clone {
        let known = self.validated.items.iter().zip(&self.observed.items);
        known.zip(&record.items).map(|((item, seen), status)| (item, seen, status))
    }

    /// The live pods that an item's end waits for. One that neither stops nor may be forced is only charged.
    pub(super) fn awaited_pods<'a>(&'a self, seen: &'a ObservedItem) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_stuck =
            |pod: &Pod| self.observed.is_deletion_refused() && pod.overdue_at().is_some_and(|at| self.clock.passed(at));
        seen.pods.iter().filter(move |pod| pod.is_live() && !is_stuck(pod))
    }

    pub(super) fn has_awaited_pods(&self, seen: &ObservedItem) -> bool {
        !seen.joining.is_empty() || self.awaited_pods(seen).next().is_some()
    }

    pub(super) fn start_timeout(&self) -> Option<Span> {
        self.timeouts.start.or((self.spec.min_available != Some(0)).then_some(START_TIMEOUT))
    }
}
