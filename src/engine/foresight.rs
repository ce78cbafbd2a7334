//! A pod that is created past the gate runs at once, so it must count before the watch shows it.

use std::sync::Arc;

use muster_api::{Span, Time};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle::{Clock, ObjectState, Observed};
use muster_workload::view::{Gate, Key, Pod, Raw};

use super::Engine;
use super::entry::Entry;
use super::protocol::{Act, Purpose, Source};

/// How long such a pod counts if the watch never shows it, as when a relist skips its whole life.
const LONGEST: Span = Span::seconds(30);

impl Engine {
    /// Takes a pod from a reply.
    pub(super) fn foresee_pod(&mut self, raw: &Raw, now: Time) {
        let key = raw.meta.key();
        let is_watched = self.index.pod(&key).is_some() && !self.foreseen.contains(&key);
        if is_watched || self.index.object(&key.uid).is_some() {
            return;
        }
        if let Some(pod) = Pod::read(raw, None).ok().filter(|pod| pod.gate == Gate::Open) {
            self.note_version(Source::Pods, &raw.meta);
            self.set_pod(&key, Some(pod));
            self.foreseen.add(&key, now + LONGEST);
        }
    }

    /// Adds a stand-in for each Pod item of an ended attempt whose create may have been carried out unanswered.
    pub(super) fn observe_doubts(
        &self,
        key: &Key,
        entry: &mut Entry,
        validated: &ValidatedItems,
        observed: &mut Observed,
        clock: &Clock,
    ) {
        if entry.record.state.is_active() {
            return;
        }
        for (index, (item, seen)) in validated.items.iter().zip(&observed.items).enumerate() {
            let create = || Purpose { key: key.clone(), act: Act::Create(entry.record.attempt, (&item.name).into()) };
            let is_unknown =
                matches!(seen.object_state, ObjectState::Unknown | ObjectState::Delayed(_)) && seen.pods.is_empty();
            if item.is_pod() && is_unknown && !self.writer.is_over(&create(), clock) {
                let gang = self.gang(key, entry, validated);
                let infos = gang.stages.get(index).into_iter().flat_map(|stage| &stage.groups).take(1);
                observed.charged_only_pods.extend(infos.map(|slots| {
                    let info = slots.shape.info.clone();
                    Arc::new(Pod { info, deleted: Some(entry.record.since), ..Pod::default() })
                }));
                observed.creating = true;
            }
        }
    }

    pub(super) fn drop_unconfirmed_pods(&mut self, now: Time) {
        while let Some(key) = self.foreseen.pop_due(now) {
            self.set_pod(&key, None);
        }
    }
}
