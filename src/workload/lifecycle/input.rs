//! Everything that one step of a wrapper decides on, apart from its record.

use std::sync::Arc;

use muster_api::{EvictionNotice, ItemStatus, Span, Timeouts, Why, WrapperSpec, WrapperStatus};

use super::{Clock, Observed, ObservedItem};
use crate::item::{Item, ValidatedItems};
use crate::view::Pod;

pub const START_TIMEOUT: Span = Span::seconds(600);

/// Whether an item is created while the others wait for nodes. An autoscaler reads the pods' device claims.
pub fn precedes_nodes(item: &Item) -> bool {
    item.target
        .as_ref()
        .is_some_and(|target| target.kind.group == "resource.k8s.io")
}

/// The input of `advance` and `effects`.
pub struct StepInput<'a> {
    pub spec: &'a WrapperSpec,
    /// The spec's timeouts, with the queue's defaults filled in.
    pub timeouts: Timeouts,
    /// Once there has been an attempt, these items must match the record's, position by position.
    pub validated: &'a ValidatedItems,
    pub observed: &'a Observed,
    pub verdict: Verdict,
    pub clock: &'a Clock,
}

/// What the dispatcher, the back end or the engine has decided about the wrapper.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Nothing,
    /// The wrapper, or its gated pods, must wait for this reason.
    Wait(Why),
    /// The wrapper can never be admitted.
    Refuse(Why),
    /// The wrapper is preempted.
    Evict(String),
    /// The wrapper will be preempted, and may write a checkpoint first.
    Notice(EvictionNotice),
    /// One of its pods uses a resource that its node marks as unhealthy.
    Unhealthy(String),
    /// The wrapper is starting, and its gang no longer fits.
    RoomLost(String),
    /// The spec was edited, and the work is to run again as this revision.
    Edited(String),
}

/// One item: its definition, what the cluster shows of it, and what the record says.
pub type ItemView<'a> = (&'a Item, &'a ObservedItem, &'a ItemStatus);

impl StepInput<'_> {
    pub fn items<'a>(
        &'a self,
        record: &'a WrapperStatus,
    ) -> impl Iterator<Item = ItemView<'a>> + Clone {
        let known = self.validated.items.iter().zip(&self.observed.items);
        known
            .zip(&record.items)
            .map(|((item, seen), status)| (item, seen, status))
    }

    /// Whether the attempt has done nothing yet but wait for an autoscaler.
    pub fn awaits_first_nodes(&self, record: &WrapperStatus) -> bool {
        let has_begun =
            |(item, _, status): ItemView| status.due_at.is_some() && !precedes_nodes(item);
        record.state.is_active()
            && !record.provisioning.is_empty()
            && !self.items(record).any(has_begun)
    }

    /// The live pods that must end before an item can. A terminating pod that the API server will not let Muster
    /// force-delete is left out, or the item would never end. That pod is still charged.
    pub(super) fn awaited_pods<'a>(
        &'a self,
        seen: &'a ObservedItem,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_stuck = |pod: &Pod| {
            self.observed.is_deletion_refused
                && pod.overdue_at().is_some_and(|at| self.clock.passed(at))
        };
        seen.pods
            .iter()
            .filter(move |pod| pod.is_live() && !is_stuck(pod))
    }

    pub(super) fn has_awaited_pods(&self, seen: &ObservedItem) -> bool {
        !seen.joining.is_empty() || self.awaited_pods(seen).next().is_some()
    }

    pub(super) fn start_timeout(&self) -> Option<Span> {
        self.timeouts
            .start
            .or((self.spec.min_available != Some(0)).then_some(START_TIMEOUT))
    }
}
