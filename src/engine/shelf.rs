//! Most wrappers only wait, or have finished. Between their steps, all that can be worked out again from their object is
//! dropped, which is most of what they weigh.

use std::sync::{Arc, LazyLock};

use muster_api::WrapperStatus;
use muster_workload::lifecycle::must_be_stored;
use muster_workload::view::Key;

use super::Engine;
use super::entry::Entry;
use super::meaning::Meaning;

/// How many may be off the shelf in mid-run. One that is admitted in the run that it arrives in is translated only once.
const AT_HAND: usize = 256;

static NO_MEANING: LazyLock<Arc<Meaning>> = LazyLock::new(Arc::default);

/// The fields that no other wrapper's step reads, and that an idle wrapper's next step takes as stored or makes anew.
fn with_bulk(record: &WrapperStatus, from: &WrapperStatus) -> WrapperStatus {
    let WrapperStatus { message, conditions, warnings, request, items, history, .. } = from.clone();
    WrapperStatus { message, conditions, warnings, request, items, history, ..record.clone() }
}

impl Entry {
    fn set_bulk(&mut self, from: &WrapperStatus) {
        let (stored, record) = (Arc::new(with_bulk(&self.stored, from)), with_bulk(&self.record, from));
        self.record = if record == *stored { stored.clone() } else { Arc::new(record) };
        self.stored = stored;
    }

    pub fn unshelve_records(&mut self) {
        if std::mem::take(&mut self.is_thin) {
            self.set_bulk(&self.dialect.record(&self.object).ok().flatten().unwrap_or_default());
        }
    }
}

impl Engine {
    pub(super) fn note_at_hand(&mut self, key: &Key) {
        self.at_hand.push_back(key.clone());
        self.shelve_down_to(AT_HAND);
    }

    pub(super) fn shelve_down_to(&mut self, count: usize) {
        while self.at_hand.len() > count
            && let Some(key) = self.at_hand.pop_front()
        {
            self.shelve(&key);
        }
    }

    fn shelve(&mut self, key: &Key) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let is_busy = entry.stored.state.is_active()
            || entry.sent.is_some()
            || must_be_stored(&entry.stored, &entry.record)
            // It may rest on the meaning before the edit that broke it.
            || entry.meaning.fault.is_some()
            || self.index.pods_of(key).any(|pod| pod.is_live());
        if is_busy {
            return;
        }
        entry.shelved.get_or_insert(entry.meaning.since);
        entry.meaning = NO_MEANING.clone();
        if entry.stored.state.is_final() {
            (entry.gang, entry.backend_additions) = (None, None);
        }
        let mut inner = self.settings.dialects.iter().filter(|dialect| dialect.can_be_item());
        let has_inner = inner.any(|dialect| entry.stored.items.iter().any(|item| item.kind == dialect.names().kind));
        if !has_inner && !std::mem::replace(&mut entry.is_thin, true) {
            entry.set_bulk(&WrapperStatus::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_api::WrapperSpec;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::leader;

    #[test]
    fn a_wrapper_that_was_shelved_before_it_had_a_status_is_admitted_with_its_items() {
        let spec = "{items: [{name: room, taskGroups: [{name: main, minMember: 0, minResource: {cpu: 1}}]}]}";
        let wrapper = |n| format!("{{metadata: {{namespace: a, name: w{n:04}, uid: w{n:04}}}, spec: {spec}}}");
        let (_, sent) = leader(&WrapperSpec::NAMES, &Vec::from_iter((0..2 * AT_HAND).map(wrapper)));
        let written: Vec<Value> =
            sent.iter().map(|(_, request)| serde_json::from_str(&request.body).unwrap()).collect();
        assert_eq!(written[0]["metadata"]["name"], "w0000");
        for status in written.iter().map(|object| &object["status"]) {
            assert_eq!((&status["state"], &status["items"][0]["name"]), (&json!("Starting"), &json!("room")));
        }
    }
}
